"""The series of /metrics and of the push. A reading that is not known has no series."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder

from agent import __version__
from agent.state.snapshot import Snapshot
from probes.readings import MEASURES
from probes.results import printable

Rows = Iterable[tuple[Iterable[object], float | None]]


@dataclass
class Tally:
    """Counters about the push itself, which the pusher updates."""

    requests: dict[str, int] = field(
        default_factory=lambda: {"accepted": 0, "failed": 0, "rejected": 0}
    )
    dropped: int = 0
    pending: int = 0


class Metrics:
    def __init__(self, env: Mapping[str, str], push: Tally | None = None) -> None:
        names = ("SALAD_MACHINE_ID", "SALAD_CONTAINER_GROUP_NAME")
        self._identity = [env.get(name, "").encode(errors="replace").decode() for name in names]
        self._process, self._push = ProcessCollector(registry=None), push

    def families(self, snapshot: Snapshot) -> list[Metric]:
        report = snapshot.report
        info = (
            __version__,
            report.rocm_version or "",
            report.platform,
            snapshot.mode,
            *self._identity,
        )
        labels = "version rocm_version platform mode machine_id container_group"
        families = [
            _gauge("info", "The version of rocready, and what its node is.", labels, [(info, 1)]),
            *_verdict(snapshot),
            *_checks(snapshot),
            *_gpus(snapshot),
            *(_push(self._push) if self._push else ()),
            *self._process.collect(),
        ]
        return [family for family in families if family.samples]

    def render(self, snapshot: Snapshot, open_metrics: bool) -> tuple[bytes, Mapping[str, str]]:
        """The body and its headers."""
        registry = CollectorRegistry()
        registry.register(_Collected(self.families(snapshot)))
        accept = "application/openmetrics-text; version=1.0.0" if open_metrics else ""
        encode, content_type = choose_encoder(accept)
        return encode(registry), {"Content-Type": content_type}


class _Collected:
    """Families that are already built, as the collector that the encoders ask for."""

    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _gauge(name: str, text: str, labels: str, rows: Rows) -> Metric:
    return _filled(GaugeMetricFamily(f"rocready_{name}", text, labels=labels.split()), rows)


def _counter(name: str, text: str, labels: str, rows: Rows) -> Metric:
    return _filled(CounterMetricFamily(f"rocready_{name}", text, labels=labels.split()), rows)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, rows: Rows) -> Metric:
    for values, number in rows:
        if number is not None:
            family.add_metric([str(value) for value in values], float(number))
    return family


def _verdict(snapshot: Snapshot) -> Iterator[Metric]:
    verdict = snapshot.verdict
    yield _gauge("started", "1 once a round has passed.", "", [((), verdict.started)])
    yield _gauge("ready", "1 while /ready answers 200.", "", [((), verdict.is_ready)])
    yield _gauge("live", "1 while /live answers 200.", "", [((), verdict.is_live)])
    yield _gauge("held", "1 while the instance is held for inspection.", "", [((), verdict.held)])
    labels = "cause fault severity"
    findings = {(f.cause, f.fault, f.severity): 1 for f in snapshot.findings}
    yield _gauge("finding", "1 while the finding holds.", labels, findings.items())
    first = snapshot.report.culprit
    rows: Rows = [((first.cause, first.fault, snapshot.report.status), 1)] if first else []
    yield _gauge("cause", "1 for the first thing to fix.", "cause fault status", rows)
    rows = [((first.cause, printable(first.fix)), 1)] if first and not first.routine else []
    yield _gauge("fix_info", "What to do about the first thing to fix.", "cause fix", rows)
    why_ending = verdict.why_not_ready if verdict.ending else None
    rows = [((why_ending.cause, why_ending.fault), 1)] if why_ending else []
    yield _gauge("ending", "1 for why the container is ending.", "cause fault", rows)
    rows = [((action, why.cause, why.fault), 1) for action, why in verdict.actions.items()]
    yield _gauge("action", "1 while the verdict calls for this action.", "action cause fault", rows)
    text = "The time since rocready started, by what it was spent on."
    yield _counter("instance_seconds", text, "state cause", snapshot.time_spent.items())
    yield _gauge(
        "last_proof_timestamp_seconds",
        "When a round last passed.",
        "",
        [((), snapshot.last_proof_at)],
    )


def _checks(snapshot: Snapshot) -> Iterator[Metric]:
    ran = [check for check in snapshot.report.checks if check.status not in ("skip", "pending")]
    rows: Rows = [([check.name], check.succeeded) for check in ran]
    yield _gauge("check_success", "1 if the check passed or warned.", "check", rows)
    rows = [([check.name], check.duration) for check in ran]
    yield _gauge("check_duration_seconds", "How long the check last took.", "check", rows)
    rows = [([name], at) for name, at in snapshot.last_success.items()]
    text = "When the check last passed or warned."
    yield _gauge("check_last_success_timestamp_seconds", text, "check", rows)
    yield _counter("check_runs", "Runs of a check.", "check status", snapshot.runs.items())
    gauges = [gauge for check in snapshot.report.checks for gauge in check.gauges]
    for name, first in {gauge.name: gauge for gauge in gauges}.items():
        rows = [(each.labels.values(), each.value) for each in gauges if each.name == name]
        family = _counter if first.is_counter else _gauge
        yield family(name, first.help, " ".join(first.labels), rows)


def _gpus(snapshot: Snapshot) -> Iterator[Metric]:
    rows: Rows = [((gpu.index, gpu.gfx, gpu.name or ""), 1) for gpu in snapshot.report.gpus]
    yield _gauge("gpu_info", "A GPU that ROCm lists.", "gpu gfx name", rows)
    readings = snapshot.readings.items()
    for measure in MEASURES:
        rows = [([index], getattr(reading, measure.field)) for index, reading in readings]
        yield _gauge(f"gpu_{measure.metric}", measure.help, "gpu", rows)
    rows = [((i, s), c) for i, reading in readings for s, c in reading.temperatures.items()]
    yield _gauge("gpu_temperature_celsius", "Temperature by sensor.", "gpu sensor", rows)


def _push(tally: Tally) -> Iterator[Metric]:
    rows: Rows = [([result], count) for result, count in tally.requests.items()]
    yield _counter("remote_write_requests", "Requests to the receiver.", "result", rows)
    text = "Samples that were rejected, or given up for room."
    yield _counter("remote_write_dropped_samples", text, "", [((), tally.dropped)])
    text = "Samples that wait to be sent."
    yield _gauge("remote_write_pending_samples", text, "", [((), tally.pending)])
