"""What the `inference` check's results do to the instance."""

import pytest

from tests.agent.verdict.simulation import HOUR, MINUTE, serving


@pytest.mark.parametrize("cause", ["app_stalled", "inference_failed", "gpu_hang"])
def test_a_server_that_does_no_work_is_unready_and_never_asks_for_another_node(cause):
    life = serving(reallocate="on")
    life.failing["inference"] = cause  # the last as if the server's error text named it
    assert life.stays(lambda: not life.ready and life.unharmed, 14 * MINUTE)
    assert life.until_dead() <= MINUTE + 2
    assert (life.verdict.why_not_live.cause, life.move) == (cause, None)


def test_a_stall_brings_the_next_round_forward_and_the_cards_fault_then_comes_first():
    life = serving(reallocate="on", interval="10m").gpu("gpu_hang")
    rounds, life.failing["inference"] = len(life.rounds), "app_stalled"
    assert life.until(lambda: len(life.rounds) > rounds) == life.tick
    life.until(lambda: life.move)
    assert life.verdict.why_not_ready.cause == life.move.cause == "gpu_hang"


def test_each_first_canary_may_take_app_start_timeout():
    life = serving(tick=10)
    life.failing["inference"] = "pending"
    assert life.stays(lambda: not life.ready and life.live, HOUR - MINUTE)
    del life.failing["inference"]
    assert life.run(MINUTE).ready
    life.failing["inference"] = "pending"
    assert HOUR <= life.until_dead() <= HOUR + MINUTE
    assert life.verdict.why_not_live.cause == "app_start_timeout"
