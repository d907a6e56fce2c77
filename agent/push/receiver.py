"""One request to the remote-write endpoint, and what came of it.

A problem is always told in words from this file. The URL may hold a credential in any of its
parts, and a receiver may echo one in any encoding, so neither is ever quoted.
"""

import contextlib
import http.client
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Literal
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

from agent import __version__, values
from probes import urls

DEADLINE_SECONDS = 10.0
LONGEST_RETRY_AFTER = 600.0

_HEADERS = {
    "Content-Encoding": "snappy",
    "Content-Type": "application/x-protobuf",
    "User-Agent": f"rocready/{__version__}",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
    "Connection": "close",
}
_CREDENTIALS = "check ROCREADY_REMOTE_WRITE_TOKEN, or the user and password in the URL"
_PATH = "check the URL's path; Prometheus also needs --web.enable-remote-write-receiver"
_ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed; give the final URL"),
    401: _CREDENTIALS,
    403: _CREDENTIALS,
    404: _PATH,
    405: _PATH,
    407: "check the user and password in the proxy's URL",
    429: "the receiver's rate limit is reached",
}
_COMPLAINTS = {
    (b"out of bounds", b"too old", b"too far"): "too old or too new; check the node's clock",
    (b"out of order", b"out-of-order", b"duplicate"): "it already has these or later samples",
    (b"limit",): "one of the receiver's limits is reached",
}


@dataclass(frozen=True)
class Answer:
    result: Literal["accepted", "failed", "rejected"]
    """What failed is worth sending again. What was rejected is not."""
    problem: str = ""
    retry_after: float = 0


class _ProxyError(Exception):
    pass


class Receiver:
    """On a socket of its own: urllib follows redirects, and has no deadline for a whole request."""

    def __init__(self, url: str, token: str | None) -> None:
        self._url = urlsplit(url)
        self._headers = _HEADERS | urls.basic("Authorization", self._url)
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def send(self, body: bytes) -> Answer:
        deadline = time.monotonic() + DEADLINE_SECONDS
        try:
            return self._post(body, deadline)
        except (OSError, ValueError, http.client.HTTPException, _ProxyError) as error:
            late = time.monotonic() >= deadline
            return Answer("failed", f"no answer in {DEADLINE_SECONDS:g} s" if late else _why(error))

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _post(self, body: bytes, deadline: float) -> Answer:
        url, proxy = self._url, _proxy_for(self._url)
        authority = urls.authority(url)
        headers = {"Host": authority, **self._headers, "Content-Length": str(len(body))}
        target = urls.target(url)
        with contextlib.ExitStack() as stack:
            connection = stack.enter_context(_connect(proxy or url, deadline))
            if url.scheme == "https":
                if proxy:
                    _tunnel(connection, authority + ("" if url.port else ":443"), proxy)
                connection = self._tls.wrap_socket(connection, server_hostname=url.hostname)
                stack.enter_context(connection)
            elif proxy:
                target = f"http://{authority}{target}"
                headers |= urls.basic("Proxy-Authorization", proxy)
            with _exchange(connection, "POST", target, headers, body) as response:
                return _judge(response)


def _proxy_for(url: SplitResult) -> SplitResult | None:
    address = values.clean(getproxies().get(url.scheme, ""))
    if not address or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(values.url(address if "://" in address else f"http://{address}"))
        if proxy.scheme == "http":
            return proxy
    raise _ProxyError(f"{url.scheme.upper()}_PROXY is not an http:// URL, the only kind supported")


@contextlib.contextmanager
def _connect(url: SplitResult, deadline: float) -> Iterator[socket.socket]:
    """A connection that is cut at the deadline. A timeout alone restarts with every byte."""
    # Half, so that a second address gets its turn when the first swallows packets.
    connection = socket.create_connection(urls.address(url), DEADLINE_SECONDS / 2)
    with connection, connection.dup() as handle:  # TLS takes the original over

        def cut() -> None:
            with contextlib.suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        connection.settimeout(DEADLINE_SECONDS)
        timer = threading.Timer(deadline - time.monotonic(), cut)
        timer.start()
        try:
            yield connection
        finally:
            timer.cancel()
            timer.join()


def _tunnel(connection: socket.socket, target: str, proxy: SplitResult) -> None:
    headers = {"Host": target, **urls.basic("Proxy-Authorization", proxy)}
    with _exchange(connection, "CONNECT", target, headers, b"") as response:
        if response.status // 100 != 2:
            raise _ProxyError(f"the proxy refused a tunnel with status {response.status}")


@contextlib.contextmanager
def _exchange(
    connection: socket.socket, method: str, target: str, headers: Mapping[str, str], body: bytes
) -> Iterator[http.client.HTTPResponse]:
    connection.sendall(urls.head(method, target, headers) + body)
    with http.client.HTTPResponse(connection, method=method) as response:
        response.begin()
        yield response


def _judge(response: http.client.HTTPResponse) -> Answer:
    status = response.status
    if status // 100 == 2:
        return Answer("accepted")
    advice = _ADVICE.get(status, "")
    if status == 400:
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            said = response.read(2048).lower()
            known = (text for signs, text in _COMPLAINTS.items() if any(s in said for s in signs))
            advice = next(known, "")
    problem = f"status {status} ({advice})" if advice else f"status {status}"
    if status // 100 in (3, 4) and status != 429:
        return Answer("rejected", problem)
    return Answer("failed", problem, _seconds_until(response.headers.get("Retry-After", "")))


def _seconds_until(retry_after: str) -> float:
    """It is a number of seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else int(retry_after)
    except (ValueError, OverflowError):
        return 0
    return max(0, min(seconds, LONGEST_RETRY_AFTER))


def _why(error: Exception) -> str:
    if isinstance(error, _ProxyError):
        return str(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        # Without the host's name, which a mismatch appends.
        reason = error.verify_message.partition(",")[0]
        return f"its certificate is not trusted: {reason} (see SSL_CERT_FILE, or ca-certificates)"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or type(error).__name__}"
    if isinstance(error, TimeoutError):
        return "the connection timed out"
    if isinstance(error, OSError):
        return error.strerror or "the connection was closed without an answer"
    if isinstance(error, UnicodeError):
        return urls.BAD_HOST
    return "the answer is not HTTP"
