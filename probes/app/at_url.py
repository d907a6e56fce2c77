"""The app that APP_URL names: whom to ask about it, and what state the answer shows."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit

from probes import urls
from probes.app import request
from probes.app.app import App, AppMemory
from probes.app.behind import server_on_port, servers_behind, sockets_of
from probes.app.port import Listening, Port
from probes.context import Choices
from probes.results import AppState, Finding, found
from probes.servers.asking import SERVER_LATE_SECONDS, Answers
from probes.servers.caller import LATE_SECONDS, Answer, Caller
from probes.servers.finder import RunningServer
from probes.workload import sockets
from probes.workload.gpu_access import Usage
from probes.workload.processes import Process

_NO_IPV6 = found(
    "warn",
    "ipv4_only",
    "this container has no IPv6 loopback, so localhost is asked in place of [::1]",
    fault="config",
    fix="Nothing, if this is a local test. On SaladCloud the gateway connects by IPv6, so the app "
    "must listen on [::].",
)


class AppAtUrl:
    def __init__(self, choices: Choices, memory: AppMemory) -> None:
        self._choices, self._memory = choices, memory
        url = urlsplit(choices.app_url or "")
        self._warnings: tuple[Finding, ...] = ()
        if url.hostname == "::1" and not sockets.has_ipv6_loopback():
            self._warnings = (_NO_IPV6,)
            url = url._replace(netloc=url.netloc.replace("[::1]", "localhost"))
        self._url, self._port = url, Port(*urls.address(url))
        self._caller: Caller | None = Caller(choices.stall_timeout)
        """None while a known server on the URL's port is asked at its own health path instead."""

    def ask(self, now: float) -> Answer | None:
        """Returns the URL's latest answer."""
        if self._caller is None:
            return None
        headers, saw_lower_status = self._choices.app_headers, self._memory.saw_lower_status
        question = partial(request.ask, self._url, headers, saw_lower_status)
        self._caller.ask(question, request.shown(self._url), now)
        answer = self._caller.answer(now)
        self._memory.saw_lower_status |= answer is not None and (answer.status or 500) < 500
        return answer

    def look(
        self,
        processes: Sequence[Process],
        usage: Usage,
        running: Sequence[RunningServer],
        answers: Answers,
    ) -> App:
        port, listening = self._port.number, self._port.listening(processes)
        servers = servers_behind(running, port, listening, self._memory)
        askable = [server for server in servers if server.can_be_asked]
        for server in askable:
            self._memory.servers[server.process.identity].heard(answers.of(server))
        on_port = server_on_port(askable, port, listening, answers)
        answer = self._answer(on_port, answers)
        # /ready first opens only when the servers have been asked too: they may be on the CPU.
        if not self._memory.was_up and not all(map(answers.of, askable)):
            answer = None
        state = self._state(answer, askable)
        self._memory.was_up |= state == "up"
        findings = self._warnings
        if state != "loading":  # its script may be waiting to start socat in front of the server
            findings += self._ipv4_only(answer, listening, servers)
        own = {each.process.pid: each.process for each in listening}
        own |= {process.pid: process for server in servers for process in server.family}
        return App(
            state,
            answer,
            answered_by=on_port.kind.name if on_port else None,
            servers=servers,
            processes=list(own.values()),
            owes_work=answers.owe_work or bool(answer and answer.waited >= LATE_SECONDS),
            findings=findings,
        )

    def _answer(self, on_port: RunningServer | None, answers: Answers) -> Answer | None:
        """With no health path from the user, a known server is asked at its own: it accepts
        connections and answers `GET /` while it loads, and after its engine has died."""
        has_path = request.has_health_path(self._url)
        if on_port and not has_path:
            self._caller = None
            answer, silent_after = answers.of(on_port), SERVER_LATE_SECONDS
        else:
            self._caller = self._caller or Caller(self._choices.stall_timeout)
            answer, silent_after = answers.url, LATE_SECONDS
        if answer and answer.outcome == "up" and not has_path and self._url.scheme != "tcp":
            silent_after = self._choices.stall_timeout  # a blocking handler answers between jobs
        return answer and answer.unless_silent_for(silent_after)

    def _state(self, answer: Answer | None, servers: Sequence[RunningServer]) -> AppState:
        if answer and answer.outcome == "up":
            return "up"
        if not all(self._memory.servers[each.process.identity].was_up for each in servers):
            return "loading"
        if answer and (self._memory.was_up or request.is_apps_own_error(answer)):
            return answer.outcome
        return "starting"

    def _ipv4_only(
        self,
        answer: Answer | None,
        listening: Sequence[Listening],
        servers: Sequence[RunningServer],
    ) -> tuple[Finding, ...]:
        """The finding, if [::1] refuses while the workload listens on that port by IPv4."""
        if self._url.hostname != "::1" or answer is None or answer.outcome != "broken":
            return ()
        if {each.listener.address.version for each in listening} != {4}:
            return ()
        process, listener, _ = listening[0]
        evidence = f"{process.label} listens on {listener.address}:{listener.port}, by IPv4 only"
        kind = next((each.kind for each in servers if sockets_of(each, listening)), None)
        fix = f"Start {kind.name} with {kind.ipv6_option}." if kind else ""
        return (found("fail", "ipv4_only", evidence, answer.text, fix=fix),)
