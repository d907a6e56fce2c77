"""A terminal on an instance often has other variables than the sidecar that runs there."""

import sys
from collections.abc import Mapping
from typing import Any

from probes.checks import environment
from probes.context import gpu_variables
from probes.results import printable


def sidecars_variables(report: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, str] | None:
    """The GPU-related variables of the sidecar that made this report, if they differ from `env`."""
    details = {check["name"]: check.get("details", {}) for check in report["checks"]}
    theirs, ours = details.get(environment.NAME, {}).get("variables"), gpu_variables(env)
    if theirs is None:
        return None
    # A report cuts a long value short.
    same = {name: value for name, value in ours.items() if printable(value) == theirs.get(name)}
    return None if theirs | same == ours else {**theirs, **same}


def say_that_they_differ(theirs: Mapping[str, str], env: Mapping[str, str], then: str) -> None:
    ours = gpu_variables(env)
    names = sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))
    text = f"this shell's environment differs from the running sidecar's in {', '.join(names)}"
    print(f"rocready: {printable(text)}. {then}", file=sys.stderr)
