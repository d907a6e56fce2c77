"""What `hip` and `torch` share: one child per GPU, and the result that they add up to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from probes import targets
from probes.checks.environment import foreign_bridge
from probes.child import Child
from probes.context import Context
from probes.failure import Circumstances, failure
from probes.results import CheckResult, Finding, Gpu, Reading, found, gibibytes, printable
from probes.scratch import scratch_directory

_MOST_OF_THE_CARD = 0.85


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
            finding = failure(name, attempt.child, attempt.had_scratch, circumstances)
            if slot and context.wsl and finding.cause == "context_failed":
                finding = replace(finding, severity="warn")  # the bridge serves only the first
            findings.append(finding)

    return CheckResult.of(
        name,
        "; ".join(_summary(attempt.answer) for attempt in attempts),
        findings,
        gpus=gpus,
        readings=tuple(_reading(a) for a in attempts if a.answer.get("device") is not None),
        details={"libraries": mapped, "children": [_details(a.answer) for a in attempts]},
    )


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
