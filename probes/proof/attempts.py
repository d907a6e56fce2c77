"""Runs the children of the `hip` and `torch` checks, one for each GPU, and makes one result."""

import resource
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from probes.children.child import Child
from probes.children.runner import Runner
from probes.children.scratch import Scratch
from probes.context import Container, WorkloadState, visibility_variables
from probes.proof import card_room, vram
from probes.proof.failure import failure
from probes.proof.shared_files import ProofFiles
from probes.readings import Reading, binary_size
from probes.results import CheckResult, Finding, Gpu, found, gibibytes, printable
from probes.system import bridge, targets
from probes.system.listing import judge_listing
from probes.workers.answer import Answer

_MOST_OF_THE_CARD = 0.85
_FILLED_BY_ANOTHER_PROGRAM = found(
    "warn",
    "vram_low",
    "the card is full, and no process of the workload is on it",
    fix="Another program on this PC is using the card. If it lasts, move the instance.",
)

Start = Callable[[Container, dict[str, Any]], Child]
"""Runs a GPU worker, given the part of its request that all of them share."""


@dataclass(frozen=True)
class Attempt:
    """One run of a GPU child."""

    child: Child
    had_scratch: bool
    """It was given a temporary directory with room."""
    major_faults: int
    """How often our children had to wait for a page from disk while it ran."""

    @property
    def answer(self) -> Answer:
        return self.child.answer


@dataclass(frozen=True)
class Prover:
    """What the checks that work on the GPU need in order to run a child and to judge it."""

    container: Container
    runner: Runner
    expected_gfx: Sequence[str]
    min_free_vram: int | None
    workload: WorkloadState
    has_passed: bool
    """An earlier round has passed, so the workload may have taken the VRAM."""
    read_sensors: vram.ReadSensors
    files: ProofFiles

    def failure(self, name: str, tried: Attempt) -> Finding:
        return failure(
            name,
            self.container,
            tried.child,
            tried.had_scratch,
            tried.major_faults,
            workload_works=self.workload.is_at_work,
            read_sensors=self.read_sensors,
        )


def attempt(container: Container, scratch: Scratch, start: Start, slot: int | None) -> Attempt:
    """Runs one child on the discrete GPU number `slot`. With None, no GPU is chosen for it."""
    request = {
        "slot": slot,
        "integrated": targets.INTEGRATED,
        "allow_integrated": not container.on_salad,
        "spins": container.wsl,
        "scratch": scratch.variables(),
    }
    faults_before = _major_faults()
    child = start(container, request)
    scratch.tidy()
    return Attempt(child, bool(request["scratch"]), _major_faults() - faults_before)


def _major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_majflt


def attempt_each_gpu(prover: Prover, start: Start) -> list[Attempt]:
    """The first child also counts the GPUs, so one GPU costs one child."""
    container, scratch = prover.container, prover.runner.scratch
    first = attempt(container, scratch, start, 0)
    others = range(1, first.answer.gpus.get("usable", 0))
    return [first, *(attempt(container, scratch, start, slot) for slot in others)]


def hidden_gpu(prover: Prover, start: Start, first: Attempt) -> list[Finding]:
    """If no GPU was found, look again without the variables that choose among them."""
    container = prover.container
    names = [name for name, value in visibility_variables(container.env).items() if value != "0"]
    if not names or first.child.timed_out or first.answer.stage != "enumerate":
        return []
    env = {name: v for name, v in container.env.items() if not name.endswith("_VISIBLE_DEVICES")}
    listing = attempt(container.with_env(env), prover.runner.scratch, start, None)
    count = listing.answer.gpus.get("usable")
    if not count:
        return []
    evidence = (*map(container.show, names), f"without that, the runtime finds {count} GPU(s)")
    return [found("fail", "gpu_hidden", *evidence, fix=f"Unset {' and '.join(names)}.")]


def judge(
    name: str, prover: Prover, attempts: Sequence[Attempt], findings: Sequence[Finding] = ()
) -> CheckResult:
    container, first = prover.container, attempts[0].answer
    gpus = tuple(
        Gpu(index, printable(d["gfx"]), printable(d["name"]) or None, d["integrated"], d["address"])
        for index, d in enumerate(first.gpus.get("devices", ()))
    )
    indexes = {attempt.answer.gpus.get("chosen") for attempt in attempts}
    tested = [gpu for gpu in gpus if gpu.index in indexes]
    findings = [*findings, *judge_listing(gpus, tested, prover.expected_gfx, container.wsl)]
    mapped = first.runtime.get("mapped", {})
    if bundled := bridge.loaded(container, mapped.get("librocdxg")):
        # Only the host's bridge hides an integrated GPU, so the wrong bridge explains that finding.
        findings = [f for f in findings if f.cause != "integrated_gpu_first"] + bundled

    problems = [_why_no_proof(name, prover, each) for each in attempts]
    for slot, (each, problem) in enumerate(zip(attempts, problems, strict=True)):
        prover.files.loaded.update(each.answer.runtime.get("libraries", ()))
        if prover.min_free_vram and not prover.has_passed:
            findings += _vram_low(each.answer, prover.min_free_vram, prover.read_sensors)
        if problem and slot and container.wsl and problem.cause == "context_failed":
            findings.append(replace(problem, severity="warn"))  # the bridge serves only GPU 0
        elif problem:
            findings.append(problem)
            if problem.cause == "gpu_busy" and prover.workload.has_gpu is False:
                findings.append(_FILLED_BY_ANOTHER_PROGRAM)
        elif each.child.starved:
            took = f"the {name} child took {each.child.duration:.0f} s, for want of CPU"
            findings.append(found("warn", "probe_slow", took))

    return CheckResult.of(
        name,
        "; ".join(map(_summary, attempts)),
        findings,
        gpus=gpus,
        readings=tuple(_reading(each) for each in attempts if each.answer.device),
        proved=problems[0] is None,
        details={"libraries": mapped, "children": [_details(a.answer) for a in attempts]},
    )


def _why_no_proof(name: str, prover: Prover, tried: Attempt) -> Finding | None:
    """Why this child does not prove the GPU, or None if it does."""
    answer = tried.answer
    if "verified" not in answer.proof:
        return prover.failure(name, tried)
    if not answer.gpus.get("vram_refused"):
        return None
    # The kernel ran on host memory. That is enough only if the workload is what fills the card.
    refused = f"hipMalloc ran out of memory on GPU {answer.gpus['chosen']}"
    if reason := card_room.evidence_of_plenty(vram.measure(answer, prover.read_sensors)):
        return found("fail", "gpu_fault", refused, reason)
    has_gpu = prover.workload.has_gpu
    if has_gpu or (has_gpu is None and prover.has_passed):
        return None
    return found("fail", "gpu_busy", refused, "the GPU works, but has no room for the workload")


def _vram_low(answer: Answer, needed: int, read_sensors: vram.ReadSensors) -> list[Finding]:
    if answer.device is None:
        return []
    memory = vram.measure(answer, read_sensors)
    if memory is None:
        reported = answer.gpus.get("memory")
        said = "{} bytes free of {}".format(*reported) if reported else "nothing"
        return [found("warn", "vram_unknown", f"the runtime says {said}, and amd-smi nothing")]
    free, total = memory
    if free >= needed:
        return []
    evidence = f"{gibibytes(free)} of {gibibytes(total)} free; {gibibytes(needed)} needed"
    if needed <= _MOST_OF_THE_CARD * total:
        return [found("fail", "vram_low", evidence)]
    fix = "Lower ROCREADY_MIN_FREE_VRAM or choose a larger GPU class: Windows keeps part of a card."
    return [found("fail", "vram_low", evidence, fault="config", fix=fix)]


def where_it_stopped(answer: Answer) -> str:
    return f"stopped at stage {answer.stage}" if answer.stage else "did not start"


def _summary(attempt: Attempt) -> str:
    answer = attempt.answer
    memory = vram.from_runtime(answer)
    free = f", {binary_size(memory.free)} free" if memory else ""
    if "verified" not in answer.proof or answer.device is None:
        return where_it_stopped(answer) + free
    text = f"{answer.proof['verified']} verified on {answer.device['gfx']}"
    if "no_compiler" in answer.kernel:
        text += " (no hiprtc, so no kernel of our own)"
    if answer.gpus.get("vram_refused"):
        text += ", on host memory because VRAM was refused"
    if attempt.child.starved:
        text += ", late for want of CPU"
    return text + free


def _details(answer: Answer) -> dict[str, Any]:
    free, total = vram.from_runtime(answer) or (None, None)
    optional = {
        "runtime": answer.runtime.get("path"),
        "no_compiler": answer.kernel.get("no_compiler"),
        "vram_refused": answer.gpus.get("vram_refused"),
        "build": answer.torch.get("build"),
    }
    return {
        "device": answer.gpus.get("chosen"),
        "stage": answer.stage,
        "verified": answer.proof.get("verified"),
        "free_vram_bytes": free,
        "total_vram_bytes": total,
    } | {key: value for key, value in optional.items() if value}


def _reading(attempt: Attempt) -> Reading:
    answer = attempt.answer
    memory = vram.from_runtime(answer)
    return Reading(
        address=answer.device["address"] if answer.device else None,
        memory_total=memory.total if memory else None,
        memory_used=memory.total - memory.free if memory else None,
        probe_duration=attempt.child.duration if "verified" in answer.proof else None,
    )
