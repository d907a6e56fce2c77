"""When each row of the table runs. All GPU work is on one thread, so it is never concurrent."""

import threading
import time
from collections.abc import Callable
from functools import partial

from agent.logs import Log
from agent.sidecar.threads import Step, repeat
from agent.sidecar.workload_watch import WorkloadWatch
from agent.state import events
from agent.state.owner import Owner
from agent.state.snapshot import Snapshot
from probes.checks.row import Check, Inputs, OwnThread
from probes.children.runner import Runner
from probes.context import WorkloadState
from probes.results import CheckResult
from probes.round import Prober, ProberMemory, rows_beside_rounds
from probes.system.install import Install, Packages

CLEAN_UP_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 30.0
SOON_SECONDS = 5.0  # longer than the time between two snapshots


class Schedule:
    def __init__(
        self,
        owner: Owner,
        prober: Prober,
        watch: WorkloadWatch,
        save: Callable[[ProberMemory], None],
        log: Log,
    ) -> None:
        self._owner, self._prober, self._watch = owner, prober, watch
        self._save, self._log = save, log
        self._stopped = False
        self._busy: dict[Runner, threading.Lock] = {}
        """For each thread that starts children: a lock that it holds while it takes a step."""
        self._round_is_near = threading.Event()
        owner.on_snapshot.append(self._wake_if_a_round_is_near)
        owner.on_sleep = prober.runner.cancel
        prober.runner.on_starved = self._round_waits_for_cpu

    def start(self) -> None:
        prober, choices = self._prober, self._prober.choices
        if choices.mode == "off":
            prober.memory.install = Install(Packages(), ())  # the scans need not wait for a round
        else:
            self._repeat("rounds", self._round_when_due, prober.runner)
        repeat("workload", self._watch.step, self._log)
        for row in rows_beside_rounds(choices):
            if isinstance(row.due, OwnThread) and not row.skip_reason(choices):
                runner = prober.runner.for_another_thread()
                given = Inputs(prober.container, runner, choices, prober.install)
                self._repeat(row.name, partial(self._run_row, row, row.due, given), runner)

    def stop(self) -> None:
        """End the children, and give their threads a moment to clean up after them."""
        self._stopped = True
        self._round_is_near.set()
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while time.monotonic() < deadline:
            busy = [runner for runner, lock in self._busy.items() if lock.locked()]
            if not busy:
                return
            for runner in busy:
                runner.cancel()
            time.sleep(0.01)

    def _repeat(self, name: str, step: Step, runner: Runner) -> None:
        busy = self._busy[runner] = threading.Lock()

        def unless_stopped() -> float | None:
            with busy:
                return None if self._stopped else step()

        repeat(name, unless_stopped, self._log)

    def _wake_if_a_round_is_near(self, snapshot: Snapshot) -> None:
        if snapshot.seconds_to_next_round <= SOON_SECONDS:
            self._round_is_near.set()

    def _round_when_due(self) -> float:
        self._round_is_near.clear()
        snapshot = self._owner.snapshot
        if (wait := snapshot.seconds_to_next_round) > 0:
            if not self._round_is_near.wait(min(wait, LONGEST_WAIT_SECONDS)):
                self._owner.tell(events.Tick())
            return 0
        self._prober.runner.resume()
        has_gpu = snapshot.workload.has_gpu
        workload = WorkloadState(snapshot.is_at_work, has_gpu, self._watch.command_pid)
        self._round(workload, snapshot.sleeps)
        return 0

    def _round(self, workload: WorkloadState, sleeps: int) -> None:
        ran: list[CheckResult] = []
        report = self._prober.round(workload, ran.append)
        if not self._stopped:
            self._save(self._prober.memory)
            self._owner.tell(events.RoundEnded(report, ran, self._prober.deadlines, sleeps))

    def _round_waits_for_cpu(self) -> None:
        self._owner.tell(events.RoundWaitsForCpu())

    def _run_row(self, row: Check[Inputs], due: OwnThread, given: Inputs) -> float | None:
        snapshot = self._owner.snapshot
        seconds = due.seconds or self._owner.limits.interval
        needed = [check for check in snapshot.report.checks if check.name in row.needs]
        too_early = due.once_started and not snapshot.effect.start_command
        if too_early or any(check.status == "pending" for check in needed):
            return 0.1
        if failed := [check.name for check in needed if check.status == "fail"]:
            skipped = CheckResult.skipped(row.name, f"{failed[0]} did not pass")
            self._owner.tell(events.Checked([skipped]))
            return min(seconds or LONGEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        result = row.as_required(given.choices, row.run(given))
        if not self._stopped:
            self._owner.tell(events.Checked([result]))
        return max(seconds / 2, seconds - result.duration) if seconds else None
