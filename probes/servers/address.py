"""Where a known server serves HTTP, found from its own sockets and never by connecting."""

import ipaddress
from typing import NamedTuple

from probes.servers.finder import RunningServer
from probes.workload import sockets
from probes.workload.sockets import Listener


class Socket(NamedTuple):
    pid: int
    listener: Listener


def http_socket(server: RunningServer) -> Socket | None:
    """The socket on the expected port. A child may hold it, as vLLM's Rust front end does."""
    on_port = [each for each in sockets.listeners() if each.port == server.port]
    held = (Socket(process.pid, each) for each in on_port for process in server.family)
    return next((each for each in held if sockets.is_held(*each)), None) or _only_socket(server)


def base_url(server: RunningServer, listener: Listener) -> str:
    kind, launch, host = server.kind, server.launch, _host(listener)
    scheme = "https" if launch.has(*kind.tls_options) else "http"
    origin = f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.port}"
    return f"{origin}/{(launch.option(*kind.prefix_options) or '').strip('/')}".rstrip("/")


def _only_socket(server: RunningServer) -> Socket | None:
    """The server's only socket, for a port that no option shows, as with OLLAMA_HOST. A child's
    socket is never taken: the children of Ollama and of a router serve only their parent."""
    kind, pid = server.kind, server.process.pid
    if server.port and (server.launch.has(*kind.port_options) or kind.has_other_ports):
        return None
    own = sockets.of_process(pid)
    return Socket(pid, own[0]) if len({each.port for each in own}) == 1 else None


def _host(listener: Listener) -> str:
    """An address at which this very socket can be reached."""
    address = listener.address
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address
    if not address.is_unspecified:
        return str(address)
    # Docker may leave out ::1. A socket on [::] then still takes IPv4.
    return "::1" if address.version == 6 and sockets.has_ipv6_loopback() else "127.0.0.1"
