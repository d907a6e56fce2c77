"""Follows one server's work: reads its counters, and sends the canaries that work.py calls for.

Either can take minutes, so each request has a thread of its own.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from probes.servers import canary
from probes.servers.client import Client, describe
from probes.servers.kind import ServerKind
from probes.servers.work import READ_SECONDS, Canary, Record, Work

QUICK_ANSWER_SECONDS = 0.25  # a step waits this long for a request that it has just sent

Value = TypeVar("Value")


class _Request(Generic[Value]):
    """A request in a thread. It is started again only after its answer has been taken."""

    def __init__(self) -> None:
        self.is_unanswered = self.could_not_start = False
        self._answer: Value | None = None

    def start(self, request: Callable[[], Value]) -> None:
        def run() -> None:
            self._answer = request()

        thread = threading.Thread(target=run, name="inference", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # the container is at its limit of processes, so try at the next step
            self.could_not_start = True
            return
        self.is_unanswered, self.could_not_start = True, False
        thread.join(QUICK_ANSWER_SECONDS)

    def take(self) -> Value | None:
        if (answer := self._answer) is not None:
            self._answer, self.is_unanswered = None, False
        return answer


class Follower:
    def __init__(
        self, kind: ServerKind, record: Record, interval: float, sends_canaries: bool
    ) -> None:
        self._kind, self._interval, self._sends_canaries = kind, interval, sends_canaries
        self.record = record
        self._read: _Request[Work] = _Request()
        self._canary: _Request[Canary] = _Request()
        self._canary_was_sent = threading.Event()
        self._health_was_failing = False

    def step(self, client: Client, now: float) -> None:
        """Sends the requests that are due. Call it while the server's health path answers."""
        kind, read = self._kind, self._read
        why_due = self.record.why_progress_is_due(read.is_unanswered, self._canary.is_unanswered)
        # With no thread for a reading, we would not see progress even if there were some.
        is_watched = kind.can_stall and not read.could_not_start
        self.record = self.record.at(now, why_due if is_watched else "")
        self._take_answers()
        pause = min(READ_SECONDS, self._interval or READ_SECONDS)
        if not read.is_unanswered and now - self.record.read_at >= pause:
            read.start(lambda: _read_work(kind, client))
            self._take_answers()
        is_due = self.record.canary_is_due(self._interval, kind.gets_later_canaries)
        if self._sends_canaries and is_due and not self._canary.is_unanswered:
            record, self._canary_was_sent = self.record, client.has_sent_work
            self._canary.start(lambda: canary.send(kind, client, record))
            self._take_answers()
        if self._postponed_canary_loads_model():
            self.record = replace(self.record, awaits_first=True)

    def pause(self, now: float) -> None:
        """Sends nothing, and counts no stall. The `app` check judges a failing health path."""
        self.record = self.record.at(now, "")
        self._take_answers()

    def heard_health_canary(self, passed: bool, now: float) -> None:
        """For a server whose health path makes a token, as SGLang's does."""
        why_due = "its health path makes no token" if self._health_was_failing else ""
        self.record, self._health_was_failing = self.record.at(now, why_due), not passed
        if passed:
            self.record = replace(self.record, has_worked=True, stuck_for=0)

    def _postponed_canary_loads_model(self) -> bool:
        """As when Ollama has finished a pull. /ready waits for that, as it does at the start."""
        was_postponed = self.record.postponed_first_canary is not None
        is_sent = self._canary.is_unanswered and self._canary_was_sent.is_set()
        return self._kind.starts_empty and was_postponed and is_sent

    def _take_answers(self) -> None:
        if outcome := self._canary.take():
            self.record = self.record.after_canary(outcome)
        if work := self._read.take():
            self.record = self.record.after_read(work, self._canary.is_unanswered)


def _read_work(kind: ServerKind, client: Client) -> Work:
    try:
        return kind.read_work(client)
    except ConnectionError:  # the server is ending, which the `app` check reports
        return Work()
    except Exception as error:  # whatever it sent, it only means that the server does not tell
        return Work(why_unwatched=describe(error))
