"""The source of dashboard.json: its panels and their layout. `make docs` writes the JSON."""

import json
from pathlib import Path
from typing import Any

from deploy.queries import (
    CLOSED,
    GROUP,
    NOT_READY,
    SPEEDS,
    Columns,
    by_card,
    hours,
    hours_not_ready,
    rate_and_gtt,
    recent_failures,
    replicas_by_state,
    seconds_to_ready,
    series,
    share_ready,
    slow_cards,
    slow_replicas,
    unready_replicas,
    with_fix,
    with_machine,
    would_have_done,
)

PATH = Path(__file__).with_name("dashboard.json")
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
MONEY = "currencyUSD"

Panel = dict[str, Any]
Row = tuple[int, list[Panel]]
"""Its height, and its panels from left to right."""


def panel(kind: str, title: str, description: str, values: Columns, **more: Any) -> Panel:
    targets, overrides = [], []
    for ref, (name, (query, unit)) in zip("ABCDEFGH", values.items(), strict=False):
        instant = kind != "timeseries"
        target: dict[str, Any] = {"refId": ref, "expr": query, "legendFormat": name}
        target |= {"instant": instant, "range": not instant}
        properties = [{"id": "unit", "value": unit}]
        matcher = {"id": "byFrameRefID", "options": ref}
        if kind == "table":
            target["format"], matcher = "table", {"id": "byName", "options": name}
        targets.append(target)
        overrides.append({"matcher": matcher, "properties": properties})
    defaults = {"min": 0, "color": {"mode": "palette-classic"}} | more.pop("defaults", {})
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
        **more,
    }


def stat(title: str, description: str, values: Columns) -> Panel:
    options = {"textMode": "value_and_name", "colorMode": "none", "graphMode": "none"}
    return panel("stat", title, description, values, options=options)


def stacked(title: str, description: str, queries: dict[str, str]) -> Panel:
    look = {"decimals": 0, "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}
    values = {legend: (query, "short") for legend, query in queries.items()}
    return panel("timeseries", title, description, values, defaults=look)


def table(title: str, description: str, values: Columns, descending: bool = True) -> Panel:
    """Sorted by its first value."""
    columns = ["Value"] if len(values) == 1 else [f"Value #{ref}" for ref in "ABCDEFGH"]
    organize = {
        "excludeByName": dict.fromkeys(("Time", "job", "status"), True),
        "renameByName": dict(zip(columns, values, strict=False)),
    }
    steps = [{"id": "merge", "options": {}}, {"id": "organize", "options": organize}]
    options = {"sortBy": [{"displayName": next(iter(values)), "desc": descending}]}
    # A fix is longer than its cell.
    cells = {"custom": {"cellOptions": {"type": "auto", "wrapText": True}, "inspect": True}}
    more = {"transformations": steps, "options": options, "defaults": cells}
    return panel("table", title, description, values, **more)


def paid_time_rows() -> list[Row]:
    paid = f"sum({hours()})"
    by_cause = with_fix(f"sum by (state, cause, fault) ({hours_not_ready()}) > 0", "$__range")
    rest = f"(sum({hours(NOT_READY)}) or 0 * {paid})"
    tokens = f"sum by ({GROUP}) (increase({series('app_generated_tokens_total')}[$__range]))"
    by_group = f"sum by ({GROUP}) ({hours()})"
    totals = [
        stat(
            "Paid for",
            "From each sidecar's start to its last push.",
            {"hours": (paid, "short"), "cost": (f"{paid} * $price", MONEY)},
        ),
        stat(
            "Ready",
            "The share of those hours. With MODE=observe, as enforce would have judged them.",
            {"share": (share_ready(), "percentunit")},
        ),
        stat(
            "Not ready",
            "Starting, loading, failing and stopping.",
            {"hours": (rest, "short"), "cost": (f"{rest} * $price", MONEY)},
        ),
        stat(
            "Time to ready",
            "From the sidecar's start, for replicas that first became ready in this range.",
            {
                "median": (f"quantile(0.5, {seconds_to_ready()})", "s"),
                "90th percentile": (f"quantile(0.9, {seconds_to_ready()})", "s"),
            },
        ),
    ]
    causes = [
        table(
            "What the rest went on",
            "A replica is `checking` until a round passes, `loading` until it is first ready, and "
            "after that `ready` or `unready`.",
            {"hours": (by_cause, "short"), "cost": (f"({by_cause}) * $price", MONEY)},
        ),
        panel(
            "bargauge",
            "By whose fault",
            "Hours. node: move it. image: rebuild it. config: change the group or a setting.",
            {"{{fault}}": (f"sum by (fault) ({hours_not_ready()}) > 0", "short")},
            options={"orientation": "horizontal", "displayMode": "basic"},
            defaults={"displayName": "${__field.labels.fault}"},
        ),
    ]
    rates = [
        table(
            "Slow replicas",
            "Compared with the group's median replica with the same card. Listed under 80% of its "
            "PROGRESS rate, or under half its tokens a second while requests waited for 5 of the "
            "last 30 minutes. If its GTT is above the others', its VRAM has spilled into RAM.",
            {"of the median": (with_machine(slow_replicas()), "percentunit")}
            | rate_and_gtt(slow_replicas()),
            descending=False,
        ),
        table(
            "Rate and GTT",
            "Every replica's PROGRESS rate, or else its tokens a second. GTT is the host's RAM "
            "that the GPU uses, which rises when VRAM spills.",
            rate_and_gtt(series("info")),
            descending=False,
        ),
    ]
    rollout = [
        table(
            "Groups side by side",
            "Compare a trial group with the old one.",
            {
                "hours": (by_group, "short"),
                "ready": (share_ready(GROUP), "percentunit"),
                "time to ready": (f"quantile by ({GROUP}) (0.5, {seconds_to_ready()})", "s"),
                "tokens a paid hour": (f"{tokens} / {by_group}", "short"),
            },
        ),
        table(
            "What enforce would have done",
            "To replicas with MODE=observe. hold_back: delayed CMD. close_ready: took it out of "
            "traffic. stop: stopped CMD. fail_live and reallocate: moved it to another node.",
            {"replicas": (would_have_done(), "short")},
        ),
    ]
    return [(4, totals), (8, causes), (7, rates), (7, rollout)]


def present_rows() -> list[Row]:
    warnings = series("finding", 'severity="warn"')
    speeds = {
        name: (f"quantile by (name, gfx) (0.5, {by_card(figure)})", unit)
        for name, (figure, unit) in SPEEDS.items()
    }
    busy = f"avg by (name, gfx) ({by_card('gpu_utilization_ratio')})"
    graphs = [
        stacked("Replicas by state", "Unproven: no round has passed yet.", replicas_by_state()),
        stacked(
            "Not ready, by cause",
            "The first thing to fix on each replica, harmless causes included.",
            {"{{cause}}": f"count by (cause) ({CLOSED})"},
        ),
    ]
    replicas = table(
        "Replicas that are not ready",
        "They are billed. The replica's log and status page give the evidence and the fix. An app "
        "that is `starting` has never been up: it is loading, or stuck, as in a download.",
        {"of its last 30 minutes": (unready_replicas(), "percentunit")},
    )
    failures = table(
        "One node or many?",
        "Broken replicas and what their output blames, crashes, rejections and failed starts, over "
        "the last 30 minutes. On many nodes: fix the image or the config. On one: move it.",
        recent_failures(),
    )
    warned = table(
        "Warnings",
        "Findings that do not close /ready, such as a workload that may be on the CPU.",
        {"replicas": (f"count by (cause, fault) ({warnings})", "short")},
    )
    cards = [
        table(
            "Cards",
            "Speeds are medians, measured once before the workload starts.",
            {
                "GPUs": (f"count by (name, gfx) ({series('gpu_info')})", "short"),
                "utilization": (busy, "percentunit"),
                **speeds,
            },
        ),
        table(
            "Slow cards",
            "Under 70% of the median, where five replicas or more have the same card.",
            {"of the median": (slow_cards(), "percentunit")},
            descending=False,
        ),
    ]
    return [(7, [failures]), (8, graphs), (7, [replicas, warned]), (7, cards)]


def text() -> str:
    panels: list[Panel] = []
    top = 0
    for height, row in (*present_rows(), *paid_time_rows()):
        width = 24 // len(row)
        for column, each in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place, **each})
        top += height
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        {
            "name": "group",
            "label": "Container group",
            "type": "query",
            "datasource": SOURCE,
            "query": "label_values(rocready_info, container_group)",
            "refresh": 2,
            "sort": 1,
            "multi": True,
            "includeAll": True,
            "allValue": ".*",
            "current": {"text": "All", "value": "$__all"},
        },
        {
            "name": "price",
            "label": "$ per replica-hour",
            "type": "textbox",
            "query": "0",
            "current": {"text": "0", "value": "0"},
        },
    ]
    dashboard = {
        "uid": "rocready-fleet",
        "title": "rocready fleet",
        "tags": ["rocready"],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": variables},
        "panels": panels,
    }
    return json.dumps(dashboard, indent=1) + "\n"
