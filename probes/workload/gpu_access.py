"""How far each process got towards a GPU, by the libraries and devices that /proc shows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from probes.context import Container, matching, visibility_variables
from probes.workload import proc
from probes.workload.libraries import COMGR
from probes.workload.processes import Process


class Reach(IntEnum):
    """In order. All before UNKNOWN are evidence that the process has no GPU."""

    NO_RUNTIME = 1
    NOT_STARTED = 2
    """It has the runtime, but not the bridge (on native Linux, not the device)."""
    DEVICE_UNOPENED = 3
    """It has the bridge, which could not open the device."""
    NO_DEVICE = 4
    """HIP started and found no device."""
    UNKNOWN = 5
    DEVICE_OPEN = 6
    """Without HIP, as a Vulkan or OpenCL program does."""
    HIP_STARTED = 7
    """HIP has opened the device. With this build, /proc does not show whether it found a GPU."""
    GPU = 8


@dataclass(frozen=True)
class Sighting:
    process: Process
    reach: Reach

    @property
    def may_have_gpu(self) -> bool:
        """A process has the GPU unless /proc shows that it has none."""
        return self.reach >= Reach.UNKNOWN


@dataclass(frozen=True)
class Usage:
    """What one scan shows."""

    workload: tuple[Sighting, ...] = ()
    """Its programs, without the shells and inits that started them."""
    outsider: Sighting | None = None
    """Another process that may have the GPU, and may be working for the workload."""

    @property
    def has_gpu(self) -> bool | None:
        """None if only the outsider may have one."""
        if any(each.may_have_gpu for each in self.workload):
            return True
        return None if self.outsider else False


def furthest(sightings: Iterable[Sighting]) -> Sighting | None:
    """Of those that got equally far, the largest: that is the one with the model."""

    def rank(each: Sighting) -> tuple[Reach, bool, int]:
        return each.reach, each.process.tie == "descendant", each.process.resident_pages

    return max(sightings, key=rank, default=None)


def reach(process: Process, device_open: bool, wsl: bool) -> Reach:
    libraries = process.libraries
    hsa_started = process.has_runtime and ("librocdxg" in libraries if wsl else device_open)
    if hsa_started and device_open:
        return _reach_with_hsa(process)
    # amd-smi's library opens the device too, and under WSL that gives HIP no GPU.
    from_rocm = process.has_runtime or "libamd_smi" in libraries
    if device_open and ("libvulkan" in libraries or not from_rocm):
        return Reach.DEVICE_OPEN
    if hsa_started:
        return Reach.DEVICE_UNOPENED
    return Reach.NOT_STARTED if process.has_runtime else Reach.NO_RUNTIME


def _reach_with_hsa(process: Process) -> Reach:
    """Debian's HIP loads comgr only once it has found a GPU. AMD's own builds link to it."""
    libraries = process.libraries
    if COMGR not in libraries:
        only_hip = "libamdhip64" in libraries and "libvulkan" not in libraries
        return Reach.NO_DEVICE if only_hip else Reach.DEVICE_OPEN
    if not process.comgr_is_linked:
        return Reach.GPU
    return Reach.UNKNOWN if hides_every_gpu(process) else Reach.HIP_STARTED


def hides_every_gpu(process: Process) -> bool:
    """Whether it was started with a variable such as CUDA_VISIBLE_DEVICES=-1."""
    return bool({"", "-1"} & set(visibility_variables(process.variables or {}).values()))


def without_cpu_helpers(processes: Sequence[Process]) -> Sequence[Process]:
    """Beside other programs, one that was started with every GPU hidden is meant for the CPU."""
    others = [process for process in processes if not hides_every_gpu(process)]
    return others if any(not process.launcher for process in others) else processes


def survey(container: Container, processes: Sequence[Process], supervised: bool) -> Usage:
    """`supervised` is whether this is `run`, which knows its workload. For `serve`, the workload is
    whatever was started along with the sidecar, and whatever has the runtime."""
    members, outsiders = [], []
    for process in processes:
        if process.tie != "other_rocready" and (process.has_runtime or not process.launcher):
            is_tied = process.tie in ("descendant", "session")
            if is_tied or (process.tie == "none" and process.has_runtime and not supervised):
                members.append(process)
            elif process.has_runtime or not supervised:
                outsiders.append(process)
    devices = _Devices(container)
    others = map(devices.look_at, outsiders)
    return Usage(
        workload=tuple(map(devices.look_at, members)),
        outsider=next((each for each in others if each.may_have_gpu), None),
    )


class _Devices:
    def __init__(self, container: Container) -> None:
        self._wsl = container.wsl
        self._rocm = os.path.realpath(container.path("/dev/dxg" if self._wsl else "/dev/kfd"))
        # Vulkan needs only these, and so does amd-smi, which vLLM calls before it has a GPU.
        render = () if self._wsl else matching(container.path("/dev/dri"), "renderD*")
        self._any = {self._rocm, *map(os.path.realpath, render)}

    def look_at(self, process: Process) -> Sighting:
        if not process.readable:
            return Sighting(process, Reach.UNKNOWN)
        only_rocm = process.has_runtime and "libvulkan" not in process.libraries
        try:
            device = proc.first_open(process.pid, {self._rocm} if only_rocm else self._any)
        except PermissionError:
            return Sighting(process, Reach.UNKNOWN)
        except (FileNotFoundError, ProcessLookupError):
            return Sighting(process, Reach.NO_RUNTIME)  # it has ended
        return Sighting(process, reach(process, device is not None, self._wsl))
