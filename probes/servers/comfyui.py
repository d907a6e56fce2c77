"""ComfyUI. It does not listen until it has started, and loads models only for a job."""

import os
import re
from dataclasses import replace

from probes.http_request import RequestError
from probes.servers.client import Client, StatusError, describe
from probes.servers.kind import Model, ServerKind
from probes.servers.launch import Launch
from probes.servers.work import Work

FAILED_JOBS = 3
# The errors after which a process can no longer use its GPU, as torch words them. A failed
# device-side assert is left out, since a user's bad input can cause it.
_CONTEXT_LOST = re.compile(
    r"(?:HIP|CUDA) error: (?:an illegal memory access was encountered|unspecified launch failure"
    r"|the launch timed out and was terminated|context is destroyed|uncorrectable ECC error)"
)


def _is_server(launch: Launch) -> bool:
    """Anyone's program may be called main.py, and may have a package called comfy."""
    script = launch.directory / launch.words[0]
    is_comfyui = os.path.isfile(script.parent / "comfy/cli_args.py")
    return is_comfyui and not launch.has("--quick-test-for-ci")


def _read_model(client: Client) -> Model:
    devices: dict[str, Model] = {"cuda": "on_gpu", "cpu": "on_cpu"}  # torch calls ROCm "cuda"
    return devices[client.json("/system_stats")["devices"][0]["type"]]


def _read_work(client: Client) -> Work:
    """It runs one job at a time. No request fits every install, so it has no canary."""
    jobs = float(int(client.json("/prompt")["exec_info"]["queue_remaining"]))
    load = Work(running=min(jobs, 1), waiting=max(jobs - 1, 0))
    try:
        return replace(load, job_error=_job_error(client))
    except (StatusError, RequestError) as error:
        return replace(load, why_unwatched=f"its last jobs cannot be read: {describe(error)}")


def _job_error(client: Client) -> str | None:
    """The error if all of the last jobs lost the GPU, "" if one succeeded, and otherwise None."""
    # Each job comes with its whole workflow, so more than one is read only after a failure.
    for count in (1, FAILED_JOBS):
        statuses = [job["status"] for job in client.json(f"/history?max_items={count}").values()]
        if not statuses:
            return None
        if any(status["status_str"] == "success" for status in statuses):
            return ""
    errors = (event.get("exception_message", "") for s in statuses for _, event in s["messages"])
    lost = [match[0] for match in map(_CONTEXT_LOST.match, errors) if match]
    return lost[-1] if len(lost) == FAILED_JOBS else None


KIND = ServerKind(
    name="comfyui",
    commands=("main.py",),
    is_server=_is_server,
    health_path="/system_stats",
    default_port=8188,
    ipv6_option="--listen 0.0.0.0,::",
    has_other_ports=True,  # custom nodes may open some
    tls_options=("--tls-certfile",),
    read_model=_read_model,
    cpu_option=lambda launch: "--cpu" if launch.has("--cpu") else None,
    read_work=_read_work,
    can_stall=False,  # one job may rightly take an hour with nothing to show
)
