"""Warns of a process whose environment may keep it from the GPU.

It closes /ready only if REQUIRE names it: the process may be a CPU helper, or run in someone's
terminal. Where such a variable has really cost the app its GPU, gpu_use says so.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from probes.checks import environment
from probes.checks.scan import Scan, ScanResult
from probes.context import Container, gpu_variables
from probes.diagnosis import first_to_fix
from probes.results import CheckResult, Finding, found
from probes.system import bridge
from probes.system.install import Install
from probes.workload.gpu_access import without_cpu_helpers
from probes.workload.processes import Process

NAME = "workload"
MOST_KINDS = 64
"""How many kinds of process one scan inspects. Each costs a few look-ups on disk."""
MOST_LISTED = 20


@dataclass
class Inspected:
    """The latest result holds until a process starts, ends or loads a library."""

    processes: Sequence[Hashable] = ()
    result: ScanResult | None = None


def check(scan: Scan) -> CheckResult:
    ours = [
        process
        for process in scan.processes
        if process.tie not in ("other_rocready", "login")
        and (process.command or process.has_runtime)
    ]
    inspected = scan.memory.note(Inspected)
    processes = [(process.identity, process.kind) for process in ours]
    if inspected.result is None or processes != inspected.processes:
        inspected.processes, inspected.result = processes, _result(scan, ours, inspected.result)
    return inspected.result


def _result(scan: Scan, ours: Sequence[Process], earlier: ScanResult | None) -> ScanResult:
    # /proc shows a shell's variables as they were at its start, so only its children tell.
    programs = [process for process in ours if process.command and not process.launcher]
    # Before a program has loaded the runtime it may be anything, such as `env -i curl`.
    cmd_pid = ours[0].pid if ours and ours[0].command else None
    inspected = [process for process in ours if process.has_runtime or process.pid == cmd_pid]
    not_helpers = {process.pid for process in without_cpu_helpers([*programs, *inspected])}
    findings = _findings(scan, [process for process in inspected if process.pid in not_helpers])

    cmd_warning = first_to_fix(_findings(scan, without_cpu_helpers(programs)))
    if not programs and earlier:
        cmd_warning = earlier.cmd_warning  # it may explain why they have ended
    result = ScanResult(
        NAME,
        _names(inspected),
        tuple(findings),
        details={"processes": [_listed(process) for process in inspected[:MOST_LISTED]]},
        cmd_warning=cmd_warning,
    )
    if not inspected:
        return replace(result, summary="no process has the GPU runtime loaded", not_run="skip")
    unreadable = [program for program in programs if not program.readable]
    if unreadable and not findings and not any(process.has_runtime for process in inspected):
        return replace(result, summary=f"{_names(unreadable)} cannot be read", not_run="skip")
    return result


def fatal_variable(container: Container, install: Install, process: Process) -> Finding | None:
    """A variable of this process that is known to leave it without a GPU. One that rocready has
    too is not fatal on this node, since the proof passes with it."""
    if process.variables in (None, gpu_variables(container.env)):
        return None
    survived = {fault.evidence[0] for fault in environment.fatal(container, install)}
    faults = environment.fatal(_as_seen_by(container, process), install)
    first = first_to_fix(fault for fault in faults if fault.evidence[0] not in survived)
    return first and _naming(process, first)


def _findings(scan: Scan, processes: Sequence[Process]) -> list[Finding]:
    """One for each cause."""
    kinds: dict[object, Process] = {}
    for process in processes:
        kinds.setdefault(process.kind, process)
    findings: dict[str, Finding] = {}
    for process in list(kinds.values())[:MOST_KINDS]:
        for finding in _inspect(scan.container, scan.install, process):
            findings.setdefault(finding.cause, finding)
    return list(findings.values())


def _inspect(container: Container, install: Install, process: Process) -> list[Finding]:
    """What is wrong with this process, and is not true of rocready as well."""
    findings = bridge.loaded(_as_seen_by(container, process), process.libraries.get("librocdxg"))
    if process.isolation_flag and container.wsl:
        findings.append(found("warn", "isolated_python", f"runs with {process.isolation_flag}"))
    if process.variables is not None and process.variables != gpu_variables(container.env):
        ours = environment.judge_variables(container, install)
        theirs = environment.judge_variables(_as_seen_by(container, process), install)
        findings += [finding for finding in theirs if finding not in ours]
    return [_naming(process, finding) for finding in findings]


def _as_seen_by(container: Container, process: Process) -> Container:
    return container if process.variables is None else container.with_env(process.variables)


def _naming(process: Process, finding: Finding) -> Finding:
    first, *rest = finding.evidence
    return replace(finding, evidence=(f"{process.label}: {first}", *rest))


def _names(processes: Sequence[Process]) -> str:
    names = ", ".join(process.label for process in processes[:3])
    return names + (f" and {len(processes) - 3} more" if len(processes) > 3 else "")


def _listed(process: Process) -> dict[str, object]:
    return {"pid": process.pid, "name": process.name, "libraries": dict(process.libraries)}
