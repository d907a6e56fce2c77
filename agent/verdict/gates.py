"""Are the gates open? A gate is a check beside the rounds that can close /ready."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from agent.verdict.condition import Condition
from probes.diagnosis import first_to_fix
from probes.results import CheckResult, Finding, found

# Both are in seconds awake, as `Snapshot.age` counts them.
REPEAT_SECONDS = 15.0
"""A check reports this often even if its result is the same, to show that it still runs."""
SILENT_SECONDS = 60.0
"""A gate closes when its check has not reported for this long, plus ROCREADY_TIMEOUT."""


@dataclass
class Gate:
    name: str
    misses_to_close: int = 1
    """Failures in a row that close it when it is open."""
    set_by_user: bool = False
    """The user asked for it, with APP_URL or READY_IF."""
    misses: int = 0
    closed_by: Finding | None = None
    # These two are as in the latest result.
    may_be_harmless: bool = False
    shows_progress: bool = False
    waiting_for: str | None = ""
    """Why its check has no answer for now: empty before it has run, and None once it has one."""
    unheard_for: float = 0
    """Seconds since its check last reported."""

    def checked(self, result: CheckResult) -> None:
        was_open = self.closed_by is None and self.waiting_for is None
        failure = first_to_fix(f for f in result.findings if f.severity == "fail")
        self.misses = self.misses + 1 if failure else 0
        forgiven = was_open and self.misses < self.misses_to_close
        self.closed_by = None if forgiven else failure
        self.may_be_harmless, self.shows_progress = result.may_be_harmless, result.shows_progress
        self.waiting_for = result.summary if result.status == "pending" else None
        self.unheard_for = 0

    def time_passes(self, seconds: float) -> None:
        self.unheard_for += seconds

    @property
    def awaited(self) -> Finding | None:
        """Why its check has no answer yet, if it has none."""
        if self.waiting_for is None:
            return None
        return found("fail", "starting", self.waiting_for or f"{self.name} has not run yet")

    def conditions(self, timeout: float) -> Iterator[Condition]:
        if self.unheard_for > timeout:
            stopped = found("fail", "agent_error", f"the {self.name} check has stopped running")
            yield Condition("gate_closed", stopped)
        if self.closed_by:
            yield from self._closed(self.closed_by)
        if awaited := self.awaited:
            yield Condition("waiting", awaited)

    def _closed(self, finding: Finding) -> Iterator[Condition]:
        if finding.cause == "app_slow":
            yield Condition("app_slow", finding)
        elif self.may_be_harmless:
            yield Condition("gate_closed_in_doubt", finding)
        else:
            yield Condition("gate_closed", finding)


@dataclass
class ReadyIfGate(Gate):
    """A command of the user's. It may wait for a download at first, and later mean "busy"."""

    has_passed: bool = False
    waited: float = 0

    def checked(self, result: CheckResult) -> None:
        super().checked(result)
        self.has_passed |= result.succeeded

    def time_passes(self, seconds: float) -> None:
        super().time_passes(seconds)
        self.waited += seconds

    def _closed(self, finding: Finding) -> Iterator[Condition]:
        if self.has_passed:
            yield Condition("ready_if_failing", finding)
        else:  # a wait for a download is part of every healthy start, but a typo is not
            waits = finding.cause == "check_failed" and not finding.is_users_fault
            yield Condition("ready_if_starting", replace(finding, routine=waits), self.waited)
