"""Gathers what SaladCloud support asks for, as far as a container can know it."""

import json
import os
import platform
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from agent import __version__
from probes.checks import amd_smi, rocm, rocminfo
from probes.children.child import Child
from probes.children.runner import Runner
from probes.context import (
    BRIDGE_DIRECTORY,
    DXCORE_DIRECTORY,
    SMI_DIRECTORY,
    Container,
    gpu_variables,
    matching,
    read_text,
)
from probes.masking import mask
from probes.system.install import Install
from probes.workload.processes import Scanner

TO_ADD = """\
A container cannot know these, so add them to the ticket yourself:
  - the GPU class id of the container group
  - the image digest
  - the instance's system events, and its container logs, from the portal
"""

_IDS = (
    *("SALAD_MACHINE_ID", "SALAD_INSTANCE_ID"),
    *("SALAD_CONTAINER_GROUP_ID", "SALAD_CONTAINER_GROUP_NAME"),
)
_LISTED = (
    *("/dev/dxg", "/dev/kfd", "/dev/dri", BRIDGE_DIRECTORY, DXCORE_DIRECTORY),
    *(f"{SMI_DIRECTORY}/{name}" for name in ("bin", "lib", "share/amd_smi", "libexec")),
)
_PACKAGE = re.compile(r"(?:rocm|amd|torch|vllm|triton|pytorch_triton).*", re.IGNORECASE)
# A bundle goes to strangers, so beyond the usual masking a URL also loses its path.
_URL = re.compile(r"(https?://)(?:[^\s/?\"]*@)?([^\s/?#\"\\]*)([^\s\"\\]*)", re.IGNORECASE)


def gather(
    container: Container,
    runner: Runner,
    install: Install,
    report: Mapping[str, Any],
    origin: str,
    shell_variables: Mapping[str, str] | None,
) -> dict[str, str]:
    """Each file's text, by its name. `shell_variables` is None unless the sidecar's differ."""
    parts: dict[str, Callable[[], str]] = {
        "README.txt": partial(_readme, container, report, origin),
        "report.json": lambda: _json(report),
        "rocminfo.txt": partial(_rocminfo, container, runner, install),
        "amd-smi.txt": partial(_amd_smi, container, runner),
        "variables.txt": lambda: _lines(gpu_variables(container.env)),
        "injected.txt": lambda: "".join(_listing(container.path(path)) for path in _LISTED),
        "versions.json": lambda: _json(_versions(container, install)),
        "libraries.json": lambda: _json(_libraries(report)),
    }
    if shell_variables is not None:
        parts["variables-of-the-shell.txt"] = partial(_lines, shell_variables)
    return {
        name: mask(_URL.sub(_only_the_host, _text_or_error(part))) for name, part in parts.items()
    }


def _only_the_host(url: re.Match[str]) -> str:
    # With an @ further on, what looks like the host may be the start of a password.
    return url[1] + ("***" if "@" in url[3] else url[2])


def _text_or_error(part: Callable[[], str]) -> str:
    """On a broken node anything can fail, and the rest is still worth sending."""
    try:
        return part()
    except Exception as error:
        return f"This could not be gathered: {error!r}\n"


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _lines(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={value}\n" for name, value in variables.items())


def _readme(container: Container, report: Mapping[str, Any], origin: str) -> str:
    ids = {name: container.env.get(name, "(not set)") for name in _IDS}
    outcome = f"{report.get('status')}, at {report.get('checked_at')}"
    if report.get("cause"):
        outcome += f": {report['cause']} (fault: {report.get('fault')}). {report.get('summary')}"
    head = f"Written by rocready {__version__}. The report is from {origin}."
    return f"{head}\nStatus: {outcome}\n\n{_lines(ids)}\n{TO_ADD}"


def _amd_smi(container: Container, runner: Runner) -> str:
    commands = (
        amd_smi.VERSION,
        amd_smi.LIST,
        amd_smi.STATIC,
        amd_smi.METRIC,
        amd_smi.MEMORY_AS_TEXT,
    )
    return _transcript(amd_smi.find(container), commands, partial(amd_smi.run, container, runner))


def _rocminfo(container: Container, runner: Runner, install: Install) -> str:
    return _transcript(
        rocminfo.find(container, install), [()], partial(rocminfo.run, container, runner)
    )


def _transcript(
    program: str | None,
    commands: Sequence[Sequence[str]],
    run: Callable[[str, Sequence[str]], Child],
) -> str:
    if program is None:
        return "It is not installed.\n"
    text = ""
    for arguments in commands:
        child = run(program, arguments)
        text += f"$ {' '.join([program, *arguments])}\n{child.stdout}"
        text += f"--- standard error\n{child.stderr}" if child.stderr else ""
        text += f"--- it {child.ending}\n\n"
        if child.timed_out:
            break  # the next command would hang too
    return text


def _listing(path: Path) -> str:
    try:
        entries = sorted(path.iterdir()) if path.is_dir() else []
        return "".join(map(_entry, [path, *entries])) + "\n"
    except OSError as error:
        return f"{path}: {error.strerror}\n\n"


def _entry(path: Path) -> str:
    info = path.lstat()
    link = f" -> {os.readlink(path)}" if stat.S_ISLNK(info.st_mode) else ""
    owner = f"{info.st_uid}:{info.st_gid}"
    return f"{stat.filemode(info.st_mode)} {owner:>11} {info.st_size:>11} {path}{link}\n"


def _versions(container: Container, install: Install) -> dict[str, Any]:
    release = re.search(r'PRETTY_NAME="?([^"\n]*)', read_text(container.path("/etc/os-release")))
    return {
        "rocready": __version__,
        "python": platform.python_version(),
        "kernel": platform.release(),
        "system": release and release[1],
        "rocm": install.version,
        "stacks": rocm.check(container, install).details.get("stacks", []),
        "packages": sorted(set(_packages(install))),
    }


def _packages(install: Install) -> Iterator[str]:
    for site in install.packages.paths:
        yield from filter(_PACKAGE.fullmatch, (p.stem for p in matching(site, "*.dist-info")))


def _libraries(report: Mapping[str, Any]) -> dict[str, Any]:
    details = {check["name"]: check.get("details", {}) for check in report["checks"]}
    return {
        "probes": {name: details.get(name, {}).get("libraries") for name in ("hip", "torch")},
        "processes": [
            {"pid": p.pid, "name": p.name, "libraries": p.libraries, "variables": p.variables}
            for p in Scanner().scan(None)
        ],
    }
