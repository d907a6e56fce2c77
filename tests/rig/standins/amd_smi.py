"""A stand-in amd-smi. It numbers GPUs in reverse, since real tools need not agree either."""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

node = Path(os.environ["SIM_NODE"])


def state(key):
    path = node / "state" / key
    return path.read_text() if path.exists() else ""


def describe(command, gfx, bus, name):
    total, used = (int(state(key)) for key in ("vram_total_mb", "vram_used_mb"))
    return {
        "list": {"bdf": f"0000:{bus:02x}:00.0"},
        "static": {
            "asic": {"market_name": name, "target_graphics_version": gfx},
            "driver": {"version": "26.10.1"},
        },
        "metric": {
            "usage": {"gfx_activity": {"value": 37, "unit": "%"}},
            "power": {"socket_power": {"value": 120, "unit": "W"}},
            "temperature": {"edge": {"value": 50 + bus, "unit": "C"}, "hotspot": 0, "mem": "N/A"},
            "mem_usage": {
                "total_vram": {"value": total, "unit": "MB"},
                "used_vram": {"value": used, "unit": "MB"},
            },
        },
    }[command]


def main(command):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # as the real one does
    code = ctypes.CDLL(str(node / "libsim.so")).sim_act(b"amd-smi")
    if code > 0:
        sys.exit(code)
    if command == "version":
        return print(json.dumps([{"version": "26.2.0", "rocm_version": state("rocm")}]))
    gpus = [line.split(" ", 3) for line in reversed(state("gpus").splitlines())]
    entries = [
        {"gpu": index, **describe(command, gfx, int(bus), name)}
        for index, (gfx, bus, _, name) in enumerate(gpus)
    ]
    print("WARNING: a line that is not JSON")
    return print(json.dumps(entries if command == "list" else {"gpu_data": entries}, indent=4))


main(sys.argv[1])
