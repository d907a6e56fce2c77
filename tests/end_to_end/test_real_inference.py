"""Real llama-server and Ollama, built for the CPU: healthy, computing NaN, frozen and thawed."""

import contextlib
import ctypes
import http.client
import json
import os
import subprocess
import time
import urllib.request

import pytest

from tests.rig import needs
from tests.rig.agent import eventually, request

pytestmark = pytest.mark.real

LLAMA, OLLAMA = 8080, 11434
SETTINGS = {"interval": 3, "stall_timeout": 8, "skip": "gpu_use,workload,amd_smi,rocminfo"}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
PROMPT = "my private prompt"


def post(port, path, **body):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}{path}", json.dumps(body).encode()
    ) as response:
        return json.load(response)


@contextlib.contextmanager
def engine_frozen(agent):
    """Stops llama-server's main thread. Its other threads go on answering HTTP."""
    (pid,) = (each.pid for each in agent.descendants_named("llama-server"))
    ptrace = ctypes.CDLL(None).ptrace

    def freeze():
        assert ptrace(PTRACE_SEIZE, pid, None, None) == 0
        assert ptrace(PTRACE_INTERRUPT, pid, None, None) == 0
        os.waitpid(pid, 0)
        try:
            return request(LLAMA, "/health", timeout=2)
        except TimeoutError:  # it was stopped with a lock that /health needs, so try again
            ptrace(PTRACE_DETACH, pid, None, None)
            time.sleep(0.1)
            return None

    eventually(freeze)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, pid, None, None)


def llama(node, start, model, *options, **settings):
    server, tiny = needs.real_llama()
    command = [server, "-m", tiny.with_name(model), "--port", LLAMA, "-t", 1, *options]
    return start(node, "run", "--", *command, **SETTINGS | settings)


def prepare_ollama(node, model):
    node.env |= {"HOME": str(node.root), "OLLAMA_NO_CLOUD": "1"}
    path = needs.real_llama()[1].with_name(model)
    node.write("Modelfile", f"FROM {path}\nPARAMETER num_thread 1\n")
    return needs.real_ollama()


def create_model(node):
    create = [needs.real_ollama(), "create", "tiny"]
    subprocess.run(create, env=node.env, cwd=node.root, check=True, capture_output=True)


def ollama(node, start, model, **settings):
    program = prepare_ollama(node, model)
    with subprocess.Popen([program, "serve"], env=node.env, stderr=subprocess.DEVNULL) as setup:
        try:
            eventually(lambda: request(OLLAMA, "/").status == 200)
            create_model(node)
        finally:
            setup.terminate()
    return start(node, "run", "--", program, "serve", **SETTINGS | settings)


def loaded_models():
    return json.loads(request(OLLAMA, "/api/ps").text)["models"]


def assert_stalled(agent, port, health_path):
    agent.until_status(lambda status: "it is the server that hung" in str(status["evidence"]))
    assert agent.get("/ready").text.startswith("app_stalled") and agent.code("/live") == 200
    assert request(port, health_path).status == 200


def assert_never_ready(agent, port, health_path, evidence):
    report = agent.until_status(lambda status: status["inference"]["status"] == "fail")
    assert report["cause"] == "inference_failed" and evidence in " ".join(report["evidence"])
    agent.pass_rounds(2)  # by then it has been tried again
    assert not any(change["ready"] for change in agent.status()["history"])
    assert request(port, health_path).status == 200


def slots():
    return json.loads(request(LLAMA, "/slots").text)


@needs.private_network
def test_llama_server_healthy_frozen_and_thawed(node, start):
    agent = llama(node, start, "tiny.gguf", "--metrics")
    assert agent.until_status(lambda status: status["ready"])["inference"]["status"] == "pass"
    post(LLAMA, "/completion", prompt=PROMPT, n_predict=50, ignore_eos=True)

    with engine_frozen(agent):
        assert_stalled(agent, LLAMA, "/health")
    agent.until_code("/ready", 200)
    # The user's tokens, and two for each canary.
    assert agent.metrics()["rocready_app_generated_tokens_total"] in range(52, 100, 2)
    assert PROMPT not in agent.get("/status").text + str(agent.log)


@needs.private_network
def test_llama_server_that_hangs_inside_a_batch(node, start):
    """A current build goes on answering /slots, from another thread."""
    agent = llama(node, start, "tiny.gguf", "--context-shift")
    agent.until_code("/ready", 200)
    endless = json.dumps({"prompt": PROMPT, "n_predict": 10**9, "ignore_eos": True, "stream": True})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", LLAMA)) as user:
        user.request("POST", "/completion", endless)
        eventually(lambda: any(slot["is_processing"] for slot in slots()))
        with engine_frozen(agent):
            assert_stalled(agent, LLAMA, "/health")
    agent.until_code("/ready", 200)


@needs.private_network
def test_later_canaries_leave_a_users_prompt_in_llama_servers_cache(node, start):
    agent = llama(node, start, "tiny.gguf")
    agent.until_code("/ready", 200)
    post(LLAMA, "/completion", prompt=PROMPT, n_predict=1)
    users_task = max(slot.get("id_task", -1) for slot in slots())
    eventually(lambda: max(slot.get("id_task", -1) for slot in slots()) > users_task)
    assert sum("id_task" in slot for slot in slots()) == 2, "the user's slot, and the canary's"
    assert post(LLAMA, "/completion", prompt=PROMPT, n_predict=1)["timings"]["prompt_n"] == 1


@needs.private_network
def test_llama_server_on_the_cpu_with_a_key_that_we_lack_is_never_ready(node, start):
    agent = llama(node, start, "tiny.gguf", "--api-key", "s3cret-key", skip="", interval=60)
    report = agent.until_status(lambda status: status["cause"] == "cpu_fallback")
    assert "wants a key" in str(report["inference"]["findings"])
    assert not any(change["ready"] for change in report["history"])


@needs.private_network
def test_llama_server_that_computes_nan(node, start):
    assert_never_ready(llama(node, start, "nan.gguf"), LLAMA, "/health", "not finite")


@needs.private_network
def test_llama_server_with_a_key_and_an_embedding_model_falls_asleep(node, start):
    node.env["LLAMA_API_KEY"] = "s3cret-key,other-key"
    options = ("--embeddings", "--pooling", "mean", "--sleep-idle-seconds", 8)
    agent = llama(node, start, "tiny.gguf", *options)
    report = agent.until_status(lambda status: status["ready"])
    assert "answered a canary" in report["inference"]["summary"]

    def is_asleep():
        props = request(LLAMA, "/props", headers={"Authorization": "Bearer other-key"})
        return json.loads(props.text)["is_sleeping"]

    agent.until(is_asleep)
    agent.pass_rounds(2)
    assert is_asleep() and agent.code("/ready") == 200


@needs.private_network
def test_ollama_healthy_frozen_and_thawed(node, start):
    agent = ollama(node, start, "tiny.gguf")
    assert agent.until_status(lambda status: status["ready"])["inference"]["status"] == "pass"
    assert [model["name"] for model in loaded_models()] == ["tiny:latest"]
    options = {"num_ctx": 128, "num_predict": 5}
    post(OLLAMA, "/api/generate", model="tiny", prompt=PROMPT, stream=False, options=options)
    runner = agent.descendant("runner")

    runner.suspend()
    assert_stalled(agent, OLLAMA, "/")
    as_the_user_left_it = loaded_models()
    runner.resume()
    agent.until_code("/ready", 200)
    agent.pass_rounds(2)
    assert loaded_models() == as_the_user_left_it and runner.is_running()
    assert as_the_user_left_it[0]["context_length"] == 128
    assert agent.stdout.count('"/api/generate"') == 2, "the user's request, and one canary"


@needs.private_network
def test_ollama_that_computes_nan(node, start):
    assert_never_ready(ollama(node, start, "nan.gguf"), OLLAMA, "/", "NaN")


@needs.private_network
def test_ollama_that_gets_its_model_after_it_has_started_is_tried_then(node, start):
    agent = start(node, "run", "--", prepare_ollama(node, "nan.gguf"), "serve", **SETTINGS)
    agent.until_status(lambda status: "it has 0 models" in status["inference"]["summary"])
    create_model(node)
    agent.until_status(lambda status: status["cause"] == "inference_failed")


@needs.private_network
def test_ollama_is_not_ready_between_the_end_of_a_pull_and_its_canary(node, start):
    program = prepare_ollama(node, "nan.gguf")
    settings = SETTINGS | {"ready_if_model": f"{program} show tiny"}
    agent = start(node, "run", "--", program, "serve", **settings)
    agent.until_status(lambda status: "once ready_if_model" in status["inference"]["summary"])
    create_model(node)
    report = agent.until_status(lambda status: status["cause"] == "inference_failed")
    assert not any(change["ready"] for change in report["history"])


@needs.private_network
def test_ollama_that_loads_its_model_on_the_cpu_is_never_ready(node, start):
    agent = ollama(node, start, "tiny.gguf", skip="", interval=60)
    report = agent.until_status(lambda status: status["cause"] == "cpu_fallback")
    assert report["inference"]["status"] == "pass"
    assert not any(change["ready"] for change in report["history"])
