"""What the benchmarks share."""

import contextlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from tests.rig import needs
from tests.rig.agent import Agent
from tests.rig.node import Node

SAMPLES = 5
BARE = str(Path(__file__).with_name("bare.py"))


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    baseline: str = ""
    target: str = ""
    met: bool = True


def ratio(
    name: str, ours: float, base: float, unit: str, most: float = 0, least: float = 0
) -> Figure:
    measured = f"{ours:.4g} {unit} ({ours / base:.2f} x)"
    target = f"at most {most:g} x" if most else f"at least {least:g} x"
    met = ours / base <= most if most else ours / base >= least
    return Figure(name, measured, f"{base:.4g} {unit}", target, met)


def medians(*measures: Callable[[], float], samples: int = SAMPLES) -> list[float]:
    """The measures take turns, so that a busy moment of the machine affects them all alike."""
    rows = [[measure() for measure in measures] for _ in range(samples)]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


@contextlib.contextmanager
def simulated_node(platform: str = "wsl") -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as root:
        node = Node(root, platform)
        node.check()  # so that neither the stand-in's g++ nor Python's bytecode compiler is timed
        yield node


def bare(node: Any) -> Any:
    return Agent(node, BARE, program=sys.executable)


def wait_for_200(port: int, path: str = "/ready") -> None:
    """Uses a bare socket, since it competes for the cores with the server that it times."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as probe:
            probe.sendall(f"GET {path} HTTP/1.0\r\nHost: x\r\n\r\n".encode())
            if b" 200 " in probe.recv(64):
                return
        time.sleep(0.005)
    raise TimeoutError(f"{path} did not pass")


def resident(*pids: int) -> float:
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / 2**20


def cpu_seconds(*pids: int) -> float:
    """From each process's CPU clock, which is finer than ticks and counts ended threads too."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # clock_getcpuclockid(pid)


def percent_of_a_core(pids: list[int], meanwhile: Callable[[], object]) -> float:
    began, before = time.monotonic(), cpu_seconds(*pids)
    meanwhile()
    return 100 * (cpu_seconds(*pids) - before) / (time.monotonic() - began)


def wrk(port: int, path: str, connections: int, seconds: int = 3) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    command = [needs.program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--latency"]
    output = subprocess.check_output([*command, f"http://127.0.0.1:{port}{path}"], text=True)
    [rate] = re.findall(r"Requests/sec:\s+([\d.]+)", output)
    [(number, unit)] = re.findall(r"99%\s+([\d.]+)(\w+)", output)
    return float(rate), float(number) * {"us": 0.001, "ms": 1, "s": 1000}[unit]
