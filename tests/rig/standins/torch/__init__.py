"""A stand-in torch, on the stand-in HIP. The node writes its version.py."""

import ctypes
import os
from types import SimpleNamespace

from . import version

__version__ = version.__version__
float32 = "float32"
_sim = ctypes.CDLL(os.environ["SIM_NODE"] + "/libsim.so")
_ERRORS = {2: "out of memory", 98: "invalid device function", 719: "unspecified launch failure"}
_ERRORS |= {218: "invalid kernel file", 1001: "HIPBLAS_STATUS_ALLOC_FAILED"}
_ERRORS |= {1002: "HIPBLAS_STATUS_NOT_SUPPORTED"}


def _act(call):
    fault = _sim.sim_act(f"torch.{call}".encode())
    if fault > 0:
        raise RuntimeError(f"HIP error: {_ERRORS.get(fault, 'unknown error')}")
    return fault


if _sim.sim_act(b"torch.import") > 0:
    raise ImportError("libMIOpen.so.1: cannot open shared object file: No such file or directory")
_hip = ctypes.CDLL(os.environ["SIM_NODE"] + "/libamdhip64.so") if version.hip else None


def _hip_count():
    count = ctypes.c_int()
    _hip.hipInit(0)
    _hip.hipGetDeviceCount(ctypes.byref(count))
    return count.value


def _properties(index):
    if not _hip_count():
        raise RuntimeError("No HIP GPUs are available")
    buffer = ctypes.create_string_buffer(2048)
    if _hip.hipGetDevicePropertiesR0600(buffer, index):
        raise AssertionError("Invalid device id")
    name, gfx = (buffer.raw[at:].partition(b"\0")[0].decode() for at in (0, 1160))
    return SimpleNamespace(name=name, gcnArchName=gfx)


def _memory(device):
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _hip.hipMemGetInfo(ctypes.byref(free), ctypes.byref(total))
    return free.value, total.value


class Tensor:
    pending = None

    def __init__(self, rows):
        self.rows = rows

    def __matmul__(self, other):
        corrupt, product = _act("matmul") == -1, Tensor([[0.0] * len(r) for r in self.rows])

        def compute():
            for i, row in enumerate(self.rows):
                for k, value in enumerate(row):
                    for j, factor in enumerate(other.rows[k]):
                        product.rows[i][j] += value * factor
            product.rows[-1][-1] += corrupt

        Tensor.pending = compute  # a caller who does not synchronize sees zeros
        return product

    def cpu(self):
        return self

    def tolist(self):
        return self.rows


def tensor(rows, dtype, device):
    _act("tensor")
    assert device.startswith("cuda")
    return Tensor(rows)


def _synchronize(device=None):
    _act("synchronize")
    Tensor.pending()


cuda = SimpleNamespace(
    device_count=lambda: _hip_count() + (_act("device_count") == -1),
    get_device_properties=_properties,
    mem_get_info=_memory,
    synchronize=_synchronize,
)
_C = SimpleNamespace(_cuda_getArchFlags=lambda: " ".join(version.targets))
