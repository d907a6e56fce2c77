"""The sidecar's side of `run`: it says when CMD is to start and to stop, and why `run` ends."""

import contextlib
import json
import socket
import threading
from collections.abc import Sequence

from agent.config.settings import Settings
from agent.sidecar import ending
from agent.sidecar.output import causes
from agent.sidecar.shortage_watch import ShortageWatch
from agent.sidecar.store import Store
from agent.state.snapshot import Snapshot
from agent.supervisor import link
from agent.verdict.stopping import Stop
from agent.verdict.verdict import SHUTTING_DOWN, Verdict
from probes.results import Finding
from probes.system import cpu

EXPLAIN_SECONDS = 2.7  # ending the child takes a moment more, and an exit may wait 3 s in all


class SupervisorClient:
    """The supervising process, as its sidecar sees it."""

    def __init__(self, channel: int, memory: Sequence[int], settings: Settings) -> None:
        self._channel = socket.socket(fileno=channel)
        self.shared, self._settings = link.SharedMemory(memory), settings
        self.output = self.shared.output()
        """None where CMD's output is not read."""
        self._shortages = ShortageWatch(Store(self.shared))
        self._lock = threading.Lock()
        self._why_ended: Finding | None = None
        self._told_to_start = False
        self._stop_sent: Stop | None = None

    def say_configured(self) -> None:
        self._shortages.look(self.shared.status())  # for a count of OOM kills from before CMD
        timeout = self._settings.start_timeout
        self._send(link.CONFIGURED, timeout and timeout + self._settings.hold)

    def command_pid(self) -> int:
        """0 until CMD has started."""
        return self.shared.status().command_pid

    def is_ending(self) -> bool:
        return self.shared.status().is_ending

    def is_holding(self) -> bool:
        return bool(self._settings.hold) and self.shared.status().failed_unasked

    def is_gone(self) -> bool:
        try:
            return not self._channel.recv(1, socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def look(self, snapshot: Snapshot) -> Finding | None:
        """Call it often. Returns why the container is ending, if it is."""
        with self._lock:
            status = self.shared.status()
            self._shortages.look(status)
            if status.code is None:
                return SHUTTING_DOWN if status.asked_to_stop else None
            if snapshot.verdict.ending and snapshot.verdict.held and status.failed_unasked:
                # Keep the reason: a new sidecar in a long hold has lost the evidence for it.
                return snapshot.verdict.why_not_ready
            if self._why_ended is None:
                shortage = self._shortages.shortage()
                printed = self._cause_in_output(snapshot) if status.failed_unasked else None
                self._why_ended = ending.why_ended(status, snapshot, shortage, printed, cpu.model())
                words = ending.last_words(status, snapshot, self._why_ended)
                self.shared.save(link.LAST_WORDS, json.dumps(words).encode())
            return self._why_ended

    def _cause_in_output(self, snapshot: Snapshot) -> Finding | None:
        text = self.output.read().text() if self.output else b""
        shown = causes.explain(text, snapshot, EXPLAIN_SECONDS, has_failed=True)
        return causes.why_it_failed(shown)

    def carry_out(self, verdict: Verdict) -> None:
        if verdict.start_command and not self._told_to_start:
            self._told_to_start = True
            self._send(link.TRUSTED)
        if verdict.stop:
            self._stop_command(verdict.stop, verdict)

    def move_was_requested(self, verdict: Verdict) -> None:
        self._release_supervisor(verdict.stop)

    def _stop_command(self, stop: Stop, verdict: Verdict) -> None:
        """Asks again until the supervisor has acted, in case a sidecar dies in between."""
        status = self.shared.status()
        is_running = status.command_pid and status.code is None and not status.asked_to_stop
        if stop != self._stop_sent or (is_running and not status.stopped_for_fault):
            self._stop_sent = stop
            stay = ending.seconds_to_stay(stop, verdict.started, self._settings)
            self._send(link.FAULT, stop.reason, stay)
        elif not verdict.gpu_fault:  # the GPU has recovered, and only a restart brings CMD back
            self._release_supervisor(stop)

    def _release_supervisor(self, stop: Stop | None) -> None:
        """Let `run` exit early, but only after a stop for failed rounds. After any other stop
        /live fails, and `run` must stay until the liveness probe has moved the instance."""
        if stop and stop.reason == "failed_rounds":
            self._send(link.RELEASED)

    def _send(self, kind: bytes, *arguments: str | float) -> None:
        with contextlib.suppress(OSError):  # it is gone, which `is_gone` will show
            message = b" ".join([kind, *(str(argument).encode() for argument in arguments)])
            self._channel.send(message, socket.MSG_DONTWAIT)
