"""What the routes read."""

import pickle
import re

from agent.clock import AwakeClock
from agent.commands._table import ROUTINE_CAUSES, Table
from agent.state.owner import Owner
from probes.causes import CAUSES
from probes.results import timestamp
from tests.agent.verdict.simulation import serving, started


def test_an_old_snapshot_is_not_ready_and_still_live():
    snapshot = started().owner.snapshot
    assert snapshot.as_of(snapshot.taken_at + 9).effect.is_ready
    old = snapshot.as_of(snapshot.taken_at + 11)
    assert (old.effect.why_not_ready.cause, old.effect.why_not_live) == ("agent_error", None)
    assert (old.to_json()["ready"], old.to_json()["cause"]) == (False, "agent_error")


def test_a_new_sidecar_has_the_old_ones_counts_deadlines_and_history():
    it = serving().play("wrong_result", "gpu_fault")
    it.owner.state.clock = AwakeClock()  # the test's own cannot be pickled
    old, new = it.owner.snapshot, Owner(pickle.loads(pickle.dumps(it.owner.state))).snapshot
    assert (new.verdict, new.history, new.runs) == (old.verdict, old.history, old.runs)
    assert new.time_spent == old.time_spent


def test_a_wrong_result_gives_the_time_of_the_last_good_proof():
    it = started()
    it.owner.state.latest.last_proof_at = 86400.0
    it.play("wrong_result", "pass")
    assert timestamp(86400) in it.stop.evidence[-1]
    assert timestamp(86400) in it.owner.snapshot.history[1].culprit.evidence[-1]


def test_a_full_card_does_not_hide_what_closed_ready():
    it = serving().play("wrong_result", "gpu_busy")
    report = it.owner.snapshot.to_json()
    assert (report["outcome"], report["cause"]) == ("inconclusive", "wrong_result")


def test_status_shows_recent_faults_after_a_recovery(capsys):
    it = serving(stop_on_fault="off")
    it.play("gpu_fault", "gpu_fault", "pass", "wrong_result", *["pass"] * 3)
    it.app = "silent"
    it.run(4).app = "up"
    Table().recent_faults(it.run(2).owner.snapshot.to_json())
    shown = capsys.readouterr().out
    assert it.ready and "the last good proof was at" in shown
    assert re.findall(r"Z  (\w+) \(fault: node", shown) == ["gpu_fault", "wrong_result"]
    assert "app_unready" not in shown
    assert set(ROUTINE_CAUSES) == {cause for cause in CAUSES if CAUSES[cause].routine}
