import mmap
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from probes.workload import proc
from probes.workload.command_line import isolation_flag, without_python
from probes.workload.processes import Scanner
from tests.rig.agent import eventually


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("python3 -I app.py", "-I"),
        ("/opt/venv/bin/python3.12 -uE -m vllm", "-E"),
        ("python -W ignore -X dev -Ic pass", "-I"),
        ("python app.py -I", None),
        ("python -m app -E", None),
        ("python -mIPython", None),
        ("python -Wignore::ImportWarning app.py", None),
        ("grep -E python", None),
    ],
)
def test_only_pythons_own_flags_isolate_it(command, flag):
    assert isolation_flag(command.split()) == flag


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("python3.12 -u -X dev -m sglang.launch_server --port 1", "sglang.launch_server --port 1"),
        ("/venv/bin/python -W ignore /venv/bin/vllm serve", "/venv/bin/vllm serve"),
        ("python -umvllm.entrypoints.openai.api_server", "vllm.entrypoints.openai.api_server"),
        ("python -c vllm serve", "-c serve"),
        ("llama-server -m model", "llama-server -m model"),
    ],
)
def test_a_command_is_known_by_what_follows_pythons_own_flags(command, words):
    assert without_python(command.split()) == tuple(words.split())


@pytest.fixture
def spawn(node):
    """Starts a script on the node, and returns its process id."""
    started = []

    def spawn(script):
        options = {"env": node.env, "cwd": node.root, "start_new_session": True}
        started.append(subprocess.Popen(["/bin/sh", "-c", script], **options))
        return started[-1].pid

    yield spawn
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def launched(scanner, pid, count, name):
    def found():
        listed = [process for process in scanner.scan(pid) if process.command]
        return [p.name for p in listed].count(name) == count and listed

    return eventually(found)


def test_a_scan_reads_each_process_once_and_its_maps_only_after_a_change(spawn, monkeypatch):
    pid, scanner = spawn("sh -c 'sleep 600; exit' & " * 20 + "wait"), Scanner()
    family = launched(scanner, pid, 20, "sleep")
    assert (family[0].pid, len(family)) == (pid, 41)
    reads, pids = Counter(), {process.pid for process in family}

    def count(module, name):
        real = getattr(module, name)

        def counted(pid, *rest):
            reads[name] += pid in pids
            return real(pid, *rest)

        monkeypatch.setattr(module, name, counted)

    count(proc, "stat")
    count(proc, "mappings")

    def scan():
        reads.clear()
        scanner.scan(pid)
        return +reads

    eventually(lambda: scan() == {"stat": 41})  # at first, some are still being linked


def test_a_scan_sees_a_library_loaded_and_an_exec_since_the_last(node, spawn):
    steps = f"""
import ctypes, os, time
def wait(name):
    while not os.path.exists(name): time.sleep(0.01)
wait("load"); ctypes.CDLL("{node.root}/sim/libamd_comgr.so")
wait("exec"); os.execlpe("sleep", "sleep", "600", os.environ | {{"HSA_NEW": "1"}})
"""
    pid, scanner = spawn(f"exec python3 {node.write('steps.py', steps)}"), Scanner()
    assert not launched(scanner, pid, 1, "python3")[0].libraries
    node.write("load")
    eventually(lambda: scanner.scan(pid)[0].libraries)
    node.write("exec")
    eventually(lambda: "HSA_NEW" in (scanner.scan(pid)[0].variables or {}))
    assert not scanner.scan(pid)[0].libraries


def test_a_process_that_only_allocates_has_its_maps_read_once(monkeypatch):
    pid, reads = os.getpid(), []
    monkeypatch.setattr(proc, "mappings", lambda pid: reads.append(pid) or b"")
    scanner = Scanner()
    scanner.scan(None)
    with mmap.mmap(-1, 1 << 20):
        scanner.scan(None)
    assert reads.count(pid) == 1


def test_sshd_and_what_people_start_through_it_are_not_the_workload(node, spawn):
    node.write("sshd", "#!/bin/sh\nsleep 601; exit\n", executable=True)
    pid, scanner = spawn(f"{node.root}/sshd & sleep 600; exit"), Scanner()

    def ties():
        everything = scanner.everything(pid)
        parents = {pid} | {p.pid for p in everything if p.parent == pid}
        return {p.words[-1]: p.tie for p in everything if p.parent in parents}

    expected = {f"{node.root}/sshd": "login", "601": "login", "600": "descendant"}
    eventually(lambda: ties() == expected)


def test_another_agents_probe_is_no_workload_and_its_cmd_is_not_ours(node, spawn):
    agent = """
import os, subprocess
for apart in (True, False):
    child = subprocess.Popen(["sleep", "600"], start_new_session=apart)
    print(child.pid, flush=True)
os.wait()
"""
    pids = node.write("pids")
    spawn(f"exec {sys.executable} -I {node.write('rocready.py', agent)} >pids")
    eventually(lambda: pids.read_text().count("\n") == 2)
    probe, command = map(int, pids.read_text().split())
    try:
        eventually(lambda: all(proc.stat(pid).name == "sleep" for pid in (probe, command)))
        ties = {process.pid: process.tie for process in Scanner().everything(None)}
        assert (ties.get(probe), ties[command]) == (None, "other_rocready")
    finally:
        os.kill(probe, signal.SIGKILL)
