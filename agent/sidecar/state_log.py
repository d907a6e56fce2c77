"""The log's lines about the state. Most owners have nothing else, so they tell the whole story."""

import math
from collections import Counter
from collections.abc import Hashable

from agent.logs import Log
from agent.state.history import Change
from agent.state.snapshot import Snapshot
from probes.causes import CAUSES
from probes.checks import output

REPEAT_SECONDS = 5 * 60.0
"""An unready replica repeats its cause this often."""
MOST_ALIKE = 2
"""How often the same `info` line is written in that time. An app may turn busy every second."""
# SaladCloud often kills a container with no warning, so its log must never be far behind.
TIME_SPENT_SECONDS = 15 * 60.0
_WOULD_HAVE = {"stop": "stopped CMD", "reallocate": "asked for another node"}


class StateLog:
    def __init__(self, log: Log, first: Snapshot, starts_cmd: bool) -> None:
        """`starts_cmd` is whether CMD waits for the proof."""
        self._log = log
        self._cmd_waits = starts_cmd and not first.verdict.start_command
        self._seen = self._told = first.history[-1] if first.history else None
        """The latest change of state, and the latest that has a line."""
        # These times are the instance's age.
        self._told_at = self._time_spent_at = self._alike_since = first.age
        self._alike: Counter[Hashable] = Counter()
        self._actions: set[str] = set()

    def update(self, snapshot: Snapshot) -> None:
        """Call with every snapshot."""
        verdict, culprit = snapshot.verdict, snapshot.report.culprit
        self._log.state = {"ready": verdict.is_ready, "cause": culprit and culprit.cause}
        if self._cmd_waits and verdict.start_command:
            self._cmd_waits, hardware = False, snapshot.report.hardware
            self._write(snapshot, "info", "the GPU is proven, so CMD starts", hardware=hardware)

        change = snapshot.history[-1] if snapshot.history else None
        is_news, self._seen = change is not self._seen, change
        if change and is_news and not self._would_flood(change, snapshot.age):
            self._tell(snapshot, change)
        elif snapshot.age - self._told_at >= REPEAT_SECONDS:
            if change and self._told and not change.repeats(self._told):
                self._tell(snapshot, change)
            elif not verdict.is_ready:
                self._repeat(snapshot)
        if snapshot.mode == "observe":
            self._tell_actions_not_taken(snapshot)
        self.time_spent(snapshot)

    def time_spent(self, snapshot: Snapshot, after: float = TIME_SPENT_SECONDS) -> None:
        """Log what the time went on, if no line has carried that for `after` seconds."""
        if snapshot.age - self._time_spent_at >= after:
            ready = sum(spent for use, spent in snapshot.time_spent.items() if use.state == "ready")
            message = f"ready for {ready / 60:.1f} of the {snapshot.age / 60:.1f} minutes so far"
            self._write(snapshot, "info", message)

    def _would_flood(self, change: Change, now: float) -> bool:
        if now - self._alike_since >= REPEAT_SECONDS:
            self._alike, self._alike_since = Counter(), now
        self._alike[change.identity] += 1
        # The start and the end of a fault are always told.
        is_routine = self._told is not None and _is_routine(change) and _is_routine(self._told)
        return is_routine and self._alike[change.identity] > MOST_ALIKE

    def _tell(self, snapshot: Snapshot, change: Change) -> None:
        message = "ready" if change.ready else "held" if change.held else "not ready"
        message += "" if change.live else ", not live"
        if culprit := change.culprit:
            message += f": {culprit.cause} (fault: {culprit.fault}). {culprit.summary}"
            message += _cause_in_output(snapshot)
        self._write_state(snapshot, change, _severity(change, snapshot.verdict.ending), message)

    def _repeat(self, snapshot: Snapshot) -> None:
        verdict, change = snapshot.verdict, snapshot.as_change()
        reason = change.culprit or verdict.why_not_ready
        unready_for, left = snapshot.unready_for, verdict.live_fails_in
        message = f"not ready for {_minutes(unready_for)}"
        if reason:
            message += f": {reason.cause}. {''.join(reason.evidence[:1]) or reason.summary}"
        if math.isfinite(left):
            moved = "would be moved" if snapshot.mode == "observe" else "will be moved"
            when = f"It {moved} in {_minutes(left)}" if change.live else "/live has failed"
            message = f"{message.rstrip('.')}. {when}"
        if printed := _cause_in_output(snapshot):
            message = f"{message.rstrip('.')}.{printed}"
        severity = _severity(change, verdict.ending)
        if severity == "info" and unready_for >= left:  # half of its time is used up
            severity = "warning"
        self._write_state(snapshot, change, severity, message)

    def _write_state(self, snapshot: Snapshot, change: Change, severity: str, message: str) -> None:
        self._told, self._told_at = change, snapshot.age
        report, culprit, fields = snapshot.report, change.culprit, change.to_json()
        del fields["at"]
        self._write(
            snapshot,
            severity,
            f"would be {message}" if snapshot.mode == "observe" else message,
            **fields,
            fix=culprit and culprit.fix,
            findings=[finding.to_json() for finding in snapshot.findings if finding != culprit],
            hardware=report.hardware,
            gpus=[gpu.to_json() for gpu in report.gpus],
            rocm_version=report.rocm_version,
        )

    def _tell_actions_not_taken(self, snapshot: Snapshot) -> None:
        """Under MODE=observe: what `enforce` would have done, once each time that it comes up."""
        actions = snapshot.verdict.actions
        for action, finding in actions.items():
            if action in _WOULD_HAVE and action not in self._actions:
                message = f"would have {_WOULD_HAVE[action]}: {finding.cause}. {finding.summary}"
                fields = {"action": action, "cause": finding.cause, "fault": finding.fault}
                self._write(snapshot, "warning", message, **fields)
        self._actions = set(actions)

    def _write(self, snapshot: Snapshot, severity: str, message: str, **fields: object) -> None:
        self._time_spent_at = snapshot.age
        self._log.write(severity, message, **fields, **snapshot.log_fields())


def _cause_in_output(snapshot: Snapshot) -> str:
    """A sentence that names what CMD's output shows, since that is often why the app is broken."""
    check, culprit = snapshot.report.check(output.NAME), snapshot.report.culprit
    if snapshot.verdict.is_ready or not (check and check.findings and culprit):
        return ""
    cause = check.findings[0].cause
    return "" if cause == culprit.cause else f" CMD's output shows {cause}."


def _is_routine(change: Change) -> bool:
    """Whether the app merely goes from ready to busy or back. A warning may hold meanwhile."""
    return change.live and (change.status != "fail" or not change.culprit or change.culprit.routine)


def _severity(change: Change, is_ending: bool) -> str:
    culprit = change.culprit
    if not change.live:
        return "error"
    if culprit is None or culprit.routine:
        return "info"
    cause = CAUSES[culprit.cause]
    may_recover = cause.inconclusive or (cause.consequence and not is_ending)
    return "warning" if change.ready or may_recover else "error"


def _minutes(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes >= 120:
        return f"{minutes / 60:.0f} hours"
    return "1 minute" if minutes == 1 else f"{minutes} minutes"
