"""The app comes and goes, and rounds pause while it loads."""

import pytest

from tests.agent.verdict.simulation import HOUR, MINUTE, URL, serving, started


def becomes(it, state):
    it.app = state
    return it


def test_an_app_that_is_not_up_closes_ready_at_once():
    assert not becomes(serving(), "silent").run(2).ready
    assert not becomes(serving(), "gone").run(2).ready
    assert not becomes(started(), "loading").run(2).ready


@pytest.mark.parametrize(
    ("state", "given"),
    [
        ("loading", {}),
        ("starting", {"app_url": URL, "unready_timeout": 60}),
    ],
)
def test_the_first_wait_for_the_app_has_an_hour_of_its_own(state, given):
    it = started(app=state, tick=10, **given)
    assert it.until_dead() == HOUR
    assert (it.verdict.why_not_ready.cause, it.verdict.why_not_live.cause) == (
        "app_unready",
        "app_start_timeout",
    )


@pytest.mark.parametrize(
    ("waits_as", "given"), [("absent", {}), ("no_listener", {"app_url": "auto"})]
)
def test_a_download_of_40_minutes_takes_nothing_from_the_servers_hour(waits_as, given):
    it = started(app=waits_as, tick=10, **given).workload(has_gpu=False, has_runtime=False)
    assert it.stays(lambda: it.unharmed, 40 * MINUTE) and len(it.rounds) == 41
    assert becomes(it, "loading").stays(lambda: it.unharmed and not it.ready, 55 * MINUTE)
    assert len(it.rounds) == 41
    assert becomes(it, "up").run(10).ready and len(it.rounds) == 42


def test_a_server_that_a_job_starts_in_its_second_hour_is_not_late():
    it = started(tick=10).run(90 * MINUTE)
    assert becomes(it, "loading").until_dead() >= HOUR


def test_a_server_that_keeps_crashing_as_it_loads_runs_out_of_time_and_stays_so():
    it = started(tick=10)
    while it.live:
        becomes(becomes(it, "loading").run(50), "gone").run(10)
        assert it.now < 1.5 * HOUR
    assert becomes(it, "gone").stays(lambda: not it.live, MINUTE)


def test_a_server_that_loads_again_gets_as_long_as_the_first_time():
    it = becomes(becomes(serving(tick=10), "gone").run(MINUTE), "loading")
    assert HOUR <= it.until_dead() <= HOUR + 20


def test_a_server_that_was_forgotten_opens_ready():
    it = becomes(serving(), "gone").run(MINUTE)
    assert becomes(it, "absent").run(2).ready


def test_rounds_pause_for_a_url_only_under_run_and_then_one_must_not_fail():
    assert len(started(app="starting", app_url=URL, supervised=False).run(300).rounds) == 6
    it = started(app="starting", app_url=URL).run(600)
    assert len(it.rounds) == 1
    assert becomes(it, "up").play("gpu_fault").verdict.why_not_ready.cause == "gpu_fault"
    assert it.play("pass").ready


def test_a_server_that_loads_again_gets_one_passing_round_before_they_pause():
    it = serving(tick=10).run(100)
    rounds = len(it.rounds)
    assert len(becomes(it, "loading").run(10).rounds) == rounds + 1
    assert len(it.run(20 * MINUTE).rounds) == rounds + 1


def test_a_dead_gpu_is_found_and_blamed_while_a_server_that_was_up_loads_again():
    it = becomes(serving(tick=10).run(100).gpu("gpu_fault"), "loading")
    assert it.until_dead() <= 6 * MINUTE and it.verdict.why_not_live.cause == "gpu_fault"


def test_a_worker_with_no_port_is_never_moved_for_auto():
    it = started(app="no_listener", app_url="auto", tick=10, interval="10m")
    assert it.stays(lambda: it.unharmed and not it.ready, 3 * HOUR)


def test_any_answer_is_a_break_in_the_silence_of_an_app_with_long_jobs():
    it = serving(app_url=URL, tick=10, interval="10m", unready_timeout="10m")
    for _ in range(4):
        assert becomes(it, "silent").stays(lambda: it.unharmed, 50 * MINUTE)
        becomes(it, "up").run(10)


def test_progress_is_a_break_in_the_silence_too():
    it = becomes(serving(app_url=URL, progress="step", tick=10, interval="10m"), "silent")
    it.prints_progress = True
    assert it.stays(lambda: it.unharmed, 2 * HOUR)
    it.prints_progress = False
    assert it.until_dead() == pytest.approx(HOUR, abs=20)


@pytest.mark.parametrize("state", ["silent", "broken"])
def test_an_app_that_goes_silent_or_breaks_brings_one_round_forward(state):
    it = serving(interval=600).run(100)
    rounds = len(it.rounds)
    assert len(becomes(it, state).run(2).rounds) == rounds + 1
    assert len(it.run(500).rounds) == rounds + 1


@pytest.mark.parametrize(("given", "seconds"), [({}, HOUR), ({"app_down_timeout": "10m"}, 600)])
def test_a_silent_app_is_down_after_its_own_timeout(given, seconds):
    it = becomes(serving(app_url=URL, tick=10, **given), "silent")
    assert seconds <= it.until_dead() <= seconds + 10
    assert it.verdict.why_not_live.cause == "app_down"


def test_an_app_may_be_silent_for_ever_if_the_user_says_so():
    it = becomes(serving(app_url=URL, app_down_timeout=0, tick=10), "silent")
    assert it.stays(lambda: it.live, 2 * HOUR)
    assert it.play("gpu_fault", "gpu_fault", "gpu_fault", "pass").live


def test_a_server_that_keeps_dying_at_its_first_canary_runs_out_of_time_and_stays_so():
    it = started(app="no_listener", app_url="auto")

    def one_life():
        for state, canary, seconds in (("loading", None, 28), ("up", "pending", 8)):
            it.failing["inference"] = canary
            yield from (becomes(it, state).run(2).live for _ in range(seconds // 2))

    while all(one_life()):
        assert it.now < HOUR + MINUTE
    assert not any(one_life())


def test_a_forgotten_servers_wait_is_not_held_against_the_next():
    it = becomes(started(app="loading", tick=10).run(50 * MINUTE), "absent").run(MINUTE)
    assert becomes(it, "loading").until_dead() >= HOUR


def test_an_app_that_is_broken_from_the_start_has_its_hour_and_one_passing_round():
    it = started(app="starting", app_url=URL, tick=10).run(MINUTE)
    assert becomes(it, "broken").until_dead() == pytest.approx(HOUR - MINUTE, abs=20)
    assert it.verdict.why_not_live.cause == "app_start_timeout" and len(it.rounds) == 2


def test_a_dead_gpu_is_found_and_blamed_when_the_app_is_broken_from_the_start():
    it = started(app="starting", app_url=URL, tick=10).run(MINUTE).gpu("gpu_fault")
    assert (
        becomes(it, "broken").until_dead() <= 6 * MINUTE
        and it.verdict.why_not_live.cause == "gpu_fault"
    )
