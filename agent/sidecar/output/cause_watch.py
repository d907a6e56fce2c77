"""Decides when CMD's new output is searched for causes, and runs the check `output` on them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from agent.config.settings import Settings
from agent.sidecar.output.causes import explain
from agent.sidecar.store import Store
from agent.state.snapshot import Snapshot
from agent.supervisor import link
from agent.supervisor.ring import Ring
from probes.causes import CauseId
from probes.checks import app, gpu_use, inference, output, progress, table
from probes.results import CheckResult, Finding

EVERY_SECONDS = 15 * 60.0
"""Between two searches, and how long a warning lasts."""
BREAKS_APART_SECONDS = 60.0  # an app that breaks again and again must not cost a search each time


@dataclass
class Searches:
    """When to search, and what was found. Times are in seconds awake. It outlives the sidecar."""

    searched_at: float
    position: int = 0
    """How far the ring has been searched."""
    has_been_ready: bool = False
    break_searched_at: float = -math.inf
    is_break_searched: bool = False
    """The app is broken or stalled, and there has been a search since it was last well."""
    found: dict[CauseId, tuple[float, Finding]] = field(default_factory=dict)
    """Each finding with the time of its search, newest first."""

    def is_due(self, now: float, is_ready: bool, is_broken: bool) -> bool:
        """Whether to search now. After a search, call `record`."""
        first_ready = is_ready and not self.has_been_ready
        self.has_been_ready |= is_ready
        self.is_break_searched &= is_broken
        new_break = is_broken and not self.is_break_searched
        if new_break and now - self.break_searched_at >= BREAKS_APART_SECONDS:
            self.is_break_searched, self.break_searched_at = True, now
            return True
        return first_ready or now - self.searched_at >= EVERY_SECONDS

    def record(self, now: float, findings: Iterable[Finding]) -> None:
        self.searched_at = now
        new = {finding.cause: (now, finding) for finding in findings}
        self.found = new | {cause: old for cause, old in self.found.items() if cause not in new}

    def current(self, now: float) -> list[Finding]:
        """The warnings. While the app is broken none expires, since it may explain the break."""
        until = self.break_searched_at if self.is_break_searched else now
        return [finding for at, finding in self.found.values() if until - at < EVERY_SECONDS]


class CauseWatch:
    def __init__(self, ring: Ring, store: Store, settings: Settings) -> None:
        self._ring, self._store, self._timeout = ring, store, settings.timeout
        # SKIP=gpu_use is how a user says that the CPU is what they want.
        self._ignored = ("cpu_fallback", "partial_offload") if gpu_use.NAME in settings.skip else ()
        self._searches: Searches | None = store.load(link.SEARCHES)

    def look(self, snapshot: Snapshot, now: float, is_ending: bool) -> CheckResult:
        """Call it regularly once CMD has started."""
        is_ready = snapshot.verdict.is_ready
        searches = self._searches = self._searches or Searches(now)
        if not is_ending and searches.is_due(now, is_ready, _is_broken(snapshot)):
            excerpt = self._ring.read(searches.position)
            text = excerpt.text() + _apps_error(snapshot)
            findings = explain(text, snapshot, self._timeout).findings
            searches.position = excerpt.end
            searches.record(now, (each for each in findings if each.cause not in self._ignored))
            self._store.save(link.SEARCHES, searches)
        if not (searches.position or searches.found):
            return CheckResult.skipped(output.NAME, "no output of CMD's has been searched yet")
        return table.OUTPUT.run(searches.current(now))


def _apps_error(snapshot: Snapshot) -> bytes:
    """Some apps put a HIP error in the body of their 500, and never print it."""
    quotes = (line for finding in snapshot.report.findings for line in finding.evidence)
    bodies = (line[len(app.BODY_PREFIX) :] for line in quotes if line.startswith(app.BODY_PREFIX))
    return "".join(f"\n{body}" for body in bodies).encode()


def _is_broken(snapshot: Snapshot) -> bool:
    failing = {check.name for check in snapshot.report.checks if check.status == "fail"}
    does_no_work = bool(failing & {inference.NAME, progress.NAME})
    return does_no_work or snapshot.app_state in ("broken", "gone")
