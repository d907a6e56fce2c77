"""llama.cpp's server. With no model it is a router, which starts one child for each model."""

import contextlib
import time
from dataclasses import replace
from typing import Any

from probes.servers.client import Client, LeftAloneError, NotNowError, StatusError, describe
from probes.servers.kind import Model, ServerKind
from probes.servers.launch import Launch
from probes.servers.work import Work

_ONLY_PRINTS = (
    "--list-devices",
    "--cache-list",
    "-cl",
    "--license",
    "--completion-bash",
    "--usage",
)
_MODEL_OPTIONS = (
    *("-m", "--model", "LLAMA_ARG_MODEL"),
    *("-mu", "--model-url", "LLAMA_ARG_MODEL_URL"),
    *("-hf", "-hfr", "--hf-repo", "LLAMA_ARG_HF_REPO"),
    *("-dr", "--docker-repo", "LLAMA_ARG_DOCKER_REPO"),
)
_EMBEDS = ("--embedding", "--embeddings", "LLAMA_ARG_EMBEDDINGS")
_RANKS = ("--rerank", "--reranking", "LLAMA_ARG_RERANKING")
_SERIES = (
    "llamacpp:tokens_predicted_total",
    "llamacpp:requests_processing",
    "llamacpp:requests_deferred",
)
_CANARY_SEED = 983_998_399  # /slots shows each slot's last seed, so this one marks the canary's


def _has_http(launch: Launch) -> bool:
    hosts = (launch.option("--host", "LLAMA_ARG_HOST") or "").split(",")
    return not all(host.endswith(".sock") for host in hosts)


def _read_model(client: Client) -> Model:
    try:
        models = client.json("/models")["data"]  # this does not wake a server that sleeps
    except StatusError:  # newer builds want the key here too
        return "loaded" if client.launch.has(*_MODEL_OPTIONS) else "none"
    if any("status" not in model for model in models):  # only a router gives each a status
        return "loaded"
    loaded = any(model["status"]["value"] == "loaded" for model in models)
    return "loaded_in_child" if loaded else "none"


def _cpu_option(launch: Launch) -> str | None:
    if launch.option("-ngl", "--gpu-layers", "--n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS") == "0":
        return "-ngl 0"
    if launch.option("-dev", "--device", "LLAMA_ARG_DEVICE") == "none":
        return "--device none"
    return None


def _read_work(client: Client) -> Work:
    """Progress is read from /slots. The counters of /metrics have six digits, so a large one can
    stand still for a whole batch."""
    sleeps_after = client.launch.option("--sleep-idle-seconds", "LLAMA_ARG_SLEEP_IDLE_SECONDS")
    if sleeps_after not in (None, "-1"):
        raise LeftAloneError("with --sleep-idle-seconds, to read its counters would keep it awake")
    load = _read_load(client)
    try:
        slots = client.json("/slots")
    except StatusError as error:
        hint = {400: ", as a router does", 501: ", as with --no-slots"}.get(error.status, "")
        return replace(load, why_unwatched=describe(error) + hint)
    busy = [slot for slot in slots if slot["is_processing"]]
    # Older builds do not count a long prompt's tokens. But they answer only between two batches,
    # so there the answer itself shows progress. Newer ones answer even while a batch hangs.
    is_older_build = any("n_prompt_tokens_processed" not in slot for slot in busy)
    # With an audio model, a live session holds its slot even while nobody speaks.
    must_advance = busy and not client.json("/props").get("modalities", {}).get("audio")
    return replace(
        load,
        counters=tuple(map(_counts, slots)),
        sign_of_life=time.monotonic() if is_older_build else 0,
        in_hand="it has requests in hand" if must_advance else "",
        running=len(busy),
    )


def _read_load(client: Client) -> Work:
    if client.launch.has("--metrics", "LLAMA_ARG_ENDPOINT_METRICS"):
        with contextlib.suppress(StatusError):
            return client.load(*_SERIES)
    return Work()


def _counts(slot: Any) -> tuple[int, ...]:
    next_token = slot.get("next_token") or {}
    decoded = (next_token[0] if isinstance(next_token, list) else next_token).get("n_decoded", 0)
    return int(slot.get("id_task", -1)), int(slot.get("n_prompt_tokens_processed", 0)), int(decoded)


def _canary(client: Client, is_failing: bool) -> Any:
    pooling = client.launch.option("--pooling", "LLAMA_ARG_POOLING")
    if client.launch.has(*_RANKS) or pooling == "rank":
        raise LeftAloneError("it only ranks")
    props = client.json("/props")
    if props.get("role") == "router":
        raise LeftAloneError("it is a router, and a canary would load a model")
    if props.get("is_sleeping"):
        raise NotNowError("it sleeps")
    if client.launch.has(*_EMBEDS):  # it has no conversation cached, so any slot will do
        return client.embed()
    slot = _unused_slot(client, is_failing)
    try:
        logprobs = client.complete(id_slot=slot, seed=_CANARY_SEED, cache_prompt=False)
    except StatusError as error:
        # A healthy server says 500 if the text ends inside a character, or the model only embeds.
        if error.message.startswith("Failed to parse input") or "logits" in error.message:
            return []
        raise
    return [token["logprob"] for token in logprobs["content"]]


def _unused_slot(client: Client, is_failing: bool) -> int:
    """A slot that holds no user's prompt. -1 lets the server choose."""
    with contextlib.suppress(StatusError):  # with --no-slots
        for slot in client.json("/slots"):
            is_empty = slot.get("id_task", -1) < 0 or slot.get("n_prompt_tokens") == 0
            is_ours = slot.get("params", {}).get("seed") == _CANARY_SEED
            if (is_empty or is_ours) and not slot["is_processing"]:
                return int(slot["id"])
        if not is_failing:
            raise LeftAloneError("a canary would push a user's prompt out of its slot")
    return -1


KIND = ServerKind(
    name="llama-server",
    commands=("llama-server", "llama serve", "llama server"),
    is_server=lambda launch: not launch.has(*_ONLY_PRINTS),
    health_path="/health",
    default_port=8080,  # newer builds take 9931, which is found as their only port
    ipv6_option="--host ::",
    port_options=("--port", "LLAMA_ARG_PORT"),
    prefix_options=("--api-prefix", "LLAMA_ARG_API_PREFIX"),
    tls_options=("--ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE"),
    has_http=_has_http,
    read_model=_read_model,
    cpu_option=_cpu_option,
    key_variable="LLAMA_API_KEY",
    read_work=_read_work,
    canary=_canary,
    gets_later_canaries=True,
)
