import contextlib
import os
import threading
import time
from dataclasses import replace

import pytest

from agent.config import settings
from probes.app.app import App
from probes.checks import inference
from probes.checks.row import Memory
from probes.checks.scan import Scan
from probes.servers import asking, caller, follower
from probes.servers.finder import RunningServer
from probes.servers.launch import Launch
from probes.servers.table import KINDS
from probes.workload.processes import Process


class Followed:
    """A stand-in engine under the real asker and check, on a clock that the test moves.

    `seen` is each change of the check's status. Both `fail` and `pending` close /ready.
    """

    def __init__(self, kind, *options, env=None, **given):
        self.now, self.seen, self.env = 0.0, [], env or {}
        self.engine = kind(clock=lambda: self.now)
        server = next(each for each in KINDS if kind.command in each.commands)
        launch = Launch((kind.command, "--port", str(self.engine.port), *options))
        self.running = RunningServer(server, Process(os.getpid(), server.name), launch)
        self.settings = settings.load({name: str(value) for name, value in given.items()}, {})
        self.answers, self.memory, self.other_results = asking.Answers(), Memory(), {}
        self._older_threads = set(threading.enumerate())
        self.restart_sidecar()

    def restart_sidecar(self):
        choices, interval = self.settings.choices(), self.settings.interval
        records = None if "inference" in choices.skip else self.answers.records
        self._asker = asking.Asker(choices, interval, self.env, records)

    def run(self, seconds=0, each=10, meanwhile=lambda engine: None):
        for step in [each] * (seconds // each) or [0]:
            self.now += step
            meanwhile(self.engine)
            self.engine.wake_waiters()
            for _ in range(5):  # for its health, a reading, a canary, and its health again
                self._settle()
                requests = len(self.engine.requests)
                self.answers = self._asker.ask([self.running], self.now)
                self._settle()
                if requests == len(self.engine.requests):
                    break
            if self.seen[-1:] != [status := self.result().status]:
                self.seen.append(status)
        return self.result()

    @property
    def answer(self):
        return self.answers.of(self.running)

    @property
    def record(self):
        return self.answers.records[self.running.process.identity]

    def result(self, **more):
        choices, app = self.settings.choices(), App(servers=[self.running])
        scan = Scan(None, choices, None, self.memory, self.other_results, now=self.now)
        return inference.check(replace(scan, app=app, answers=self.answers, **more))

    def _settle(self):
        """Until each request has its answer, or is held by the engine."""
        deadline = time.monotonic() + 40
        while True:
            threads = set(threading.enumerate()) - self._older_threads
            out = [thread for thread in threads if thread.name in ("inference", "request")]
            if len(out) <= sum(bool(holds()) for holds in list(self.engine.waits)):
                return
            assert time.monotonic() < deadline
            time.sleep(0.002)


@pytest.fixture
def follow(monkeypatch):
    monkeypatch.setattr(follower, "QUICK_ANSWER_SECONDS", 0)
    monkeypatch.setattr(caller, "QUICK_ANSWER_SECONDS", 0)
    with contextlib.ExitStack() as stack:

        def start(*arguments, **given):
            followed = Followed(*arguments, **given)
            stack.callback(followed.engine.close)
            return followed

        yield start
