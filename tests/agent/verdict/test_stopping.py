"""When STOP_ON_FAULT stops CMD, and when it must not."""

from dataclasses import replace

import pytest

from agent.state import events
from agent.verdict.verdict import SHUTTING_DOWN
from probes.results import found
from tests.agent.verdict.simulation import (
    DEADLINES,
    HOUR,
    MINUTE,
    URL,
    Life,
    report_of,
    serving,
    started,
)


def test_a_wrong_result_stops_a_queue_worker_fails_live_and_moves_it_at_once_and_for_good():
    it = started(reallocate="on").workload(has_gpu=True).play("wrong_result")
    assert it.stop.cause == it.verdict.why_not_live.cause == it.move.cause == "wrong_result"
    assert it.gpu("pass").stays(lambda: not it.ready and not it.live, 10 * MINUTE)


def test_a_wrong_result_that_is_the_users_fault_gets_hold_and_no_move():
    it, report = started(reallocate="on", hold=600), report_of("wrong_result")
    report = replace(report, culprit=found("fail", "gfx_overridden"))
    it.tell(events.RoundEnded(report, (), DEADLINES, sleeps=0))
    assert it.stop and it.until_dead() == 600 and not it.move


@pytest.mark.parametrize("given", [{}, {"app_url": URL}, {"stop_on_fault": "on"}])
def test_a_wrong_result_stops_a_workload_with_an_app_too(given):
    assert serving(**given).play("wrong_result").verdict.stop.reason == "wrong_result"


@pytest.mark.parametrize("given", [{"stop_on_fault": "off"}, {"supervised": False}])
def test_nothing_is_stopped_that_run_may_not_stop(given):
    it = started(**given).workload(has_gpu=False).play("wrong_result")
    assert not it.gpu("gpu_fault").run(10 * MINUTE).stop


@pytest.mark.parametrize("given", [{}, {"app_url": URL}])
def test_an_app_that_has_lost_the_gpu_is_not_stopped_before_live_fails(given):
    it = serving(**given).workload(has_gpu=False).gpu("gpu_fault")
    assert it.until_dead() and not it.stop


def test_cmd_is_stopped_once_live_has_failed_for_a_minute_and_live_then_stays_failed():
    it = started(reallocate="on").workload(has_gpu=True).gpu("gpu_hang")
    it.until_dead()
    assert it.move and it.until(lambda: it.stop) == MINUTE
    assert (it.verdict.stop.reason, it.stop.cause) == ("not_live", "gpu_hang")
    assert it.gpu("pass").stays(lambda: not it.live, 10 * MINUTE)


def test_live_that_recovers_within_the_minute_stops_nothing():
    it = started().gpu("gpu_hang")
    for _ in range(2):
        it.gpu("gpu_hang").until_dead()
        assert it.run(20).gpu("pass").stays(lambda: not it.stop, 10 * MINUTE)


def test_hold_is_not_repeated_after_the_stop():
    it = started(hold=600).gpu("no_kernel_image")
    assert it.until_dead() > 600 and it.stays(lambda: not it.live, 3 * MINUTE) and it.stop


def test_a_wrong_result_overrides_a_gentler_stop():
    it = started(stop_on_fault="on").play("gpu_fault", "gpu_fault")
    assert it.verdict.stop.reason == "failed_rounds"
    assert it.play("wrong_result").verdict.stop.reason == "wrong_result"


def test_under_observe_the_verdict_goes_on_as_if_cmd_had_been_restarted():
    it = started(mode="observe").gpu("gpu_hang")
    it.until(lambda: it.stop)
    assert it.owner.snapshot.effect.stop is None
    assert it.play("pass").ready and it.unharmed


def test_a_worker_that_has_lost_the_gpu_is_stopped_once_rounds_have_failed_for_30_seconds():
    it = started().workload(has_gpu=True).workload(has_gpu=False, has_runtime=False)
    it.play("gpu_fault")
    assert 30 <= it.until(lambda: it.stop) <= 60
    assert it.stop.cause == "gpu_fault" and it.live


@pytest.mark.parametrize(
    ("has_gpu", "has_runtime"),
    [(True, True), (None, True), (False, False)],
    ids=["a job on the GPU", "a job that another process does", "a download"],
)
def test_others_run_on_until_live_fails(has_gpu, has_runtime):
    it = started().workload(has_gpu, has_runtime).gpu("gpu_fault")
    assert it.until_dead() and not it.stop


@pytest.mark.parametrize("has_gpu", [True, False], ids=["a trainer", "a worker between jobs"])
def test_a_20_second_failure_of_the_probe_harms_nothing(has_gpu):
    it = started(reallocate="on").workload(has_gpu).play("gpu_fault").run(20).gpu("pass")
    assert it.until(lambda: it.ready) <= 10 and it.stays(lambda: it.unharmed, 10 * MINUTE)


@pytest.mark.parametrize("has_runtime", [True, False], ids=["after a job", "before any"])
def test_a_worker_with_an_empty_queue_is_left_alone(has_runtime):
    it = started(reallocate="on", tick=10).workload(False, has_runtime)
    assert it.stays(lambda: it.ready and it.unharmed, 2 * HOUR)


def test_on_stops_any_workload_after_two_failed_rounds_and_nothing_less():
    it = serving(stop_on_fault="on").workload(has_gpu=True)
    assert not it.play("gpu_fault", "pass", "gpu_busy", "agent_error", "gpu_fault").stop
    assert it.play("gpu_fault").stop and it.live


def test_before_cmd_has_started_there_is_nothing_to_stop():
    assert not Life().play("wrong_result", "pass").stop
    it = Life(no_wait="on", reallocate="on").play("wrong_result")
    assert it.stop and not it.live and not it.move


def test_a_cmd_that_has_ended_is_not_stopped_again():
    it = started().tell(events.Ending(found("fail", "workload_failed")))
    assert not it.play("wrong_result").stop


def test_a_cmd_that_was_told_to_stop_is_cut_short_only_for_a_wrong_result():
    it = started(stop_on_fault="on").tell(events.Ending(SHUTTING_DOWN))
    assert not it.gpu("gpu_hang").run(10 * MINUTE).stop
    assert it.play("wrong_result").verdict.stop.reason == "wrong_result"


def test_a_job_that_outlives_a_cmd_that_we_stopped_is_killed_for_a_wrong_result():
    it = started(stop_on_fault="on").gpu("gpu_hang").run(10 * MINUTE)
    assert it.verdict.stop.reason == "failed_rounds"
    it.tell(events.Ending(it.verdict.stop.finding))
    assert it.play("wrong_result").verdict.stop.reason == "wrong_result"
