"""For gpu_use: the evidence that a workload with no GPU wanted one, and why it has none."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from probes.causes import CAUSES
from probes.checks import rocm, torch, workload
from probes.checks.scan import Scan
from probes.context import BRIDGE_DIRECTORY, DXCORE_DIRECTORY, Container
from probes.diagnosis import first_to_fix
from probes.results import CheckResult, Finding, found
from probes.servers.finder import RunningServer
from probes.servers.kind import Model
from probes.system.install import dotted, parse_version
from probes.workload.gpu_access import Reach, Sighting, furthest, without_cpu_helpers
from probes.workload.processes import Process

BUSY_CORES, BUSY_SECONDS = 0.5, 300.0
_FAILED_STARTS = (Reach.DEVICE_UNOPENED, Reach.NO_DEVICE)


class Evidence(NamedTuple):
    about: Sequence[Process]
    """Each process that it holds for, such as all of gunicorn's workers."""
    culprit: Sighting
    """The one that the findings name."""
    findings: tuple[Finding, ...]
    """`cpu_fallback` last, and before it the reason for that, if one is known."""
    closes_ready: bool = True
    may_be_harmless: bool = True


@dataclass(frozen=True)
class Suspects:
    """What ought to have the GPU: the app, or with no app, CMD's programs."""

    sightings: Sequence[Sighting]
    """Those processes, less the ones that the user put on the CPU."""
    models: Sequence[tuple[RunningServer, Model | None]]
    """Each of the app's known servers, and what it says of its model, if it has said."""

    @classmethod
    def of(cls, scan: Scan) -> "Suspects":
        servers = [server for server in scan.servers if server.can_be_asked]
        on_purpose = {p.pid for server in servers if cpu_option(server) for p in server.family}
        programs = [each.process for each in scan.usage.workload]
        if scan.app.exists:
            own = {process.pid for process in scan.app.processes}
        else:
            own = {each.pid for each in programs if each.command or each.tie == "session"}
        suspects = without_cpu_helpers([each for each in programs if each.pid in own - on_purpose])
        pids = {process.pid for process in suspects}
        return cls(
            [each for each in scan.usage.workload if each.process.pid in pids],
            [(server, _model(scan, server)) for server in servers],
        )

    @property
    def without_gpu(self) -> list[Sighting]:
        return [each for each in self.sightings if not each.may_have_gpu]

    def servers_with(self, *models: Model) -> list[RunningServer]:
        return [server for server, model in self.models if model in models]

    @property
    def off_the_gpu(self) -> set[int]:
        """The ids of the processes that may open the GPU and yet do not compute on it: a server
        with `-ngl 0`, or an Ollama that lists the cards before it has loaded a model."""
        empty = [each for each in self.servers_with("none") if each.kind.starts_empty]
        servers = [*empty, *self.servers_with("on_cpu", "on_cpu_among_several")]
        return {process.pid for server in servers for process in server.family}


@dataclass
class CpuUse:
    """Has one process used BUSY_CORES for BUSY_SECONDS on end?"""

    seen_at: float
    cpu_seconds: float
    busy_since: float
    surplus: float = 0
    """CPU seconds beyond BUSY_CORES since then. They carry it through a pause between requests."""
    was_busy: bool = False
    """It stays so: when /ready closes the requests stop, and idling makes the app no better."""

    def update(self, cpu_seconds: float, now: float) -> None:
        elapsed = now - self.seen_at
        # At most one core counts, or a short warm-up on sixteen would last for minutes.
        self.surplus += min(cpu_seconds - self.cpu_seconds, elapsed) - BUSY_CORES * elapsed
        if self.surplus < 0:
            self.busy_since, self.surplus = now, 0
        self.seen_at, self.cpu_seconds = now, cpu_seconds
        self.was_busy |= now - self.busy_since >= BUSY_SECONDS


CpuUses = dict[Hashable, CpuUse]
"""By the identity of each process."""


def strongest_evidence(scan: Scan, suspects: Suspects, cpu_use: CpuUses) -> Evidence | None:
    """Call while no process has a GPU."""
    pieces = [
        *(_model_on_cpu(scan, suspects, server) for server, _ in suspects.models),
        _runtime_failed(scan, suspects),
        _computes_with_useless_torch(scan, suspects, cpu_use),
    ]
    return max(filter(None, pieces), key=lambda each: each.closes_ready, default=None)


def _model_on_cpu(scan: Scan, suspects: Suspects, server: RunningServer) -> Evidence | None:
    """A known server has a model loaded."""
    if server not in suspects.servers_with("loaded", "on_cpu", "on_cpu_among_several"):
        return None
    family = {process.pid for process in server.family}
    culprit = furthest(each for each in scan.usage.workload if each.process.pid in family)
    culprit = culprit or Sighting(server.process, Reach.NO_RUNTIME)
    if option := cpu_option(server):
        summary = f"{server.label} was started with {option}, which keeps it on the CPU"
        fix = f"Remove {option}. If the CPU is what you want, set ROCREADY_SKIP=gpu_use."
        findings: tuple[Finding, ...] = (found("fail", "cpu_fallback", summary, fix=fix),)
    elif culprit.may_have_gpu:
        summary = f"{server.label} says that it runs on the CPU"
        fix = "The start of its log says why. Look for an option such as --cpu, or too little VRAM."
        findings = (found("fail", "cpu_fallback", summary, fix=fix),)
    else:
        findings = _findings(scan, culprit, f"{server.label} serves its model from the CPU")
    # One of several models may be an embedder that the user keeps on the CPU.
    may_be_meant = server in suspects.servers_with("on_cpu_among_several")
    is_suspect = any(each.process.pid in family for each in suspects.sightings)
    closes = is_suspect and not may_be_meant
    return Evidence([server.process], culprit, findings, closes, may_be_harmless=False)


def _runtime_failed(scan: Scan, suspects: Suspects) -> Evidence | None:
    """A process has the ROCm runtime, and failed to start it or has a variable that is fatal."""
    failed = [
        each
        for each in suspects.without_gpu
        if each.process.has_runtime
        if each.reach in _FAILED_STARTS or _fatal_variable(scan, each.process)
    ]
    return _evidence(scan, failed)


def _computes_with_useless_torch(
    scan: Scan, suspects: Suspects, cpu_use: CpuUses
) -> Evidence | None:
    """An app may import a CPU torch, and take the GPU in another way at its first request. So
    only lasting work on the CPU closes /ready."""
    if suspects.servers_with("none"):
        return None  # Open WebUI has such a torch, and the Ollama beside it waits for a request
    torch_check = scan.results.get(torch.NAME)
    with_torch = [
        each for each in suspects.without_gpu if _useless_torch(each.process, torch_check)
    ]
    running = {each.process.identity: each.process.cpu_seconds for each in with_torch}
    for identity in cpu_use.keys() - running.keys():
        del cpu_use[identity]
    for identity, seconds in running.items():
        cpu_use.setdefault(identity, CpuUse(scan.now, seconds, scan.now)).update(seconds, scan.now)
    busy = [each for each in with_torch if cpu_use[each.process.identity].was_busy]
    if busy and scan.app.exists:
        used = f"it has used half a core or more for {BUSY_SECONDS / 60:.0f} minutes"
        return _evidence(scan, busy, used)
    return _evidence(scan, with_torch, closes_ready=False)


def _evidence(
    scan: Scan, sightings: Sequence[Sighting], *lines: str, closes_ready: bool = True
) -> Evidence | None:
    """None if it holds for no process."""
    if (culprit := furthest(sightings)) is None:
        return None
    about = [each.process for each in sightings]
    return Evidence(about, culprit, _findings(scan, culprit, *lines), closes_ready)


def _findings(scan: Scan, culprit: Sighting, *evidence: str) -> tuple[Finding, ...]:
    process = culprit.process
    how_far, fix = how_far_it_got(scan.container, culprit)
    reason = _fatal_variable(scan, process) or _useless_torch(process, scan.results.get(torch.NAME))
    fix = reason.fix if reason else fix
    symptom = found("fail", "cpu_fallback", f"{process.label} {how_far}", *evidence, fix=fix)
    return (reason, symptom) if reason else (symptom,)


def _model(scan: Scan, server: RunningServer) -> Model | None:
    if cpu_option(server):
        return "on_cpu"
    answer = scan.answers.of(server)
    if answer is None or answer.outcome != "up":
        return "none" if server.kind.starts_empty and not server.children else None
    if answer.model == "loaded_in_child":  # the child may have ended since
        return "loaded" if server.children else "none"
    return answer.model


def cpu_option(server: RunningServer) -> str | None:
    """The option with which the user put it on the CPU, such as `-ngl 0`."""
    return server.kind.cpu_option(server.launch)


def _fatal_variable(scan: Scan, process: Process) -> Finding | None:
    return workload.fatal_variable(scan.container, scan.install, process)


def _useless_torch(process: Process, torch_check: CheckResult | None) -> Finding | None:
    """Why the torch that this process has loaded cannot use the GPU, if it cannot."""
    if "libtorch_cpu" not in process.libraries:  # every build has that library
        return None
    if not process.has_runtime:  # a ROCm build loads the runtime first
        build = "CUDA" if "libtorch_cuda" in process.libraries else "CPU"
        return found(
            "fail", "torch_not_rocm", f"{process.label} has loaded a {build} build of torch"
        )
    findings = torch_check.findings if torch_check else ()
    failure = first_to_fix(
        f for f in findings if f.severity == "fail" and not CAUSES[f.cause].inconclusive
    )
    loaded = f"{process.label} has loaded a torch that failed its check"
    return failure and replace(failure, evidence=(loaded, *failure.evidence))


def how_far_it_got(container: Container, culprit: Sighting) -> tuple[str, str]:
    """For a process with no GPU: where it stopped, in words, and the fix."""
    if culprit.reach == Reach.NO_RUNTIME:
        return (
            "has not loaded the ROCm runtime",
            "Use a build for ROCm, not for the CPU or CUDA. If it is one, its GPU back end did not "
            "load: the start of its log names the missing library.",
        )
    if culprit.reach == Reach.NO_DEVICE:
        return (
            "started HIP and found no device",
            "Remove any *_VISIBLE_DEVICES or HSA_OVERRIDE_GFX_VERSION that the program sets in its "
            "own code or configuration. If there is none, restart it: HIP looks only once.",
        )
    if culprit.reach == Reach.DEVICE_UNOPENED:
        return (
            "loaded the bridge, which did not open /dev/dxg",
            f"Keep {DXCORE_DIRECTORY} on its LD_LIBRARY_PATH, and let its user open /dev/dxg.",
        )
    libraries = culprit.process.libraries
    runtime = libraries.get("libamdhip64") or libraries["libhsa-runtime64"]
    if not container.wsl:
        return (
            f"loaded {runtime}, but has not opened /dev/kfd",
            "Have it put its model on the GPU, and let its user open /dev/kfd.",
        )
    how_far = f"loaded {runtime}, but not the bridge"
    needed = f"ROCm {dotted(rocm.FIRST_WITH_BRIDGE)} or later"
    version = parse_version(os.path.basename(runtime).partition("libamdhip64.so.")[2])
    if version and version < rocm.FIRST_WITH_BRIDGE:
        return how_far, (
            f"It brings HIP {dotted(version[:2])} of its own, which cannot use the bridge. Use a "
            f"build for {needed}."
        )
    return how_far, (
        "Have it put its model on the GPU. If it tries to, it needs HSA_ENABLE_DXG_DETECTION=1, "
        f"{BRIDGE_DIRECTORY} on LD_LIBRARY_PATH, and {needed}."
    )
