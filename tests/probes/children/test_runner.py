import os
import signal
import subprocess
import sys
import threading

import pytest

from probes.children.runner import KEPT_BYTES, Runner
from probes.children.scratch import Scratch
from tests.rig import needs
from tests.rig.agent import eventually, is_running
from tests.rig.build import PROJECT

ENV = {"PATH": "/usr/bin:/bin"}
PTRACE_SEIZE = 0x4206


def shell(script, timeout=30, runner=None):
    return (runner or Runner(30, Scratch({}))).run(["/bin/sh", "-c", script], ENV, timeout)


def test_a_child_is_confined():
    script = "ulimit -c; cat /proc/self/oom_score_adj; readlink /proc/$$/fd/0; echo $$"
    child = shell(f"{script}; cut -d' ' -f5 /proc/$$/stat; grep SigIgn /proc/$$/status")
    core, oom, stdin, pid, group, _, ignored = child.stdout.split()
    assert (core, oom, stdin, group) == ("0", "1000", "/dev/null", pid)
    assert not int(ignored, 16) & 1 << signal.SIGPIPE - 1


def test_a_dump_that_would_be_piped_away_is_forbidden_too(node):
    """In a private mount namespace, where the kernel's setting only seems to be WSL's."""
    pattern = node.write("core_pattern", "|/wsl-capture-crash %t")
    node.write("opt/rocm/bin/rocminfo", "#!/bin/sh\ngrep core /proc/self/limits\n", executable=True)
    node.env["PATH"] += ":/usr/bin:/bin"
    seem = f'mount --bind {pattern} /proc/sys/kernel/core_pattern && exec "$@"'
    report = node.check(prefix=[*needs.namespace("--mount"), "sh", "-c", seem, "sh"])
    assert report["rocminfo"]["findings"][0]["evidence"][1].split()[4:6] == ["1", "1"]


def test_children_are_seen_to_end_even_if_sigchld_came_ignored(node):
    assert node.check(prefix=["env", "--ignore-signal=CHLD"])["status"] == "pass"


@pytest.mark.parametrize(
    "env",
    [
        {"A": "b=c", "EMPTY": ""},
        {"LC_CTYPE": "C"},
        {"GLIBC_TUNABLES": "glibc.malloc.arena_max=2:glibc.rtld.optional_static_tls=4096"},
    ],
)
def test_a_child_gets_exactly_the_environment_given(env):
    child = Runner(30, Scratch({})).run(["/usr/bin/env"], env, 30)
    assert child.stdout.splitlines() == [f"{name}={value}" for name, value in env.items()]


def test_both_streams_and_the_exit_code_come_back_without_colour():
    child = shell(r"printf '\033[31mout\033[0m\377'; echo err >&2; exit 8")
    assert (child.stdout, child.stderr, child.code) == ("out\ufffd", "err\n", 8)


def test_a_timeout_is_recorded_even_if_the_child_then_exits_0():
    child = shell("trap 'echo term; exit 0' TERM; while :; do sleep 0.05; done", timeout=1.5)
    assert (child.timed_out, child.code, child.stdout) == (True, 0, "term\n")


def test_a_child_that_ignores_term_is_killed():
    child = shell("trap '' TERM; while :; do sleep 1; done", timeout=1.5)
    assert (child.timed_out, child.code, child.interference) == (True, -signal.SIGKILL, None)


def test_a_grandchild_that_holds_the_pipe_is_not_waited_for_and_is_ended():
    child = shell("sleep 600 & echo $!", timeout=600)
    assert (child.code, child.timed_out) == (0, False)
    eventually(lambda: not is_running(int(child.stdout)))


def test_a_grandchild_that_left_the_group_is_not_waited_for():
    child = shell("setsid sleep 600 & sleep 0.3; echo $!", timeout=600)
    if is_running(int(child.stdout)):
        os.kill(int(child.stdout), signal.SIGKILL)
    assert (child.code, child.timed_out) == (0, False)


def test_output_is_capped_and_drained_and_its_end_is_kept():
    child = shell("echo first; head -c 5000000 /dev/zero; echo last")
    assert child.code == 0 and len(child.stdout) < 3 * KEPT_BYTES
    assert child.stdout.startswith("first") and child.stdout.endswith("last\n")


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["/no/such/program"], "could not be started: No such file"),
        (["/bin/sh", "-c", "kill -KILL $$"], "killed from outside"),
        (["/bin/sh", "-c", "kill -TERM $$"], "killed from outside, by SIGTERM"),
        (["/bin/sh", "-c", "kill -STOP $$"], "stopped from outside"),
    ],
)
def test_what_others_did_is_not_blamed_on_the_child(argv, words):
    assert words in Runner(30, Scratch({})).run(argv, ENV, 1.5).interference


def test_a_child_that_cannot_be_reaped_blocks_its_own_command_and_no_other(tmp_path):
    """A debugger that never looks at its dead tracee keeps it from its parent, as a driver can."""
    runner, results, note = Runner(30, Scratch({})), [], tmp_path / "pid"
    script = f"[ -e {note} ] && exit 3; echo $$ > {note}; exec sleep 600"
    thread = threading.Thread(target=lambda: results.append(shell(script, 3, runner)))
    thread.start()
    pid = eventually(lambda: note.exists() and note.read_text().strip())
    seize = f"import ctypes; print(ctypes.CDLL(None).ptrace({PTRACE_SEIZE}, {pid}, 0, 0)); input()"
    command = [sys.executable, "-uc", seize]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as debugger:
        seized = debugger.stdout.readline() == b"0\n"
        thread.join()
        again, other = shell(script, runner=runner), shell("exit 4", runner=runner)
        debugger.kill()
    if not seized:
        pytest.skip("this machine does not allow ptrace")
    assert (results[0].timed_out, results[0].code) == (True, None)
    assert (again.blocked, again.code, other.code) == (True, None, 4)
    assert shell(script, runner=runner).code == 3


def test_with_the_working_directory_gone_only_our_own_children_run_in_root(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path / "app")
    runner, where = Runner(30, Scratch({})), ["/bin/readlink", "/proc/self/cwd"]
    (tmp_path / "app").rmdir()
    assert runner.run(where, ENV, 30).stdout == "/\n"
    assert runner.run_users_command(where, ENV, 30).stdout == f"{tmp_path}/app (deleted)\n"


def test_children_die_with_a_killed_parent(tmp_path):
    note = tmp_path / "pids"
    script = f"sleep 600 & echo $$ $! > {note}; kill -STOP $$"
    code = "from probes.children.runner import Runner\n"
    code += f"Runner(1, None).run(['/bin/sh', '-c', {script!r}], {ENV}, 600)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=PROJECT) as parent:
        pids = eventually(lambda: note.exists() and note.read_text().split())
        parent.kill()
    eventually(lambda: not any(is_running(int(pid)) for pid in pids))
