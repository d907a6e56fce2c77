"""Ollama. It is up before it has a model, and starts one child for each model that it loads."""

import contextlib
from typing import Any

import psutil

from probes.servers.client import CANARY_PROMPT, CANARY_TOKENS, Client, LeftAloneError, NotNowError
from probes.servers.kind import Model, ServerKind
from probes.servers.work import Work

_BLOCKED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_DISK_SLEEP)


def _on_disk(client: Client) -> list[Any]:
    return [model for model in client.json("/api/tags")["models"] if "remote_host" not in model]


def _read_model(client: Client) -> Model:
    models = client.json("/api/ps")["models"]
    if not models:
        return "none"
    if all(model["size_vram"] == 0 for model in models):
        has_several = len(models) > 1 or len(_on_disk(client)) > 1
        return "on_cpu_among_several" if has_several else "on_cpu"
    # From version 0.30 it also claims "all in VRAM" whenever it cannot parse its child's log.
    partly = any(0 < model["size_vram"] < model["size"] for model in models)
    return "partly_on_gpu" if partly else "loaded_in_child"


def _read_work(client: Client) -> Work:
    """Ollama has no counters, and a later canary could reload a model, keep it loaded or replace a
    user's cached prompt. So the only stall that we see is a blocked runner that uses no CPU."""
    cpu_seconds, in_hand = [], ""
    for pid in client.child_pids:
        with contextlib.suppress(psutil.NoSuchProcess):  # a runner ends when its model unloads
            runner = psutil.Process(pid)
            # Rounded, since Go's runtime takes a little even while it waits.
            cpu_seconds.append(round(sum(runner.cpu_times()[:2]), 1))
            if any(psutil.Process(thread.id).status() in _BLOCKED for thread in runner.threads()):
                in_hand = "its runner is stopped or stuck in the kernel"
    return Work(sign_of_life=tuple(cpu_seconds), in_hand=in_hand)


def _canary(client: Client, is_failing: bool) -> Any:
    """A canary loads the model, so there must be no doubt which model is wanted."""
    on_disk = _on_disk(client)
    if len(on_disk) != 1:
        raise NotNowError(f"it has {len(on_disk)} models, and gets a canary only with exactly one")
    request = {"model": on_disk[0]["name"]}
    capabilities = client.json("/api/show", request)["capabilities"]
    # With another context length than it was loaded with, the model would be loaded again.
    loaded = client.json("/api/ps")["models"]
    options = {"num_ctx": loaded[0]["context_length"]} if loaded else {}
    if "embedding" in capabilities:
        request |= {"input": CANARY_PROMPT, "options": options}
        return client.compute("/api/embed", request)["embeddings"][0]
    if "completion" not in capabilities:
        raise LeftAloneError("its model generates no text")
    options |= {"num_predict": CANARY_TOKENS, "temperature": 0}
    request |= {"prompt": CANARY_PROMPT, "raw": True, "stream": False, "logprobs": True}
    reply = client.compute("/api/generate", request | {"options": options})
    return [token["logprob"] for token in reply["logprobs"]]


KIND = ServerKind(
    name="ollama",
    commands=("ollama serve", "ollama start"),
    health_path="/",
    default_port=11434,
    ipv6_option="OLLAMA_HOST=[::]:11434",
    starts_empty=True,
    read_model=_read_model,
    read_work=_read_work,
    canary=_canary,
)
