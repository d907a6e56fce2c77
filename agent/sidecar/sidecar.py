"""Puts the running sidecar together, for `serve` and for `run`."""

import os
import socket
import threading
from collections.abc import Mapping
from functools import partial

from agent import __version__
from agent.allocator import trim_heap
from agent.clock import AwakeClock, since_boot
from agent.config.settings import Settings
from agent.logs import Log
from agent.metrics import Metrics
from agent.push.pusher import Pusher
from agent.sidecar.first_state import first_state
from agent.sidecar.output import checks as output_checks
from agent.sidecar.reallocation import request_move
from agent.sidecar.schedule import Schedule
from agent.sidecar.state_log import StateLog
from agent.sidecar.store import Store
from agent.sidecar.supervisor_client import SupervisorClient
from agent.sidecar.threads import repeat
from agent.sidecar.workload_watch import WorkloadWatch
from agent.state import events
from agent.state.owner import Owner
from agent.state.snapshot import Snapshot
from agent.supervisor import link
from agent.verdict.verdict import SHUTTING_DOWN
from agent.web import page
from probes.children import scratch
from probes.children.runner import Runner
from probes.results import Finding, found
from probes.round import Prober

TICK_SECONDS = 1.0
# A snapshot costs a millisecond. While /ready is open, no limit is about to run out.
READY_SNAPSHOT_SECONDS = 3.0
MOST_MISSED_TICKS = 30  # in a row, each waited for in vain: five minutes
_CMD_FAILED = found("fail", "workload_failed", "CMD has failed, and its output is being searched")


class Sidecar:
    def __init__(
        self,
        settings: Settings,
        env: Mapping[str, str],
        log: Log,
        finished: threading.Event,
        supervisor: SupervisorClient | None = None,
    ) -> None:
        self._settings, self._env, self._log = settings, env, log
        self._finished, self._supervisor = finished, supervisor
        shared = supervisor.shared if supervisor else None
        self._store = store = Store(shared)
        self._asked_to_move = bool(store.load(link.ASKED_TO_MOVE))
        self._missed_ticks = 0

        saved = store.load(link.STATE)
        state = saved or first_state(settings, env, supervisor is not None, AwakeClock())
        self._owner = owner = Owner(state)
        starts_cmd = supervisor is not None and settings.mode == "enforce" and not settings.no_wait
        self._state_log = StateLog(log, owner.snapshot, starts_cmd)
        owner.on_snapshot.append(self._state_log.update)
        # The state is saved before it is acted on, so that a new sidecar knows what was done.
        owner.on_snapshot += [lambda snapshot: store.save(link.STATE, state), self._act]
        self._pusher = None
        if settings.remote_write_url:
            self._pusher = Pusher(settings, env, owner, log, shared)
        self._schedule = self._make_schedule()
        if saved:
            owner.handle(events.SidecarRestarted())

    def _make_schedule(self) -> Schedule:
        settings, store, owner = self._settings, self._store, self._owner
        # Every sidecar uses the same scratch directory, to take over what a killed one left.
        scratch_name = store.load(link.SCRATCH) or scratch.new_name()
        store.save(link.SCRATCH, scratch_name)
        runner = settings.runner(self._env, scratch_name)
        container, choices = settings.container(self._env), settings.choices()
        prober = Prober(container, runner, choices, store.load(link.ROUNDS))
        save_watch = partial(store.save, link.WATCH)
        memory = store.load(link.WATCH)
        watch = WorkloadWatch(owner, prober, memory, save_watch, self._command_pid, self._log)
        return Schedule(owner, prober, watch, partial(store.save, link.ROUNDS), self._log)

    def serve(self, listener: socket.socket) -> None:
        self._log.write("info", f"rocready {__version__} listens on port {self._settings.port}")
        repeat("state", self._handle_event, self._log)
        repeat("tick", self._tick, self._log)
        repeat("memory", trim_heap, self._log)
        self._schedule.start()
        output_checks.start(self._owner, self._supervisor, self._store, self._settings, self._log)
        try:
            # FastAPI takes half a second to import, and the first round runs meanwhile.
            from agent.web import http_server, routes  # noqa: PLC0415

            metrics = Metrics(self._env, self._pusher.tally if self._pusher else None)
            app = routes.create_app(
                self._snapshot, metrics.render, lambda snapshot, _: page.render(snapshot, self._env)
            )
            if self._pusher:
                self._pusher.start()
            http_server.serve(app, listener, self._finished)
        finally:
            self._schedule.stop()
            self._tick()
            if self._is_ending():
                self._state_log.time_spent(self._owner.snapshot, after=1)
            if self._pusher:
                # A sidecar that ends while `run` goes on is replaced, and the series continue.
                self._pusher.finish(for_good=self._is_ending())

    def _snapshot(self) -> Snapshot:
        """For the routes. /ready must close before CMD hears of a SIGTERM, not at the next tick."""
        snapshot = self._owner.snapshot.as_of(since_boot())
        if not self._is_ending():
            return snapshot
        has_crashed = self._supervisor and self._supervisor.shared.status().failed_unasked
        return snapshot.closed_by(_CMD_FAILED if has_crashed else SHUTTING_DOWN)

    def _is_ending(self) -> bool:
        return self._supervisor.is_ending() if self._supervisor else self._finished.is_set()

    def _command_pid(self) -> int | None:
        """None under `serve`, and 0 until `run` has started CMD."""
        return self._supervisor.command_pid() if self._supervisor else None

    def _handle_event(self) -> float:
        self._owner.handle_next()
        return 0

    def _tick(self) -> float:
        """Tells the owner what no check does: that time passes, or that the container ends."""
        snapshot = self._owner.snapshot
        is_old = since_boot() - snapshot.taken_at >= READY_SNAPSHOT_SECONDS
        if ending := self._look_for_an_ending(snapshot):
            self._tell(ending)
        elif is_old or not snapshot.verdict.is_ready:
            self._tell(events.Tick())
        if os.getpid() == 1:
            Runner.reap_orphans()
        return TICK_SECONDS

    def _look_for_an_ending(self, snapshot: Snapshot) -> events.Ending | None:
        if self._supervisor is None:
            return events.Ending(SHUTTING_DOWN) if self._finished.is_set() else None
        if self._supervisor.is_gone():
            self._finished.set()
        reason = self._supervisor.look(snapshot)
        return events.Ending(reason, self._supervisor.is_holding()) if reason else None

    def _tell(self, event: events.Event) -> None:
        self._missed_ticks = 0 if self._owner.tell(event) else self._missed_ticks + 1
        if self._missed_ticks >= MOST_MISSED_TICKS:  # or it would be unready, and live, for ever
            self._log.write(
                "error", "the verdict is stuck; ending the sidecar", cause="agent_error"
            )
            self._finished.set()

    def _act(self, snapshot: Snapshot) -> None:
        """The one place where the verdict becomes an action."""
        if self._supervisor:
            self._supervisor.carry_out(snapshot.effect)
        if (reason := snapshot.effect.move_for) and not self._asked_to_move:
            self._asked_to_move = True
            self._store.save(link.ASKED_TO_MOVE, True)
            threading.Thread(target=self._move, args=[reason], name="move", daemon=True).start()

    def _move(self, reason: Finding) -> None:
        if self._pusher:
            self._pusher.flush()  # SaladCloud may kill the container as soon as it is asked
        request_move(reason, "dry-run" in self._settings.reallocate, self._env, self._log)
        if self._supervisor:
            self._supervisor.move_was_requested(self._owner.snapshot.verdict)
