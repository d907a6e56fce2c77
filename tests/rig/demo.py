"""`make demo`: the real agent on a simulated node. Usage: python -m tests.rig.demo [FAULT]"""

import os
import signal
import subprocess
import sys
import tempfile

from tests.rig.faults import FAILURES, WARNINGS
from tests.rig.node import ROCREADY, Node


def main(fault=""):
    faults = FAILURES | WARNINGS
    if fault and fault not in faults:
        print(f"FAULT is {fault!r}; expected one of: {', '.join(faults)}", file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory(prefix="simulated-node-") as root:
        node = Node(root)
        if fault not in ("torch_missing", "rocm_missing", "library_missing"):
            node.add_torch()
        if fault:
            faults[fault][1](node)
        port = os.environ.get("ROCREADY_PORT", "9839")
        env = node.environment(port=port, interval="10s") | {"TERM": os.environ.get("TERM", "")}
        print("SIMULATED NODE: rocready is real, and the GPU, ROCm and torch are stand-ins.")
        print("\n$ rocready check", flush=True)
        subprocess.run([ROCREADY, "check"], env=env)
        print(
            f"\n$ rocready serve    # try `curl localhost:{port}/ready`; Ctrl-C stops", flush=True
        )
        with subprocess.Popen([ROCREADY, "serve"], env=env) as agent:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: agent.terminate())
            return agent.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
