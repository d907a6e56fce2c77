"""From the conditions that hold to what each route answers, by the table in rules.py."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agent.verdict.condition import Condition
from agent.verdict.limits import Limits
from agent.verdict.rules import RULES, WHEN_LIVE_FAILS, Rule
from agent.verdict.stopping import Stop
from probes.causes import CAUSES
from probes.results import Finding, found

PROBE_ROUTES = ("/startup", "/ready", "/live")
SHUTTING_DOWN = found("fail", "shutting_down", "it was told to stop")

Ruled = Sequence[tuple[Rule, Condition]]
"""The conditions that hold, each with its rule."""
_PLACE = {rule.condition: place for place, rule in enumerate(RULES)}


@dataclass(frozen=True)
class Verdict:
    # For each route: why it answers 503, or None for 200.
    why_startup_fails: Finding | None
    why_not_ready: Finding | None
    why_not_live: Finding | None
    live_fails_in: float
    """In how many seconds /live will fail if nothing changes. It can be infinite."""

    started: bool
    """A round has passed."""
    held: bool
    ending: bool
    """The container is ending, and `why_not_ready` says why."""
    warnings: tuple[Finding, ...]
    """About recent rounds as a whole, such as `gpu_flaky`."""
    gpu_fault: Finding | None
    """Why the GPU is not trusted: failed rounds, or a recent wrong result."""
    passes_needed: int
    """After a wrong result."""
    failed_user_check: Finding | None
    """Why /ready would be closed by APP_URL and READY_IF alone."""

    # What to do.
    start_command: bool
    stop: Stop | None
    move_for: Finding | None
    """Why to ask for another node."""

    @property
    def is_ready(self) -> bool:
        return self.why_not_ready is None

    @property
    def is_live(self) -> bool:
        return self.why_not_live is None

    def why_probe_fails(self, route: str) -> Finding | None:
        """`route` is one of PROBE_ROUTES."""
        reasons = self.why_startup_fails, self.why_not_ready, self.why_not_live
        return reasons[PROBE_ROUTES.index(route)]

    @property
    def actions(self) -> dict[str, Finding]:
        """What it calls for beyond the routes' answers, each with its reason."""
        why_cmd_waits = self.gpu_fault or self.why_startup_fails
        wanted = {
            "hold_back": None if self.start_command else why_cmd_waits,
            "stop": self.stop and self.stop.finding,
            "reallocate": self.move_for,
        }
        return {action: reason for action, reason in wanted.items() if reason}


def with_rules(conditions: Iterable[Condition]) -> Ruled:
    """Each condition with its rule, in the table's order."""
    in_order = sorted(conditions, key=lambda condition: _PLACE[condition.name])
    return [(RULES[_PLACE[condition.name]], condition) for condition in in_order]


def why_not_ready(ruled: Ruled) -> Finding | None:
    return next((condition.finding for rule, condition in ruled if rule.closes_ready), None)


def why_not_live(ruled: Ruled, limits: Limits) -> Finding | None:
    for rule, condition in ruled:
        finding = condition.finding
        if _has_lasted(condition, _live_limit(rule, finding, limits)):
            if rule.live_cause and CAUSES[finding.cause].routine:
                return found("fail", rule.live_cause, *finding.evidence)
            return finding
    return None


def seconds_until_not_live(ruled: Ruled, limits: Limits) -> float:
    if why_not_live(ruled, limits):
        return 0
    left = (
        _live_limit(rule, condition.finding, limits) - (condition.lasted or 0)
        for rule, condition in ruled
        if condition.is_counting
    )
    return max(min(left, default=math.inf), 0)


def why_move(ruled: Ruled, limits: Limits) -> Finding | None:
    for rule, condition in ruled:
        if rule.asks_to_move is WHEN_LIVE_FAILS:
            due = why_not_live(ruled, limits) is not None
        else:
            due = _has_lasted(condition, rule.asks_to_move.seconds(limits))
        if due and condition.finding.fault == "node":
            return condition.finding
    return None


def _live_limit(rule: Rule, finding: Finding, limits: Limits) -> float:
    return rule.fails_live.seconds(limits) + (0 if rule.was_held else limits.hold_for(finding))


def _has_lasted(condition: Condition, seconds: float) -> bool:
    return condition.lasted is not None and condition.lasted >= seconds
