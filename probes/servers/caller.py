"""Asks an app or a known server the same question again and again, however late it answers.

An app with a blocking handler answers only between two jobs. To give up on a request and send
another would lengthen its queue, and might never catch that moment.
"""

import contextlib
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from probes import http_request
from probes.results import printable
from probes.servers.kind import Model

FIRST_REQUEST_SECONDS = 24 * 3600.0
LATE_SECONDS = 10.0  # an answer that takes longer is late
QUICK_ANSWER_SECONDS = 1.0  # `ask` waits this long for the request that it has just sent
BODY_CHARACTERS = 200


@dataclass(frozen=True)
class Answer:
    outcome: Literal["up", "busy", "broken", "silent"]
    text: str
    url: str | None = None
    """With no password and no query."""
    status: int | None = None
    model: Model = "none"
    body: str = field(default="", compare=False)
    """The start of a 5xx's body, with secrets masked."""
    waited: float = field(default=0, compare=False)
    """For how long a later request has gone unanswered."""

    def unless_silent_for(self, seconds: float) -> "Answer":
        """This answer, or "silent" if a later request has waited so long. 0 seconds is no limit."""
        if self.outcome != "silent" and not 0 < seconds <= self.waited:
            return self
        text = f"the request to {self.url} has timed out: no answer for {self.waited:.0f} s"
        return Answer("silent", text, self.url, waited=self.waited)


def failed_request(error: Exception, who: str, url: str) -> Answer:
    outcome: Literal["silent", "broken"] = "silent" if isinstance(error, TimeoutError) else "broken"
    return Answer(outcome, f"{who}: {http_request.describe(error)}", url)


def error_reply(reply: http_request.Reply, text: str, url: str) -> Answer:
    """For a 5xx. 503 is how an app says that it is loading, or that its queue is full."""
    body = ""
    with contextlib.suppress(*http_request.ERRORS):  # it was too long or too slow
        body = " ".join(printable(reply.body.decode(errors="replace")).split())[:BODY_CHARACTERS]
    return Answer("busy" if reply.status == 503 else "broken", text, url, reply.status, body=body)


Question = Callable[[float], Answer]
"""Makes one request, which may take this many seconds. It does not raise."""


@dataclass
class _Request:
    sent_at: float
    answer: Answer | None = None


class Caller:
    """Each request has a thread of its own. Times are in seconds awake."""

    def __init__(self, stall_timeout: float) -> None:
        self._retry_after = stall_timeout or math.inf
        self._unanswered: list[_Request] = []
        self._waiting_since: float | None = None
        self._latest: Answer | None = None
        self.just_failed = False
        """The latest answer was not "up", even if `heard` forgave it."""

    def ask(self, question: Question, url: str, now: float) -> None:
        """Sends nothing while a request is unanswered, unless that has waited for STALL_TIMEOUT.
        `url` is shown in the answer if there is no reply."""
        self._collect(now)
        if any(now - request.sent_at < self._retry_after for request in self._unanswered):
            return
        # The first request stays open: it is the first in the queue of an app that is busy.
        seconds = self._retry_after if self._unanswered else FIRST_REQUEST_SECONDS
        self._unanswered.append(request := _Request(now))
        self._latest = self._latest or Answer("silent", "", url)
        if self._waiting_since is None:
            self._waiting_since = now

        def run(seconds: float) -> None:
            request.answer = question(seconds)

        try:
            thread = threading.Thread(target=run, args=[seconds], name="request", daemon=True)
            thread.start()
            thread.join(QUICK_ANSWER_SECONDS)
        except RuntimeError:  # the container is at its limit of processes, so wait right here
            run(LATE_SECONDS)
        self._collect(now)

    def answer(self, now: float) -> Answer | None:
        """The latest. None if there has been none, and the first is not late yet."""
        self._collect(now)
        waited = self.waited(now)
        if self._latest is None or (self._latest.outcome == "silent" and waited < LATE_SECONDS):
            return None
        return replace(self._latest, waited=waited)

    def waited(self, now: float) -> float:
        return 0 if self._waiting_since is None else now - self._waiting_since

    def _collect(self, now: float) -> None:
        for request in list(self._unanswered):
            if answer := request.answer:
                self._unanswered.remove(request)
                if answer.outcome != "silent":
                    self.heard(answer, now)

    def heard(self, answer: Answer, now: float) -> None:
        """One request can fail by chance, so an app that is up stays up until a second fails."""
        was_up = self._latest is not None and self._latest.outcome == "up" and not self.just_failed
        self.just_failed = answer.outcome != "up"
        if not (self.just_failed and was_up and self.waited(now) < LATE_SECONDS):
            self._latest = answer
        self._waiting_since = None
