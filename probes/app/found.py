"""With APP_URL unset or `auto`, the app is whatever known servers the workload runs."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from probes.app.app import App, AppMemory, RememberedServer
from probes.context import Choices
from probes.results import AppState
from probes.servers.asking import SERVER_LATE_SECONDS, Answers
from probes.servers.caller import Answer
from probes.servers.finder import RunningServer
from probes.workload import sockets
from probes.workload.gpu_access import Usage
from probes.workload.processes import Process

_WORST_FIRST: tuple[AppState, ...] = ("broken", "silent", "gone", "loading", "busy", "up")


class FoundApp:
    def __init__(self, choices: Choices, memory: AppMemory) -> None:
        self._app_url, self._memory = choices.app_url, memory

    def ask(self, now: float) -> None:
        """There is no URL to ask."""

    def look(
        self,
        processes: Sequence[Process],
        usage: Usage,
        running: Sequence[RunningServer],
        answers: Answers,
    ) -> App:
        if self._app_url == "none":
            return App()
        askable = {server.process.identity: server for server in running if server.can_be_asked}
        self._forget_ended(askable, processes, usage)
        for identity, server in askable.items():
            known = self._memory.servers.setdefault(identity, RememberedServer.of(server))
            known.family = frozenset(process.identity for process in server.family)
            known.heard(answers.servers.get(identity))
        apps = [
            _of_server(known, identity in askable, answers.servers.get(identity))
            for identity, known in self._memory.servers.items()
        ]
        app = min(apps, key=_worst_first) if apps else self._without_server(processes)
        self._memory.was_up |= app.state == "up"
        return replace(
            app,
            servers=running,
            processes=[process for server in askable.values() for process in server.family],
            owes_work=answers.owe_work,
        )

    def _forget_ended(
        self, askable: dict[Hashable, RunningServer], processes: Sequence[Process], usage: Usage
    ) -> None:
        """A server that has ended was not the app, if the workload evidently goes on without it:
        another of its kind runs, or another program has the GPU or listens on TCP."""
        running = {process.identity for process in processes}
        unreadable = {process.pid for process in processes if not process.readable}
        names = {server.kind.name for server in askable.values()}
        on_gpu = {each.process.identity for each in usage.workload if each.may_have_gpu}
        for identity, old in list(self._memory.servers.items()):
            if identity in askable:
                continue
            others = [process.pid for process in processes if process.identity not in old.family]
            # It may also still run, as another user whose processes we may not read.
            is_hidden = identity in running or old.pid in unreadable
            if is_hidden or old.name in names or on_gpu - old.family or sockets.first_of(others):
                del self._memory.servers[identity]

    def _without_server(self, processes: Sequence[Process]) -> App:
        """That a program listens is only a guess that it is the app, so it is used only once."""
        if self._app_url == "auto" and not self._memory.was_up:
            if not sockets.first_of(process.pid for process in processes):
                text = "no program of the workload listens on TCP"
                return App("no_listener", Answer("silent", text))
            self._memory.was_up = True
        return App()


def _of_server(server: RememberedServer, is_running: bool, answer: Answer | None) -> App:
    if not is_running:
        return App("gone", Answer("silent", f"{server.label} has ended", server.url), server.name)
    answer = answer and answer.unless_silent_for(SERVER_LATE_SECONDS)
    if not server.was_up:
        return App(
            "loading", answer or Answer("silent", f"{server.label} has started"), server.name
        )
    # With no answer, it has not been asked since the sidecar restarted.
    return App(answer.outcome if answer else "up", answer, server.name)


def _worst_first(app: App) -> tuple[bool, int]:
    """A server that has not been asked comes first, since it may turn out to be the worst."""
    return app.answer is not None, _WORST_FIRST.index(app.state)
