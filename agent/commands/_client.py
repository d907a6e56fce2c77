"""Fetches the running sidecar's report. A bare socket: exec probes time out after one second."""

import json
import socket
import time
from collections.abc import Mapping
from typing import Any

from agent.config import options

TIMEOUT_SECONDS = 3.0
_MOST_BYTES = 8 << 20


class NoSidecarError(Exception):
    pass


def fetch_status(flags: Mapping[str, str], env: Mapping[str, str]) -> dict[str, Any]:
    address = _address(flags, env)
    try:
        report = json.loads(_get(address, "/status"))
    except ValueError:
        report = None
    if not isinstance(report, dict) or not {"schema_version", "ready", "checks"} <= report.keys():
        raise NoSidecarError("what answers at {} port {} is not rocready".format(*address))
    return report


def is_ready(flags: Mapping[str, str], env: Mapping[str, str]) -> bool:
    return _get(_address(flags, env), "/ready") == b"ok"


def _address(flags: Mapping[str, str], env: Mapping[str, str]) -> tuple[str, int]:
    host = options.read("host", flags, env)
    return "127.0.0.1" if host in (None, "0.0.0.0") else host, options.read("port", flags, env)


def _get(address: tuple[str, int], path: str) -> bytes:
    """The answer's body."""
    host, port = address
    deadline = time.monotonic() + TIMEOUT_SECONDS
    received = b""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as connection:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(address)
            connection.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            while len(received) < _MOST_BYTES and time.monotonic() < deadline:
                if not (chunk := connection.recv(1 << 16)):
                    break
                received += chunk
    except OSError as error:
        problem = f"no sidecar answers at {host} port {port}: {error.strerror or error}"
        raise NoSidecarError(problem) from None
    return received.partition(b"\r\n\r\n")[2]
