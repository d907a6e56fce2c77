import json
import os
import pty
import re
import signal
import subprocess
import tarfile

import psutil
import pytest

from tests.rig import build, needs
from tests.rig.agent import eventually, free_port, is_running
from tests.rig.faults import FAILURES
from tests.rig.namespaces import own_mounts
from tests.rig.node import ROCREADY

ROUTES = ("/startup", "/ready", "/live")


def test_a_healthy_node_passes_every_probe(node, start):
    agent = start(node, interval=60)
    agent.until_code("/ready", 200)
    for route in ROUTES:
        response = agent.get(route)
        assert (response.status, response.text) == (200, "ok")
        assert response.headers["Content-Type"].startswith("text/plain")
    for route in (*ROUTES, "/status", "/metrics"):
        response = agent.get(route, method="HEAD")
        assert (response.status, response.text) == (200, "")
        assert response.headers["Cache-Control"] == "no-store"
        assert agent.get(route, method="POST").status == 405
    assert agent.code("/docs") == 404
    assert "[pass] hip: kernel verified on gfx1100" in agent.get("/ready?verbose").text
    report = agent.status()
    assert [report[key] for key in ("started", "ready", "live", "held")] == [
        True,
        True,
        True,
        False,
    ]
    assert (report["schema_version"], report["cause"], report["platform"]) == (1, None, "wsl")
    assert report["last_proof_at"].endswith("Z")


def test_it_answers_on_both_families_unless_a_host_is_set(node, start):
    needs.ipv6()
    both, one = start(node, interval=60), start(node, interval=60, host="127.0.0.1")
    both.until_code("/live", 200)
    one.until_code("/live", 200)
    assert both.get("/live", host="::1").status == 200
    with pytest.raises(ConnectionRefusedError):
        one.get("/live", host="::1")


def test_it_answers_before_the_first_round_ends(node, start):
    node.set("hipInit", "hang")
    agent = start(node, timeout=600)
    agent.until_code("/live", 200)
    assert [agent.code(route) for route in ROUTES] == [503, 503, 200]
    assert agent.get("/ready").text.startswith("starting")
    assert agent.status()["status"] == "pending"


def test_requests_start_no_gpu_work_and_nothing_unchanged_is_logged(node, start):
    agent = start(node, interval=0, sensors=True)
    agent.until_status(lambda status: status["amd_smi"]["status"] == "pass" and agent.log[1:])
    for route in (*ROUTES, "/status", "/metrics", "/nowhere") * 5:
        agent.get(route)
    assert len(node.calls("hipInit")) == 1
    assert [line["message"] for line in agent.log[1:]] == ["ready"]


def test_steady_rounds_are_silent_and_a_fault_closes_ready_then_live_and_both_recover(node, start):
    agent = start(node, grace=1, interval=0.1)
    agent.until_code("/ready", 200)
    agent.pass_rounds(3)
    agent.until(lambda: agent.log[1:])
    assert len(node.calls("rocminfo")) == 1
    assert agent.metrics()["rocready_check_runs_total{check=rocm,status=pass}"] == 1
    assert [line["message"] for line in agent.log[1:]] == ["ready"]

    node.set("hipDeviceSynchronize", "error 719")
    assert agent.until_code("/live", 503).text.startswith("gpu_fault")
    assert [agent.code(route) for route in ROUTES] == [200, 503, 503]
    assert len(node.calls("rocminfo")) > 1
    node.clear("hipDeviceSynchronize")
    agent.until_code("/ready", 200)
    agent.until(lambda: agent.log[-1]["message"] == "ready")
    states = [(line["ready"], line["live"]) for line in agent.log[1:]]
    assert states == [(True, True), (True, True), (False, True), (False, False), (True, True)]
    assert "719" in agent.status()["history"][1]["evidence"][0]
    assert "recent faults" in node.rocready("status", port=agent.port).stdout


def test_what_a_passing_round_allowed_neither_fails_a_later_one_nor_explains_it(node, start):
    node.env["HSA_OVERRIDE_GFX_VERSION"] = "11.0.0"
    agent = start(node, min_free_vram="16GiB", interval=0.1)
    agent.until_code("/ready", 200)
    node.set("vram_used_mb", 24000)
    agent.pass_rounds(3)
    assert agent.status()["hip"]["status"] == "pass"
    node.set("hipDeviceSynchronize", "error 719")
    assert agent.until_code("/ready", 503).text.startswith("gpu_fault")


def test_rounds_that_prove_nothing_end_in_stale_and_then_not_live(node, start):
    agent = start(node, timeout=2, grace=0.1, interval=0.5, skip="rocminfo")
    agent.until_code("/ready", 200)
    node.set("hipMalloc", "kill")
    assert agent.until_code("/ready", 503).text.startswith("stale")
    assert agent.until_code("/live", 503).text.startswith("stale")


def test_a_full_card_with_no_process_of_ours_on_it_is_someone_elses_load(node, start):
    agent = start(node, "run", "--", "sleep", "600", prefix=needs.pid_namespace())
    agent.until_code("/ready", 200)
    node.fill_card()
    report = agent.until_status(lambda status: status["cause"] == "vram_low")
    assert report["ready"] and "Nothing" not in str(report["hip"]["findings"])


def test_a_round_that_the_host_slept_through_is_ended_and_run_again(node, start):
    """Under WSL, a forward step of the wall clock is all that shows of the host's sleep."""
    node.env["LD_PRELOAD"] = str(build.standins() / "clock.so")
    node.env["SIM_CLOCK"] = str(node.root / "sim/state/clock")
    agent = start(node, interval=600, timeout=600, grace=0)
    agent.until_code("/ready", 200)
    node.set("hipDeviceSynchronize", "once hang")
    node.set("clock", 3600)
    agent.until(lambda: not (node.root / "sim/state/hipDeviceSynchronize").exists())
    node.set("clock", 7200)
    agent.until(lambda: agent.rounds() == 2)
    assert [(c["status"], c["ready"]) for c in agent.status()["history"]] == [("pass", True)]


@pytest.mark.parametrize("cause", ["library_path_erased", "bundled_bridge"])
def test_one_failure_gives_one_piece_of_advice_in_every_output(node, start, cause):
    FAILURES[cause][1](node)
    agent = start(node, interval=60)
    agent.until(lambda: cause in agent.stderr)
    shown = [agent.stderr, *(agent.get(route).text for route in ("/", "/status", "/ready"))]
    shown += [node.rocready(name, port=agent.port).stdout for name in ("check", "status")]
    for text in shown:
        assert "LD_LIBRARY_PATH" in text and not re.search(r"(?i)move (this|the) instance", text)


def test_check_and_bundle_say_when_the_agent_has_another_environment(node, start):
    node.env["ROCREADY_SKIP"] = "amd_smi"
    agent = start(node, interval=60)
    agent.until_code("/ready", 200)
    assert node.rocready("check", port=agent.port).stderr == ""
    agents = node.env.pop("LD_LIBRARY_PATH")
    for command in (["check", "--json"], ["bundle", "b.tar.gz"]):
        assert "sidecar's in LD_LIBRARY_PATH" in node.rocready(*command, port=agent.port).stderr
    with tarfile.open(node.root / "b.tar.gz") as archive:
        files = {m.name.split("/")[1]: archive.extractfile(m).read().decode() for m in archive}
    assert agents in files["variables.txt"] and "gfx1100" in files["rocminfo.txt"]
    assert "LD_LIBRARY_PATH" not in files["variables-of-the-shell.txt"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_stopping_leaves_no_gpu_child(node, start, number):
    node.set("hipMalloc", "deaf")
    node.write("tmp/keep")
    agent = start(node, timeout=600)
    [child] = agent.until(lambda: node.calls("hipMalloc"))
    agent.process.send_signal(number)
    assert agent.wait() == (-number if number == signal.SIGKILL else 0)
    eventually(lambda: not is_running(child))
    assert number == signal.SIGKILL or os.listdir(node.root / "tmp") == ["keep"]
    assert "Traceback" not in agent.stderr


def test_as_pid_1_it_reaps_what_its_children_leave(node, start):
    node.set("hipInit", "grandchild")
    agent = start(node, prefix=needs.pid_namespace())
    agent.pass_rounds(3)
    node.clear("hipInit")
    agent.pass_rounds(1)
    agent.until(lambda: len(agent.descendants()) == 1)


def test_a_log_that_nobody_reads_blocks_no_probe(node):
    read, write = os.pipe()
    os.set_blocking(write, False)
    with pytest.raises(BlockingIOError):
        while os.write(write, b"x" * 4096):
            pass
    os.set_blocking(write, True)
    env = node.environment(port=free_port())
    with subprocess.Popen([*own_mounts(), ROCREADY, "serve"], env=env, stderr=write) as agent:
        done = node.rocready("status", "--wait", "40", port=env["ROCREADY_PORT"])
        agent.terminate()
    os.close(read), os.close(write)
    assert (done.returncode, agent.returncode) == (0, 0)


def test_status_follows_the_agent(node, start):
    port = free_port()
    absent = node.rocready("status", "--json", port=port)
    assert (absent.returncode, json.loads(absent.stdout)["ready"]) == (1, False)
    assert "no sidecar answers" in absent.stderr

    agent = start(node, port=port)
    waited = node.rocready("status", "--wait", "40s", "--port", port)
    assert waited.returncode == 0 and waited.stdout.endswith("\nREADY\n")
    node.remove("dev/dxg")
    agent.until_code("/ready", 503)
    broken = node.rocready("status", port=port)
    assert broken.returncode == 1 and "NOT READY\ncause     device_missing" in broken.stdout
    assert json.loads(node.rocready("status", "--json", port=port).stdout)["ready"] is False


def test_status_is_not_fooled_by_another_server(node, mock_server):
    done = node.rocready("status", port=mock_server(200).port)
    assert done.returncode == 1 and "is not rocready" in done.stderr


def test_check_prints_each_layer_as_it_ends_and_colours_only_a_terminal(node):
    node.env["LD_LIBRARY_PATH"] = "/app/lib"
    piped = node.rocready("check").stdout
    assert "\x1b" not in piped and "FAILED\ncause     library_path_erased (fault: image)" in piped

    node.set("hipInit", "hang")
    ours, theirs = pty.openpty()
    with subprocess.Popen([ROCREADY, "check"], env=node.environment(), stdout=theirs) as check:
        shown = b""
        while b"rocminfo " not in shown:
            shown += os.read(ours, 4096)
        eventually(lambda: psutil.Process(check.pid).children())
        check.send_signal(signal.SIGINT)
    os.close(ours), os.close(theirs)
    assert shown.startswith(b"\x1b[32mpass") and check.returncode == 130
