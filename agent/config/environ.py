"""The container's environment, which children and the workload get unchanged."""

import os
import re

_READ_BY_US = re.compile(r"ROCREADY_.*|.*_PROXY|PATH|HOME|TERM|NO_COLOR", re.IGNORECASE)


def hide_workload_variables() -> None:
    """Keep the workload's variables from configuring the Python libraries that we use.

    FastAPI, for one, cannot be imported with OTEL_PROPAGATORS=b3, which is meant for the workload's
    own OpenTelemetry. Only `os.environ` is replaced. `os.environb`, C libraries such as OpenSSL,
    and every child still see the whole environment.
    """
    ours = {name: value for name, value in os.environ.items() if _READ_BY_US.fullmatch(name)}
    os.environ = ours  # type: ignore[assignment]  # noqa: B003


def original_environment() -> dict[str, str]:
    """The environment as it came. In the C locale, Python adds LC_CTYPE to its own copy."""
    try:
        with open("/proc/self/environ", "rb") as file:
            block = _with_whole_tunables(file.read())
    except OSError:
        block = b"\0".join(map(b"=".join, os.environb.items()))
    entries = (os.fsdecode(entry).partition("=") for entry in block.split(b"\0"))
    env: dict[str, str] = {}
    for name, equals, value in entries:
        if name and equals:
            env.setdefault(name, value)
    return env


def _with_whole_tunables(block: bytes) -> bytes:
    """glibc 2.36, for one, turns GLIBC_TUNABLES=a=1:b=2 into two entries of the block, by writing a
    NUL over the colon. It keeps a whole copy, which is what `os.environb` has."""
    entry = b"GLIBC_TUNABLES=" + os.environb.get(b"GLIBC_TUNABLES", b"")
    return re.sub(re.escape(entry).replace(b":", b"[:\0]"), lambda _: entry, block)
