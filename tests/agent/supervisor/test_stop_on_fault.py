"""STOP_ON_FAULT, with workers that no readiness probe holds back."""

import pytest

from agent.config import settings
from agent.sidecar.ending import seconds_to_stay
from tests.agent.verdict.simulation import Life
from tests.rig import needs
from tests.rig.agent import is_running

FAULT = ("hipDeviceSynchronize", "error 719")
WORKS = "while :; do sleep 0.05; done"
# Like Kelpie, it exits 0 at once, and leaves its job running.
WORKER = """
trap 'echo worker; exit 0' TERM
sh -c 'trap "echo job; %s" TERM; echo $$; while :; do sleep 0.05; done' &
wait
"""


def test_failed_rounds_stop_the_worker_and_then_its_job_and_nothing_less_does(node, start):
    script = WORKER % "sleep 0.3; echo saved; exit"
    options = {"prefix": needs.pid_namespace(), "stop_on_fault": "on"}
    agent = start(node, "run", "--", "sh", "-c", script, **options)
    agent.until(lambda: agent.stdout)
    node.set(FAULT[0], f"once {FAULT[1]}")
    agent.pass_rounds(2)
    node.fill_card()
    agent.pass_rounds(3)
    assert (agent.process.poll(), agent.stdout.split()[1:]) == (None, [])

    node.set("hipMalloc", "error 719")
    assert (agent.wait(), agent.stdout.split()[1:]) == (1, ["worker", "job", "saved"])
    last = agent.log[-1]
    assert (last["cause"], last["exit_code"], last["severity"]) == ("gpu_fault", 1, "error")
    assert last["message"].startswith("ROCREADY_STOP_ON_FAULT stopped CMD, and sh exited with 0")
    assert "gfx1100" in last["hardware"]


def test_without_waiting_a_job_that_will_not_stop_is_killed_after_grace(node, start):
    node.set("hipInit", "sleep 300")
    node.set(*FAULT)
    options = {"stop_on_fault": "on", "grace": 0.5}
    agent = start(node, "run", "--no-wait", "--", "sh", "-c", WORKER % ":", **options)
    assert agent.wait() == 1
    job, *heard = agent.stdout.split()
    assert heard == ["worker", "job"]
    agent.until(lambda: not is_running(int(job)))


def test_by_default_a_wrong_result_kills_a_worker_and_run_waits_to_be_moved(
    node, start, mock_server
):
    metadata = mock_server(204)
    node.env["SALAD_METADATA_URI"] = metadata.url
    agent = start(node, "run", "--", "sh", "-c", WORKER % "exit", reallocate="on", interval=0.1)
    agent.until(lambda: agent.stdout and agent.code("/ready") == 200)
    node.set("hipModuleLaunchKernel", "once corrupt")
    assert agent.until_code("/live", 503).text.startswith("wrong_result")
    agent.until(lambda: not is_running(int(agent.stdout)) and metadata.requests)
    agent.sidecar().kill()
    agent.pass_rounds(4)

    assert (agent.code("/ready"), agent.code("/live"), len(metadata.requests)) == (503, 503, 1)
    agent.process.terminate()
    assert (agent.wait(), agent.stdout.split()[1:]) == (137, [])  # no SIGTERM: it would commit
    last = agent.log[-1]
    assert last["cause"] == "wrong_result" and "the last good proof was at" in last["evidence"][-1]
    assert "unready" in {part["state"] for part in last["time_spent"]}
    changes = agent.log
    stopped = [line["cause"] for line in changes].index("wrong_result")
    assert not any(line["ready"] for line in changes[stopped:])


def test_a_wrong_result_kills_a_worker_that_drains_and_run_leaves_at_once(node, start):
    agent = start(node, "run", "--", "sh", "-c", f"trap 'echo drains' TERM; echo started; {WORKS}")
    agent.until(lambda: agent.stdout)
    agent.process.terminate()
    agent.until_status(lambda status: status["cause"] == "shutting_down")
    node.set("hipModuleLaunchKernel", "once corrupt")
    assert (agent.wait(), agent.stdout) == (137, "started\ndrains\n")
    assert agent.log[-1]["cause"] == "wrong_result"


def test_a_wrong_result_kills_a_job_that_drains_after_cmd_has_exited(node, start):
    agent = start(node, "run", "--", "sh", "-c", WORKER % ":")
    agent.until(lambda: agent.stdout)
    agent.process.terminate()
    agent.until(lambda: "job" in agent.stdout)
    node.set("hipModuleLaunchKernel", "once corrupt")
    assert agent.wait() == 0 and not is_running(int(agent.stdout.split()[0]))
    [killed] = [line for line in agent.log if "kills what is still finishing" in line["message"]]
    assert killed["cause"] == "wrong_result"


def test_a_wrong_result_kills_an_app_too_and_run_leaves_once_grace_is_over(
    node, start, mock_server
):
    script = f"trap 'echo told' TERM; echo started; {WORKS}"
    agent = start(node, "run", "--", "sh", "-c", script, grace=1, app_url=mock_server(200).url)
    agent.until(lambda: agent.stdout and agent.code("/ready") == 200)
    node.set("hipModuleLaunchKernel", "once corrupt")
    assert (agent.wait(), agent.stdout) == (137, "started\n")


def test_run_stays_until_it_has_asked_for_another_node(node, start, mock_server):
    metadata = mock_server(204)
    node.env["SALAD_METADATA_URI"] = metadata.url
    options = {"stop_on_fault": "on", "reallocate": "on", "grace": 2}
    agent = start(node, "run", "--", "sh", "-c", "echo $$; exec sleep 600", **options)
    command = int(agent.until(lambda: agent.stdout))
    node.set(*FAULT)
    agent.until(lambda: not is_running(command))

    assert (agent.wait(), len(metadata.requests)) == (143, 1)
    assert agent.log[-1]["cause"] == "gpu_fault"


def test_it_stays_no_longer_than_the_fault_does(node, start):
    options = {"stop_on_fault": "on", "reallocate": "dry-run", "grace": "1h"}
    agent = start(node, "run", "--", "sh", "-c", "echo $$; exec sleep 600", **options)
    command = int(agent.until(lambda: agent.stdout))
    node.set(*FAULT)
    agent.until(lambda: not is_running(command))
    agent.pass_rounds(1)
    assert agent.get("/ready").text.startswith("gpu_fault")
    node.clear(FAULT[0])
    assert agent.wait() == 143


@pytest.mark.parametrize(
    ("cause", "started", "flags", "seconds"),
    [
        ("gpu_fault", True, {"hold": "1h"}, 0),
        ("gpu_fault", True, {"reallocate": "on"}, 420),
        ("gpu_fault", False, {"reallocate": "on"}, 0),
        ("wrong_result", True, {}, 300),
        ("wrong_result", False, {"reallocate": "early"}, 300),
        ("no_gpu", True, {"reallocate": "on", "hold": "1h"}, 0),
        ("rocm_missing", False, {"reallocate": "on"}, 0),
        ("rocm_missing", False, {"hold": "1h"}, 3600),
    ],
)
def test_it_stays_only_for_a_request_a_hold_or_a_wrong_result(cause, started, flags, seconds):
    life = Life(no_wait="on", stop_on_fault="on", **flags).play(*["pass"] * started, cause, cause)
    assert seconds_to_stay(life.verdict.stop, started, settings.load(flags, {})) == seconds
