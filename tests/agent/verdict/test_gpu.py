"""The rules about rounds, with the default interval of 60 s and grace of 300 s."""

from dataclasses import replace
from itertools import pairwise

import pytest

from agent.state import events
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

UNSTOPPED = {"stop_on_fault": "off"}  # to see what follows if CMD runs on


def test_one_flake_is_forgiven_and_two_close_ready():
    it = started().play("gpu_fault")
    assert it.ready
    assert it.play("gpu_busy", "gpu_fault").verdict.why_not_ready.cause == "gpu_fault"
    assert it.play("pass").ready


def test_rounds_back_off_and_a_fault_is_confirmed_after_grace():
    it = started(reallocate="on").gpu("gpu_hang")
    assert 360 <= it.until_dead() <= 390
    times = [at for at, _ in it.rounds[:6]]
    assert [later - at for at, later in pairwise(times)] == [60, 2, 6, 16, 30]
    assert it.move.cause == "gpu_hang"
    assert it.play("pass").live and not it.move


def test_with_no_grace_it_still_takes_three_failed_rounds():
    it = started(grace=0, reallocate="on").play("gpu_fault", "gpu_fault")
    assert it.live and not it.move
    assert not it.play("gpu_fault").live and it.move


def test_a_long_grace_is_not_cut_short_by_the_default_unready_time():
    assert started(grace="1h", tick=10).gpu("gpu_fault").until_dead() >= HOUR


@pytest.mark.parametrize("cause", ["no_kernel_image", "probe_crashed"])
def test_only_a_fault_of_the_node_asks_for_another(cause):
    it = started(reallocate="on").gpu(cause)
    assert it.until_dead() and not it.run(MINUTE).move


def test_another_node_is_asked_for_only_if_allowed_and_after_a_first_pass():
    assert not started().gpu("gpu_fault").run(10 * MINUTE).move
    never_passed = Life(reallocate="on").gpu("gpu_fault").run(20 * MINUTE)
    assert never_passed.live and not never_passed.move


@pytest.mark.parametrize("more", [{}, {"unready_timeout": 60}])
def test_the_users_own_fault_gets_hold_on_top_and_moves_nothing(more):
    it = started(hold=1800, reallocate="on", **more).gpu("no_kernel_image")
    assert 1800 < it.until_dead() < 1800 + 400 and not it.move


def test_a_hold_begins_at_the_second_same_fault_and_runs_out():
    it = Life(hold=600).play("gpu_hang", "gpu_hang", "rocm_missing")
    assert it.verdict.why_startup_fails
    assert it.play("rocm_missing").verdict.held and not it.verdict.why_startup_fails
    assert it.until_dead() == 600
    assert it.verdict.why_not_live.cause == "hold_expired"
    assert it.play("pass").live and it.ready


def test_a_wrong_result_needs_three_passes_and_three_fail_live_for_an_hour():
    it = serving(tick=10, **UNSTOPPED).play("wrong_result", "pass", "pass")
    assert not it.ready and it.play("pass").ready
    assert not it.play("wrong_result", "pass", "wrong_result").live
    assert it.gpu("pass").until(lambda: it.live) > HOUR


def test_cmd_waits_for_three_passes_after_a_wrong_result_and_the_pause_does_not_hold_them_up():
    it = Life(app="starting", app_url=URL)
    assert not it.play("wrong_result", "pass").verdict.start_command
    assert it.until(lambda: it.verdict.start_command) == 4
    assert len(it.run(600).rounds) == 4


@pytest.mark.parametrize(
    ("outcome", "app", "has_gpu", "stays"),
    [
        ("gpu_busy", "absent", True, True),
        ("gpu_busy", "absent", None, True),
        ("gpu_busy", "absent", False, False),
        ("gpu_busy", "up", False, False),
        ("starved", "absent", False, True),
        ("at_limit", "up", True, True),
        ("probe_slow", "up", True, True),
        ("at_limit", "absent", True, True),
        ("at_limit", "absent", False, False),
        ("probe_slow", "absent", True, False),
        ("agent_error", "up", True, False),
    ],
)
def test_only_a_workload_that_is_visibly_at_work_excuses_the_proof(outcome, app, has_gpu, stays):
    it = started(app=app, tick=10).workload(has_gpu).gpu(outcome).run(HOUR)
    assert (it.ready, it.live) == (stays, stays)
    assert stays or it.verdict.why_not_ready.cause == it.verdict.why_not_live.cause == "stale"


def test_a_round_that_waits_for_cpu_keeps_the_proof_fresh():
    it = started()
    for _ in range(90):
        it.time += 10
        it.tell(events.RoundWaitsForCpu()).check_gates()
        assert it.ready


def test_a_stale_proof_does_not_stay_stale_on_a_full_card():
    it = started(tick=10).gpu("agent_error")
    it.until(lambda: not it.ready)
    assert it.gpu("gpu_busy").run(HOUR).ready and it.live


def test_two_flakes_50_minutes_apart_on_a_full_card_move_nothing():
    it = started(tick=10, reallocate="on").play("gpu_fault").gpu("gpu_busy").run(50 * MINUTE)
    assert it.play("gpu_fault").gpu("gpu_busy").stays(lambda: it.ready and it.unharmed, HOUR)


def test_with_no_interval_an_old_proof_does_not_cut_grace_short():
    it = started(interval=0, tick=10).run(HOUR)
    assert it.ready and len(it.rounds) == 1
    assert it.sleep().gpu("gpu_fault").until_dead() >= 300


@pytest.mark.parametrize("interval", [0, 60])
def test_a_full_card_does_not_excuse_a_gpu_that_gave_a_wrong_result(interval):
    it = serving(interval=interval, **UNSTOPPED).tell(events.SidecarRestarted())
    assert it.play("wrong_result").gpu("gpu_busy").until_dead() < 1200
    assert it.verdict.why_not_live.cause == it.verdict.why_not_ready.cause == "wrong_result"


@pytest.mark.parametrize("interval", [0, 60])
@pytest.mark.parametrize("failures", [2, 6])
def test_failed_rounds_are_forgotten_after_ten_minutes_on_a_full_card(failures, interval):
    it = serving(interval=interval, reallocate="on").tell(events.SidecarRestarted())
    it.play(*["gpu_fault"] * failures).gpu("gpu_busy")
    assert it.stays(lambda: it.unharmed and not it.ready, 9 * MINUTE + 50)
    assert it.run(MINUTE).stays(lambda: it.unharmed and it.ready, 30 * MINUTE)


def test_a_round_that_nothing_excuses_begins_the_ten_minutes_again():
    it = serving().play("gpu_fault", "gpu_fault").gpu("gpu_busy").run(3 * MINUTE)
    assert it.play("agent_error").gpu("gpu_busy").until(lambda: it.ready) >= 10 * MINUTE


def test_a_gpu_that_fails_three_rounds_in_four_is_moved():
    it = started(reallocate="on").gpu("gpu_fault", "gpu_fault", "gpu_fault", "pass")
    assert it.until_dead() < 15 * MINUTE
    assert it.verdict.why_not_live.cause == it.move.cause == "gpu_flaky"
    assert it.until(lambda: it.stop) == MINUTE


def test_one_outage_shorter_than_grace_is_not_flakiness_however_many_rounds_it_has():
    it = started(interval=2).gpu("gpu_fault")
    assert it.stays(lambda: it.unharmed, 2 * MINUTE)
    assert it.gpu("pass").stays(lambda: it.unharmed, 2 * MINUTE)


@pytest.mark.parametrize("failures", [7, 13])
def test_a_gpu_that_flaps_fails_live_and_stays_so_through_single_passes(failures):
    it = started(**UNSTOPPED).gpu(*["gpu_fault"] * failures, "pass")
    assert it.until_dead() < HOUR
    assert it.run(10 * MINUTE).stays(lambda: not it.live, 15 * MINUTE)
    assert it.gpu("pass").until(lambda: it.live) <= 12 * MINUTE


def test_a_card_that_fails_a_third_of_its_rounds_only_warns():
    it = started().gpu("gpu_fault", "pass", "pass").run(HOUR)
    assert it.ready and it.live
    assert [warning.cause for warning in it.verdict.warnings] == ["gpu_flaky"]
    assert not it.gpu("pass").run(300).verdict.warnings


@pytest.mark.parametrize(
    ("outcomes", "moves"),
    [
        (["gpu_slow", "resources_low", "gpu_busy", "node_rejected"], True),
        (["gpu_slow", "gpu_slow"], False),
        (["gpu_slow", "gpu_slow", "gpu_hang", "gpu_slow"], False),
        (["gpu_hang"] * 30, False),
        (["pass", "vram_low", "vram_low", "vram_low"], False),
    ],
)
def test_a_node_is_left_early_only_after_three_rejections_before_the_start(outcomes, moves):
    assert bool(Life(reallocate="early").play(*outcomes).move) == moves
    assert not Life(reallocate="on").play(*outcomes).move
    assert not Life(reallocate="early", no_wait="on").play(*outcomes).move
    assert not Life(reallocate="early").workload(has_gpu=True).play(*outcomes).move


def test_a_node_is_never_left_early_over_the_users_own_mistake():
    it, report = Life(reallocate="early"), report_of("gpu_slow")
    [check] = report.checks
    mistake = replace(report_of("node_rejected").culprit, fault="config")
    report = replace(report, checks=(replace(check, findings=(*check.findings, mistake)),))
    for _ in range(5):
        it.tell(events.RoundEnded(report, (), DEADLINES, sleeps=0))
    assert it.verdict.why_not_ready.cause == "gpu_slow" and not it.move


def test_after_a_restart_of_the_sidecar_ready_waits_for_a_round_that_does_not_fail():
    it = started().tell(events.SidecarRestarted())
    assert it.verdict.why_not_ready.cause == "starting"
    assert it.play("gpu_fault").verdict.why_not_ready.cause == "gpu_fault"
    assert it.play("gpu_busy").ready


@pytest.mark.parametrize(("awake", "ready"), [(100, True), (200, False)])
def test_sleep_neither_ages_a_proof_nor_freshens_it(awake, ready):
    it = started().gpu("agent_error").run(awake).sleep(9000)
    assert (it.ready, it.owner.snapshot.sleeps) == (ready, 1)
    assert it.owner.snapshot.seconds_to_next_round <= 0


def test_a_round_that_the_host_slept_through_is_dropped():
    it, cancelled = started(), []
    it.owner.on_sleep = lambda: cancelled.append(True)
    it.time += HOUR
    it.tell(events.RoundEnded(report_of("wrong_result"), (), DEADLINES, sleeps=0))
    assert it.ready and cancelled == [True]


def test_a_dead_gpu_is_confirmed_after_grace_awake_however_often_the_host_sleeps():
    it = started().play("gpu_fault")
    assert [it.run(80).sleep(1000).run(2).live for _ in range(4)] == [True, True, True, False]


@pytest.mark.parametrize("outcome", ["gpu_busy", "starved", "at_limit"])
def test_a_short_grace_does_not_fail_live_before_two_failed_rounds_are_forgotten(outcome):
    it = serving(grace="1m", tick=10).workload(True).play("gpu_fault", "gpu_fault").gpu(outcome)
    assert it.stays(lambda: it.unharmed, 20 * MINUTE) and it.ready
