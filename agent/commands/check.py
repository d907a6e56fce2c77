"""`rocready check`: one round, with no server."""

import json

from agent import settings
from agent.cli import Arguments
from agent.environ import original_environment
from agent.table import Table
from probes.failure import Circumstances
from probes.prober import Prober
from probes.results import CheckResult


def main(arguments: Arguments) -> int:
    env = original_environment()
    chosen, _ = settings.load_with_log(arguments.settings, env)
    table = Table()

    def show(result: CheckResult) -> None:
        if not arguments.json:
            table.check(result.to_json())

    prober = Prober(chosen.context(env), chosen.skip, chosen.require)
    report = prober.round(Circumstances(chosen.min_free_vram), show, with_amd_smi=True)
    if arguments.json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        table.conclusion(report.to_json())
    return 0 if report.outcome == "pass" else 1
