"""SGLang. Its health path generates a token, which takes from 1 to 20 seconds."""

from dataclasses import replace

from probes.servers.client import Client
from probes.servers.kind import ServerKind
from probes.servers.work import Work

_SERIES = ("sglang:generation_tokens_total", "sglang:num_running_reqs", "sglang:num_queue_reqs")


def _read_work(client: Client) -> Work:
    """Its series lag by many steps, so a pause in them is no stall. Its health path shows those."""
    if not client.launch.has("--enable-metrics"):
        return Work()
    load = client.load(*_SERIES)
    return replace(load, counters=load.tokens)


KIND = ServerKind(
    name="sglang",
    commands=("sglang serve", "sglang.launch_server"),
    health_path="/health",
    default_port=30000,
    ipv6_option="--host ::",
    has_other_ports=True,
    tls_options=("--ssl-certfile",),
    has_http=lambda launch: not launch.has("--grpc-mode"),
    quiet_health_path="/model_info",
    read_work=_read_work,
)
