"""vLLM. It does not listen until its model is loaded."""

from dataclasses import replace
from typing import Any

from probes.servers.client import Client, LeftAloneError, StatusError, total
from probes.servers.kind import ServerKind
from probes.servers.launch import Launch
from probes.servers.work import Work

_PROGRESS = (
    "vllm:iteration_tokens_total_count",
    "vllm:generation_tokens_total",
    # Steps that yield no token are not counted, so in a long prompt only the cache's use changes.
    "vllm:kv_cache_usage_perc",
    "vllm:gpu_cache_usage_perc",  # its older name
)
_RUNNING, _WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"
_SLEEP_STATE = "vllm:engine_sleep_state"


def _has_http(launch: Launch) -> bool:
    wants_client_certificate = launch.option("--ssl-cert-reqs") == "2"
    return not (launch.has("--uds", "--grpc", "--headless") or wants_client_certificate)


def _read_work(client: Client) -> Work:
    metrics = client.metrics(*_PROGRESS, _RUNNING, _WAITING, _SLEEP_STATE)
    if total(metrics, _SLEEP_STATE, 'sleep_state="awake"') == 0:
        return Work(asleep=True)
    load = Work(
        tokens=total(metrics, "vllm:generation_tokens_total"),
        running=total(metrics, _RUNNING),
        waiting=total(metrics, _WAITING),
    )
    if client.launch.has("--omni"):
        return replace(load, why_unwatched="with --omni, a request may work and make no token")
    counters = tuple(total(metrics, name) for name in _PROGRESS)
    if set(counters) == {None}:
        return Work(why_unwatched="/metrics has no counters, as with --disable-log-stats")
    in_hand = "it has requests in hand" if load.requests else ""
    return replace(load, counters=counters, in_hand=in_hand)


def _canary(client: Client, is_failing: bool) -> Any:
    if client.launch.has("--omni"):
        raise LeftAloneError("with --omni, a request for text can kill a speech model's engine")
    try:
        return client.complete()["token_logprobs"]
    except StatusError as error:
        if error.status != 404:
            raise
        return client.embed()


KIND = ServerKind(
    name="vllm",
    commands=(
        "vllm serve",
        "vllm-omni serve",
        "vllm.entrypoints.cli.main serve",
        "vllm.entrypoints.openai.api_server",
    ),
    health_path="/health",
    default_port=8000,
    ipv6_option="--host ::",
    has_other_ports=True,
    tls_options=("--ssl-certfile",),
    has_http=_has_http,
    key_variable="VLLM_API_KEY",
    read_work=_read_work,
    canary=_canary,
    gets_later_canaries=True,  # if its engine hangs while idle, its counters go on saying "idle"
)
