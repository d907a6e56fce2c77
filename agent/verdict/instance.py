"""One instance's life: the rounds, the gates and the time limits, put together into a verdict."""

import math
from collections.abc import Iterable, Iterator

from agent.verdict.app import AppGate
from agent.verdict.app_wait import AppWait
from agent.verdict.condition import Condition
from agent.verdict.gates import Gate
from agent.verdict.limits import Limits
from agent.verdict.rounds import Rounds
from agent.verdict.stopping import Stopping, failed_rounds_stop_cmd
from agent.verdict.unready_time import UnreadyTime
from agent.verdict.verdict import (
    SHUTTING_DOWN,
    Ruled,
    Verdict,
    seconds_until_not_live,
    why_move,
    why_not_live,
    why_not_ready,
    with_rules,
)
from probes.results import CheckResult, Finding


class Instance:
    """Call `advance_to` with the time, then tell it or its `rounds` the event, then `judge`."""

    def __init__(self, limits: Limits, app: AppGate, gates: Iterable[Gate]) -> None:
        """`app` is one of `gates`, unless its check is skipped."""
        self.limits, self.now = limits, 0.0
        self.rounds = Rounds(limits, app)
        self.app, self.gates = app, {gate.name: gate for gate in gates}
        self._app_wait, self._unready_time, self._stopping = AppWait(), UnreadyTime(), Stopping()
        self.ending: Finding | None = None
        """Why the container is ending, if it is."""
        self.ending_is_held = False
        """CMD has failed, and nothing may move the instance while someone looks at it."""

    @property
    def cmd_prints_progress(self) -> bool:
        return any(gate.shows_progress for gate in self.gates.values())

    def advance_to(self, now: float) -> None:
        seconds, self.now = now - self.now, now
        self.rounds.advance_to(now)
        # Unready time does not count during HOLD, or after we have stopped CMD.
        was_stopped = self._stopping.stop and not self.limits.dry_run
        if not self.rounds.start.started or self.ending_is_held or was_stopped:
            return
        self._unready_time.time_passes(seconds, with_rules(self._conditions()), self.limits)
        if self.rounds.start.command_may_start:
            for gate in self.gates.values():
                gate.time_passes(seconds)
            if self.cmd_prints_progress:
                self.app.progress_seen()
            awaited = next(filter(None, (gate.awaited for gate in self.gates.values())), None)
            self._app_wait.time_passes(seconds, self.app, awaited)

    def checked(self, result: CheckResult) -> None:
        """For a check that runs beside the rounds. Only a gate's result changes the verdict."""
        if result.name not in self.gates:
            return
        was_paused, was_stuck, before = self.rounds.are_paused, self._may_be_stuck, self.app.state
        self.gates[result.name].checked(result)
        if self.app.state != before:
            self.rounds.app_changed_from(before)
        if was_paused and not self.rounds.are_paused:
            self.rounds.were_interrupted()
        if self._may_be_stuck and not was_stuck:
            self.rounds.hurry()

    def judge(self) -> Verdict:
        limits, rounds, start = self.limits, self.rounds, self.rounds.start
        ruled = [] if self.ending_is_held else with_rules(self._conditions())
        # A worker that was told to stop finishes its job, and must not commit a wrong one.
        may_be_draining = self.ending == SHUTTING_DOWN or self._stopping.stop
        may_be_stopped = not self.ending or (may_be_draining and rounds.wrong.recent)
        if (start.command_may_start or limits.no_wait) and may_be_stopped:
            self._stop_cmd_if_needed(ruled)
        if (stop := self._stopping.stop) and not self.ending_is_held:
            ruled = [*with_rules([stop.condition(self.now)]), *ruled]
        held = self.ending_is_held or start.is_held(limits, self.now)
        # A workload that runs before the first pass takes the VRAM that a floor asks for. It would
        # do so on the next node too.
        beside_workload = rounds.workload.has_loaded_runtime
        may_move = limits.moves if start.started else limits.moves_early and not beside_workload
        users_gates = (gate for gate in self.gates.values() if gate.set_by_user)
        return Verdict(
            why_startup_fails=None if start.started or held else why_not_ready(ruled),
            why_not_ready=(stop and stop.finding) or self.ending or why_not_ready(ruled),
            why_not_live=why_not_live(ruled, limits),
            live_fails_in=min(
                seconds_until_not_live(ruled, limits),
                self._unready_time.seconds_left(ruled, limits),
            ),
            started=start.started,
            held=held,
            ending=bool(self.ending or stop),
            warnings=rounds.failures.warnings(),
            gpu_fault=rounds.gpu_fault,
            passes_needed=rounds.wrong.passes_needed,
            failed_user_check=why_not_ready(
                with_rules(each for gate in users_gates for each in gate.conditions(math.inf))
            ),
            start_command=start.command_may_start,
            stop=stop,
            move_for=why_move(ruled, limits) if may_move else None,
        )

    @property
    def _may_be_stuck(self) -> bool:
        """Whether the workload behaves as it would on a dead GPU."""
        causes = {gate.closed_by.cause for gate in self.gates.values() if gate.closed_by}
        # Silence may be a long job, which a proof on a tight card would disturb.
        is_silent = self.app.state == "silent" and not self.rounds.share_tight_card
        is_broken = self.app.state == "broken"
        return is_broken or is_silent or bool(causes & {"app_stalled", "inference_failed"})

    def _stop_cmd_if_needed(self, ruled: Ruled) -> None:
        rounds, has_app = self.rounds, self.limits.starts_app_at_url or self.app.exists
        stops = failed_rounds_stop_cmd(rounds.failures, rounds.workload, has_app, self.limits)
        self._stopping.decide(
            wrong_result=rounds.wrong.recent,
            not_live=why_not_live(ruled, self.limits),
            failed_rounds=rounds.failures.confirmed if stops else None,
            limits=self.limits,
            now=self.now,
        )

    def _conditions(self) -> Iterator[Condition]:
        yield from self.rounds.start.conditions(self.limits, self.now)
        if not self.rounds.start.started:
            return  # the startup probe, or START_TIMEOUT, ends an instance that never passes
        if self.ending:
            yield Condition("told_to_stop", self.ending)
        yield from self.rounds.conditions()
        for gate in self.gates.values():
            yield from gate.conditions(self.limits.gate_timeout)
        yield from self._app_wait.conditions()
        yield from self._unready_time.conditions()
