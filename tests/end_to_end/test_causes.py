"""Each cause, through a real agent on a node that is broken in that one way."""

import pytest

from probes.causes import CAUSES
from tests.rig import needs
from tests.rig.faults import FAILURES, WARNINGS
from tests.rig.node import MACHINE_ID


@pytest.mark.parametrize("cause", FAILURES)
def test_a_broken_node_is_refused_with_its_cause(node, start, cause):
    fault, apply = FAILURES[cause]
    apply(node)
    agent = start(node, interval=60)
    report = agent.until_status(lambda status: status["status"] != "pending")

    assert (report["status"], report["cause"], report["fault"]) == ("fail", cause, fault)
    assert report["evidence"]
    for route in ("/startup", "/ready"):
        response = agent.get(route)
        assert response.status == 503
        assert response.text.startswith(cause)
        assert report["fix"] in response.text
    assert agent.code("/live") == 200
    line = agent.until(lambda: [line for line in agent.log if line.get("cause") == cause])[0]
    assert (line["fault"], line["fix"], line["machine_id"]) == (fault, report["fix"], MACHINE_ID)
    assert line["severity"] == ("warning" if CAUSES[cause].inconclusive else "error")
    assert agent.metrics()[f"rocready_cause{{cause={cause},fault={fault},status=fail}}"] == 1


@pytest.mark.parametrize("cause", WARNINGS)
def test_a_blemish_warns_and_stays_ready(node, start, cause):
    fault, apply = WARNINGS[cause]
    apply(node)
    agent = start(node, interval=60)
    report = agent.until_status(lambda status: status["amd_smi"]["status"] != "pending")

    assert (report["status"], report["cause"], report["fault"]) == ("warn", cause, fault)
    assert agent.code("/ready") == 200
    assert agent.metrics()[f"rocready_finding{{cause={cause},fault={fault},severity=warn}}"] == 1


def test_a_device_that_does_not_open_names_the_user_and_the_group(node, start):
    (node.root / "dev/dxg").chmod(0o060)
    agent = start(node, prefix=needs.unprivileged())
    report = agent.until_status(lambda status: status["status"] != "pending")

    assert (report["cause"], report["fault"]) == ("device_denied", "config")
    assert "Permission denied for" in report["evidence"][0] and "uid" in report["evidence"][0]
    assert "gid" in report["evidence"][1]
    assert [report[name]["status"] for name in ("rocminfo", "hip", "torch")] == ["skip"] * 3
    assert agent.code("/startup") == 503
