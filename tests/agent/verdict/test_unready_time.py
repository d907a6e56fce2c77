"""No instance is unready, and billed, for ever."""

from dataclasses import replace

import pytest

from agent.state import events
from probes.results import CheckResult, found
from tests.agent.verdict.simulation import HOUR, MINUTE, URL, Life, serving, started

READY_IF = {"ready_if_model": "true"}


@pytest.mark.parametrize(
    ("gate", "cause"), [("inference", "inference_failed"), ("gpu_use", "cpu_fallback")]
)
def test_a_closed_gate_fails_live_after_15_minutes_and_asks_for_no_move(gate, cause):
    it = started(reallocate="on", tick=10)
    it.failing[gate] = cause
    assert 15 * MINUTE <= it.until_dead() <= 15 * MINUTE + 20
    assert it.verdict.why_not_live.cause == it.verdict.why_not_ready.cause == cause and not it.move


@pytest.mark.parametrize("given", [{}, {"app_url": URL}])
def test_an_app_that_answers_500_has_15_minutes_and_the_verdict_says_how_many_are_left(given):
    it = serving(tick=10, **given)
    it.app = "broken"
    assert it.run(5 * MINUTE).verdict.live_fails_in == pytest.approx(10 * MINUTE, abs=10)
    assert it.until_dead() == pytest.approx(10 * MINUTE, abs=20)


def test_an_app_that_is_broken_and_silent_by_turns_is_moved():
    it = serving(app_url=URL, tick=10)
    while it.live:
        for it.app in ("broken", "silent", "silent"):
            it.run(10)
        assert it.now < HOUR


def test_what_only_seems_to_be_on_the_cpu_has_24_hours():
    it, seems = serving(tick=10), CheckResult("gpu_use", may_be_harmless=True)
    it.tell(events.Checked([replace(seems, findings=(found("fail", "cpu_fallback"),))]))
    assert not it.ready and it.verdict.live_fails_in == 24 * HOUR


def test_a_timeout_of_zero_never_fails_live():
    it = started(unready_timeout=0, tick=10)
    it.failing["gpu_use"] = "cpu_fallback"
    assert it.stays(lambda: it.live, HOUR)


def test_an_app_that_answers_503_through_a_three_hour_job_is_not_moved_by_a_fault_after_it():
    it = serving(app_url=URL, reallocate="on", tick=10)
    it.app = "busy"
    assert it.stays(lambda: it.unharmed, 3 * HOUR)
    assert it.play("gpu_fault", "gpu_fault", "gpu_fault").run(MINUTE).unharmed
    it.app = "up"
    assert it.play("pass").ready and it.unharmed


def test_what_may_be_harmless_has_24_hours():
    it = serving(tick=10, interval="1h")
    it.app = "gone"
    assert 24 * HOUR <= it.until_dead() <= 24 * HOUR + 20
    assert it.verdict.why_not_live.cause == "app_unready"


@pytest.mark.parametrize(
    ("app", "failing"), [("busy", {}), ("gone", {}), ("up", {"ready_if_model": "check_failed"})]
)
def test_a_timeout_that_is_set_replaces_the_24_hours_which_count_without_a_break(app, failing):
    it = serving(unready_timeout=600, **READY_IF)
    for seconds, live in ((500, True), (500, True), (620, False)):
        it.app, it.failing = "up", {}
        it.run(4)
        it.app, it.failing = app, failing
        assert it.run(seconds).live == live
    assert it.verdict.why_not_live.cause == it.verdict.why_not_ready.cause


def test_a_ready_if_that_has_never_passed_has_the_apps_hour():
    it = Life(tick=10, unready_timeout=60, **READY_IF)
    it.failing["ready_if_model"] = "check_failed"
    assert it.play("pass").until_dead() == HOUR
    assert it.verdict.why_not_live.cause == "check_failed"


def test_an_app_that_is_up_for_4_seconds_in_every_14_minutes_is_moved():
    it = serving(app_url=URL, stop_on_fault="off")
    for _ in range(2):
        it.app = "broken"
        it.run(14 * MINUTE)
        it.app = "up"
        it.run(4)
    assert it.ready and not it.live


def test_causes_that_take_turns_add_up():
    it = serving()
    it.failing["gpu_use"] = "cpu_fallback"
    it.run(8 * MINUTE)
    it.app, it.failing = "broken", {}
    assert 7 * MINUTE <= it.until_dead() <= 7 * MINUTE + 10


def test_the_count_goes_down_as_fast_as_it_went_up():
    it = started()
    for failing, minutes in (({"gpu_use": "cpu_fallback"}, 10), ({}, 6)):
        it.failing = failing
        it.run(minutes * MINUTE)
    it.failing = {"gpu_use": "cpu_fallback"}
    assert it.until_dead() == pytest.approx(11 * MINUTE, abs=6)


def test_a_check_that_waits_for_a_loading_server_is_not_counted():
    it = Life(app="loading", tick=10)
    it.failing["gpu_use"] = "pending"
    assert it.play("pass").stays(lambda: it.live, 50 * MINUTE)
    it.app = "up"
    assert it.run(20).verdict.why_not_ready.cause == "starting"


def test_a_gate_whose_check_has_stopped_closes():
    it = started(interval=0)
    reasons = [it.sleep(10).verdict.why_not_ready for _ in range(10)]
    assert reasons[:9] == [None] * 9 and reasons[9].cause == "agent_error"


def test_a_cmd_that_outlives_its_sigterm_has_15_minutes():
    it = started(tick=10).tell(events.Ending(found("fail", "shutting_down")))
    assert it.until_dead() == pytest.approx(15 * MINUTE, abs=10)


def test_an_app_that_is_down_in_a_hold_is_no_further_fault():
    it = serving(app_url=URL, tick=10).tell(events.Ending(found("fail", "workload_failed"), True))
    it.app = "silent"
    assert it.stays(lambda: it.live, HOUR) and it.verdict.why_not_ready.cause == "workload_failed"
