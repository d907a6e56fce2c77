"""The figures in docs/fleet.md. Usage: python -m benchmarks.fleet [REPLICAS...]

Sizes come from a real sidecar on a simulated node. Its last push is then sent to a real Prometheus
under many names, which takes over 1 GB of memory for 10,000.
"""

import contextlib
import http.client
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import psutil

from agent.push import wire
from benchmarks.measure import resident
from tests.rig.agent import Agent, eventually
from tests.rig.build import PROJECT
from tests.rig.node import Node
from tests.rig.prometheus import Prometheus, decode, pushed
from tests.rig.servers import MockServer

INTERVAL, PUSHES = 30, 3


def cpu(process: Any) -> float:
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def one_replica(root: Path) -> Any:
    """A healthy one, with torch and an app. Returns its series."""
    node = Node(root)
    node.add_torch()
    node.env["SALAD_INSTANCE_ID"] = str(uuid.uuid4())
    with (
        contextlib.closing(MockServer(204)) as receiver,
        contextlib.closing(MockServer(200)) as app,
    ):
        settings = {"interval": 60, "skip": "none", "app_url": app.url}
        push = {"remote_write_url": receiver.url, "remote_write_interval": 1}
        with Agent(node, **settings, **push) as agent:
            agent.until(lambda: len(pushed(receiver, "rocready_gpu_power_watts")) > 5)
        request = receiver.requests[-1]
    series = decode(request.body)
    print(
        f"{len(series)} series; body {len(request.body)} B; headers {len(str(request.headers))} B"
    )
    return series


def body(series: Any, replica: int, at: int) -> bytes:
    batch = {}
    for labels, samples in series:
        own = {name: value for name, value in labels if name not in ("instance", "job")}
        own |= {"machine_id": str(replica)} if "machine_id" in own else {}
        batch[tuple(own.items())] = [(at, samples[-1][1])]
    return wire.encode(batch, f"{uuid.UUID(int=replica)}-00000000")


def push_all(prometheus: Any, series: Any, replicas: int, at: int) -> None:
    for replica in range(replicas):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", prometheus.port)) as link:
            link.request("POST", "/api/v1/write", body(series, replica, at))
            assert link.getresponse().status == 204


def fleet(directory: Path, series: Any, replicas: int) -> None:
    with Prometheus(directory) as prometheus:
        first = int(time.time()) - PUSHES * INTERVAL
        for number in range(PUSHES):  # the first creates the series; the last is the one timed
            before = cpu(prometheus.process)
            push_all(prometheus, series, replicas, 1000 * (first + number * INTERVAL))
        cores = (cpu(prometheus.process) - before) / INTERVAL
        print(f"{replicas} replicas: {resident(prometheus.process.pid):.0f} MiB, {cores:.3f} cores")
        prometheus.stop()
    with Prometheus(directory, rules=[PROJECT / "deploy/alerts.yml"]) as prometheus:
        assert prometheus.query("count(rocready_ready)")[0]["value"] == replicas
        seconds = eventually(lambda: prometheus.api("rules")["groups"][0]["evaluationTime"])
        print(f"  the rules take {seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measured = one_replica(Path(scratch) / "node")
        for count in sys.argv[1:]:
            fleet(Path(scratch) / count, measured, int(count))
