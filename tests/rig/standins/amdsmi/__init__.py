"""A stand-in for the injected amdsmi module."""

import ctypes
import os


def amdsmi_init():
    code = ctypes.CDLL(os.environ["SIM_NODE"] + "/libsim.so").sim_act(b"amdsmi_init")
    if code > 0:
        raise RuntimeError(f"Error code: {code}")


def amdsmi_get_processor_handles():
    return [object()]


def amdsmi_shut_down():
    pass
