"""What the sidecar costs beside 1,000 processes."""

import contextlib
import time
from collections.abc import Iterator

from benchmarks.measure import Figure, percent_of_a_core, simulated_node
from tests.rig import needs
from tests.rig.agent import Agent
from tests.rig.servers import MockServer

SETTLING_SECONDS, MEASURED_SECONDS = 40, 120  # scans can be a minute apart

# Like a data loader's workers: each has the GPU and as many mappings as torch, and keeps mapping.
FORKS = """
import ctypes, mmap, os, time
ctypes.CDLL(os.environ["SIM_NODE"] + "/libamdhip64.so").hipInit(0)
held = [mmap.mmap(-1, 4096) for _ in range(1500)]
for _ in range(999):
    if not os.fork():
        break
else:
    print("up", flush=True)
while True:
    time.sleep(10)
    held.append(mmap.mmap(-1, 4096))
"""
_EACH = "i=0; while [ $((i += 1)) -le {} ]; do {} & done; echo up; wait"
WORKLOADS = {
    "500 workers, each under `timeout`": _EACH.format(500, "/usr/bin/timeout 1h sleep 3600"),
    "1,000 busy workers with 1,500 mappings each": "exec python3 forks.py",
}


def big_workload() -> Iterator[Figure]:
    for name, script in WORKLOADS.items():
        percent = _beside(script)
        measured = f"{percent:.2f}% of a core"
        yield Figure(f"CPU beside {name}", measured, "", "under 2%", percent < 2)


def _beside(script: str) -> float:
    """The supervisor's and the sidecar's CPU once the scans have settled, in percent of a core."""
    with simulated_node() as node, contextlib.closing(MockServer(200)) as health:
        node.write("forks.py", FORKS)
        settings = {"interval": 3600, "skip": "amd_smi", "app_url": health.url}
        command = ("run", "--", "sh", "-c", script)
        with Agent(node, *command, prefix=needs.pid_namespace(), **settings) as agent:
            agent.until(lambda: agent.stdout, seconds=120)
            agent.until_code("/ready", 200)
            sidecar = agent.sidecar()
            time.sleep(SETTLING_SECONDS)
            pids = [sidecar.pid, sidecar.ppid()]
            return percent_of_a_core(pids, lambda: time.sleep(MEASURED_SECONDS))
