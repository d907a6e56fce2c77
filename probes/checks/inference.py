"""Whether the known servers do their work. A health path shows only that HTTP is answered."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from probes.checks import app
from probes.checks.scan import Scan
from probes.checks.user_command import READY_IF_PREFIX
from probes.results import CheckResult, Finding, Gauge, found
from probes.servers.canary import known_cause
from probes.servers.finder import RunningServer
from probes.servers.work import Record, Work

NAME = "inference"

_WORST_FIRST = ("fail", "pending", "pass", "skip")
# The help text of each series, by the field of `details` that it comes from.
_SERIES = {
    "generated_tokens": "Tokens that the server has generated.",
    "requests_running": "Requests that the server is working on.",
    "requests_waiting": "Requests in the server's queue.",
}


class _Result(NamedTuple):
    """For one server."""

    status: Literal["fail", "pending", "pass", "skip"]
    summary: str
    findings: tuple[Finding, ...] = ()


@dataclass
class History:
    first_passed_at: dict[str, float] = field(default_factory=dict)
    """By the name of each check with which a user can wait for a model: `app` and READY_IF.
    It is infinite until that check has passed."""


def check(scan: Scan) -> CheckResult:
    passed_at = _note_first_passes(scan)
    servers = [each for each in scan.servers if each.can_be_asked]
    records = [scan.answers.records.get(each.process.identity) for each in servers]
    results = [
        _judge(each, record, passed_at, scan) for each, record in zip(servers, records, strict=True)
    ]
    no_server = _Result(
        "skip", "no known server can be asked" if scan.servers else "no known server runs"
    )
    worst = min(results, key=lambda each: _WORST_FIRST.index(each.status), default=no_server)
    findings = [finding for each in results for finding in each.findings]
    findings += [finding for each in scan.servers for finding in _warnings(each, scan)]
    loads = list(map(_load, servers, records))
    # A warning must not hide that a first canary is still awaited.
    not_run = "pending" if worst.status == "pending" else None
    return CheckResult.of(
        NAME,
        worst.summary,
        findings,
        not_run="skip" if worst.status == "skip" and not findings else not_run,
        details={"servers": loads},
        gauges=tuple(_gauges(loads)),
    )


def _note_first_passes(scan: Scan) -> Mapping[str, float]:
    passed_at = scan.memory.note(History).first_passed_at
    for name, result in scan.results.items():
        if name == app.NAME or name.startswith(READY_IF_PREFIX):
            at = math.inf if result.status in ("fail", "pending") else scan.now
            passed_at[name] = min(at, passed_at.get(name, at))
    return passed_at


def _judge(
    server: RunningServer, record: Record | None, passed_at: Mapping[str, float], scan: Scan
) -> _Result:
    name = server.label
    if record is None:
        return _Result("skip", f"waits for {name}")
    if record.fails_canary and record.canary:
        return _failed(f"{name} failed a canary: {record.canary.text}", record.canary.error)
    if record.job_error:
        return _failed(f"{name} fails job after job with a GPU error", record.job_error)
    if record.awaits_first:
        return _Result("pending", f"{name} has not answered its first canary yet")
    # What another check waits for may be what the canary lacks, such as the model that Ollama
    # pulls. So a postponed canary is tried once more after that, before /ready may open.
    if postponed := record.postponed_first_canary:
        for other, at in passed_at.items():
            if postponed.began_at < at:
                return _Result("pending", f"{name} gets its first canary once {other} has passed")
    if 0 < scan.choices.stall_timeout <= record.stuck_for:
        return _stalled(name, record, scan)
    work, canary = record.work or Work(), record.canary
    if work.asleep:
        return _Result("skip", f"{name} sleeps")
    if record.has_worked and (work.shows_progress or server.kind.health_is_canary):
        return _Result("pass", f"{name} does its work")
    if record.has_passed_canary:
        return _Result("skip", f"{name} answered a canary, and does not show its progress")
    if canary and canary.text:
        return _Result("skip", f"{name} has passed no canary: {canary.text}")
    if work.shows_progress:
        return _Result("skip", f"{name} has done no work yet")
    return _Result("skip", f"{name} does not show its progress")


def _failed(summary: str, error: str) -> _Result:
    if (match := known_cause(error)) is None:
        return _Result("fail", summary, (found("fail", "inference_failed", summary, error),))
    reason = found("fail", match.cause, summary, error, fault=match.fault, fix=match.fix)
    advice = f"Fix `{reason.cause}` first."
    symptom = found("fail", "inference_failed", summary, fault=reason.fault, fix=advice)
    return _Result("fail", summary, (reason, symptom))


def _stalled(name: str, record: Record, scan: Scan) -> _Result:
    summary = f"{name} has made no progress for {record.stuck_for:.0f} s, and {record.stuck_on}"
    card, fix = "no GPU round has passed since, so the card may have hung too", ""
    stalled_for = record.stuck_for - scan.choices.stall_timeout
    if scan.proof_age < stalled_for:
        card = "the GPU has passed its proof since, so it is the server that hung"
    elif scan.gpu_fault:
        card, fix = "the GPU fails its checks too", f"Fix `{scan.gpu_fault.cause}` first."
    return _Result("fail", summary, (found("fail", "app_stalled", summary, card, fix=fix),))


def _warnings(server: RunningServer, scan: Scan) -> Iterator[Finding]:
    name, identity = server.label, server.process.identity
    answer, record = scan.answers.servers.get(identity), scan.answers.records.get(identity)
    if why := _why_unwatched(server, record):
        yield found("warn", "app_unwatched", f"{name} is not watched: {why}")
    if record and record.canary and record.canary.outcome == "unexplained":
        evidence = f"{name} may not take this kind of request: {record.canary.text} to a canary"
        yield found("warn", "inference_failed", evidence, record.canary.error)
    if answer and answer.model == "partly_on_gpu" and "gpu_use" not in scan.choices.skip:
        yield found("warn", "partial_offload", f"{name} says that only part of a model is in VRAM")


def _why_unwatched(server: RunningServer, record: Record | None) -> str:
    if not server.process.readable:
        return "rocready may not read its process"
    if not server.can_be_asked:
        return "it serves no HTTP that rocready can ask"
    if server.kind.health_is_canary or not (record and record.work):
        return ""
    return record.work.why_unwatched


def _load(server: RunningServer, record: Record | None) -> dict[str, Any]:
    work = (record.recent_work if record else None) or Work()
    rate = record.tokens_per_second if record else None
    return {
        "server": server.kind.name,
        "tokens_per_second": None if rate is None else round(rate, 1),
        "generated_tokens": work.tokens,
        "requests_running": work.running,
        "requests_waiting": work.waiting,
    }


def _gauges(loads: Sequence[dict[str, Any]]) -> Iterator[Gauge]:
    for name in dict.fromkeys(load["server"] for load in loads):
        yield Gauge("app_info", "A known server that runs.", 1, labels={"server": name})
    for key, text in _SERIES.items():
        if told := [load[key] for load in loads if load[key] is not None]:
            yield Gauge(f"app_{key}", text, sum(told), is_counter=key == "generated_tokens")
