"""HOLD keeps a broken container, so that someone can open a terminal in it."""

import pytest

from agent.state import events
from agent.supervisor.link import Status
from probes.results import found
from tests.agent.verdict.simulation import HOUR, Life, serving
from tests.rig.agent import eventually, is_running

FAILED = found("fail", "workload_failed")


def test_a_broken_image_is_held_until_it_is_mended(node, start):
    (node.root / "opt/rocm").rename(node.root / "aside")
    script = "echo started; exec sleep 600"
    agent = start(node, "run", "--", "sh", "-c", script, hold="1h", start_timeout=0.1)
    report = agent.until_status(lambda status: status["held"])
    assert [report[key] for key in ("started", "ready", "live")] == [False, False, True]
    assert (agent.code("/startup"), agent.stdout) == (200, "")
    (node.root / "aside").rename(node.root / "opt/rocm")
    agent.until_code("/ready", 200)
    assert (agent.until(lambda: agent.stdout), agent.status()["held"]) == ("started\n", False)


def test_a_hold_runs_out_though_the_sidecar_restarts():
    life = Life(hold="1h").play("library_path_erased", "library_path_erased")
    assert life.stays(lambda: life.verdict.held and life.live, HOUR // 2)
    assert life.tell(events.SidecarRestarted()).until_dead() == pytest.approx(HOUR / 2, abs=4)
    assert (life.verdict.why_not_live.cause, life.verdict.start_command) == ("hold_expired", False)
    assert life.owner.snapshot.latest_round.culprit.cause == "library_path_erased"


def test_a_fault_of_the_node_is_not_held():
    life = Life(hold="1h").play(*["gpu_fault"] * 3)
    assert life.verdict.why_startup_fails.cause == "gpu_fault" and not life.verdict.held


def test_a_failed_cmd_is_held_with_its_cause_until_a_stop_signal(node, start):
    script = "sleep 600 & echo $!; exit 3"
    agent = start(node, "run", "--", "sh", "-c", script, hold="1h", interval=60, skip="workload")
    agent.until_status(lambda status: status["held"])
    agent.sidecar().kill()
    agent.until(lambda: "restarting" in agent.stderr)
    assert [agent.code(route) for route in ("/startup", "/live", "/ready")] == [200, 200, 503]
    assert agent.get("/ready").text.startswith("workload_failed")
    assert "sh exited with 3; ROCREADY_HOLD keeps the container for 3600 s" in agent.stderr
    assert is_running(int(agent.stdout))

    agent.process.terminate()
    last = (agent.wait(), agent.log[-1]["exit_code"], agent.log[-1]["cause"])
    assert last == (3, 3, "workload_failed")
    eventually(lambda: not is_running(int(agent.stdout)))


@pytest.mark.parametrize(("code", "hold"), [(3, "0.3"), (0, "1h")])
def test_run_exits_with_cmds_code_after_the_hold_and_at_once_after_success(start_init, code, hold):
    agent = start_init(f"echo started; exit {code}", hold=hold)
    assert (agent.wait(), "ROCREADY_HOLD" in agent.stderr) == (code, code != 0)


@pytest.mark.parametrize(
    "status",
    [
        Status(9),
        Status(9, code=1, asked_to_stop=True),
        Status(9, code=143, stopped_for_fault=True),
        Status(0, code=1, gave_up=True),
    ],
)
def test_no_other_ending_is_held(status):
    assert not status.failed_unasked


def test_nothing_moves_an_instance_that_is_held_after_cmd_failed():
    for life in (serving(reallocate="on", hold="1h"), Life(no_wait="on", hold="1h")):
        life.tell(events.Ending(FAILED, held=True)).gpu("gpu_fault").app = "silent"
        assert life.stays(
            lambda life=life: life.unharmed and not life.verdict.why_startup_fails, HOUR
        )
        assert (life.verdict.why_not_ready, life.verdict.held) == (FAILED, True)
