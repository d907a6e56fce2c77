"""The state at one moment. Routes, metrics, the log and the push read only this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agent.clock import since_boot
from agent.state import time_spent
from agent.state.history import Change
from agent.state.time_spent import Use
from agent.verdict.mode import in_effect
from agent.verdict.verdict import SHUTTING_DOWN, Verdict
from agent.verdict.workload import Workload
from probes.diagnosis import first_to_fix, with_one_advice
from probes.readings import Reading
from probes.results import AppState, CheckResult, Finding, Mode, Report, Status, found, timestamp

LIFETIME_SECONDS = 10.0
_EXPIRED = found("fail", "agent_error", "rocready has stopped updating its verdict")


@dataclass(frozen=True)
class Snapshot:
    at: float
    """The time of day."""
    report: Report
    """Every check's latest result, and the first thing to fix."""
    latest_round: Report
    verdict: Verdict
    """What /status, the log and the metrics tell."""
    mode: Mode
    effect: Verdict
    """What the probes answer, and what is done. Under MODE=enforce it is the verdict."""
    readings: Mapping[int, Reading]
    """By GPU index, and only those that are not out of date."""
    runs: Mapping[tuple[str, str], int]
    """By check and status."""
    last_success: Mapping[str, float]
    last_proof_at: float | None
    history: tuple[Change, ...]
    began_at: float
    """The time of day when the sidecar started."""
    age: float
    """Seconds awake since then."""
    time_spent: Mapping[Use, float]
    unready_for: float
    """Seconds awake since /ready was last open, or since the start."""

    # For the threads that run checks, and for the one that talks to the supervisor.
    cmd_warning: Finding | None
    workload: Workload
    app_state: AppState
    app_is_starting: bool
    """It has yet to come up, even if it is `broken`, so APP_START_TIMEOUT is its limit."""
    is_at_work: bool
    """The app answers, or CMD prints its PROGRESS."""
    seconds_to_next_round: float
    sleeps: int
    """How often the host has slept."""

    taken_at: float = field(default_factory=since_boot)

    def as_of(self, now: float) -> "Snapshot":
        """An old snapshot is never ready: the thread that owns the state may be stuck."""
        return self.closed_by(_EXPIRED) if now - self.taken_at > LIFETIME_SECONDS else self

    def closed_by(self, finding: Finding) -> "Snapshot":
        """The same, but with /ready closed for this reason, unless it is closed already."""
        if not self.verdict.is_ready or self.mode == "off":
            return self
        verdict = replace(self.verdict, why_not_ready=finding)
        report = replace(self.report, status="fail", culprit=finding)
        return replace(self, report=report, verdict=verdict, effect=in_effect(verdict, self.mode))

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The checks' findings, and the reasons that only the verdict knows."""
        findings = (*self.report.findings, *self.verdict.warnings)
        named = {"starting", *(finding.cause for finding in findings)}
        reasons = {r.cause: r for r in (self.verdict.why_not_ready, self.verdict.why_not_live) if r}
        return (*findings, *(reason for cause, reason in reasons.items() if cause not in named))

    def as_change(self) -> Change:
        return Change(
            at=self.at,
            status=self.report.status,
            culprit=self.report.culprit,
            causes=tuple(sorted({finding.cause for finding in self.findings})),
            started=self.verdict.started,
            ready=self.verdict.is_ready,
            live=self.verdict.is_live,
            held=self.verdict.held,
        )

    def to_json(self) -> dict[str, Any]:
        return self.report.to_json() | {
            "started": self.verdict.started,
            "ready": self.verdict.is_ready,
            "live": self.verdict.is_live,
            "held": self.verdict.held,
            "history": [change.to_json() for change in self.history],
            **self.log_fields(),
        }

    def log_fields(self) -> dict[str, Any]:
        """What /status shares with every log line about the state."""
        return {
            "mode": self.mode,
            "last_proof_at": self.last_proof_at and timestamp(self.last_proof_at),
            "agent_started_at": timestamp(self.began_at),
            "time_spent": time_spent.to_json(self.time_spent),
        }


def whole_report(
    latest_round: Report, beside: Iterable[CheckResult], verdict: Verdict, is_first: bool
) -> Report:
    """The latest round, with the checks that run beside the rounds, and what a route objects to.

    The first report stays `pending` while it only waits for checks, so a healthy start logs once.
    """
    report = replace(latest_round, checks=(*latest_round.checks, *beside))
    status, culprit = _first_to_tell(report, verdict)
    if is_first and culprit and culprit.cause == "starting" and not verdict.ending:
        status, culprit = "pending", None
    checks = with_one_advice(report.checks, culprit)
    return replace(report, checks=checks, status=status, culprit=culprit)


def _first_to_tell(report: Report, verdict: Verdict) -> tuple[Status, Finding | None]:
    """The report's status and cause: why the container ends, or else why a probe fails, or else
    why the latest round did not pass, or else a warning."""
    why_not_ready, round_failed = verdict.why_not_ready, report.outcome == "fail"
    told_to_stop = why_not_ready is not None and why_not_ready.cause == SHUTTING_DOWN.cause
    # A stop from outside must not hide the fault that led to it.
    stop_hides_a_fault = told_to_stop and (round_failed or not verdict.is_live)
    if verdict.ending and not stop_hides_a_fault:
        return "fail", why_not_ready
    if report.outcome is None and verdict.why_startup_fails:
        return "pending", None
    objection = why_not_ready if round_failed else verdict.why_not_live or why_not_ready
    round_says_more = objection is None or _is_vague(objection, verdict)
    if report.culprit and report.outcome != "pass" and round_says_more:
        return "fail", report.culprit
    if objection:
        return "fail", objection
    warning = first_to_fix([*report.findings, *verdict.warnings])
    return "warn" if warning else "pass", warning


def _is_vague(objection: Finding, verdict: Verdict) -> bool:
    """Whether a route's reason says less than the cause of a round that did not pass."""
    return objection != verdict.why_not_live and (objection.cause == "stale" or objection.routine)
