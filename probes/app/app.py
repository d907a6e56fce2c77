"""The app as the checks see it, and what is remembered of it from scan to scan."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from probes.results import NO_APP, AppState, Finding
from probes.servers.caller import Answer
from probes.servers.finder import RunningServer
from probes.workload.processes import Process


@dataclass(frozen=True)
class App:
    state: AppState = "absent"
    answer: Answer | None = field(default_factory=lambda: Answer("silent", "no known server runs"))
    """What shows that state. None until the app has been asked: the state then means nothing."""
    answered_by: str | None = None
    """The name of the known server whose answer that is."""
    servers: Sequence[RunningServer] = ()
    """The known servers that are the app, or are behind it. Others are never asked or judged."""
    processes: Sequence[Process] = ()
    """Those that listen on its port, and its servers with their children."""
    owes_work: bool = False
    """It has work in hand or leaves a request unanswered, so it ought to show progress."""
    findings: tuple[Finding, ...] = ()
    """What is wrong with its address, such as `ipv4_only`."""

    @property
    def exists(self) -> bool:
        return self.state not in NO_APP


@dataclass
class RememberedServer:
    """One of the app's servers. It is remembered after it has ended, until another replaces it."""

    name: str
    pid: int
    label: str
    was_up: bool = False
    url: str | None = None
    family: frozenset[Hashable] = frozenset()
    """The identities of its processes. If some outlive it, the workload has not moved on."""

    @classmethod
    def of(cls, server: RunningServer) -> "RememberedServer":
        return cls(server.kind.name, server.process.pid, server.label)

    def heard(self, answer: Answer | None) -> None:
        if answer:
            self.was_up |= answer.outcome == "up"
            self.url = answer.url or self.url


@dataclass
class AppMemory:
    """Under `run` it outlives the sidecar."""

    servers: dict[Hashable, RememberedServer] = field(default_factory=dict)
    """By the identity of each one's process."""
    was_up: bool = False
    """APP_URL has been up. With `auto`: some program of the workload has listened."""
    saw_lower_status: bool = False
    """`GET /` has had a status below 500, so a 500 is not how this app always answers it."""
