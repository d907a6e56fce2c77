"""The injected files and variables. Only ever warns: real hosts differ from the documented one."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from probes.context import (
    BRIDGE_DIRECTORY,
    DXCORE_DIRECTORY,
    SMI_DIRECTORY,
    Context,
    gpu_variables,
    matching,
    same_file,
)
from probes.install import Install
from probes.results import CheckResult, Finding, found, printable

NAME = "environment"
_BRIDGE = "librocdxg.so*"
_DETECTS_BY_DEFAULT = (7, 13)


def check(context: Context, install: Install) -> CheckResult:
    findings = [*_host(context), *judge_variables(context, install)]
    return result(context, findings, host_was_seen=context.wsl)


def result(context: Context, findings: list[Finding], host_was_seen: bool) -> CheckResult:
    variables = {name: printable(value) for name, value in gpu_variables(context.env).items()}
    healthy = "injected files and variables are in place" if host_was_seen else "no overrides"
    summary = ", ".join(dict.fromkeys(finding.cause for finding in findings)) or healthy
    return CheckResult.of(NAME, summary, findings, details={"variables": variables})


def judge_variables(context: Context, install: Install) -> list[Finding]:
    """Everything that depends on the variables, and so can differ from process to process."""
    return [*(_injected(context, install) if context.wsl else ()), *overrides(context)]


def overrides(context: Context) -> Iterator[Finding]:
    # HIP reads CUDA_VISIBLE_DEVICES only when its own variable is empty.
    hip = "HIP" if context.env.get("HIP_VISIBLE_DEVICES") else "CUDA"
    for prefix in ("ROCR", "HIP", "CUDA"):
        name = f"{prefix}_VISIBLE_DEVICES"
        if name in context.env and (prefix != "CUDA" or hip == "CUDA"):
            entries = [entry.strip() for entry in context.env[name].split(",")]
            if "0" not in entries or not re.fullmatch(r"\d+|GPU-\w+", entries[0]):
                yield found("warn", "gpu_hidden", context.show(name), fix=f"Unset {name}.")
    if context.env.get("HSA_OVERRIDE_GFX_VERSION"):
        yield found("warn", "gfx_overridden", context.show("HSA_OVERRIDE_GFX_VERSION"))


def preloaded_bridges(context: Context) -> list[str]:
    return re.findall(r"[^:\s]*/librocdxg\.so[^:\s]*", context.env.get("LD_PRELOAD", ""))


def bridges_on_path(context: Context) -> Iterator[Path]:
    """One from each directory of LD_LIBRARY_PATH that has any."""
    for directory in context.search_path("LD_LIBRARY_PATH"):
        yield from matching(directory, _BRIDGE)[:1]


def foreign_bridge(context: Context, bridge: str | Path | None, how: str) -> list[Finding]:
    """A finding if this librocdxg is another than the one that the host injected."""
    hosts = matching(context.path(BRIDGE_DIRECTORY), _BRIDGE) if context.wsl else []
    if not bridge or not hosts or any(same_file(bridge, host) for host in hosts):
        return []
    if same_file(os.path.dirname(bridge), hosts[0].parent):
        return []  # the host replaced its file after the process had loaded it
    return [found("warn", "bundled_bridge", f"{bridge} {how}")]


def _host(context: Context) -> Iterator[Finding]:
    if not context.wsl:
        return
    wsl = context.path(DXCORE_DIRECTORY)
    wanted = ((BRIDGE_DIRECTORY, _BRIDGE), (DXCORE_DIRECTORY, "libdxcore.so*"))
    absent = {d: f"no {f[:-1]} in {d}" for d, f in wanted if not matching(context.path(d), f)}
    nvidia = matching(wsl, "libcuda.so*") or matching(wsl, "nvidia-smi")
    if nvidia and BRIDGE_DIRECTORY in absent:
        yield found("warn", "wrong_vendor", f"{nvidia[0]} exists", absent[BRIDGE_DIRECTORY])
    elif absent:
        yield found(
            "warn", "bridge_missing", *absent.values(), fault=None if context.on_salad else "config"
        )


def _injected(context: Context, install: Install) -> Iterator[Finding]:
    if preloaded := preloaded_bridges(context):
        yield from foreign_bridge(context, preloaded[0], "is in LD_PRELOAD")
    else:
        first = next(bridges_on_path(context), None)
        yield from foreign_bridge(context, first, "is first on LD_LIBRARY_PATH")

    libraries = (BRIDGE_DIRECTORY, DXCORE_DIRECTORY, f"{SMI_DIRECTORY}/lib")
    yield from _erased(context, "library_path_erased", "LD_LIBRARY_PATH", *libraries)
    yield from _erased(
        context, "python_path_erased", "PYTHONPATH", f"{SMI_DIRECTORY}/share/amd_smi"
    )

    detection = context.env.get("HSA_ENABLE_DXG_DETECTION")
    version = install.primary.at_least if install.primary else None
    if detection == "0" or (detection != "1" and version and version < _DETECTS_BY_DEFAULT):
        yield found("warn", "dxg_detection_off", context.show("HSA_ENABLE_DXG_DETECTION"))


def _erased(context: Context, cause: str, variable: str, *injected: str) -> Iterator[Finding]:
    entries = context.search_path(variable)
    lost = [
        fixed
        for fixed in injected
        if os.path.isdir(context.path(fixed))
        and not any(e == Path(fixed) or same_file(e, context.path(fixed)) for e in entries)
    ]
    if lost:
        yield found("warn", cause, f"{variable} lacks {', '.join(lost)}", context.show(variable))
