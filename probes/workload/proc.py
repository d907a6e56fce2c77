"""Reads /proc, where psutil cannot do the job or is too slow to run every few seconds.

In CPU time, psutil takes 67 ms to list 290 processes and `stats` takes 9; for the mappings of a
process as large as torch it takes 110 ms and `mappings` takes 3. It lists no open device, and it
cannot tell an environment that setproctitle has wiped from an empty one.
"""

import contextlib
import ctypes
import os
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple, TypeVar

import psutil

from probes.context import gpu_variables

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_PR_SET_DUMPABLE = 4
_libc = ctypes.CDLL(None)

Value = TypeVar("Value")


class Stat(NamedTuple):
    pid: int
    name: str
    parent: int
    session: int
    cpu_seconds: float
    resident_pages: int
    size: int
    """Of its address space, so it changes with any mapping. 0 for a kernel thread."""
    program: tuple[bytes, ...]
    """When it started, and where its code and its environment lie. It changes at each exec."""
    main_thread_gone: bool
    """Its other threads run on, and /proc shows nothing of them."""


def stats() -> dict[int, Stat]:
    """Every process, in one pass."""
    found = {}
    for pid in psutil.pids():
        with contextlib.suppress(OSError, IndexError):  # it has gone
            found[pid] = stat(pid)
    return found


def stat(pid: int) -> Stat:
    head, _, tail = _read(pid, "stat").rpartition(b")")
    fields = tail.split()  # from the third that proc_pid_stat(5) lists
    return Stat(
        pid=pid,
        name=os.fsdecode(head.partition(b"(")[2]),
        parent=int(fields[1]),
        session=int(fields[3]),
        cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS_A_SECOND,
        resident_pages=int(fields[21]),
        size=int(fields[20]),
        program=(fields[19], fields[23], fields[47], fields[48]),
        main_thread_gone=fields[0] == b"Z" and int(fields[17]) > 1,
    )


def as_owner(pid: int, read: Callable[[], Value]) -> Value:
    """Call `read`. If that is refused and we are root, call it again as the process's own user.

    With Docker's default capabilities, root may not read another user's maps, environ, fd or cwd.
    But it may take on that user's file system ids, and those apply to this thread alone.
    """
    try:
        return read()
    except PermissionError:
        if os.geteuid() != 0:
            raise
    uid, gid = owner(pid)
    _libc.setfsgid(gid)
    _libc.setfsuid(uid)
    try:
        return read()
    finally:
        _libc.setfsuid(0)
        _libc.setfsgid(os.getegid())
        _libc.prctl(_PR_SET_DUMPABLE, 1)  # a change of ids has made our own /proc files private


def owner(pid: int) -> tuple[int, int]:
    """Its user and group ids."""
    try:
        process = psutil.Process(pid)
        return process.uids().effective, process.gids().effective
    except psutil.NoSuchProcess:
        raise ProcessLookupError(pid) from None
    except psutil.AccessDenied:
        raise PermissionError(pid) from None


def library_code(pid: int) -> bytes:
    """How much it has mapped to execute. Unlike `maps`, this takes no longer for a big process."""
    return _read(pid, "status").partition(b"VmLib:")[2].partition(b"\n")[0]


def mappings(pid: int) -> bytes:
    return _read(pid, "maps")


def arguments(pid: int) -> tuple[str, ...]:
    return tuple(os.fsdecode(_read(pid, "cmdline")).rstrip("\0").split("\0"))


def mount_namespace(pid: int) -> str:
    return os.readlink(f"/proc/{pid}/ns/mnt")


def working_directory(pid: int) -> str:
    return os.readlink(f"/proc/{pid}/cwd")


def environment(pid: int) -> dict[str, str] | None:
    """The variables that it started with, or None if they have been wiped."""
    block = _read(pid, "environ")
    if not block:  # it also reads as empty in mid-exec and mid-exit
        _, code, start, end = stat(pid).program
        return {} if code != b"0" and start == end != b"0" else None
    entries = [entry.partition("=") for entry in os.fsdecode(block).split("\0")[:-1]]
    if not (entries and all(equals for _, equals, _ in entries)):
        return None
    return {name: value for name, _, value in entries}


def variables(pid: int) -> Mapping[str, str] | None:
    """Those of its variables that concern the GPU."""
    everything = environment(pid)
    return None if everything is None else gpu_variables(everything)


def first_open(pid: int, wanted: Container[str]) -> str | None:
    """The first of these paths or sockets that it has open.

    It follows no link, so a dead network mount cannot block it.
    """

    def search() -> str | None:
        with os.scandir(f"/proc/{pid}/fd") as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # closed since it was listed
                    if (path := os.readlink(entry.path).removesuffix(" (deleted)")) in wanted:
                        return path
        return None

    return as_owner(pid, search)


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()
