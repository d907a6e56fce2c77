"""The state that an instance begins with, from its settings."""

import time
from collections.abc import Mapping
from typing import Any

from agent.clock import AwakeClock
from agent.config.settings import Settings
from agent.state.latest import Latest
from agent.state.owner import State
from agent.verdict.app import AppGate
from agent.verdict.gates import SILENT_SECONDS, Gate, ReadyIfGate
from agent.verdict.instance import Instance
from agent.verdict.limits import Limits
from probes.checks import app
from probes.checks.row import Check
from probes.context import Choices
from probes.results import CheckResult, Report
from probes.round import round_rows, rows_beside_rounds


def first_state(
    settings: Settings, env: Mapping[str, str], supervised: bool, clock: AwakeClock
) -> State:
    """`supervised` is whether this is `run`, and not `serve`."""
    choices = settings.choices()

    def not_run_yet(row: Check[Any]) -> CheckResult:
        reason = row.skip_reason(choices)
        return CheckResult(row.name, reason, not_run="skip" if reason else "pending")

    beside = rows_beside_rounds(choices)
    app_gate = AppGate(app.NAME, set_by_user=choices.app_url is not None)
    gates = [
        app_gate if row.name == app.NAME else _gate(row, choices)
        for row in beside
        if row.is_gate(choices) and not row.skip_reason(choices)
    ]
    platform = settings.container(env).platform
    latest = Latest(
        round=Report(time.time(), platform, tuple(map(not_run_yet, round_rows(choices)))),
        beside={row.name: not_run_yet(row) for row in beside},
        reading_lifetime=2 * (settings.interval or 60) + settings.timeout,
    )
    instance = Instance(_limits(settings, supervised), app_gate, gates)
    return State(settings.mode, clock, instance, latest)


def _gate(row: Check[Any], choices: Choices) -> Gate:
    set_by_user = row.set_by_user(choices)
    return (ReadyIfGate if set_by_user else Gate)(row.name, row.misses, set_by_user)


def _limits(settings: Settings, supervised: bool) -> Limits:
    url_is_given = settings.choices().names_a_url and app.NAME not in settings.skip
    return Limits(
        interval=settings.interval,
        grace=settings.grace,
        hold=settings.hold,
        app_start_timeout=settings.app_start_timeout,
        app_down_timeout=settings.app_down_timeout,
        unready_timeout=settings.unready_timeout,
        gate_timeout=SILENT_SECONDS + settings.timeout,
        stop_on_fault=settings.stop_on_fault if supervised else "off",
        dry_run=settings.mode != "enforce",
        no_wait=settings.no_wait,
        moves=settings.reallocate != "off",
        moves_early=settings.reallocate.startswith("early") and not settings.no_wait,
        starts_app_at_url=supervised and url_is_given,
    )
