"""What rocready knows about one kind of server, such as vLLM. table.py lists the kinds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from probes.servers.client import Client
from probes.servers.launch import Launch
from probes.servers.work import Work

Model = Literal[
    "none", "loaded", "loaded_in_child", "on_gpu", "partly_on_gpu", "on_cpu", "on_cpu_among_several"
]
"""What a server that is up says of its model:

none                  it waits for work, or does not tell
loaded                it has one, and does not say where
loaded_in_child       the same, in a child process that lives as long as the model is loaded
on_gpu                it is on the GPU
partly_on_gpu         some of it is
on_cpu                none of it is
on_cpu_among_several  the same, but the server has several models, so the CPU may be meant for
                      this one, as for an embedder beside a chat model
"""


@dataclass(frozen=True)
class ServerKind:
    name: str
    commands: tuple[str, ...]
    """How its command line starts, without any folder and without `python` or `python -m`."""
    health_path: str
    default_port: int
    ipv6_option: str
    """What to start it with so that it listens on IPv6, as a gateway needs."""
    is_server: Callable[[Launch], bool] = lambda launch: True
    """Tells the server from other programs whose command line starts in the same way."""

    port_options: tuple[str, ...] = ("--port",)
    """Any of these gives its port. Here and below, a name with no dash is a variable."""
    has_other_ports: bool = False
    """It may listen on ports that do not speak HTTP, so only the expected port is ever asked."""
    prefix_options: tuple[str, ...] = ()
    """Any of these puts its value before every path."""
    tls_options: tuple[str, ...] = ()
    """Any of these makes it serve HTTPS."""
    has_http: Callable[[Launch], bool] = lambda launch: True
    """False if we cannot ask it, as when it serves only gRPC or a Unix socket."""
    quiet_health_path: str | None = None
    """If its health path generates a token, as SGLang's does: a path that does no GPU work."""

    starts_empty: bool = False
    """It loads no model until a request comes."""
    read_model: Callable[[Client], Model] = lambda client: "loaded"
    """Asks a server that is up about its model. If it raises, the model is "none"."""
    cpu_option: Callable[[Launch], str | None] = lambda launch: None
    """The option that it was started with, if that keeps it off the GPU."""

    key_variable: str = ""
    """The variable in which this server takes its API key."""
    read_work: Callable[[Client], Work] = lambda client: Work()
    """Reads its counters. If it raises, `app_unwatched` says why."""
    canary: Callable[[Client, bool], Sequence[float | None]] | None = None
    """Makes the server compute a little, and returns numbers that must be finite. canary.py says
    what each exception means. The bool is true if the server fails its canaries already, so that
    there is no good work to disturb.
    """
    gets_later_canaries: bool = False
    """After its first canary, it gets another every INTERVAL while its counters stand still."""
    can_stall: bool = True
    """False if a healthy job may show no progress for an hour, as in ComfyUI."""

    @property
    def health_is_canary(self) -> bool:
        return self.quiet_health_path is not None
