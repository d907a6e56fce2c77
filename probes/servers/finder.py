"""Finds the known servers among the workload's processes."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from probes import masking
from probes.servers.kind import ServerKind
from probes.servers.launch import Launch
from probes.servers.table import KINDS
from probes.workload.processes import Process

_ONLY_PRINTS = ("--help", "-h", "--version")
_COMMANDS = [(tuple(command.split()), kind) for kind in KINDS for command in kind.commands]
_PROGRAMS = {command[0] for command, _ in _COMMANDS}


@dataclass(frozen=True)
class RunningServer:
    """One process of a known kind, such as this container's `vllm serve`."""

    kind: ServerKind
    process: Process
    launch: Launch
    children: tuple[Process, ...] = ()
    """All of its descendants."""

    @property
    def label(self) -> str:
        return f"{self.kind.name} (pid {self.process.pid})"

    @property
    def port(self) -> int:
        """Where its command line says that it will listen."""
        given = self.launch.option(*self.kind.port_options) or ""
        return int(given) if given.isdecimal() else self.kind.default_port

    @property
    def family(self) -> tuple[Process, ...]:
        return self.process, *self.children

    @property
    def can_be_asked(self) -> bool:
        return self.process.readable and self.kind.has_http(self.launch)


class Finder:
    """A server is still found after it changes its title. Its children never count as servers, even
    after it dies: Ollama and a llama-server router both start llama-servers of their own."""

    def __init__(self) -> None:
        self._running: dict[Hashable, RunningServer] = {}
        self._children: set[Hashable] = set()

    def find(self, processes: Sequence[Process]) -> list[RunningServer]:
        """Each parent must come before its children."""
        servers: list[RunningServer] = []
        children: set[Hashable] = set()
        families: dict[int, list[Process]] = {}  # by the pid of any member
        for process in processes:
            if process.parent in families or process.identity in self._children:
                children.add(process.identity)
                families[process.pid] = families.get(process.parent, [])
                families[process.pid].append(process)
            elif server := self._running.get(process.identity) or recognise(process):
                servers.append(replace(server, process=process))
                families[process.pid] = []
        self._running = {server.process.identity: server for server in servers}
        self._children = children
        return [replace(server, children=tuple(families[server.process.pid])) for server in servers]


def recognise(process: Process) -> RunningServer | None:
    program = os.path.basename("".join(process.words[:1]))
    if program not in _PROGRAMS:
        return None
    words, launch = (program, *process.words[1:]), Launch.of(process)
    for command, kind in _COMMANDS:
        if words[: len(command)] == command and kind.is_server(launch):
            masking.learn_command(launch.words)  # it may echo a key that only a script gave it
            masking.learn(launch.env)
            return None if launch.has(*_ONLY_PRINTS) else RunningServer(kind, process, launch)
    return None
