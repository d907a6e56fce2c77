"""Runs the two checks of what CMD prints, `progress` and `output`, each on a thread of its own."""

import math
from collections.abc import Callable
from typing import Any

from agent.clock import SLEEP_SECONDS, since_boot
from agent.config.settings import Settings
from agent.logs import Log
from agent.sidecar.output.cause_watch import CauseWatch
from agent.sidecar.output.progress_watch import ProgressWatch
from agent.sidecar.store import Store
from agent.sidecar.supervisor_client import SupervisorClient
from agent.sidecar.threads import repeat
from agent.state import events
from agent.state.owner import Owner
from agent.state.snapshot import Snapshot
from agent.verdict.gates import REPEAT_SECONDS
from probes.checks import table
from probes.checks.row import Check
from probes.results import CheckResult

# Between two looks. PROGRESS must be matched before newer text overwrites it in the ring.
PROGRESS_SECONDS, OUTPUT_SECONDS = 1.0, 5.0
_NOT_READ = "CMD's output is not read: that needs `rocready run`, and output that is not a terminal"

Look = Callable[[Snapshot, float, bool], CheckResult]
"""Runs a check, given the latest snapshot, the seconds awake, and whether CMD is ending."""


def start(
    owner: Owner, supervisor: SupervisorClient | None, store: Store, settings: Settings, log: Log
) -> None:
    choices, ring = settings.choices(), supervisor.output if supervisor else None

    def keep_running(row: Check[Any], look: Look | None, seconds: float) -> None:
        teller = Teller(owner.tell)

        def step() -> float:
            if not (supervisor and look):
                owner.tell(events.Checked([CheckResult.skipped(row.name, _NOT_READ)]))
                return REPEAT_SECONDS
            status, snapshot = supervisor.shared.status(), owner.snapshot
            now = seconds_awake(snapshot, since_boot())
            if status.command_pid:
                teller.offer(look(snapshot, now, status.is_ending), now)
            else:
                teller.offer(CheckResult.skipped(row.name, "CMD has not started"), now)
            return seconds

        repeat(row.name, step, log)

    if not table.PROGRESS.skip_reason(choices):
        look = ProgressWatch(ring, store, choices).look if ring else None
        keep_running(table.PROGRESS, look, PROGRESS_SECONDS)
    if not table.OUTPUT.skip_reason(choices):
        look = CauseWatch(ring, store, settings).look if ring else None
        keep_running(table.OUTPUT, look, OUTPUT_SECONDS)


def seconds_awake(snapshot: Snapshot, time_since_boot: float) -> float:
    """A snapshot may be some seconds old, and a match dated by it would make a stall come early."""
    gap = time_since_boot - snapshot.taken_at
    return snapshot.age + (gap if gap <= SLEEP_SECONDS else 0)


class Teller:
    """Passes a result on at once if it could change the verdict. Each telling costs a snapshot, so
    a result in which only figures have changed waits for REPEAT_SECONDS."""

    def __init__(self, tell: Callable[[events.Checked], object]) -> None:
        self._tell, self._repeat_at = tell, -math.inf
        self._told: object = None

    def offer(self, result: CheckResult, now: float) -> None:
        causes = [finding.cause for finding in result.findings]
        why_skipped = result.summary if result.status == "skip" else ""
        outcome = causes, why_skipped, result.shows_progress
        if outcome != self._told or now >= self._repeat_at:
            self._told, self._repeat_at = outcome, now + REPEAT_SECONDS
            self._tell(events.Checked([result]))
