"""Confines this process, then becomes the child. Usage: trampoline LIFELINE ANSWER PROGRAM ARG...

A separate program, because running code between fork and exec is unsafe beside threads. It imports
only C modules: its start-up time is added to every child's.
"""

import _signal  # type: ignore[import-not-found]
import fcntl
import posix
import resource
import sys

F_SETSIG = 10


def forbid_core_dumps() -> None:
    """WSL pipes dumps to Windows, secrets and all. For a pipe, only a limit of 1 means "none"."""
    try:
        with open("/proc/sys/kernel/core_pattern", "rb") as pattern:
            limit = int(pattern.read(1) == b"|")
        resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))
    except (OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def given_environment() -> dict[bytes, bytes]:
    """In the C locale Python sets LC_CTYPE, so that one is taken from /proc. The others are not,
    since there glibc may have cut GLIBC_TUNABLES at its colons."""
    env = {name: value for name, value in posix.environ.items() if name != b"LC_CTYPE"}
    with open("/proc/self/environ", "rb") as block:
        entries = [entry.partition(b"=") for entry in block.read().split(b"\0")]
    return env | {name: value for name, _, value in entries if name == b"LC_CTYPE"}


def main(lifeline: int, answer: int, argv: list[str]) -> None:
    forbid_core_dumps()
    try:  # noqa: SIM105
        posix.write(posix.open("/proc/self/oom_score_adj", posix.O_WRONLY), b"1000")
    except OSError:
        pass  # a read-only /proc is no reason not to check the GPU

    # When our parent dies, its end of this pipe closes, and the kernel kills our whole group.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -posix.getpid())
    fcntl.fcntl(lifeline, F_SETSIG, _signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, posix.O_ASYNC | posix.O_NONBLOCK)
    try:
        posix.read(lifeline, 1)
        return  # the parent has died already
    except BlockingIOError:
        pass

    # Python ignores these two signals, and the child would inherit that.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    env = given_environment()
    try:
        posix.execve(argv[0], argv, env)
    except OSError as error:
        posix.write(answer, b'["progress", {"exec_errno": %d}]\n' % (error.errno or 0))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    sys.exit(127)
