import sys

import pytest

from tests.rig.node import causes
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
