"""`rocready check`: runs one round and prints it, with no sidecar."""

import contextlib
import json
import sys

from agent.commands._client import NoSidecarError, fetch_status
from agent.commands._sidecar_environment import say_that_they_differ, sidecars_variables
from agent.commands._table import Table
from agent.config import settings
from agent.config.arguments import Arguments, Group, add_json
from agent.config.environ import original_environment
from agent.config.table import OF_A_NODE, OF_CHECKS
from probes.context import WorkloadState
from probes.results import CheckResult
from probes.round import Prober

USAGE = "[options]"
EXAMPLES = ("rocready check", "rocready check --json --expected-gfx gfx1100 --min-free-vram 20GiB")
SETTINGS = (*OF_CHECKS, *OF_A_NODE)


def declare(group: Group) -> None:
    add_json(group)


def main(arguments: Arguments) -> int:
    env = original_environment()
    chosen, _ = settings.load_with_log(arguments.settings, env)
    table = Table(advice_last=True)

    def show(result: CheckResult) -> None:
        if not arguments.json:
            table.check(result.to_json())

    prober = Prober(chosen.container(env), chosen.runner(env), chosen.choices())
    report = prober.round(WorkloadState(), show, one_off=True)
    if arguments.json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        table.conclusion(report.to_json())
    with contextlib.suppress(NoSidecarError):
        if (theirs := sidecars_variables(fetch_status(arguments.settings, env), env)) is not None:
            sys.stdout.flush()
            say_that_they_differ(theirs, env, "`rocready status` shows what the sidecar finds.")
    return 0 if report.outcome == "pass" else 1
