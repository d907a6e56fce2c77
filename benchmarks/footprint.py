"""Memory and CPU."""

import contextlib
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.measure import (
    SAMPLES,
    Figure,
    bare,
    cpu_seconds,
    medians,
    ratio,
    resident,
    simulated_node,
    wait_for_200,
)
from tests.rig import needs
from tests.rig.agent import Agent
from tests.rig.build import PROJECT
from tests.rig.servers import MockServer

BY_HAND = "import torch; x = torch.rand(64, 64); print((x @ x).sum().item())"


def memory() -> Iterator[Figure]:
    with simulated_node() as node:

        def baseline() -> float:
            with bare(node) as app:
                for _ in range(100):
                    wait_for_200(app.port)
                return resident(app.process.pid)

        def after_100_rounds(*command: str) -> float:
            with Agent(node, *command, interval=0.01, skip="") as agent:
                agent.pass_rounds(100)  # by scraping /metrics, so its library is loaded too
                server = [agent.server().pid] if "run" in command else []
                return resident(agent.process.pid, *server)

        base, serve, run = medians(
            baseline,
            lambda: after_100_rounds("serve"),
            lambda: after_100_rounds("run", "--", "sleep", "600"),
        )
    yield ratio("Resident memory of `serve` after 100 rounds", serve, base, "MiB", most=1.25)
    yield Figure(
        "What `run` adds", f"{run - serve:.1f} MiB", "", "at most 12 MiB", run - serve <= 12
    )


def idle_cpu() -> Iterator[Figure]:
    with (
        simulated_node() as node,
        contextlib.closing(MockServer(200)) as health,
        bare(node) as app,
        Agent(
            node, "run", "--", "sleep", "600", interval=3600, skip="", app_url=health.url
        ) as agent,
    ):
        for port in (app.port, agent.port):
            wait_for_200(port)
        groups = ([app.process.pid], [agent.process.pid, agent.server().pid])

        def window(seconds: int) -> list[float]:
            began, before = time.monotonic(), [cpu_seconds(*pids) for pids in groups]
            for _ in range(seconds):
                wait_for_200(app.port)
                wait_for_200(agent.port)
                time.sleep(1)
            spent = (cpu_seconds(*pids) - at for pids, at in zip(groups, before, strict=True))
            return [100 * cpu / (time.monotonic() - began) for cpu in spent]

        window(4)
        early = [window(5) for _ in range(SAMPLES)]
        window(4)
        stable = [window(15) for _ in range(SAMPLES)]
    for name, rows in (("CPU between rounds", stable), ("The same, in the first 30 s", early)):
        base, ours = (statistics.median(column) for column in zip(*rows, strict=True))
        measured = f"{ours:.2f}% of a core ({ours - base:+.2f})"
        target = "at most +0.5" if rows is stable else ""
        yield Figure(name, measured, f"{base:.2f}%", target, not target or ours - base <= 0.5)


def _children_cpu(command: list[Any], env: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def proof_cpu() -> Iterator[Figure]:
    with simulated_node() as node:

        def by_hand() -> float:
            commands = (["rocminfo"], [needs.real_torch(), "-c", BY_HAND])
            return 1000 * sum(_children_cpu(command, node.env) for command in commands)

        def steady() -> float:
            with Agent(node, interval=0.05, skip="amd_smi,workload") as agent:
                agent.pass_rounds(2)

                def reading() -> tuple[float, float]:
                    return sum(psutil.Process(agent.process.pid).cpu_times()[:4]), agent.rounds()

                cpu, rounds = reading()
                time.sleep(4)
                cpu_after, rounds_after = reading()
                return 1000 * (cpu_after - cpu) / (rounds_after - rounds)

        base, ours = medians(by_hand, steady)
    yield ratio("CPU of one steady `hip` proof, child included", ours, base, "ms", most=0.1)


def real_child() -> Iterator[Figure]:
    """The first round compiles the kernel, and the second reuses it."""
    prefix = [PROJECT / "tests/rig/gpu_sim/run.sh", needs.real_runtime(), "gfx1100"]
    rows = []
    with simulated_node("native") as node:
        node.remove("opt/rocm")
        node.env["PATH"] = os.defpath
        for _ in range(SAMPLES):
            skip = "amd_smi,workload,rocminfo,torch"
            with Agent(node, prefix=prefix, interval=1, skip=skip) as agent:
                rows.append([value for _ in range(2) for value in _next_child(agent)])
    values = [statistics.median(column) for column in zip(*rows, strict=True)]
    for name, (wall, cpu, peak) in (("compiling", values[:3]), ("cached", values[3:])):
        measured = f"{wall:.2f} s, {cpu:.2f} CPU-s, {peak:.0f} MiB"
        yield Figure(f"A `hip` child on the real runtime, {name}", measured)


def _next_child(agent: Any) -> tuple[float, float, float]:
    """Wall time, CPU and peak memory, without the simulator's interpreter but for the wall time."""
    child = agent.descendant("hip_proof")
    cpu = peak = 0.0
    with contextlib.suppress(psutil.NoSuchProcess):
        while True:
            cpu, peak = sum(child.cpu_times()[:2]), max(peak, resident(child.pid))
            time.sleep(0.01)
    time.sleep(0.5)
    return agent.metrics()["rocready_gpu_probe_duration_seconds{gpu=0}"], cpu, peak
