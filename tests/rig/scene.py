"""Real servers and scripts under the watch, and the things that happen to them in a day.

Each method that makes something happen returns the scene, so a story reads as one chain. The clock
stands still while a real process does its part, so a slow machine changes no result.
"""

import contextlib
import http.client
import itertools
import os
import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from agent import clock
from probes.servers import caller, follower
from tests.rig import build, needs
from tests.rig.agent import eventually, free_port, is_running
from tests.rig.watched import Watched, events_of

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
KERNEL_SESSION = 0  # of its threads, which are most of a quiet machine's processes
# Runs the command in $PROGRAM, and starts it again whenever it ends.
SUPERVISORD_CONF = """
[supervisord]
nodaemon=true
silent=true
[program:app]
command=%(ENV_PROGRAM)s
autorestart=true
stdout_logfile=NONE
stderr_logfile=NONE
"""


class Moment(NamedTuple):
    """What the routes answer after an event, and whether CMD is stopped. Reasons are causes."""

    age: float
    why_not_ready: str | None
    why_not_live: str | None
    why_stopped: str | None

    @classmethod
    def of(cls, snapshot):
        effect = snapshot.effect
        reasons = effect.why_not_ready, effect.why_not_live, effect.stop and effect.stop.finding
        return cls(snapshot.age, *(finding and finding.cause for finding in reasons))

    @property
    def ready(self):
        return self.why_not_ready is None


class Scene(Watched):
    """Runs a shell script as CMD. Keywords are settings, in which {port} is the app's port.

    The script has $PORT and $INNER_PORT to listen on, and $WEIGHTS to download. Its directory has
    standins/model.py, supervisord.conf, and the pipe `tasks`, with one line for each task.
    """

    def __init__(self, node, script, **settings):
        self.port, self._weights = free_port(), socket.create_server(("127.0.0.1", 0))
        _add_files(node)
        node.env |= {"PORT": str(self.port), "INNER_PORT": str(free_port())}
        node.env["WEIGHTS"] = f"http://127.0.0.1:{self._weights.getsockname()[1]}/"
        given = {name: value.format(port=self.port) for name, value in settings.items()}
        super().__init__(node, script, **given)
        self.enter_context(self._weights)
        self.enter_context(mock.patch.object(clock, "SLEEP_SECONDS", DAY))  # we step by minutes
        self.enter_context(mock.patch.object(caller, "QUICK_ANSWER_SECONDS"))
        self.enter_context(mock.patch.object(follower, "QUICK_ANSWER_SECONDS", 30))
        self.callback(self._kill_everything)
        self._sessions, self._cpu_seconds, self._cores_in_use = [], 0, 0
        self._expect_answers(True)
        self.moments = []
        self.owner.on_snapshot.append(lambda snapshot: self.moments.append(Moment.of(snapshot)))

    def everything(self, command_pid):
        """The scan, of a container that holds only CMD and the side sessions."""
        ours, pids = [], {self.cmd.pid, *(session.pid for session in self._sessions)}
        outsiders = pids - {self.cmd.pid}
        for process in self._scan(command_pid, lambda session: session != KERNEL_SESSION):
            if process.pid in pids or process.parent in pids:
                pids.add(process.pid)
                if {process.pid, process.parent} & outsiders:
                    outsiders.add(process.pid)
                tie = "none" if process.pid in outsiders else process.tie
                ours.append(replace(process, tie=tie, cpu_seconds=self._cpu_seconds))
        return ours

    # Time

    def wait(self, minutes):
        """The first steps are short, because some rules look twice before they act."""
        end = self.now + minutes * MINUTE
        steps = itertools.chain((2, 2, 6), itertools.repeat(MINUTE))
        while self.now < end:
            seconds = min(next(steps), end - self.now)
            self._cpu_seconds += self._cores_in_use * seconds
            self.step(seconds)
        return self

    def repeat(self, story, until):
        """Plays the story once with the real processes. Then tells the owner again and again what
        the watch told it meanwhile, which is much quicker, until the instance has this age."""
        began, first = self.now, len(self.told)
        story(self)
        told, period = self.told[first:], self.now - began
        laps = ((at + lap * period, event) for lap in itertools.count(1) for at, event in told)
        while self.age < until:
            self.now, event = next(laps)
            self.owner.handle(event)
            self.end_round_if_due()
        return self

    @property
    def age(self):
        return self.owner.snapshot.age

    # The workload

    def started(self):
        """Waits until a program has started, and has done all that it can for now."""
        self.wait_for("started")
        return self._expect_answers(not events_of(self.node, "loading"))._settle()

    def loads(self, minutes):
        """A model that was started with MODEL=slow takes this long."""
        return self.started().wait(minutes)._go_on()

    def downloads(self, minutes):
        connection, _ = self._weights.accept()
        with connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n")
            self.wait(minutes)
            connection.sendall(b"w")
        return self

    def request(self, minutes):
        """A user's request, whose handler blocks for this long."""
        with contextlib.closing(http.client.HTTPConnection("::1", self.port)) as connection:
            with self._next("job"):
                connection.request("POST", "/")
            self._expect_answers(False)
            self.wait(minutes)._go_on()
            assert connection.getresponse().status == int((self.node.root / "status").read_text())
        return self

    def task(self, minutes):
        """One job from the queue, in a process of its own."""
        with self._next("job"):
            (self.node.root / "tasks").write_text("task\n")
        self.wait(minutes)._go_on()
        eventually(lambda: not is_running(self._latest("job")))
        return self

    def answers(self, status):
        self.node.write("status", str(status))
        return self

    def uses_cpu(self, cores):
        self._cores_in_use = cores
        return self

    def freeze(self):
        """Stops the process that has the model."""
        process = psutil.Process(self._latest("started"))
        process.suspend()
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        return self._expect_answers(False)

    def crash(self):
        """Kills the process that has the model."""
        self.kill(pid := self._latest("started"))
        eventually(lambda: not is_running(pid))
        return self

    def crash_and_restart(self):
        with self._next("started"):
            self.crash()
        return self

    def reload(self):
        """The stand-in for a known server crashes, and its successor loads until `has_loaded`."""
        self.node.write("loading")
        return self.crash_and_restart()

    def has_loaded(self):
        with self._next("listening"):
            self.node.remove("loading")
        return self

    def rounds_end_with(self, report):
        self.round_report = report
        return self

    # Side sessions

    def terminal(self, command, minutes):
        """Someone runs a command beside CMD, as with `docker exec` or the portal's terminal."""
        with self._next("started"):
            session = subprocess.Popen(
                ["/bin/sh", "-c", command],
                env=self.node.env,
                cwd=self.node.root,
                start_new_session=True,
            )
            self._sessions.append(session)
        return self.wait(minutes).crash()

    def ssh(self, command, minutes):
        """Someone runs a command through the socket `ssh`, on which a program of CMD's listens."""
        path = f"/proc/{self.cmd.pid}/cwd/ssh"  # the real path may be too long for a socket
        with socket.socket(socket.AF_UNIX) as connection:
            eventually(lambda: connection.connect_ex(path) == 0)
            with self._next("started"):
                connection.sendall(f"{command}\n".encode())
            return self.wait(minutes).crash()

    def _latest(self, event):
        return int(events_of(self.node, event)[-1])

    @contextlib.contextmanager
    def _next(self, event):
        """Waits for the event that the block brings about."""
        count = len(events_of(self.node, event))
        yield
        self.wait_for(event, count + 1)
        self._settle()

    def _settle(self):
        """Waits until the latest program to start is asleep. A server then listens."""
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._latest("started"))
            eventually(lambda: process.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE))
        return self

    def _go_on(self):
        """Ends the job, or the loading, that blocks model.py."""
        (self.node.root / "go").write_text("")
        for thread in set(threading.enumerate()) - self._threads_before_it_blocked:
            thread.join(30)  # the requests that have queued up meanwhile
        return self._expect_answers(True)._settle()

    def _expect_answers(self, expected):
        """The clock waits for an app that can answer, and not for one that is blocked."""
        caller.QUICK_ANSWER_SECONDS = 30 if expected else 0.01
        self._threads_before_it_blocked = set(threading.enumerate())
        return self

    def _kill_everything(self):
        """supervisord and sshd put their children in groups of their own."""
        for root in (self.cmd, *self._sessions):
            with contextlib.suppress(psutil.NoSuchProcess):
                family = psutil.Process(root.pid).children(recursive=True)
                for pid in (root.pid, *(process.pid for process in family)):
                    self.kill(pid)
            root.wait()


def _add_files(node):
    shutil.copy(build.STANDINS / "model.py", node.root)
    node.copy("host.so", "sim/libtorch_cpu.so")
    node.write("supervisord.conf", SUPERVISORD_CONF)
    node.write("status", "200")
    for name in ("go", "tasks"):
        os.mkfifo(node.root / name)
    for name in ("gunicorn", "uvicorn", "supervisord"):
        (node.root / "usr/bin" / name).symlink_to(Path(sys.executable).parent / name)
    for name in ("socat", "curl"):
        (node.root / "usr/bin" / name).symlink_to(needs.program(name))
    (node.root / "usr/bin/sshd").symlink_to(needs.program("socat"))  # to give out shells
