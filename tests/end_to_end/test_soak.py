import sys

import pytest

from tests.rig.node import Node, causes
from tests.soak import soak


@pytest.mark.timeout(600)
def test_every_fault_once(tmp_path):
    assert "21 faults" in soak(tmp_path, rounds=0, seed=1, timeout=3, calm=1)


@pytest.mark.parametrize(("module", "ready"), [("environment", True), ("hip", False)])
def test_a_bug_in_a_check_becomes_a_finding_and_the_rounds_go_on(node, start, module, ready):
    buggy = (
        f"import rocready, probes.checks.{module} as m; m.check = lambda *a: 1 / 0; rocready.main()"
    )
    agent = start(node, "-c", buggy, "serve", program=sys.executable)
    agent.pass_rounds(3)
    report = agent.status()
    assert (causes(report[module]), report["ready"]) == (["agent_error"], ready)
    assert "ZeroDivisionError" in report["evidence"][0]


COUNT_NEWLY_INTERNED = """
import sys, rocready
intern = sys.intern
def noisy(text):
    kept = intern(copy := (text + " ")[:-1])
    if kept is copy and len(copy) > 1:
        print(copy, flush=True)
    return kept
sys.intern = noisy
noisy("-".join(["it", "counts"]))
rocready.main()
"""


@pytest.mark.parametrize("platform", ["wsl", "native"])
def test_steady_rounds_intern_no_strings(tmp_path, start, platform):
    """Each one uses up a slot of Python's table, which only the full soak would see regrow."""
    command = ("-c", COUNT_NEWLY_INTERNED, "serve")
    agent = start(Node(tmp_path, platform), *command, program=sys.executable, interval=0.05)
    agent.until_status(lambda status: status["amd_smi"]["status"] != "pending")
    agent.pass_rounds(3)
    at_start = agent.stdout
    agent.pass_rounds(5)
    assert "it-counts" in at_start
    assert agent.stdout.removeprefix(at_start) == ""
