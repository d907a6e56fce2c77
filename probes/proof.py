"""What `hip` and `torch` share: one child per GPU, and what each way of ending means."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from probes import targets
from probes.causes import betrayed_by
from probes.checks.environment import foreign_bridge
from probes.child import Child
from probes.context import Context
from probes.results import CheckResult, Finding, Gpu, Reading, found, gibibytes, printable
from probes.scratch import scratch_directory

_HOST_STAGES = (None, "load", "import", "compile")  # no GPU call is under way in these
_CONTEXT_STAGES = ("context", "allocate")
_BY_STATUS = {
    2: "gpu_busy",
    **dict.fromkeys((35, 100, 101), "no_gpu"),
    **dict.fromkeys((98, 200, 209, 218), "no_kernel_image"),
    **dict.fromkeys((214, 700, 710, 719), "gpu_fault"),
    702: "gpu_hang",
}
_BY_SIGN = (
    *("profiler_abort", "library_missing", "context_failed", "gpu_busy", "no_kernel_image"),
    *("gpu_hang", "gpu_fault", "no_gpu"),
)
_NO_ROOM = re.compile(r"No space left on device|Read-only file system|Disk quota exceeded")
_FULL = 0.9
_MOST_OF_THE_CARD = 0.85


@dataclass(frozen=True)
class Circumstances:
    """What the agent knows that changes the meaning of a child's answer."""

    min_free_vram: int | None = None
    app_answers: bool = False
    vram_in_use: float | None = None
    """The share that amd-smi last saw, for when the child could not ask."""


@dataclass(frozen=True)
class Attempt:
    child: Child
    had_scratch: bool

    @property
    def answer(self) -> Mapping[str, Any]:
        return self.child.answer


def attempt_each_gpu(context: Context, run: Callable[[dict[str, Any]], Child]) -> list[Attempt]:
    """The first child also counts the GPUs, so one GPU costs one child."""
    attempts: list[Attempt] = []
    while not attempts or len(attempts) < attempts[0].answer.get("slots", 0):
        with scratch_directory(context.env) as scratch:
            request = {
                "slot": len(attempts),
                "integrated": targets.INTEGRATED,
                "allow_integrated": not context.on_salad,
                "scratch": scratch,
            }
            attempts.append(Attempt(run(request), scratch is not None))
    return attempts


def judge(
    name: str,
    context: Context,
    attempts: Sequence[Attempt],
    circumstances: Circumstances,
    findings: Sequence[Finding] = (),
) -> CheckResult:
    first = attempts[0].answer
    gpus = tuple(
        Gpu(index, printable(d["gfx"]), printable(d["name"]) or None, d["integrated"], d["address"])
        for index, d in enumerate(first.get("devices", ()))
    )
    indexes = {attempt.answer.get("device") for attempt in attempts}
    tested = [gpu for gpu in gpus if gpu.index in indexes]
    findings = [*findings, *targets.judge_listing(gpus, tested, context.expected_gfx, context.wsl)]
    mapped = first.get("mapped", {})
    if bundled := foreign_bridge(context, mapped.get("librocdxg"), "was loaded"):
        findings = [f for f in findings if f.cause != "integrated_gpu_first"] + bundled

    for slot, attempt in enumerate(attempts):
        findings += _vram_low(attempt.answer, circumstances.min_free_vram)
        if "proved" not in attempt.answer:
            failure = _failure(name, attempt, circumstances)
            if slot and context.wsl and failure.cause == "context_failed":
                failure = replace(failure, severity="warn")  # the bridge serves only the first
            findings.append(failure)

    return CheckResult.of(
        name,
        "; ".join(_summary(attempt.answer) for attempt in attempts),
        findings,
        gpus=gpus,
        readings=tuple(_reading(a) for a in attempts if a.answer.get("device") is not None),
        details={"libraries": mapped, "children": [_details(a.answer) for a in attempts]},
    )


def _failure(name: str, attempt: Attempt, circumstances: Circumstances) -> Finding:
    child, answer = attempt.child, attempt.answer
    stage = answer.get("stage")
    where = f" on GPU {answer['device']}" if answer.get("device") is not None else ""
    if "wrong" in answer:
        return found("fail", "wrong_result", f"{answer['wrong']}{where}")
    if answer.get("done"):
        listed = ", ".join(device["gfx"] for device in answer.get("devices", ()))
        problem = f"only an integrated GPU: {listed}" if listed else "no GPU"
        return found("fail", "no_gpu", f"{name} lists {problem}")

    cause = _cause(attempt)
    said = answer.get("error") or answer.get("host_error") or f"the {name} child {child.ending}"
    evidence = [f"{said}{where}" + (f", at stage {stage}" if stage else ""), *child.last_lines(3)]
    if not attempt.had_scratch and cause in ("probe_crashed", "no_kernel_image", "context_failed"):
        cause = "agent_error"
        evidence.append("ROCm needs a writable TMPDIR, /tmp or /dev/shm, and none has room")

    free, total = answer.get("memory") or (0, 0)
    in_use = 1 - free / total if total else circumstances.vram_in_use or 0
    refused = cause == "context_failed" or (stage in _CONTEXT_STAGES and cause == "probe_crashed")
    if refused and circumstances.app_answers and in_use >= _FULL:
        cause = "gpu_busy"
        evidence.append(f"the app answers, and {in_use:.0%} of VRAM is in use")
    return found("fail", cause, *evidence, *answer.get("refused", ()))


def _cause(attempt: Attempt) -> str:
    child, answer = attempt.child, attempt.answer
    stage, error, status = answer.get("stage"), answer.get("error"), answer.get("status")
    text = f"{error}\n{child.output}"
    if child.blocked:
        return "gpu_hang"
    if not error:
        if child.interference or "host_error" in answer:
            return "agent_error"
        if child.timed_out:
            return "probe_slow" if stage in _HOST_STAGES else "gpu_hang"
    if _NO_ROOM.search(text) and stage in _HOST_STAGES:
        return "agent_error"
    if stage == "compile":
        out_of_host_memory = status == 1
        return "agent_error" if out_of_host_memory else "no_kernel_image"
    if stage in ("load", "import") and error:
        unloadable = stage == "load" or re.search(r"\.so\b", error)
        return "library_missing" if unloadable else "torch_missing"
    if status == 2:
        return "gpu_busy"
    if cause := betrayed_by(text, _BY_SIGN) or _BY_STATUS.get(status or 0):
        return cause
    if not error or (not status and not error.startswith(("RuntimeError", "AcceleratorError"))):
        return "probe_crashed"
    if stage == "enumerate":
        return "no_gpu"
    return "context_failed" if stage in _CONTEXT_STAGES else "gpu_fault"


def _vram_low(answer: Mapping[str, Any], needed: int | None) -> list[Finding]:
    free, total = answer.get("memory") or (0, 0)
    if not needed or not total or free >= needed:
        return []
    evidence = f"{gibibytes(free)} of {gibibytes(total)} free; {gibibytes(needed)} needed"
    if needed <= _MOST_OF_THE_CARD * total:
        return [found("fail", "vram_low", evidence)]
    fix = "Lower ROCREADY_MIN_FREE_VRAM or choose a larger GPU class: Windows keeps part of a card."
    return [found("fail", "vram_low", evidence, fault="config", fix=fix)]


def _summary(answer: Mapping[str, Any]) -> str:
    if "proved" not in answer:
        return f"stopped at stage {answer['stage']}" if "stage" in answer else "did not start"
    text = f"{answer['proved']} verified on {answer['devices'][answer['device']]['gfx']}"
    if "no_compiler" in answer:
        text += " (no hiprtc, so no kernel of our own)"
    return text + (f", {gibibytes(answer['memory'][0])} free" if answer.get("memory") else "")


def _details(answer: Mapping[str, Any]) -> dict[str, Any]:
    free, total = answer.get("memory") or (None, None)
    return {
        "device": answer.get("device"),
        "stage": answer.get("stage"),
        "verified": answer.get("proved"),
        "free_vram_bytes": free,
        "total_vram_bytes": total,
    } | {key: answer[key] for key in ("runtime", "no_compiler", "build") if key in answer}


def _reading(attempt: Attempt) -> Reading:
    answer = attempt.answer
    free, total = answer.get("memory") or (0, 0)
    return Reading(
        address=answer["devices"][answer["device"]]["address"],
        memory_total=total or None,
        memory_used=max(0, total - free) if total else None,
        probe_duration=attempt.child.duration if "proved" in answer else None,
    )
