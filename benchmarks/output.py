"""What it costs to pass CMD's output through `run`, beside the same CMD with no rocready."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.measure import (
    Figure,
    medians,
    percent_of_a_core,
    resident,
    simulated_node,
    wait_for_200,
)
from tests.rig import needs
from tests.rig.agent import free_port
from tests.rig.node import ROCREADY

# Each line of its input is an order: how many writes, the lines in each, and the pause after each.
PRINTER = """
import os, sys, time
line = b"Accepted share, 31.5 MH/s".ljust(63) + b"\\n"
for order in sys.stdin:
    count, lines, pause = map(float, order.split())
    for _ in range(int(count)):
        os.write(1, line * int(lines))
        pause and time.sleep(pause)
"""
# The least that a Python program can do to pass each line on at once.
COPIER = """
import os, subprocess, sys
command = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
while data := os.read(command.stdout.fileno(), 65536):
    os.write(1, data)
"""
LINE_BYTES, BLOCK_LINES = 64, 1024


class Printer:
    """A running CMD, and the reader of its output."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process: Any = process
        self._buffer = bytearray(1 << 20)
        self.print(1)

    def print(self, writes: int, lines: int = 1, pause: float = 0) -> float:
        """Returns the seconds from the order until all of the output has been read."""
        began, left = time.perf_counter(), writes * lines * LINE_BYTES
        self._process.stdin.write(f"{writes} {lines} {pause}\n".encode())
        while left:
            size = self._process.stdout.readinto(self._buffer)
            assert size, "CMD has ended"
            left -= size
        return time.perf_counter() - began

    def megabytes_a_second(self, megabytes: int = 500) -> float:
        blocks = megabytes * 10**6 // (BLOCK_LINES * LINE_BYTES)
        return megabytes / self.print(blocks, BLOCK_LINES)

    def milliseconds_a_line(self) -> float:
        times = [time.sleep(0.002) or self.print(1) for _ in range(100)]
        return 1000 * statistics.median(times)


@contextlib.contextmanager
def _started(*prefix: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    argv = [*prefix, sys.executable, "-c", PRINTER]
    with subprocess.Popen(argv, bufsize=0, **pipes, **options) as process:
        yield process


def pass_through() -> Iterator[Figure]:
    port = free_port()
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(simulated_node())
        env = node.environment(
            port=port, interval=3600, speed="off", progress="Accepted share, {rate} MH/s"
        )
        # In a PID namespace, or it would scan this machine's processes.
        run = stack.enter_context(_started(*needs.pid_namespace(), ROCREADY, "run", "--", env=env))
        ours, bare = Printer(run), Printer(stack.enter_context(_started()))
        wait_for_200(port)
        [supervisor] = psutil.Process(run.pid).children()
        pids = [p.pid for p in (supervisor, *supervisor.children()) if p.name() == "rocready"]

        line, base = medians(ours.milliseconds_a_line, bare.milliseconds_a_line)
        measured, met = f"{line:.3f} ms ({line - base:+.3f})", line - base < 1
        yield Figure("One line of CMD's output", measured, f"{base:.3f} ms", "under +1", met)

        copier = stack.enter_context(_started(sys.executable, "-c", COPIER))
        copied = Printer(copier)
        busy, idle, least = medians(
            lambda: percent_of_a_core(pids, lambda: ours.print(400, pause=0.01)),
            lambda: percent_of_a_core(pids, lambda: time.sleep(4)),
            lambda: percent_of_a_core([copier.pid], lambda: copied.print(400, pause=0.01)),
            samples=3,
        )
        name = "CPU at 100 lines a second, with PROGRESS"
        baselines = f"{idle:.2f}% with no output; a bare Python copy loop {least:.2f}%"
        yield Figure(name, f"{busy:.2f}% of a core", baselines, "under 1%", busy < 1)

        rate, base = medians(ours.megabytes_a_second, bare.megabytes_a_second, samples=3)
        name = "CMD's output, at full speed"
        yield Figure(name, f"{rate:.0f} MB/s", f"{base:.0f} MB/s", "at least 200", rate >= 200)

        before = resident(*pids)
        ours.megabytes_a_second(10_000)
        after = resident(*pids)
        name, measured = (
            "Memory after 10 GB more output",
            f"{after:.1f} MiB ({after - before:+.1f})",
        )
        yield Figure(name, measured, f"{before:.1f} MiB before", "under +1", after - before < 1)
