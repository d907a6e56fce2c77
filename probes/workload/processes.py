"""Finds the workload's processes, and the variables and libraries that each really got."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from probes.children.runner import Runner
from probes.results import printable
from probes.workload import command_line, libraries, proc
from probes.workload.command_line import Role
from probes.workload.proc import Stat

Tie = Literal["descendant", "session", "none", "login", "other_rocready"]
"""How a process is related to this sidecar:

descendant      it descends from us or from CMD
session         it only shares our session, because one script started both
none            neither
login           it is sshd or the like, or was started by someone who logged in
other_rocready  it descends from another rocready
"""


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    variables: Mapping[str, str] | None = None
    """Its GPU-related variables, or None if they cannot be known."""
    libraries: Mapping[str, str] = field(default_factory=dict)
    comgr_is_linked: bool = False
    """Another of its libraries needs comgr, so comgr is loaded whether or not it has a GPU."""
    readable: bool = True
    words: tuple[str, ...] = field(default=(), repr=False)
    """Its command line, less any `python` and Python's flags. It may hold secrets."""
    isolation_flag: str | None = None
    launcher: bool = False
    """A shell or an init, which only starts other programs."""
    command: bool = False
    """CMD itself, or what CMD's launchers started."""
    tie: Tie = "descendant"
    parent: int = 0
    program: Hashable = None
    """Changes at each exec."""
    cpu_seconds: float = 0
    resident_pages: int = 0

    @property
    def label(self) -> str:
        return f"{self.name} (pid {self.pid})"

    @property
    def identity(self) -> Hashable:
        """Unlike the pid, it is new after an exec and is never used twice."""
        return self.pid, self.program

    @property
    def kind(self) -> Hashable:
        """Without its id or name: a workload that starts a process for each job has one kind."""
        variables = None if self.variables is None else tuple(self.variables.items())
        return variables, tuple(self.libraries.values()), self.isolation_flag, self.command

    @property
    def has_runtime(self) -> bool:
        """Whether it has loaded ROCm's runtime. That does not mean that it has a GPU."""
        return "libamdhip64" in self.libraries or "libhsa-runtime64" in self.libraries


class _Facts(NamedTuple):
    """What is slow to read, and holds until the process execs or loads a library."""

    stat: Stat
    library_code: bytes = b""
    role: Role = "program"
    words: tuple[str, ...] = ()
    isolation_flag: str | None = None
    libraries: Mapping[str, str] | None = None
    """None if they may not be read."""
    comgr_is_linked: bool = False
    variables: Mapping[str, str] | None = None
    elsewhere: bool = False
    """It has gone, or is in another container, whose paths mean nothing here."""


class _Place(NamedTuple):
    """What a process inherits from its parent."""

    tie: Tie = "none"
    command: bool = False

    def below(self, role: Role) -> "_Place":
        """For the children of a process that has this place. Each one's session is its own."""
        tie = "none" if self.tie == "session" else self.tie
        return _Place(tie, self.command and role == "launcher")


class Scanner:
    """One pass over /proc for each scan. It reads more only of the processes that have changed."""

    def __init__(self) -> None:
        self._facts: dict[int, _Facts] = {}

    def scan(self, command_pid: int | None) -> list[Process]:
        """CMD first, then what it launched, then any other process with the runtime mapped."""
        return [p for p in self.everything(command_pid) if p.command or p.has_runtime]

    def everything(self, command_pid: int | None) -> list[Process]:
        """Each process of this container, but for rocready's own and their probes.

        CMD and what it launched come first, and every parent comes before its children.
        `command_pid` is None unless this is `run`'s sidecar, and 0 until CMD has started.
        """
        namespace, stats = proc.mount_namespace(os.getpid()), proc.stats()
        self._facts = {p: _facts(stat, self._facts.get(p), namespace) for p, stat in stats.items()}
        return sorted(self._walk(stats, command_pid), key=lambda process: not process.command)

    def _walk(self, stats: Mapping[int, Stat], command_pid: int | None) -> Iterator[Process]:
        """Down the tree, each parent before its children."""
        ourselves = {os.getpid(), os.getpid() if command_pid is None else os.getppid()}
        sessions = {stats[pid].session for pid in ourselves if pid in stats}
        children = defaultdict(list)
        for stat in stats.values():
            children[stat.parent if stat.parent in stats else 0].append(stat)
        stack = [(stat, _Place()) for stat in reversed(children[0])]
        while stack:
            stat, place = stack.pop()
            facts, is_command = self._facts[stat.pid], stat.pid == command_pid
            if stat.pid in ourselves:
                place = _Place("descendant")
            elif facts.role == "rocready" and not is_command:
                place = _Place("other_rocready")
            elif not is_command and _is_probe(stat, facts, place, self._facts.get(stat.parent)):
                continue
            else:
                if facts.role == "login" and place.tie != "other_rocready":
                    place = _Place("login")
                elif is_command:
                    place = _Place("descendant", command=True)
                elif place.tie == "none" and stat.session in sessions:
                    place = place._replace(tie="session")
                if not facts.elsewhere:
                    yield _describe(stat, self._with_parents_variables(facts), place)
                place = place.below(facts.role)
            stack += [(child, place) for child in reversed(children[stat.pid])]

    def _with_parents_variables(self, facts: _Facts) -> _Facts:
        """gunicorn's workers have wiped their variables before we first see them. A fork has its
        code and its environment at the same addresses as its parent."""
        parent = self._facts.get(facts.stat.parent)
        if facts.variables is None and parent and parent.stat.program[1:] == facts.stat.program[1:]:
            return facts._replace(variables=parent.variables)
        return facts


def _is_probe(stat: Stat, facts: _Facts, place: _Place, parent: _Facts | None) -> bool:
    """Of any rocready, so that a `rocready check` in a terminal is not taken for the workload."""
    if facts.role == "probe" and not place.command:
        return True
    if place.tie == "other_rocready" and parent and parent.role == "rocready":
        return stat.session == stat.pid  # a probe has a session of its own, and CMD has not
    try:
        return Runner.started(stat.pid)
    except ProcessLookupError:
        return True  # it may have been, and is no part of the workload now


def _describe(stat: Stat, facts: _Facts, place: _Place) -> Process:
    return Process(
        pid=stat.pid,
        name=printable(_short_name(stat)),
        variables=facts.variables,
        libraries=facts.libraries or {},
        comgr_is_linked=facts.comgr_is_linked,
        readable=facts.libraries is not None,
        words=facts.words,
        isolation_flag=facts.isolation_flag,
        launcher=facts.role == "launcher",
        command=place.command,
        tie=place.tie,
        parent=stat.parent,
        program=stat.program,
        cpu_seconds=stat.cpu_seconds,
        resident_pages=stat.resident_pages,
    )


def _facts(stat: Stat, earlier: _Facts | None, namespace: str) -> _Facts:
    if not stat.size:  # a kernel thread, or a process that has ended
        return _Facts(stat, elsewhere=not stat.main_thread_gone)
    if earlier and earlier.stat.program != stat.program:
        earlier = None
    try:
        if earlier and _still_hold(earlier, stat):
            return earlier._replace(stat=stat)
        facts = _read(stat, namespace)
    except OSError as error:
        gone = isinstance(error, FileNotFoundError | ProcessLookupError)
        return _Facts(stat._replace(size=0), elsewhere=gone)  # no size, so it is read again
    # setproctitle wipes a process's environment block, so keep what was seen before it did.
    if earlier and facts.variables is None:
        return facts._replace(variables=earlier.variables)
    return facts


def _still_hold(facts: _Facts, stat: Stat) -> bool:
    if facts.stat.name != stat.name:
        return False
    if facts.stat.size == stat.size:
        return True
    return bool(facts.library_code) and facts.library_code == proc.library_code(stat.pid)


def _read(stat: Stat, namespace: str) -> _Facts:
    pid = stat.pid
    # Before the rest, so that a library which is loaded meanwhile shows as a change next time.
    code, argv = proc.library_code(pid), proc.arguments(pid)
    role, words = command_line.role(_short_name(stat), argv), command_line.without_python(argv)
    facts = _Facts(stat, code, role, words, command_line.isolation_flag(argv))
    try:
        if proc.as_owner(pid, lambda: proc.mount_namespace(pid)) != namespace:
            return facts._replace(elsewhere=True)
        maps, variables = proc.as_owner(pid, lambda: (proc.mappings(pid), proc.variables(pid)))
    except PermissionError:
        return facts
    files = libraries.code_files(maps)
    loaded = libraries.gpu_libraries(files)
    linked = libraries.COMGR in loaded and any(map(libraries.may_link_to_comgr, files))
    return facts._replace(libraries=loaded, comgr_is_linked=linked, variables=variables)


def _short_name(stat: Stat) -> str:
    """A title can hold arguments, and those can hold a secret."""
    return stat.name.partition(" ")[0].rstrip(":")
