"""What the instance's paid time went on. Each second awake is counted once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agent.verdict.verdict import Verdict
from probes.results import Finding


class Use(NamedTuple):
    state: Literal["checking", "loading", "ready", "unready"]
    """`checking` lasts until a round first passes, and `loading` from then to the first ready."""
    cause: str = ""
    """The report's cause. A healthy start has none while it is `loading`."""


_READY = Use("ready")


@dataclass
class TimeSpent:
    seconds: dict[Use, float] = field(default_factory=dict)
    current: Use = field(default=Use("checking"))
    counted_until: float = 0
    ready_until: float = 0
    """When /ready was last open, or 0 if it never was."""

    def count(self, verdict: Verdict, culprit: Finding | None, now: float) -> None:
        """Call with each new verdict. The time since the last call belongs to the last one."""
        self.seconds[self.current] = self.seconds.get(self.current, 0) + now - self.counted_until
        self.counted_until = now
        if self.current == _READY or verdict.is_ready:
            self.ready_until = now
        cause = culprit.cause if culprit else ""
        if verdict.is_ready:
            self.current = _READY
        elif _READY in self.seconds:
            self.current = Use("unready", cause)
        elif verdict.started:
            self.current = Use("loading", "" if culprit and culprit.routine else cause)
        else:
            self.current = Use("checking", cause)
        self.seconds.setdefault(self.current, 0)


def to_json(seconds: Mapping[Use, float]) -> list[dict[str, Any]]:
    return [{**use._asdict(), "seconds": round(spent, 1)} for use, spent in seconds.items()]
