"""What the checks that run with each scan of the workload are given, and what they can return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from probes.app.app import App
from probes.checks.row import Memory
from probes.context import Choices, Container
from probes.results import CheckResult, Finding
from probes.servers.asking import Answers
from probes.servers.finder import RunningServer
from probes.system.install import Install
from probes.workload.gpu_access import Usage
from probes.workload.processes import Process


@dataclass(frozen=True)
class Scan:
    container: Container
    choices: Choices
    install: Install
    memory: Memory = field(default_factory=Memory)
    results: Mapping[str, CheckResult] = field(default_factory=dict)
    """Every check's latest, including those before this one in the scan."""
    processes: Sequence[Process] = ()
    usage: Usage = field(default_factory=Usage)
    """How far the workload's processes got towards a GPU."""
    app: App = field(default_factory=App)
    answers: Answers = field(default_factory=Answers)
    """They are older than the scan, so it shows the processes as they were after answering."""
    now: float = 0
    """In seconds awake."""
    proof_age: float = math.inf
    """Seconds since the latest round, if it passed."""
    gpu_fault: Finding | None = None
    """Why the GPU is not trusted, if it is not."""

    @property
    def servers(self) -> Sequence[RunningServer]:
        return self.app.servers


@dataclass(frozen=True)
class ScanResult(CheckResult):
    """A result with more for the sidecar than goes into the report."""

    cmd_warning: Finding | None = None
    """What is wrong with CMD or its programs. If CMD fails, this may be why."""
