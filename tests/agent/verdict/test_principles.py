"""Whatever happens, in whatever order, the principles hold. These know none of the rules."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from agent.state import events
from tests.agent.verdict.simulation import DEADLINES, URL, Life

FAULTS = ("gpu_hang", "wrong_result", "no_kernel_image", "probe_crashed")
BUSY = ("gpu_busy", "starved")
UNSURE = ("at_limit", "probe_slow", "agent_error")
SPANS = st.sampled_from([5, 20, 70, 400, 1500])
TICK, UNREADY_SECONDS = 5, 900
APPS = {
    "none": {"app": "absent"},
    "found": {"app": "up"},
    "serve": {"app": "up", "app_url": URL, "supervised": False},
    "run": {"app": "up", "app_url": URL},
}


class Machine(RuleBasedStateMachine):
    @initialize(
        interval=st.sampled_from([0, 10, 60]),
        grace=st.sampled_from([30, 300]),
        hold=st.sampled_from([0, 200]),
        app=st.sampled_from(list(APPS)),
    )
    def begin(self, interval, grace, hold, app):
        given = {"interval": interval, "grace": grace, "hold": hold, "reallocate": "on"}
        self.it = Life(tick=TICK, **given, **APPS[app])
        self.it.watch, self.lifetime = self.principles, 2 * interval + DEADLINES
        self.has_app = app != "none"

    @rule(seconds=SPANS)
    def time_passes(self, seconds):
        self.it.run(seconds)

    @rule()
    def the_host_sleeps(self):
        self.it.sleep()

    @rule()
    def the_sidecar_restarts(self):
        self.it.tell(events.SidecarRestarted())


class AnyLife(Machine):
    def __init__(self):
        super().__init__()
        self.seen = self.vouched_at = self.failures = self.owed = 0
        self.unready_for = self.unready_less_ready = 0

    @rule(
        runs=st.lists(
            st.tuples(
                st.sampled_from(["pass", "pass", *FAULTS, *BUSY, *UNSURE]), st.integers(1, 6)
            ),
            min_size=1,
            max_size=3,
        ),
        seconds=SPANS,
    )
    def the_gpu_changes(self, runs, seconds):
        self.it.gpu(*(outcome for outcome, times in runs for _ in range(times))).run(seconds)

    @rule(state=st.sampled_from(["up", "up", "busy", "silent", "broken", "loading", "gone"]))
    def the_app_changes(self, state):
        if self.has_app:
            self.it.app = state

    def _lifetime(self):
        """Ten times the spacing if the last proof found the card full."""
        was_full = (self.vouched_at, "gpu_busy") in self.it.rounds[-100:]
        return self.lifetime + 18 * self.it.limits.interval * was_full

    def principles(self):
        it = self.it
        for at, outcome in it.rounds[self.seen :]:
            self.failures = 0 if outcome == "pass" else self.failures + (outcome in FAULTS)
            self.owed = 3 if outcome == "wrong_result" else max(0, self.owed - (outcome == "pass"))
            is_excused = outcome in BUSY or (it.app == "up" and outcome in UNSURE[:2])
            if outcome in FAULTS:
                self.failed_at = at
            elif self.failures and is_excused and at - self.failed_at >= 600:
                self.failures = 0  # long ago, and no pass could come since
            if outcome == "pass" or is_excused:
                self.vouched_at = at
        self.seen = len(it.rounds)
        if it.owner.state.instance.rounds.are_paused:
            self.vouched_at = it.now  # no proof may run while the app loads

        # Never green without a proof, or a workload that is visibly at work.
        if it.ready:
            assert any(outcome == "pass" for _, outcome in it.rounds)
            assert self.failures < 2 and not self.owed
            assert not it.limits.interval or it.now - self.vouched_at <= self._lifetime() + TICK

        # Never unready for the GPU's sake, and billed, for ever: at a stretch, or off and on.
        reason = it.verdict.why_not_ready
        for_gpu = it.verdict.started and reason and reason.cause != "app_unready"
        self.unready_for = self.unready_for + TICK if for_gpu and it.live and not it.stop else 0
        assert self.unready_for <= UNREADY_SECONDS + it.limits.hold + self.lifetime
        failing = self.failures >= 2 and it.verdict.started and it.live and not it.stop
        self.unready_less_ready = max(0, self.unready_less_ready + (TICK if failing else -TICK))
        assert it.limits.hold or self.unready_less_ready <= UNREADY_SECONDS + 2 * TICK


class BenignLife(Machine):
    """Full cards, busy CPUs, limits beside a working app, single flakes, a busy app."""

    @rule(outcome=st.sampled_from(["pass", *BUSY, "at_limit"]), seconds=SPANS)
    def the_load_changes(self, outcome, seconds):
        self.it.workload(has_gpu=True).gpu(outcome).run(seconds)

    @rule(cause=st.sampled_from(["gpu_hang", "gpu_fault", "probe_crashed", "agent_error"]))
    def one_round_flakes(self, cause):
        if self.it.limits.interval:
            self.it.play("pass", cause, "pass")

    @rule(seconds=SPANS)
    def the_app_is_busy(self, seconds):
        if self.has_app and self.it.ready:
            self.it.app = "busy"
            self.it.gpu("gpu_busy").run(seconds).app = "up"

    def principles(self):
        assert self.it.unharmed


TestAnyLife, TestBenignLife = AnyLife.TestCase, BenignLife.TestCase
TestAnyLife.settings = settings(max_examples=40, stateful_step_count=15)
TestBenignLife.settings = settings(max_examples=15, stateful_step_count=15)


@pytest.mark.parametrize("app", ["none", "run"])
@pytest.mark.parametrize("before", [("agent_error",) * 12, ("gpu_hang",) * 2, ("wrong_result",)])
def test_whatever_lasts_keeps_to_the_principles(before, app):
    """Chance seldom holds one state for as long as the bounds are."""
    flapping = [(*["gpu_hang"] * failures, "pass") for failures in (3, 5)]
    for lasting in [*((outcome,) for outcome in (*BUSY, *UNSURE)), *flapping]:
        life = AnyLife()
        life.begin(interval=10, grace=60, hold=0, app=app)
        life.it.play("pass", *before).gpu(*lasting).run(1200)
