"""When the watch scans, and what it tells."""

import itertools
from dataclasses import replace

import pytest

from agent.state import events
from probes.servers.work import Record
from tests.rig import build
from tests.rig.agent import free_port
from tests.rig.watched import ON_GPU


def longest_gap(watched):
    times = [at for at, event in watched.told if isinstance(event, events.Checked)]
    return max(b - a for a, b in itertools.pairwise([*times, watched.now]))


@pytest.mark.parametrize("install_is_known", [False, True])
def test_every_gate_waits_for_cmd_and_is_told_so_again_and_again(watch, install_is_known):
    watched = watch("exec sleep 600", app_url="auto")
    watched.command_pid = 0
    if not install_is_known:
        watched.prober.memory.install = None
    status = watched.run(100, each=4)
    assert {status[name]["status"] for name in ("app", "inference", "gpu_use")} == {"pending"}
    assert longest_gap(watched) <= 16 and not status["ready"]


def test_costly_scans_are_spaced_out_and_their_results_are_repeated(watch):
    watched = watch("exec sleep 600")
    watched.clock.thread_time = lambda: 0.4 * len(watched.scans)
    assert watched.run(200)["ready"]
    assert watched.scans[-1] - watched.scans[-2] == pytest.approx(40, abs=2)
    assert longest_gap(watched) <= 16


def test_a_new_answer_brings_a_scan_at_once(watch, mock_server):
    app = mock_server(503)
    watched = watch("exec python3 app.py", app_url=app.url)
    watched.wait_for("started")
    watched.clock.thread_time = lambda: 0.4 * len(watched.scans)
    watched.run(10)
    scans = len(watched.scans)
    app.answer(200)
    assert watched.step()["app"]["status"] == "pass"
    watched.run(6)
    assert len(watched.scans) == scans + 1


@pytest.mark.parametrize(("command", "seconds"), [(ON_GPU, 6), ("python3 app.py", 2)])
def test_an_app_that_is_up_is_scanned_less_often_only_if_it_has_the_gpu(
    watch, mock_server, command, seconds
):
    watched = watch(f"exec {command}", app_url=mock_server(200).url)
    watched.wait_for("started")
    watched.until_ready()
    watched.run(30)
    assert watched.scans[-1] - watched.scans[-2] == seconds


def test_a_server_that_replaces_the_child_that_listens_stays_ready(watch, node):
    port = free_port()
    node.write("front.py", (build.STANDINS / "server.py").read_text())
    node.write(
        "parent/vllm",
        "import ctypes, os\n"
        "ctypes.CDLL(os.environ['SIM_NODE'] + '/libamdhip64.so').hipInit(0)\n"
        f"while True: os.system('python3 front.py --port {port}')\n",
    )
    watched = watch(f"exec python3 parent/vllm serve m --port {port}", skip="inference")
    child = watched.wait_for("listening")
    watched.until_ready()
    watched.run(20)
    watched.until(lambda _: watched.scans[-1] == watched.now)
    watched.kill(child)
    watched.wait_for("listening", 2)
    assert [watched.step()["ready"] for _ in range(5)] == [True] * 5


def test_the_gates_close_if_the_thread_that_watches_is_stuck(watch):
    watched = watch("exec sleep 600")
    watched.until_ready()
    watched.watch.step = lambda: 0
    assert watched.run(300, each=5)["cause"] == "agent_error"


def test_it_knows_of_the_gpu_when_every_check_is_skipped(watch):
    watched = watch("exec sleep 600", skip="gpu_use,workload,app")
    assert watched.owner.snapshot.workload.has_gpu is None
    watched.step()
    assert watched.owner.snapshot.workload.has_gpu is False


def test_an_app_in_another_container_may_still_fill_the_card_while_it_is_busy(watch, mock_server):
    app = mock_server(200)
    watched = watch("exec sleep 600", supervised=False, app_url=app.url)
    watched.everything = lambda command_pid: []
    watched.until_ready()
    app.answer(503)
    watched.until_says("app", "answered 503")
    assert watched.owner.snapshot.workload.has_gpu is None


@pytest.mark.parametrize(
    ("command", "stand_in"),
    [
        ("SIM_GPU=1 llama-server", True),
        ("llama-server", False),
        ("SIM_GPU=1 llama-server -ngl 0", False),
    ],
)
def test_only_the_counters_of_a_server_on_the_gpu_stand_for_the_proof(
    watch, monkeypatch, command, stand_in
):
    monkeypatch.setattr(Record, "counters_advance", True)
    watched = watch(f"{ON_GPU} & {command} --port {free_port()}")
    watched.until_says("app", "answered 200")
    assert watched.owner.snapshot.workload.counters_advance == stand_in


@pytest.mark.parametrize(("tie", "ready"), [("descendant", False), ("login", True)])
def test_an_ssh_session_closes_nothing_even_if_the_check_workload_is_required(watch, tie, ready):
    watched = watch(
        f"LD_LIBRARY_PATH=/app {ON_GPU} & sleep 600", require="workload", skip="gpu_use"
    )
    pid, scan = watched.wait_for("started"), watched.everything
    watched.everything = lambda command_pid: [
        replace(each, tie=tie, command=False) if each.pid == pid else each
        for each in scan(command_pid)
    ]
    assert watched.run(8)["ready"] == ready
