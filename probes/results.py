"""What checks return. Everything here is immutable, and `to_json` is the public shape."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal

from probes.causes import CAUSES, Fault

Severity = Literal["warn", "fail"]
Status = Literal["pass", "warn", "fail", "skip", "pending"]
Outcome = Literal["pass", "fail", "inconclusive"]

EVIDENCE_CHARACTERS = 600


@dataclass(frozen=True)
class Finding:
    cause: str
    fault: Fault
    severity: Severity
    evidence: tuple[str, ...]
    fix: str

    @property
    def summary(self) -> str:
        return CAUSES[self.cause].summary

    def to_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "fault": self.fault,
            "severity": self.severity,
            "summary": self.summary,
            "evidence": list(self.evidence),
            "fix": self.fix,
        }


def printable(text: str) -> str:
    """One bounded line that any terminal, log or encoder can take."""
    cut = text if len(text) <= EVIDENCE_CHARACTERS else text[:EVIDENCE_CHARACTERS] + "..."
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in cut)


def found(
    severity: Severity, cause: str, *evidence: str, fault: Fault | None = None, fix: str = ""
) -> Finding:
    """A finding, with the catalogue's fault and fix unless the check knows better."""
    known = CAUSES[cause]
    lines = tuple(printable(line) for line in evidence if line)
    return Finding(cause, fault or known.fault, severity, lines, fix or known.fix)


@dataclass(frozen=True)
class Gpu:
    index: int
    gfx: str
    name: str | None
    integrated: bool
    address: int | None = None
    """PCI bus and device as one number, to tell several GPUs apart across tools."""

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "gfx": self.gfx,
            "name": self.name,
            "integrated": self.integrated,
        }


@dataclass(frozen=True)
class Reading:
    """What one tool measured on one GPU, in base units. None is "not known", never 0."""

    address: int | None = None
    memory_total: int | None = None
    memory_used: int | None = None
    utilization: float | None = None
    power: float | None = None
    temperatures: Mapping[str, float] = field(default_factory=dict)
    probe_duration: float | None = None


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Status
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    gpus: tuple[Gpu, ...] = ()
    """Every GPU that this check's tool listed, in the tool's own order."""
    readings: tuple[Reading, ...] = ()
    duration: float = 0.0

    @classmethod
    def of(
        cls, name: str, summary: str, findings: Iterable[Finding] = (), **rest: Any
    ) -> "CheckResult":
        """A result whose status is that of its worst finding."""
        kept = tuple(dict.fromkeys(findings))
        failed = any(finding.severity == "fail" for finding in kept)
        status: Status = "fail" if failed else "warn" if kept else "pass"
        return cls(name, status, printable(summary), kept, **rest)

    @property
    def succeeded(self) -> bool:
        return self.status in ("pass", "warn")

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "duration_seconds": round(self.duration, 4),
            "summary": self.summary,
            "findings": [finding.to_json() for finding in self.findings],
            "details": dict(self.details),
        }


@dataclass(frozen=True)
class Report:
    checked_at: float
    platform: str
    checks: tuple[CheckResult, ...]
    status: Status = "pending"
    outcome: Outcome | None = None
    culprit: Finding | None = None
    """The first thing to fix."""
    rocm_version: str | None = None
    gpus: tuple[Gpu, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for check in self.checks for finding in check.findings)

    def check(self, name: str) -> CheckResult | None:
        return next((check for check in self.checks if check.name == name), None)

    def to_json(self) -> dict[str, Any]:
        culprit = self.culprit
        return {
            "schema_version": 1,
            "checked_at": timestamp(self.checked_at),
            "status": self.status,
            "outcome": self.outcome,
            "cause": culprit and culprit.cause,
            "fault": culprit and culprit.fault,
            "summary": culprit and culprit.summary,
            "evidence": list(culprit.evidence) if culprit else [],
            "fix": culprit and culprit.fix,
            "platform": self.platform,
            "rocm_version": self.rocm_version,
            "gpus": [gpu.to_json() for gpu in self.gpus],
            "checks": [check.to_json() for check in self.checks],
        }


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def gibibytes(size: int) -> str:
    return f"{size / 2**30:.1f} GiB"
