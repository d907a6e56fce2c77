"""What passes between `run`'s supervisor and its sidecar.

A socket carries the sidecar's messages to the supervisor, and closes when the supervisor is gone.
Memory files hold the supervisor's status, CMD's command line and latest output, and whatever a
restarted sidecar needs from the last one.
"""

import contextlib
import json
import os
import struct
from binascii import crc32
from collections.abc import Sequence
from typing import NamedTuple

from agent.supervisor.ring import Ring
from probes.children.memory_file import memory_file

SIDECAR_COMMAND = "run-sidecar"
PUSH_FAILURE_COMMAND = "push-failure"
EXPLAIN_OUTPUT_COMMAND = "explain-output"

# The sidecar's messages. Each is one of these words, and then any arguments.
CONFIGURED = b"configured"
"""The settings are valid. Its argument is the seconds to wait for TRUSTED, or 0 for no limit."""
TRUSTED = b"trusted"
"""CMD may start."""
FAULT = b"fault"
"""Stop CMD. Its arguments are the `Stop.reason`, and the most seconds to go on answering probes:
for example, `fault wrong_result 300`."""
RELEASED = b"released"
"""After a FAULT: `run` may exit as soon as the workload is gone."""

# What is kept in `SharedMemory`. Each topic has one writer.
TOPICS = range(12)
ARGV, STATUS, STATE, ROUNDS, WATCH, PUSH, SCRATCH, OOM_KILLS, ASKED_TO_MOVE = TOPICS[:9]
PROGRESS, SEARCHES, LAST_WORDS = TOPICS[9:]
_HEADER = struct.Struct("3Q")  # version, length, checksum


class Status(NamedTuple):
    """What the supervisor knows. Only it writes this."""

    command_pid: int = 0
    """0 until CMD has started."""
    asked_to_stop: bool = False
    stopped_for_fault: bool = False
    code_for_fault: int = 0
    """Unless it is 0, `run` exits with this whatever CMD's code is."""
    gave_up: bool = False
    """START_TIMEOUT has run out."""
    code: int | None = None
    """Once CMD has ended, or will never start: as a shell gives it, 128+n for a signal."""
    ending: str = ""
    """The same in words, such as "python3 died of signal 9"."""
    sidecars_killed: int = 0
    """How many sidecars a SIGKILL from outside has ended."""

    @property
    def exit_code(self) -> int:
        """The exit code of `run`. It is never 0 after a fault."""
        return self.code_for_fault or self.code or int(self.stopped_for_fault)

    @property
    def is_ending(self) -> bool:
        """CMD has ended, is being stopped, or will never start."""
        return self.asked_to_stop or self.stopped_for_fault or self.code is not None

    @property
    def failed(self) -> bool:
        """`run` ends in an error, which no stop signal explains."""
        return self.stopped_for_fault or bool(self.code and not self.asked_to_stop)

    @property
    def failed_unasked(self) -> bool:
        """CMD ran, and ended in an error though nobody stopped it. HOLD applies to this."""
        stopped = self.asked_to_stop or self.stopped_for_fault
        return bool(self.command_pid and self.code) and not stopped


class SharedMemory:
    """The latest record of each topic. Separate files keep each one under `ulimit -f`."""

    def __init__(self, descriptors: Sequence[int] = ()) -> None:
        self.descriptors = descriptors or [memory_file() for _ in range(2 * len(TOPICS) + 1)]
        self.ring_file = self.descriptors[-1]
        self._versions: dict[int, int] = {}

    def output(self) -> Ring | None:
        """CMD's latest output, or None if it does not pass through the supervisor."""
        return Ring(self.ring_file) if os.fstat(self.ring_file).st_size else None

    def argv(self) -> list[str]:
        """CMD's command line. It may hold secrets, so it is on no command line of ours."""
        return os.fsdecode(self.load(ARGV)).split("\0")

    def save_argv(self, argv: Sequence[str]) -> None:
        self.save(ARGV, os.fsencode("\0".join(argv)))

    def status(self) -> Status:
        return Status(*json.loads(self.load(STATUS) or b"[]"))

    def save_status(self, status: Status) -> None:
        self.save(STATUS, json.dumps(status).encode())

    def save(self, topic: int, data: bytes) -> None:
        """A topic's two files take turns, so an interrupted write leaves the older record."""
        if topic not in self._versions:
            self.load(topic)
        version = self._versions[topic] + 1
        record = _HEADER.pack(version, len(data), crc32(data)) + data
        with contextlib.suppress(OSError):  # out of memory, or over `ulimit -f`: the old one stays
            if os.pwrite(self.descriptors[2 * topic + version % 2], record, 0) == len(record):
                self._versions[topic] = version

    def load(self, topic: int) -> bytes:
        intact = [(0, b"")]
        for descriptor in self.descriptors[2 * topic : 2 * topic + 2]:
            header = os.pread(descriptor, _HEADER.size, 0).ljust(_HEADER.size, b"\0")
            version, length, checksum = _HEADER.unpack(header)
            data = os.pread(descriptor, length, _HEADER.size)
            if crc32(data) == checksum:
                intact.append((version, data))
        self._versions[topic], newest = max(intact)
        return newest
