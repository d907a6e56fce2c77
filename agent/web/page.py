"""The report as one page, with no script and no outside asset."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from html import escape
from pathlib import Path

from agent import __version__
from agent.state.history import Change
from agent.state.snapshot import Snapshot
from agent.verdict.verdict import PROBE_ROUTES
from probes import readings
from probes.causes import CAUSES
from probes.checks import inference
from probes.readings import Reading
from probes.results import CheckResult, Finding, Gpu, gibibytes, printable, timestamp

REFRESH_SECONDS = 10
RECENT_CHANGES = 10

_STYLE = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_STYLE_HASH = b64encode(sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
}
_FAULTS = {
    "node": "node fault: another machine would work",
    "image": "image fault: rebuild",
    "config": "config fault: change the container group or a setting",
    "unknown": "fault unknown",
}
# For each state of `Use`: its place in the bar, and its colour.
_USES = {
    "checking": (0, "pending"),
    "loading": (1, "warn"),
    "ready": (2, "pass"),
    "unready": (3, "fail"),
}
# By the field of the `inference` check's details.
_SERVER_FIGURES = {
    "tokens_per_second": "Tokens a second",
    "requests_running": "Requests running",
    "requests_waiting": "Requests waiting",
}
_MODES = {
    "observe": "ROCREADY_MODE=observe: this is what enforce would answer. Nothing is acted on.",
    "off": "ROCREADY_MODE=off: the GPU is not checked.",
}


class _Markup(str):
    """What `_tag` made. Every other string is escaped on its way into the page."""


def _tag(opening: str, *children: str | None, **attributes: str) -> _Markup:
    """`opening` is an element's name and its classes, as in `div.card`."""
    name, *classes = opening.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    written = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    inside = "".join(c if isinstance(c, _Markup) else escape(c) for c in children if c)
    return _Markup(f"<{name}{written}>{inside}</{name}>")


def render(snapshot: Snapshot, env: Mapping[str, str]) -> tuple[bytes, Mapping[str, str]]:
    """The body and its headers."""
    report = snapshot.report
    headline, tone = _name_and_colour(snapshot.as_change())
    facts = (
        printable(env.get("SALAD_CONTAINER_GROUP_NAME", "")),
        printable(env.get("SALAD_MACHINE_ID", "")),
        "WSL" if report.platform == "wsl" else "native Linux",
        report.rocm_version and f"ROCm {report.rocm_version}",
    )
    checks = (_check(check, report.culprit) for check in report.checks)
    gpus = [_gpu(gpu, snapshot.readings.get(gpu.index, Reading())) for gpu in report.gpus]
    workload = list(_workload(snapshot))
    changes = list(_history(snapshot))
    as_of = f"As of {_moment(snapshot.at)}; reloads every {REFRESH_SECONDS} s"
    links = (_tag("a", "JSON", href="status"), " · ", _tag("a", "metrics", href="metrics"))
    body = _tag(
        "body",
        _tag("header", _tag("b", f"rocready {__version__}"), _tag("span.soft", _dotted(facts))),
        _tag(
            "main",
            _verdict(snapshot, headline, tone),
            *([_tag("h2", "Workload"), *workload] if workload else ()),
            _tag("h2", "Time spent"),
            _time_spent(snapshot),
            _tag("h2", "Checks"),
            _tag("ol.card.rows.checks", *checks),
            _tag("h2", "GPUs"),
            *(gpus or [_tag("p.soft", "None has been listed.")]),
            _tag("h2", "History"),
            _tag("ol.card.rows.history", *changes) if changes else _tag("p.soft", "Nothing yet."),
        ),
        _tag("footer.soft", _tag("span", as_of), _tag("span", *links)),
    )
    title = _dotted((headline, report.culprit.cause if report.culprit else None, "rocready"))
    page = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="refresh" content="{REFRESH_SECONDS}"><link rel="icon" href="data:,">'
        f"{_tag('title', title)}<style>{_STYLE}</style></head>{body}</html>"
    )
    return page.encode(errors="replace"), _HEADERS


def _name_and_colour(change: Change) -> tuple[str, str]:
    if not change.live:
        return "Not live", "fail"
    if change.ready:
        return "Ready", "pass" if change.status == "pass" else "warn"
    if change.held:
        return "Held", "fail"
    if change.culprit is None:
        return "Starting", "pending"
    is_mild = change.culprit.routine or CAUSES[change.culprit.cause].inconclusive
    return "Not ready", "warn" if is_mild else "fail"


def _verdict(snapshot: Snapshot, headline: str, tone: str) -> _Markup:
    verdict, proved_at = snapshot.verdict, snapshot.last_proof_at
    routes: list[str] = []
    for route in PROBE_ROUTES:
        colour, code = ("fail", 503) if snapshot.effect.why_probe_fails(route) else ("pass", 200)
        routes += [_tag(f"span.tag.{colour}", f"{route} {code}"), " "]
    first = snapshot.report.culprit or verdict.why_not_ready
    proof = "The GPU has not been proven yet."
    if proved_at is not None:
        proof = f"The GPU last gave a right answer {_duration(snapshot.at - proved_at)} ago."
    return _tag(
        f"section.card.verdict.{tone}",
        _tag("div.spread", _tag("h1", headline), _tag("p", *routes)),
        _finding(first) if first else None,
        _tag("p.soft" if first else "p", proof),
        _tag("p", _MODES[snapshot.mode]) if snapshot.mode in _MODES else None,
    )


def _time_spent(snapshot: Snapshot) -> _Markup:
    """One bar, and under it a key with each part's length."""
    parts, key, start = [], [], 0.0
    for use, seconds in sorted(snapshot.time_spent.items(), key=lambda each: _USES[each[0].state]):
        share, tone = seconds / (snapshot.age or 1), _USES[use.state][1]
        parts.append(_tag(f"rect.{tone}", x=f"{start:.2%}", width=f"{share:.2%}", height="100%"))
        label = _tag(f"span.tag.{tone}", _dotted(use))
        key.append(
            _tag("div", _tag("dt", label), _tag("dd", f"{_duration(seconds)} ({share:.0%})"))
        )
        start += share
    return _tag("section.card.time", _tag("svg.bar", *parts), _tag("dl.readings", *key))


def _finding(finding: Finding) -> _Markup:
    owner = _tag("span.soft", f" · {_FAULTS[finding.fault]}")
    cause = (_tag("span.name", finding.cause), owner, _tag("p", finding.summary))
    evidence = _tag("ul.evidence", *(_tag("li", line) for line in finding.evidence))
    # The catalogue puts commands between backticks.
    fix = (_tag("code", part) if i % 2 else part for i, part in enumerate(finding.fix.split("`")))
    return _tag(
        "dl.finding",
        *(_tag("dt", "Cause"), _tag("dd", *cause)),
        *((_tag("dt", "Evidence"), _tag("dd", evidence)) if finding.evidence else ()),
        *(_tag("dt", "Fix"), _tag("dd", *fix)),
    )


def _check(check: CheckResult, on_top: Finding | None) -> _Markup:
    ran = check.status not in ("skip", "pending")
    findings = [finding for finding in check.findings if finding != on_top]
    return _tag(
        f"li.{check.status}",
        _tag("span.tag", check.status),
        _tag("span.name", check.name),
        _tag("span.what", check.summary),
        _tag("span.soft", _duration(check.duration) if ran else ""),
        *map(_finding, findings),
    )


def _workload(snapshot: Snapshot) -> Iterator[_Markup]:
    """A card for the rate that CMD prints, and one for each known server's counters.

    Each also shows GTT: a rate that falls while GTT rises means that VRAM has spilled.
    """
    gtt = [each.gtt_used for each in snapshot.readings.values() if each.gtt_used is not None]
    spilled = readings.figures(Reading(gtt_used=sum(gtt))) if gtt else {}

    def card(title: str, figures: Mapping[str, str]) -> _Markup:
        shown = _figures({**figures, **spilled} if figures else {}, "It shows no counters.")
        return _tag("section.card.gpu", _tag("h3", title), shown)

    for gauge in (gauge for check in snapshot.report.checks for gauge in check.gauges):
        if gauge.name == "workload_rate":
            yield card("CMD's output", {"Rate": f"{gauge.value:g}"})
    work = snapshot.report.check(inference.NAME)
    for load in work.details.get("servers", ()) if work else ():
        known = {name: load[key] for key, name in _SERVER_FIGURES.items() if load[key] is not None}
        yield card(load["server"], {name: f"{value:g}" for name, value in known.items()})


def _figures(figures: Mapping[str, str], if_none: str) -> _Markup:
    cells = [_tag("div", _tag("dt", name), _tag("dd", text)) for name, text in figures.items()]
    return _tag("dl.readings", *cells) if cells else _tag("p.soft", if_none)


def _gpu(gpu: Gpu, reading: Reading) -> _Markup:
    figures, bar = {}, None
    total, used = reading.memory_total, reading.memory_used
    if total and used is not None:
        figures["VRAM in use"] = f"{gibibytes(used)} of {gibibytes(total)}"
        bar = _tag("svg.bar", _tag("rect", width=f"{min(used / total, 1):.1%}", height="100%"))
    elif total:
        figures["VRAM"] = gibibytes(total)
    figures |= readings.figures(reading)
    for sensor, degrees in reading.temperatures.items():
        figures[sensor.capitalize()] = f"{degrees:.0f} °C"
    kind = _dotted((f"GPU {gpu.index}", gpu.gfx, "integrated" if gpu.integrated else None))
    return _tag(
        "section.card.gpu",
        _tag("div.spread", _tag("h3", gpu.name or gpu.gfx), _tag("span.soft", kind)),
        _figures(figures, "No recent readings."),
        bar,
    )


def _history(snapshot: Snapshot) -> Iterator[_Markup]:
    """Newest first, and the first failure however long ago it was."""
    older, recent = snapshot.history[:-RECENT_CHANGES], snapshot.history[-RECENT_CHANGES:]
    first_failure = [change for change in older if _name_and_colour(change)[1] == "fail"][:1]
    for change in reversed((*first_failure, *recent)):
        (name, tone), culprit = _name_and_colour(change), change.culprit
        what = (_tag("span.name", culprit.cause), f" {culprit.summary}") if culprit else ()
        note = _tag("span.soft", " The first failure.") if change in first_failure else None
        yield _tag(
            f"li.{tone}",
            _tag("span.tag", name),
            _tag("span.what", *(what or ["Nothing to fix."]), note),
            _tag("time", _moment(change.at), datetime=timestamp(change.at)),
        )


def _dotted(parts: Iterable[str | None]) -> str:
    return " · ".join(filter(None, parts))


def _moment(seconds: float) -> str:
    return timestamp(seconds).replace("T", " ").replace("Z", " UTC")


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
