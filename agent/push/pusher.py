"""When to sample and when to send. One thread does both; others only leave it notes.

Starting this is light: what encodes and sends is imported by that thread.
"""

import math
import os
import pickle
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from queue import Empty, Queue
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agent import link
from agent.board import Board
from agent.logs import Log
from agent.push.backlog import Backlog, Series
from agent.settings import Settings
from agent.snapshot import Snapshot
from probes.results import printable

if TYPE_CHECKING:
    from agent.push.receiver import Answer

FLUSH_SECONDS = 3.0
EXIT_SECONDS = 2.0
# Long enough for most first rounds, whose result is then the first thing sent.
FIRST_SAMPLE_SECONDS = 5.0
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 60.0


@dataclass
class Tally:
    """How the push is doing, for its own series."""

    requests: dict[str, int] = field(
        default_factory=lambda: {"accepted": 0, "failed": 0, "rejected": 0}
    )
    dropped: int = 0
    pending: int = 0


@dataclass(frozen=True)
class _Note:
    snapshot: Snapshot
    periodic: bool = False
    last: bool = False
    done: threading.Event | None = None
    """To be set when nothing is left to send."""


def new_instance(env: Mapping[str, str]) -> str:
    """With a random end, because replicas can share a host, and every variable."""
    name = env.get("SALAD_INSTANCE_ID") or os.uname().nodename
    return f"{printable(name)[:64]}-{os.urandom(4).hex()}"


class Pusher:
    def __init__(
        self,
        settings: Settings,
        env: Mapping[str, str],
        board: Board,
        log: Log,
        shared: link.SharedMemory | None,
    ) -> None:
        self._settings, self._env, self._board = settings, env, board
        self._log, self._shared = log, shared
        self.tally = Tally()
        saved = shared.load(link.PUSH) if shared else b""
        self._backlog: Backlog = pickle.loads(saved) if saved else Backlog(new_instance(env))
        # Not SimpleQueue: on Python 3.10, its get() with a very short timeout can block for ever.
        self._notes: Queue[_Note] = Queue()
        self._waiters: list[threading.Event] = []
        self._interval = settings.remote_write_interval
        self._sample_at = time.monotonic() + min(self._interval, FIRST_SAMPLE_SECONDS)
        self._retry_at = self._back_off = 0.0
        self._ended = False
        self._complaints: set[str] = set()
        board.listeners.append(lambda snapshot: self._notes.put(_Note(snapshot)))

    def start(self) -> None:
        instance = self._backlog.instance
        self._log.write("info", f"remote write: pushing as {instance}", instance=instance)
        if self._settings.remote_write_token and urlsplit(self._url).username:
            text = "ROCREADY_REMOTE_WRITE_TOKEN is set, so the URL's user and password are not sent"
            self._log.write("warning", f"remote write: {text}")
        threading.Thread(target=self._run, name="push", daemon=True).start()

    def flush(self) -> None:
        """Push the present state, and wait a few seconds at most for it to arrive."""
        self._note(done=threading.Event(), patience=FLUSH_SECONDS)

    def finish(self, for_good: bool) -> None:
        """Flush. `for_good` then ends every series, so that no query shows a replica that left."""
        self._note(done=threading.Event(), patience=EXIT_SECONDS, last=for_good)

    @property
    def _url(self) -> str:
        return self._settings.remote_write_url or ""

    def _note(self, done: threading.Event | None, patience: float = 0, last: bool = False) -> None:
        with self._board.lock:  # which puts it in order with the changes
            self._notes.put(_Note(self._board.snapshot(), done is None, last, done))
        if done:
            done.wait(patience)

    def _run(self) -> None:
        while True:
            try:
                self._work()
            except Exception as error:  # a bug must not end the pushing; its text could be anything
                self._complain("error", f"{type(error).__name__} in rocready", cause="agent_error")
                time.sleep(1)

    def _work(self) -> None:
        from agent.metrics import Metrics
        from agent.push import wire
        from agent.push.receiver import Receiver

        metrics = Metrics(self._env, self.tally)
        receiver = Receiver(self._url, self._settings.remote_write_token)
        backlog = self._backlog
        while True:
            self._take_notes(lambda seen: wire.values_of(metrics.families(seen), backlog.instance))
            if backlog and time.monotonic() >= self._retry_at:
                body = wire.encode(backlog.batch())
                self._save()
                self._after(receiver.send(body))
            self._save()
            while self._waiters and not backlog:
                self._waiters.pop().set()

    def _take_notes(self, sample: Callable[[Snapshot], Mapping[Series, float]]) -> None:
        """Waits until there is a note, or something is due."""
        if time.monotonic() >= self._sample_at:
            self._sample_at = time.monotonic() + self._interval
            self._note(done=None)
        due = min(self._sample_at, self._retry_at if self._backlog else math.inf)
        while True:
            try:
                note = self._notes.get(timeout=max(0, due - time.monotonic()))
            except Empty:
                return
            due, at = 0, note.snapshot.at
            if not self._ended:
                self.tally.dropped += self._backlog.add(at, sample(note.snapshot), note.periodic)
            if note.last:
                self.tally.dropped += self._backlog.add(at, {}, periodic=False)
                self._ended = True
            if note.done:
                self._waiters.append(note.done)
                self._retry_at = self._back_off = 0  # there may be no later chance

    def _after(self, answer: "Answer") -> None:
        self.tally.requests[answer.result] += 1
        if answer.result == "failed":
            longest = min(max(self._interval, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
            self._back_off = min(2 * self._back_off or FIRST_RETRY_SECONDS, longest)
            # Added to Retry-After too, or a whole fleet would come back in the same second.
            jittered = self._back_off * random.uniform(0.5, 1)
            self._retry_at = time.monotonic() + answer.retry_after + jittered
            self._complain("warning", f"the receiver cannot take samples: {answer.problem}")
            return
        self._back_off = 0
        self.tally.dropped += self._backlog.settle(answer.result == "accepted")
        if answer.result == "rejected":
            self._complain("error", f"samples are refused, and so dropped: {answer.problem}")
        elif self._complaints:
            self._complaints.clear()
            self._log.write("info", "remote write: the receiver takes samples again")

    def _complain(self, severity: str, problem: str, **fields: str) -> None:
        """Once in an outage, and once more if it begins to lose samples."""
        if severity not in self._complaints:
            self._complaints.add(severity)
            self._log.write(severity, f"remote write: {problem}", **fields)

    def _save(self) -> None:
        self.tally.pending = self._backlog.samples
        if self._shared:
            self._shared.save(link.PUSH, pickle.dumps(self._backlog))
