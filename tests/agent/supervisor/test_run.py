"""`rocready run` as an init: what CMD gets, and what comes back."""

import json
import signal
import subprocess

import psutil
import pytest

from tests.rig import needs
from tests.rig.agent import free_port
from tests.rig.node import ROCREADY

WAITS = "echo started; while :; do sleep 0.05; done"


def supervisor_of(agent):
    """Under `unshare --fork`, the process that is PID 1."""
    [supervisor] = agent.until(psutil.Process(agent.process.pid).children)
    return supervisor


@pytest.mark.parametrize(
    ("script", "code"), [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", 139)]
)
def test_cmds_exit_code_comes_back_from_pid_1(run_init, script, code):
    assert run_init("sh", "-c", script, prefix=needs.pid_namespace()).returncode == code


@pytest.mark.parametrize(
    ("content", "executable", "code", "words"),
    [
        (None, False, 127, "not found"),
        ("#!/bin/sh\n", False, 126, "not an executable file"),
        ("#!/bin/sh\r\necho\r\n", True, 127, "Windows line ends"),
        ("#!/usr/bin/env bash\r\necho\r\n", True, 127, "Windows line ends"),
        ("#!/no/such/shell\n", True, 127, "/no/such/shell does not exist"),
    ],
)
def test_a_cmd_that_cannot_run_is_refused_before_a_sidecar_starts(
    node, run_init, content, executable, code, words
):
    if content:
        node.write("start.sh", content, executable)
    done = run_init("./start.sh")
    assert (done.returncode, done.stderr.count("\n")) == (code, 1) and words in done.stderr
    assert done.stderr.startswith("rocready: cannot run ./start.sh")  # and not a log line


def test_a_script_without_a_first_line_runs_in_sh_with_its_arguments_untouched(node, run_init):
    node.write("start.sh", 'printf "[%s]" "$@"\n', executable=True)
    done = run_init("./start.sh", "--port", "", "--", "a b")
    assert done.stdout == "[--port][][--][a b]"


def test_cmd_gets_the_streams_and_the_environment_as_they_came(node, run_init):
    assert run_init("cat", input=b"\x00in\xff", text=False).stdout == b"\x00in\xff"
    node.env["ODD"] = "a\nb"
    node.env["GLIBC_TUNABLES"] = "glibc.malloc.arena_max=2:unknown=\\1:glibc.malloc.perturb=0:"
    block = run_init("/usr/bin/env", "--null").stdout
    assert block == "".join(f"{name}={value}\0" for name, value in node.env.items())


@pytest.mark.parametrize("setup", ["", "--ignore-signal=HUP,INT,CHLD --block-signal=USR1,TERM"])
def test_cmd_gets_the_signal_state_limits_and_descriptors_that_it_would_have_without_us(
    node, run_init, setup
):
    node.env["PATH"] += ":/usr/bin:/bin"
    prefix = ["/usr/bin/env", *setup.split()]
    files = ["/proc/self/status", "/proc/self/limits", "/proc/self/oom_score_adj"]
    pattern = "^(Sig(Blk|Ign)|Umask|Max (core|open)|-?[0-9]+$)"
    for command in (["grep", "-hE", pattern, *files], ["ls", "/proc/self/fd"]):
        alone = subprocess.check_output([*prefix, *command], text=True)
        assert run_init(*command, prefix=prefix).stdout == alone


def test_closed_streams_stay_closed_and_break_nothing(node):
    node.env["ROCREADY_SKIP"] = "amd_smi"
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    script = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && exit 1; done; exit 5"
    arguments = ("run", "--no-wait", "--", "sh", "-c", script)
    assert node.rocready(*arguments, prefix=closing, port=free_port()).returncode == 5
    assert node.rocready("check", prefix=closing).returncode == 0


def test_pid_1_forwards_signals_and_reaps_orphans(node, start_init):
    names = ("HUP", "USR1", "WINCH", "INT")
    traps = "; ".join(f"trap 'echo {name}' {name}" for name in names)
    orphan = "(until [ -e go ]; do sleep 0.05; done &)"
    agent = start_init(f"{traps}; {orphan}; {orphan}; {WAITS}", prefix=needs.pid_namespace())
    supervisor = supervisor_of(agent)
    assert len(supervisor.children()) == 4
    node.write("go")
    agent.until(lambda: len(supervisor.children()) == 2)
    for name in names:
        supervisor.send_signal(getattr(signal, f"SIG{name}"))
        agent.until(lambda name=name: agent.stdout.endswith(f"{name}\n"))
    supervisor.terminate()
    assert agent.wait() == 143


def test_cmd_waits_for_a_pass_and_only_sigterm_closes_ready_before_cmd_hears_of_it(node, start):
    node.set("hipDeviceSynchronize", "error 719")
    port = free_port()
    drain = f"{ROCREADY} status --json --port {port} > seen; exit 0"
    script = f"trap 'echo reloaded' HUP; trap '{drain}' TERM; {WAITS}"
    agent = start(node, "run", "--", "sh", "-c", script, port=port)
    agent.pass_rounds(2)
    assert (agent.stdout, agent.code("/startup")) == ("", 503)
    node.clear("hipDeviceSynchronize")
    agent.until(lambda: agent.stdout == "started\n")

    agent.until_code("/ready", 200)
    agent.process.send_signal(signal.SIGHUP)
    agent.until(lambda: "reloaded" in agent.stdout)
    assert agent.code("/ready") == 200

    agent.process.terminate()
    assert agent.wait() == 0
    seen = json.loads((node.root / "seen").read_text())
    assert (seen["ready"], seen["live"], seen["cause"]) == (False, True, "shutting_down")


def test_no_wait_starts_cmd_on_a_broken_node_and_never_gives_up(node, start):
    node.remove("dev/dxg")
    agent = start(node, "run", "--no-wait", "--", "sh", "-c", WAITS, start_timeout=0.1)
    agent.until(lambda: agent.stdout)
    agent.pass_rounds(2)
    assert (agent.code("/ready"), agent.process.poll()) == (503, None)


def test_start_timeout_ends_the_wait_and_names_the_cause(node, start):
    node.set("hipInit", "hang")  # test_ending.py has the causes of rounds that do end
    agent = start(node, "run", "--", "sh", "-c", WAITS, start_timeout=0.5)
    assert (agent.wait(), agent.stdout) == (1, "")
    assert "START_TIMEOUT" in agent.log[-1]["message"]
    assert agent.log[-1]["cause"] == "starting"


def test_sigterm_while_waiting_ends_pid_1(node, start):
    node.set("hipInit", "deaf")
    agent = start(node, "run", "--", "sh", "-c", WAITS, prefix=needs.pid_namespace())
    agent.until_code("/live", 200)
    supervisor_of(agent).terminate()
    assert (agent.wait(), agent.stdout) == (143, "")
