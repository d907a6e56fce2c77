"""Asks the app's known servers how they are, and follows their work."""

import contextlib
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlsplit

from probes import http_request
from probes.context import Choices
from probes.servers import address
from probes.servers.caller import LATE_SECONDS, Answer, Caller, error_reply, failed_request
from probes.servers.client import Client
from probes.servers.finder import RunningServer
from probes.servers.follower import Follower
from probes.servers.kind import Model
from probes.servers.work import Record
from probes.workload import sockets

SERVER_LATE_SECONDS = 60.0  # a busy server answers late, and SGLang may take 20 s by design
ONCE_UP_SECONDS = 5.0  # between two questions to a server that is up, since it logs each one
_HEADERS = {"User-Agent": "rocready", "Accept": "*/*"}


@dataclass(frozen=True)
class Answers:
    url: Answer | None = None
    """From APP_URL."""
    servers: Mapping[Hashable, Answer] = field(default_factory=dict)
    """By the identity of each server's process."""
    records: Mapping[Hashable, Record] = field(default_factory=dict)
    """Of the work of each server that has been up, by the same key."""
    just_failed: frozenset[Hashable] = frozenset()
    """The servers whose latest answer was not "up", though a first failure is forgiven. One may
    have replaced the child that listens, which only a scan can find."""

    def of(self, server: RunningServer) -> Answer | None:
        return self.servers.get(server.process.identity)

    @property
    def owe_work(self) -> bool:
        """Whether any server has work in hand, or leaves its health path unanswered."""
        is_late = any(each.waited >= SERVER_LATE_SECONDS for each in self.servers.values())
        return is_late or any(each.has_work_in_hand for each in self.records.values())

    @property
    def gist(self) -> object:
        """A value that changes when the checks should run at once, and not with every counter."""
        records = [(each.awaits_first, each.is_failing) for each in self.records.values()]
        answers = filter(None, (self.url, *self.servers.values()))
        late = [each.waited >= LATE_SECONDS for each in answers]
        return self.url, self.servers, self.just_failed, records, late


@dataclass
class _ServerState:
    """What the Asker keeps for one server."""

    caller: Caller
    ask_at: float = 0
    socket: address.Socket | None = None
    """Where it was last found to listen."""
    follower: Follower | None = None

    def answers_well(self, now: float) -> bool:
        """Its latest answer had no 5xx, not even a forgiven one, and the next is not late."""
        answer = self.caller.answer(now)
        if answer is None or self.caller.just_failed or answer.waited >= SERVER_LATE_SECONDS:
            return False
        return answer.outcome == "up" and answer.status != 503


class Asker:
    """Its requests run in threads, so `ask` never waits long. Times are in seconds awake."""

    def __init__(
        self,
        choices: Choices,
        interval: float,
        env: Mapping[str, str],
        records: Mapping[Hashable, Record] | None,
    ) -> None:
        """`records` are those from before the sidecar restarted, or None if the servers' work is
        not to be followed."""
        self._stall_timeout = choices.stall_timeout
        self._interval, self._env, self._earlier = interval, env, records
        self._sends_canaries = records is not None and choices.mode == "enforce"
        self._have_worked: set[str] = set()
        """The names of the servers that have been seen to compute."""
        self._servers: dict[Hashable, _ServerState] = {}

    def ask(self, servers: Sequence[RunningServer], now: float) -> Answers:
        askable = {server.process.identity: server for server in servers if server.can_be_asked}
        self._servers = {
            key: self._servers.get(key) or _ServerState(Caller(self._stall_timeout))
            for key in askable
        }
        for key, state in self._servers.items():
            self._ask_server(askable[key], state, now)
        answers, records = {}, {}
        for key, state in self._servers.items():
            if answer := state.caller.answer(now):
                answers[key] = answer
            if state.follower:
                record = state.follower.record
                # After a first canary has loaded a model, /ready also waits to hear where it went.
                records[key] = record if answer else replace(record, awaits_first=True)
        failed = (key for key, state in self._servers.items() if state.caller.just_failed)
        return Answers(servers=answers, records=records, just_failed=frozenset(failed))

    def _ask_server(self, server: RunningServer, state: _ServerState, now: float) -> None:
        if not (state.socket and sockets.is_held(*state.socket)):
            state.socket = address.http_socket(server)
        client = self._client(server, state.socket) if state.socket else None
        if client is None:
            closed = Answer("broken", f"{server.label} does not listen on its port")
            state.caller.heard(closed, now)
        elif now >= state.ask_at or not state.answers_well(now):
            self._ask_health(server, state, client, now)
        if self._earlier is not None:
            self._follow(server, state, client, now)

    def _client(self, server: RunningServer, socket: address.Socket) -> Client:
        key = self._env.get(server.kind.key_variable, "").partition(",")[0].strip()
        children = tuple(child.pid for child in server.children)
        return Client(address.base_url(server, socket.listener), key, server.launch, children)

    def _ask_health(
        self, server: RunningServer, state: _ServerState, client: Client, now: float
    ) -> None:
        kind = server.kind
        was_up = bool(state.follower or self._earlier_record(server))
        # With an INTERVAL of 0, a health path that makes a token is asked only until it is up.
        may_use_gpu = self._sends_canaries and bool(self._interval or not state.follower)
        is_canary = kind.health_is_canary and may_use_gpu
        path = kind.health_path if is_canary else kind.quiet_health_path or kind.health_path
        question = partial(_health, server, client, path, is_canary and was_up)
        state.caller.ask(question, client.base_url + path, now)
        state.ask_at = now + max(ONCE_UP_SECONDS, self._interval if is_canary else 0)

    def _earlier_record(self, server: RunningServer) -> Record | None:
        return (self._earlier or {}).get(server.process.identity)

    def _new_follower(self, server: RunningServer, now: float) -> Follower:
        kind = server.kind
        # A canary would load a model into an Ollama that has restarted, though one has worked here.
        needless_load = kind.starts_empty and kind.name in self._have_worked
        sends_canaries = self._sends_canaries and kind.canary is not None and not needless_load
        record = self._earlier_record(server) or Record(now, awaits_first=sends_canaries)
        return Follower(kind, record, self._interval, sends_canaries)

    def _follow(
        self, server: RunningServer, state: _ServerState, client: Client | None, now: float
    ) -> None:
        kind, answer = server.kind, state.caller.answer(now)
        if state.follower is None:
            if not (answer and answer.outcome == "up"):
                return
            state.follower = self._new_follower(server, now)
        follower = state.follower
        if kind.health_is_canary and self._sends_canaries and answer and answer.status:
            follower.heard_health_canary(answer.status < 500, now)
        if client is None or not state.answers_well(now):
            follower.pause(now)
            return
        was_awaited = follower.record.awaits_first
        follower.step(client, now)
        if follower.record.has_worked:
            self._have_worked.add(kind.name)
        if was_awaited and not follower.record.awaits_first and kind.starts_empty:
            state.caller = Caller(self._stall_timeout)  # its answers are from before the load
            self._ask_health(server, state, client, now)


def _health(
    server: RunningServer, client: Client, path: str, may_be_slow: bool, seconds: float
) -> Answer:
    """`may_be_slow` is for a path that answers 503 after 20 s with no token, as SGLang's does. That
    may be a long compile, so the server stays up, and STALL_TIMEOUT decides."""
    url = client.base_url + path
    try:
        reply = http_request.send(
            "GET",
            urlsplit(url),
            _HEADERS,
            deadline=time.monotonic() + seconds,
            verify=False,  # the socket is known to be the server's own
            status_only=True,
        )
    except http_request.ERRORS as error:
        return failed_request(error, f"{server.label} did not answer at {url}", url)
    text = f"{server.label} answered {reply.status} at {url}"
    # A server that wants a key, or whose version lacks this path, is up all the same.
    if reply.status >= 500 and not (may_be_slow and reply.status == 503):
        return error_reply(reply, text, url)
    model: Model = "none"
    with contextlib.suppress(Exception):  # an odd reply only means that the model is not known
        model = server.kind.read_model(replace(client, seconds=seconds))
    return Answer("up", text, url, reply.status, model)
