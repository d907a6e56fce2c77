"""A thread that copies from a pipe to one of the container's streams, and into the ring.

It reads again only once it has written, so a slow reader slows CMD as it would without us. Each
stream has its own thread, so a stream that is full holds up neither the other nor any signal.
"""

import contextlib
import mmap
import os
import select
import signal
import threading
from collections import deque

from agent import logs
from agent.supervisor.ring import Ring

_PIPE_BYTES = 64 << 10
_LARGEST_PIPE = 1 << 20  # CMD may enlarge its pipe up to this
_WRITE, _CLOSE = b"w", b"c"  # why the thread is woken


class Copier:
    def __init__(self, stream: int, ring: Ring, log: logs.Log) -> None:
        """Raises RuntimeError if the limit on processes leaves no room for the thread."""
        self._stream, self._ring, self._log = stream, ring, log
        self._from_command, self.command_end = _pipe()
        # Opening /dev/stdout reopens the pipe, which would fail once CMD has changed user. This
        # exposes nothing: the only path to a pipe is /proc/PID/fd of a process that has it open.
        os.fchmod(self.command_end, 0o666)
        self._from_log, self.log_end = _pipe()
        """For our own log lines. They go between CMD's writes, and not into the ring."""
        self._woken, self._wake = _pipe()
        self._reading = threading.Lock()
        self._command_buffer, self._own_buffer = _buffer(_LARGEST_PIPE), _buffer(_PIPE_BYTES)
        self._unwritten: deque[bytes] = deque()
        """What has been read from CMD, and is in the ring, but not yet in the stream."""
        self._line_is_open = False
        """CMD's last write did not end its line, so a line of ours must begin with a break."""
        self._warned = self._reader_is_gone = False
        self._bytes_read = self._bytes_written = self._bytes_due = 0
        self._thread = threading.Thread(target=self._copy, name="copier", daemon=True)
        self._thread.start()

    def catch_up(self) -> None:
        """Put all that CMD has written into the ring, even while the stream is full."""
        self._read_command(_LARGEST_PIPE)
        self._bytes_due = self._bytes_read
        os.write(self._wake, _WRITE)

    @property
    def is_behind(self) -> bool:
        """The stream has yet to take some of what CMD wrote before the last `catch_up`."""
        return self._bytes_written < self._bytes_due and not self._reader_is_gone

    def close(self) -> None:
        """Write the last log lines, unless the stream stays full."""
        os.close(self.command_end)
        os.write(self._wake, _CLOSE)
        self._thread.join(logs.FLUSH_SECONDS)
        if not self._thread.is_alive() and not self._reader_is_gone:
            self._hand_over_to_cat()

    def _copy(self) -> None:
        poll = select.poll()
        for source in (self._from_command, self._from_log, self._woken):
            poll.register(source, select.POLLIN)
        poll.register(self._stream, 0)  # reports only that its reader has gone
        with contextlib.suppress(ConnectionError):
            while self._stream not in (ready := dict(poll.poll())):
                why = _read(self._woken, self._own_buffer) if self._woken in ready else b""
                is_last_turn = _CLOSE in why
                if self._from_command in ready:
                    self._read_command()
                has_lines = self._from_log in ready or is_last_turn
                our_lines = _read(self._from_log, self._own_buffer) if has_lines else b""
                self._write_command_text()  # first, since our lines may be about it
                if our_lines:
                    self._write(b"\n" + our_lines if self._line_is_open else our_lines)
                    self._line_is_open = False
                if is_last_turn:
                    return
        self._pass_on_the_broken_pipe()

    def _read_command(self, size: int = _PIPE_BYTES) -> None:
        """Empties a pipe of that size, so that no line of ours lands inside one write of CMD's."""
        with self._reading:
            buffer = self._command_buffer[:size]
            if not self._reader_is_gone and (data := _read(self._from_command, buffer)):
                self._ring.write(self._stream, data)
                self._bytes_read += len(data)
                self._unwritten.append(data)

    def _write_command_text(self) -> None:
        while self._unwritten:
            data = self._unwritten.popleft()
            self._write(data)
            self._bytes_written += len(data)
            self._line_is_open = data[-1:] != b"\n"

    def _write(self, data: bytes) -> None:
        try:
            logs.write_all(self._stream, data)
        except ConnectionError:
            raise
        except OSError as error:  # such as a full disk, which is no reason to end the workload
            if not self._warned:
                self._warned = True
                self._log.write("warning", f"some of CMD's output is lost: {error.strerror}")

    def _pass_on_the_broken_pipe(self) -> None:
        """CMD's next write gets SIGPIPE, as it would have from the stream itself."""
        self._read_command()
        with self._reading:
            self._reader_is_gone = True
            os.close(self._from_command)
            os.close(self._from_log)

    def _hand_over_to_cat(self) -> None:
        """Unless we are PID 1, a daemon of CMD's outlives us, and must not get SIGPIPE for that."""
        poll = select.poll()
        poll.register(self._from_command, select.POLLIN)
        is_finished = poll.poll(0) == [(self._from_command, select.POLLHUP)]
        if is_finished or os.getpid() == 1:
            return
        os.set_blocking(self._from_command, True)
        streams = [(self._from_command, 0), (self._stream, 1), (self._stream, 2)]
        with contextlib.suppress(OSError):  # the image has no `cat`
            os.posix_spawnp(
                "cat",
                ["cat"],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for old, new in streams],
                setpgroup=0,
                setsigmask=(),
                setsigdef=[signal.SIGPIPE],
            )


def _pipe() -> tuple[int, int]:
    read, write = os.pipe()
    os.set_blocking(read, False)
    return read, write


def _buffer(size: int) -> memoryview:
    """Its pages cost no memory until they are used."""
    return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE))


def _read(pipe: int, buffer: memoryview) -> bytes:
    """`os.read` would allocate a whole pipe's worth for each short line, and then shrink it. That
    fragments the heap by megabytes."""
    try:
        return bytes(buffer[: os.readv(pipe, [buffer])])
    except BlockingIOError:
        return b""
