"""What a process's command line says about it."""

import os
import re
from collections.abc import Sequence
from typing import Literal

# These start the real program and wait. Their own environment says nothing about what it got.
_LAUNCHERS = re.compile(
    r"(?:ba|da|a|z|k)?sh|busybox|tini(?:-static)?|dumb-init|catatonit|supervisord|s6-\S+"
    r"|runsv\w*|timeout|uv|poetry|su|sudo|runuser"
)
_LOGINS = re.compile(r"sshd(?:-session)?|dropbear|tailscaled")
_PYTHON = re.compile(r"python[\d.]*t?")
_PYTHON_OPTIONS = re.compile(r"-([a-zA-Z]*?)(?:([cmWX])(.*))?", re.DOTALL)
_PROBE_NAMES = ("rocready-probe", "rocminfo")
# For the moment before a probe has set its title.
_PROBE_SCRIPTS = ("/probes/workers/main.py", "/probes/children/trampoline.py")

Role = Literal["program", "launcher", "login", "rocready", "probe"]
"""A `login` lets people in, as sshd does.
A `probe` is a child that a `rocready` starts to test the GPU."""


def role(name: str, argv: Sequence[str]) -> Role:
    program = os.path.basename("".join(without_python(argv)[:1]))
    if {name, program} & {"rocready", "rocready.py"}:
        return "rocready"
    if name in _PROBE_NAMES or any(word.endswith(_PROBE_SCRIPTS) for word in argv[:4]):
        return "probe"
    if _LOGINS.fullmatch(name):
        return "login"
    if any(_LAUNCHERS.fullmatch(os.path.basename(word)) for word in (name, *argv[:1])):
        return "launcher"
    return "program"


def without_python(argv: Sequence[str]) -> tuple[str, ...]:
    """From the script or module on: `python -u -m app --port 80` gives `app --port 80`."""
    return _split_python(argv)[1]


def isolation_flag(argv: Sequence[str]) -> str | None:
    """`-I` or `-E`, if this is Python and the flag is its own and not its script's."""
    if "rocready" in map(os.path.basename, argv[1:3]):
        return None  # a `run` inside a `run`, which is about to become CMD
    flag = re.search("[IE]", _split_python(argv)[0])
    return f"-{flag[0]}" if flag else None


def _split_python(argv: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """The letters of Python's own flags, and the words after them."""
    if not argv or not _PYTHON.fullmatch(os.path.basename(argv[0])):
        return "", tuple(argv)
    letters, words = "", iter(argv[1:])
    for word in words:
        options = _PYTHON_OPTIONS.fullmatch(word)
        if not options or word == "-":
            return letters, (word, *words)
        letters += options[1]
        value = options[3] or (next(words, "") if options[2] else "")
        if options[2] in ("c", "m"):
            return letters, (value if options[2] == "m" else "-c", *words)
    return letters, ()
