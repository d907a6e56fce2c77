"""The thread that watches the workload. It asks the app, scans /proc, and runs the checks on both.

scan of /proc ─▶ find the app ─▶ App ─▶ app, inference, gpu_use
              └▶ every other process ─▶ warnings only
"""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agent.clock import AwakeClock
from agent.logs import Log
from agent.state import events
from agent.state.owner import Owner
from agent.verdict.gates import REPEAT_SECONDS
from agent.verdict.workload import Workload
from probes.app.app import App, AppMemory
from probes.app.at_url import AppAtUrl
from probes.app.found import FoundApp
from probes.checks import inference, table
from probes.checks.fallback import cpu_option
from probes.checks.row import Memory, WithEachScan
from probes.checks.scan import Scan, ScanResult
from probes.results import CheckResult
from probes.round import Prober
from probes.servers.asking import Answers, Asker
from probes.servers.finder import Finder
from probes.servers.work import Record
from probes.system.install import Install
from probes.workload.gpu_access import Usage, survey
from probes.workload.processes import Scanner

ASK_SECONDS = 2.0
# Where scans are costly, they are spaced out so as to take only this share of a core.
SCAN_SECONDS, SLOWEST_SECONDS, SHARE_OF_A_CORE = 2.0, 60.0, 0.01
# An app that is up tells of trouble through its answers, and a new answer brings a scan at once.
ALL_WELL_SCAN_SECONDS = 6.0
# A new CMD is scanned more often: a broken entrypoint may die within a second, and its environment
# with it.
NEW_COMMAND_SECONDS, QUICK_SECONDS, QUICK_SHARE = 3.0, 0.05, 0.2
# /ready waits this long for CMD, so that an entrypoint has reached its `exec` when it is judged.
FIRST_LOOK_SECONDS = 0.3


@dataclass
class WatchMemory:
    """Under `run` it outlives the sidecar."""

    app: AppMemory = field(default_factory=AppMemory)
    checks: Memory = field(default_factory=Memory)
    records: Mapping[Hashable, Record] = field(default_factory=dict)
    clock: AwakeClock = field(default_factory=lambda: AwakeClock(time.monotonic))
    command_seen_at: float | None = None
    saw_runtime: bool = False
    warned_of_unreadable: bool = False


class WorkloadWatch:
    def __init__(
        self,
        owner: Owner,
        prober: Prober,
        memory: WatchMemory | None,
        save: Callable[[WatchMemory], None],
        command_pid: Callable[[], int | None],
        log: Log,
    ) -> None:
        """`command_pid` gives None under `serve`, and 0 until `run` has started CMD."""
        self._owner, self._prober, self._save, self._log = owner, prober, save, log
        self._memory, self.command_pid = memory or WatchMemory(), command_pid
        choices = prober.choices
        due = (row for row in table.rows(choices) if isinstance(row.due, WithEachScan))
        self._rows = [row for row in due if not row.skip_reason(choices)]
        if not any(isinstance(row.due, WithEachScan) and row.due.asks for row in self._rows):
            choices = replace(choices, app_url="none")  # no check needs an answer, so ask nobody
        self._scanner, self._finder = Scanner(), Finder()
        self._app_finder = (AppAtUrl if choices.names_a_url else FoundApp)(
            choices, self._memory.app
        )
        follows_work = any(row.name == inference.NAME for row in self._rows)
        records = self._memory.records if follows_work else None
        self._asker = Asker(choices, owner.limits.interval, prober.container.env, records)
        self._app, self._answers = App(), Answers()
        self._results: Sequence[CheckResult] = [
            CheckResult(row.name, not_run="pending") for row in self._rows
        ]
        self._told: Sequence[CheckResult] = ()
        self._seen: events.WorkloadSeen | None = None
        self._unreadable: set[Hashable] = set()
        self._costs = deque([0.0], maxlen=2)
        """The CPU time of the latest scans."""
        self._ask_at = self._scan_at = self._repeat_at = 0.0

    def step(self) -> float:
        """Returns how long to wait for the next step."""
        now, pid, install = time.monotonic(), self.command_pid(), self._prober.memory.install
        if pid and self._memory.command_seen_at is None:
            self._memory.command_seen_at, self._scan_at = now, now
        too_early = pid == 0 or self._command_is_new(now, FIRST_LOOK_SECONDS)
        if install and not too_early and now >= self._ask_at:
            self._ask_at = now + ASK_SECONDS
            if self._ask():
                self._scan_at = now
        if install and now >= self._scan_at:
            began = time.thread_time()
            self._scan(install, pid, too_early)
            self._costs.append(time.thread_time() - began)
            self._scan_at = now + self._seconds_to_next_scan(now)
        self._tell_results()
        if install is None or too_early:
            return QUICK_SECONDS
        return max(0.0, min(self._ask_at, self._scan_at) - time.monotonic())

    def _tell_results(self) -> None:
        if self._results != self._told or self._owner.snapshot.age >= self._repeat_at:
            self._owner.tell(events.Checked(self._results))
            self._told, self._repeat_at = self._results, self._owner.snapshot.age + REPEAT_SECONDS

    def _seconds_to_next_scan(self, now: float) -> float:
        cost = min(self._costs)  # a scan that meets many new processes says little about the next
        if self._command_is_new(now, NEW_COMMAND_SECONDS):
            return max(QUICK_SECONDS, self._costs[-1] / QUICK_SHARE)
        usual = ALL_WELL_SCAN_SECONDS if self._all_is_well() else SCAN_SECONDS
        return max(usual, min(cost / SHARE_OF_A_CORE, SLOWEST_SECONDS))

    def _all_is_well(self) -> bool:
        """An app with no GPU may take it for one short job, and gpu_use must not miss that. A known
        server is different: it says itself where its model is."""
        gpu_is_settled = self._app.servers or (self._seen and self._seen.workload.may_have_gpu)
        objects = any(result.status in ("fail", "pending") for result in self._results)
        return self._app.state == "up" and bool(gpu_is_settled) and not objects

    def _command_is_new(self, now: float, seconds: float) -> bool:
        seen_at = self._memory.command_seen_at
        return seen_at is not None and now - seen_at < seconds

    def _ask(self) -> bool:
        """Returns whether there is news that is worth a scan at once."""
        awake, earlier = self._memory.clock.now(), self._answers
        # The servers are asked last. If the URL has just come up, they then say where the model is.
        from_url = self._app_finder.ask(awake)
        self._answers = replace(self._asker.ask(self._app.servers, awake), url=from_url)
        self._memory.records = self._answers.records or self._memory.records
        return self._answers.gist != earlier.gist

    def _scan(self, install: Install, pid: int | None, too_early: bool) -> None:
        container, choices = self._prober.container, self._prober.choices
        supervised = pid is not None
        processes = self._scanner.everything(pid)
        usage = survey(container, processes, supervised)
        # `serve` did not start its workload, which can be anything in the container.
        ties = ("descendant", "session") if supervised else ("descendant", "session", "none")
        ours = [process for process in processes if process.tie in ties]
        self._app = self._app_finder.look(ours, usage, self._finder.find(ours), self._answers)

        snapshot = self._owner.snapshot
        results = {check.name: check for check in snapshot.report.checks}
        proved_at = snapshot.last_proof_at if snapshot.latest_round.outcome == "pass" else None
        scan = Scan(
            container,
            choices,
            install,
            self._memory.checks,
            results,
            processes,
            usage,
            self._app,
            self._answers,
            now=self._memory.clock.now(),
            proof_age=snapshot.at - proved_at if proved_at else math.inf,
            gpu_fault=snapshot.verdict.gpu_fault,
        )
        for row in self._rows:
            if too_early and row.is_gate(choices):
                result = CheckResult(row.name, "CMD has not been looked at yet", not_run="pending")
            else:
                result = row.as_required(choices, row.run(scan))
            results[row.name] = result
        self._results = [results[row.name] for row in self._rows]
        self._tell_what_was_seen(usage)
        self._warn_of_unreadable(usage)
        self._save(self._memory)

    def _tell_what_was_seen(self, usage: Usage) -> None:
        self._memory.saw_runtime |= any(each.process.has_runtime for each in usage.workload)
        # An app that takes connections and is not in sight runs in another container.
        elsewhere = not usage.workload and self._app.state in ("up", "busy", "silent")
        workload = Workload(
            has_gpu=None if elsewhere else usage.has_gpu,
            has_loaded_runtime=self._memory.saw_runtime,
            counters_advance=self._counters_advance(usage),
            app_owes_work=self._app.owes_work,
        )
        warnings = (each.cmd_warning for each in self._results if isinstance(each, ScanResult))
        seen = events.WorkloadSeen(workload, next(filter(None, warnings), None))
        if seen != self._seen:
            self._seen = seen
            self._owner.tell(seen)

    def _counters_advance(self, usage: Usage) -> bool:
        """The counters of a server on the CPU, such as an embedder, say nothing of the GPU."""
        on_gpu = {each.process.pid for each in usage.workload if each.may_have_gpu}
        for server in self._app.servers:
            record = self._answers.records.get(server.process.identity)
            has_gpu = any(process.pid in on_gpu for process in server.family)
            if record and record.counters_advance and has_gpu and not cpu_option(server):
                return True
        return False

    def _warn_of_unreadable(self, usage: Usage) -> None:
        """Only after two scans: gosu cannot be read between changing its user and its exec."""
        unreadable = [each.process for each in usage.workload if not each.process.readable]
        lasting = [process for process in unreadable if process.identity in self._unreadable]
        self._unreadable = {process.identity for process in unreadable}
        if lasting and self._rows and not self._memory.warned_of_unreadable:
            self._memory.warned_of_unreadable = True
            self._log.write(
                "warning",
                f"{lasting[0].label} cannot be read, so these checks are blind to it: "
                f"{', '.join(row.name for row in self._rows)}. It changed its user with no "
                "exec since, is not dumpable, or runs as a user whose ids rocready may not take on",
                fix="Start it with gosu or setpriv, or give the container CAP_SYS_PTRACE.",
            )
