"""The workload's own health URL, asked directly: no proxy, no redirect, one deadline."""

import contextlib
import re
import socket
import time
from functools import cached_property
from urllib.parse import urlsplit

from probes import urls
from probes.results import CheckResult, found

NAME = "app"
DEADLINE_SECONDS = 5.0
_LOOPBACKS = ("127.0.0.1", "::1")
_STATUS = re.compile(rb"^HTTP/\d\.\d ([2-9]\d\d)\b", re.MULTILINE)  # past any 1xx
_READ_BYTES = 1 << 16
_HEADERS = {"User-Agent": "rocready", "Accept": "*/*", "Connection": "close"}


class App:
    def __init__(self, url: str) -> None:
        self._url = parts = urlsplit(url)
        authority = parts.netloc.rpartition("@")[2]
        self._shown = f"{parts.scheme}://{authority}{parts.path}"  # no password, no query
        # Behind a gateway an app may listen on IPv6 only, and behind a queue on IPv4 only.
        self._hosts = list(_LOOPBACKS) if parts.hostname == "localhost" else [parts.hostname or ""]

    def check(self) -> CheckResult:
        """`details["http_status"]` is None if there was no HTTP response at all."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        status, problem = None, ""
        for host in tuple(self._hosts):
            try:
                status = self._ask(host, deadline)
            except OSError as error:
                problem = problem or error.strerror or str(error)
                self._hosts.sort(key=host.__eq__)  # next time, the other one first
            except UnicodeError:
                problem = urls.BAD_HOST
            else:
                break
        text = f"{self._shown} " + (
            f"answered {status}" if status else f"did not answer: {problem}"
        )
        findings = [] if status and status < 300 else [found("fail", "app_unready", text)]
        return CheckResult.of(NAME, text, findings, details={"http_status": status})

    @cached_property
    def _request(self) -> bytes:
        url = self._url
        headers = {"Host": urls.authority(url), **_HEADERS, **urls.basic("Authorization", url)}
        return urls.head("GET", urls.target(url), headers)

    def _ask(self, host: str, deadline: float) -> int:
        def left() -> float:
            if time.monotonic() >= deadline:
                raise TimeoutError("timed out")
            return max(0.001, deadline - time.monotonic())

        request, address = self._request, (host, urls.address(self._url)[1])
        with contextlib.ExitStack() as stack:
            connection = stack.enter_context(socket.create_connection(address, left()))
            if self._url.scheme == "https":
                connection = stack.enter_context(_wrap(connection, host))
            connection.sendall(request)
            received = b""
            while not (match := _STATUS.search(received)):
                connection.settimeout(left())
                chunk = connection.recv(_READ_BYTES)
                received += chunk
                if not chunk or len(received) > _READ_BYTES:
                    raise OSError("what it sent is not HTTP" if received else "connection closed")
            # Let it finish, or it logs a broken pipe every two seconds.
            deadline = time.monotonic() + 0.25
            with contextlib.suppress(OSError):
                connection.settimeout(left())
                while connection.recv(_READ_BYTES):
                    connection.settimeout(left())
            return int(match[1])


def _wrap(connection: socket.socket, host: str) -> socket.socket:
    import ssl

    if host not in _LOOPBACKS:
        return ssl.create_default_context().wrap_socket(connection, server_hostname=host)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # no public certificate names a loopback
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context.wrap_socket(connection)
