"""`rocready status`: the running sidecar's report, and whether it is ready."""

import json
import os
import sys
import time

from agent.commands._client import NoSidecarError, fetch_status, is_ready
from agent.commands._table import Table
from agent.config import options, values
from agent.config.arguments import Arguments, Group, add_json

POLL_SECONDS = 0.25

USAGE = "[options]"
EXAMPLES = ("rocready status", "rocready status --wait 10m && ./start-work.sh")
SETTINGS = ("port", "host")


def declare(group: Group) -> None:
    add_json(group)
    group.add_argument("--wait", default="0", metavar="DURATION", help="wait this long for ready")


def main(arguments: Arguments) -> int:
    try:
        deadline = time.monotonic() + values.duration(values.clean(arguments.wait))
    except ValueError as error:
        raise options.UsageError(f"--wait is {arguments.wait!r}; expected {error}") from None
    for warning in options.unknown_variables(os.environ):
        print(f"rocready: {warning}", file=sys.stderr)

    while True:
        report, ready, problem = None, False, ""
        try:
            report = fetch_status(arguments.settings, os.environ)
            # Under MODE=observe the report tells what would be, which must hold up no script.
            enforced = report.get("mode", "enforce") == "enforce"
            ready = report["ready"] if enforced else is_ready(arguments.settings, os.environ)
        except NoSidecarError as error:
            problem = str(error)
        if ready or time.monotonic() >= deadline:
            break
        time.sleep(POLL_SECONDS)

    if report is None:
        print(f"rocready: {problem}. Is `rocready run` or `serve` running?", file=sys.stderr)
        if arguments.json:
            print(json.dumps({"schema_version": 1, "ready": False, "error": problem}))
        return 1
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        table = Table(advice_last=True)
        for check in report["checks"]:
            table.check(check)
        table.recent_faults(report)
        table.conclusion(report)
    return 0 if ready else 1
