"""Plays an instance's life against the real owner of the state, on a clock that the test moves."""

from dataclasses import replace
from itertools import cycle

from agent.clock import AwakeClock
from agent.config import settings
from agent.sidecar.first_state import first_state
from agent.state import events
from agent.state.owner import Owner
from agent.verdict.workload import Workload
from probes.causes import CAUSES
from probes.readings import Reading
from probes.results import CheckResult, Report, found

DEADLINES = 60
MINUTE, HOUR = 60, 3600
URL = "http://localhost:8000/health"
_CROWDED = {"starved": ("probe_slow", "cpu"), "at_limit": ("agent_error", "limit")}


def report_of(outcome, free_vram=8 << 30):
    """`pass`, a cause, or `starved` or `at_limit` for a probe that had no room."""
    if outcome == "pass":
        card = Reading(memory_total=24 << 30, memory_used=(24 << 30) - free_vram)
        return Report(0, "wsl", (CheckResult("hip", readings=(card,)),), "pass", "pass")
    cause, crowded = _CROWDED.get(outcome, (outcome, None))
    finding = replace(found("fail", cause), crowded_out_by=crowded)
    kind = "inconclusive" if CAUSES[cause].inconclusive else "fail"
    return Report(0, "wsl", (CheckResult.of("hip", "", [finding]),), "fail", kind, finding)


class Life:
    """An instance under `run`, with the default settings but for those given.

    Set `gpu(...)`, `app` (an AppState) and `failing` (a cause, by gate), then let time pass.
    `rounds` holds (time, outcome).
    """

    def __init__(self, app="absent", supervised=True, tick=2, **given):
        chosen = settings.load({name: str(value) for name, value in given.items()}, {})
        self.time = self.now = 0
        self.owner = Owner(first_state(chosen, {}, supervised, AwakeClock(lambda: self.time)))
        self.limits, self.tick = self.owner.state.instance.limits, tick
        self.app, self.failing, self.rounds = app, {}, []
        self.prints_progress, self.free_vram = False, 8 << 30
        self.watch = lambda: None
        self.gpu("pass")

    def gpu(self, *outcomes):
        """How rounds end from now on, over and over."""
        self._outcomes = cycle(outcomes)
        return self

    def workload(self, has_gpu, has_runtime=True, **more):
        has_runtime |= self.owner.snapshot.workload.has_loaded_runtime
        return self.tell(events.WorkloadSeen(Workload(has_gpu, has_runtime, **more)))

    def tell(self, event):
        self.owner.handle(event)
        return self

    def check_gates(self):
        gates = self.owner.state.instance.gates
        return self.tell(events.Checked([self._result(name) for name in gates]))

    def sleep(self, seconds=HOUR):
        self.time += seconds
        return self.tell(events.Tick())

    def play(self, *outcomes):
        """Until each has ended one round."""
        for outcome in outcomes:
            count = len(self.gpu(outcome).rounds)
            self.until(lambda count=count: len(self.rounds) > count)
        return self

    def run(self, seconds):
        for _ in range(0, seconds, self.tick):
            self._tick()
        return self

    def stays(self, condition, seconds):
        """Whether it holds at every moment of this time."""
        return all(self.run(self.tick) and condition() for _ in range(0, seconds, self.tick))

    def until(self, condition, most=25 * HOUR):
        """Returns how long it took."""
        began = self.now
        while not condition():
            assert self.now - began < most, "it never happened"
            self._tick()
        return self.now - began

    def until_dead(self):
        return self.until(lambda: not self.live)

    @property
    def verdict(self):
        return self.owner.snapshot.verdict

    @property
    def ready(self):
        return self.verdict.is_ready

    @property
    def live(self):
        return self.verdict.is_live

    @property
    def move(self):
        return self.verdict.move_for

    @property
    def stop(self):
        return self.verdict.stop and self.verdict.stop.finding

    @property
    def unharmed(self):
        return self.live and not self.move and not self.stop

    def _tick(self):
        self.time, self.now = self.time + self.tick, self.now + self.tick
        self.check_gates()
        snapshot = self.owner.snapshot
        if snapshot.seconds_to_next_round <= 0:
            self.rounds.append((self.now, next(self._outcomes)))
            report = report_of(self.rounds[-1][1], self.free_vram)
            self.tell(events.RoundEnded(report, report.checks, DEADLINES, snapshot.sleeps))
        self.watch()

    def _result(self, name):
        cause, state = self.failing.get(name), None
        if name == "app":
            cause, state = None if self.app in ("up", "absent") else "app_unready", self.app
        if cause == "pending":
            return CheckResult(name, "it waits", not_run="pending")
        findings = (found("fail", cause),) if cause else ()
        if state == "broken":
            findings = (replace(found("fail", cause, "it answered 500"), routine=False),)
        progress = name == "progress" and self.prints_progress
        return CheckResult(name, findings=findings, app_state=state, shows_progress=progress)


def started(**given):
    return Life(**given).play("pass")


def serving(**given):
    """With an app that is up."""
    life = Life(app="up", **given).play("pass")
    life.until(lambda: life.ready)
    return life
