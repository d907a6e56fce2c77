"""Runs a round: each check that is due, in order, and then the report."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from probes.causes import CAUSES
from probes.checks import hip, table, torch
from probes.checks.row import Check, Inputs, InRound, Memory, OwnThread
from probes.children.runner import Runner
from probes.context import Choices, Container, WorkloadState
from probes.diagnosis import diagnose, with_one_advice
from probes.proof.shared_files import ProofFiles, SharedFiles
from probes.results import CheckResult, Finding, Gpu, Report
from probes.system.install import Install, find_install

Listener = Callable[[CheckResult], None]


class Round:
    """One pass over some rows. `listen` gets each result, except those kept from earlier rounds.
    `excuse` may revise the result of a check that works on the GPU."""

    def __init__(
        self,
        given: Inputs,
        listen: Listener,
        excuse: Callable[[CheckResult], CheckResult] = lambda result: result,
    ) -> None:
        self._excuse = excuse
        self.results: dict[str, CheckResult] = {}
        self.given, self._listen = replace(given, results=self.results), listen
        self._blocked_by: dict[str, str] = {}

    def take(self, row: Check[Inputs]) -> None:
        memory = self.given.memory
        earlier = memory.results.get(row.name)
        due = not isinstance(row.due, InRound) or row.due.again(memory)
        if earlier and _may_be_kept(earlier) and not due:
            self.results[row.name] = earlier
        elif skipped := self.skipped(row):
            self.record(row, skipped)
        else:
            memory.results[row.name] = self.record(row, row.run(self.given))

    def skipped(self, row: Check[Inputs]) -> CheckResult | None:
        """The row's result, if the settings or an earlier failure keep it from running."""
        reason = row.skip_reason(self.given.choices)
        if not reason and (failed := next(filter(None, map(self._failure, row.needs)), None)):
            self._blocked_by[row.name] = failed
            reason = f"{failed} did not pass"
        return CheckResult.skipped(row.name, reason) if reason else None

    def record(self, row: Check[Inputs], result: CheckResult) -> CheckResult:
        if row.name not in self._blocked_by:
            result = row.as_required(self.given.choices, result)
        if row.per_gpu:
            result = self._excuse(result)
        self.results[row.name] = result
        self._listen(result)
        return result

    def _failure(self, name: str) -> str | None:
        failed = name in self.results and self.results[name].status == "fail"
        return name if failed else self._blocked_by.get(name)


@dataclass
class ProberMemory(Memory):
    install: Install | None = None
    harmless: frozenset[tuple[str, ...]] = frozenset()
    """The warnings of rounds that passed. They cannot be the reason for a later failure."""
    torch_is_proof: bool = False
    gpus: tuple[Gpu, ...] = ()
    proven_gpus: int = 1


def round_rows(choices: Choices, one_off: bool = False) -> list[Check[Inputs]]:
    """The rows that a round runs. A `one_off` round, as in `check`, also runs the rows that
    otherwise run every INTERVAL on a thread of their own."""

    def joins(row: Check[Inputs]) -> bool:
        slow = isinstance(row.due, OwnThread) and row.due.seconds is None
        return slow and (one_off or row.name in choices.require)

    return [row for row in table.rows(choices) if isinstance(row.due, InRound) or joins(row)]


def rows_beside_rounds(choices: Choices) -> list[Check[Any]]:
    in_rounds = {row.name for row in round_rows(choices)}
    return [row for row in table.rows(choices) if row.name not in in_rounds]


class Prober:
    """Runs the sidecar's rounds, and remembers what they established."""

    def __init__(
        self,
        container: Container,
        runner: Runner,
        choices: Choices,
        memory: ProberMemory | None = None,
    ) -> None:
        self.container, self.runner, self.choices = container, runner, choices
        self.memory = memory or ProberMemory()
        self._look_again = False

    @property
    def deadlines(self) -> float:
        """The longest that the children of a round may take, after a first pass."""
        total = 0.0
        for row in round_rows(self.choices):
            recurs = not isinstance(row.due, InRound) or row.due.recurs
            is_proof = row.name == torch.NAME and self.memory.torch_is_proof
            if (recurs or is_proof) and not row.skip_reason(self.choices):
                total += row.timeouts * (self.memory.proven_gpus if row.per_gpu else 1)
        return total * self.runner.timeout

    def install(self) -> Install:
        if self.memory.install is None or self._look_again:
            self.memory.install = find_install(self.container, self.runner)
            self._look_again = False
        return self.memory.install

    def round(self, workload: WorkloadState, listen: Listener, one_off: bool = False) -> Report:
        self.runner.directory.enter()
        # Before the first pass, someone may be repairing the image from a terminal.
        replaced = self.memory.note(ProofFiles).have_changed()
        self._look_again = replaced or not self.memory.has_passed
        rows = round_rows(self.choices, one_off)
        given = Inputs(
            self.container, self.runner, self.choices, self.install, self.memory, workload
        )
        shared = SharedFiles(self.memory.note(ProofFiles), self.runner, self.install().key_files)
        current = Round(given, listen, shared.excuse)
        by_name = {row.name: row for row in rows}
        for row in rows:
            if row.name == hip.NAME:
                self._prove(current, row, by_name[torch.NAME])
            elif row.name not in current.results:
                current.take(row)
        report = self._conclude(rows, current.results)
        if report.outcome == "pass":
            shared.remember_pass(self.container)
        return report

    def _prove(self, current: Round, hip_row: Check[Inputs], torch_row: Check[Inputs]) -> None:
        """Run hip. Where it is skipped or cannot run, torch is the proof in its place."""
        hip_is_off = bool(hip_row.skip_reason(self.choices))
        by_hip = current.skipped(hip_row) or hip_row.run(current.given)
        torch_row = replace(torch_row, needs=hip_row.needs)
        if not (hip_is_off or hip.could_not_run(by_hip)) or current.skipped(torch_row):
            self.memory.torch_is_proof = False
            current.record(hip_row, by_hip)
            return

        by_torch = torch_row.run(current.given)
        self.memory.torch_is_proof = torch.tried_the_gpu(by_torch)
        if self.memory.torch_is_proof:
            warnings = tuple(replace(finding, severity="warn") for finding in by_hip.findings)
            by_hip = replace(by_hip, not_run="skip", findings=warnings)
        elif hip_is_off:  # never green without proof
            by_torch = torch_row.made_to_fail(
                by_torch, "hip is skipped, so torch is the only proof"
            )
        current.record(hip_row, by_hip)
        current.record(torch_row, by_torch)

    def _conclude(
        self, rows: Sequence[Check[Inputs]], results: Mapping[str, CheckResult]
    ) -> Report:
        memory, checks = self.memory, tuple(results[row.name] for row in rows)
        outcome, status, culprit = diagnose(checks, lambda f: _identity(f) in memory.harmless)
        memory.last_outcome = outcome
        if outcome == "fail":
            self.runner.scratch.empty()
        if outcome == "pass":
            memory.has_passed = True
            # Only warnings that could explain a failure, or "took 31 s" would add one each round.
            reasons = (f for check in checks for f in check.findings if CAUSES[f.cause].explains)
            memory.harmless |= set(map(_identity, reasons))
            counts = (len(results[row.name].readings) for row in rows if row.per_gpu)
            memory.proven_gpus = max(1, *counts)
        memory.gpus = next((check.gpus for check in checks if check.gpus), memory.gpus)
        return Report(
            checked_at=time.time(),
            platform=self.container.platform,
            checks=with_one_advice(checks, culprit),
            status=status,
            outcome=outcome,
            culprit=culprit,
            rocm_version=memory.install.version if memory.install else None,
            gpus=memory.gpus,
        )


def _identity(finding: Finding) -> tuple[str, ...]:
    """The first line of evidence says what was found. Later ones quote output that varies."""
    return (finding.cause, *finding.evidence[:1])


def _may_be_kept(result: CheckResult) -> bool:
    """Whether later rounds may reuse this result, and not run the check again."""
    unsure = any(CAUSES[finding.cause].inconclusive for finding in result.findings)
    return result.status != "fail" and (result.proved or not unsure)
