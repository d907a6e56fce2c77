"""MODE=observe tells the verdict and acts on none of it."""

import pytest

from tests.agent.verdict.simulation import MINUTE, URL, Life, started


def untouched(it):
    effect = it.owner.snapshot.effect
    answers = (effect.why_startup_fails, effect.why_not_ready, effect.why_not_live)
    return effect.start_command and not any(answers) and not effect.actions


@pytest.mark.parametrize("outcomes", [["gpu_hang"], ["pass", "wrong_result"], ["rocm_missing"]])
def test_the_verdict_is_the_same_and_has_no_effect(outcomes):
    given = {"reallocate": "early", "hold": 60, "app": "up"}
    enforced, observed = Life(**given).gpu(*outcomes), Life(mode="observe", **given).gpu(*outcomes)
    for _ in range(60):
        enforced.run(10), observed.run(10)
        assert enforced.verdict.actions.keys() == observed.verdict.actions.keys()
        assert (enforced.ready, enforced.live) == (observed.ready, observed.live)
        assert untouched(observed)
    assert observed.verdict.actions


@pytest.mark.parametrize("mode", ["observe", "off"])
def test_ready_follows_the_users_own_checks_even_on_a_dead_gpu(mode):
    it = Life(mode=mode, app="silent", app_url=URL, ready_if_model="true").gpu("gpu_hang")
    it.failing = {"ready_if_model": "check_failed", "gpu_use": "cpu_fallback"}
    assert it.run(4).owner.snapshot.effect.why_not_ready.cause == "app_unready"
    it.app = "up"
    assert it.run(4).owner.snapshot.effect.why_not_ready.cause == "check_failed"
    del it.failing["ready_if_model"]
    assert untouched(it.run(4))


def test_a_server_that_was_only_found_closes_nothing():
    it = started(mode="observe", app="loading", tick=10).run(70 * MINUTE)
    assert not it.ready and not it.live and untouched(it)
