"""The `inference` check, wired into the agent."""

import signal

import psutil

from tests.rig.agent import free_port
from tests.rig.build import PROJECT
from tests.rig.node import causes

# SIGUSR1 freezes its engine, or thaws it.
VLLM = f"""
import runpy, signal, sys
engine = runpy.run_path("{PROJECT}/tests/rig/engines.py")["Vllm"](int(sys.argv[-1]))
engine.key = "s3cret-key"
def toggle(*_):
    engine.running, engine.frozen = int(not engine.frozen), not engine.frozen
    engine.wake_waiters()
signal.signal(signal.SIGUSR1, toggle)
while True:
    signal.pause()
"""


def vllm(node):
    node.env["VLLM_API_KEY"] = "s3cret-key"
    node.write("engine/vllm", f"#!{node.python} -S\n{VLLM}", executable=True)
    return ["engine/vllm", "serve", "--port", str(free_port())]


def test_a_stall_closes_ready_and_shows_in_the_series_the_page_and_the_log(node, start):
    agent = start(
        node, "run", "--", *vllm(node), interval=3, stall_timeout=3, skip="gpu_use,amd_smi"
    )
    assert agent.until_status(lambda status: status["ready"])["inference"]["status"] == "pass"
    agent.until(lambda: agent.metrics()["rocready_app_generated_tokens_total"] >= 2)
    assert agent.metrics()["rocready_app_info{server=vllm}"] == 1

    [server] = agent.descendants_named("vllm")
    server.send_signal(signal.SIGUSR1)
    agent.until_status(lambda status: "it is the server that hung" in str(status["evidence"]))
    assert (agent.get("/ready").text.split()[0].rstrip(":"), agent.code("/live")) == (
        "app_stalled",
        200,
    )
    metrics, page = agent.metrics(), agent.get("/").text
    assert metrics["rocready_finding{cause=app_stalled,fault=unknown,severity=fail}"] == 1
    assert (metrics["rocready_app_requests_running"], metrics["rocready_app_requests_waiting"]) == (
        1,
        0,
    )
    assert "<h3>vllm</h3>" in page and "Tokens a second" in page and "Requests waiting" in page

    server.send_signal(signal.SIGUSR1)
    agent.until_code("/ready", 200)
    assert any(line.get("cause") == "app_stalled" for line in agent.log)
    assert "s3cret" not in agent.stderr + page


def test_time_asleep_is_no_stall_and_a_restarted_server_gets_a_new_canary(node, watch):
    watched = watch(f"while :; do {' '.join(vllm(node))}; done", skip="gpu_use")
    watched.until_says("inference", "does its work")

    def server():
        return psutil.Process(watched.cmd.pid).children()[0]

    server().send_signal(signal.SIGUSR1)
    watched.until(lambda status: status["inference"]["details"]["servers"][0]["requests_running"])
    assert watched.step(3600)["inference"]["status"] == "pass"
    watched.until(lambda status: causes(status["inference"]) == ["app_stalled"])

    server().kill()
    watched.until(lambda status: status["inference"]["status"] == "skip")
    assert watched.until_ready()["inference"]["status"] == "pass"
    watched.until(lambda s: s["inference"]["details"]["servers"][0]["generated_tokens"])
