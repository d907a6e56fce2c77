"""Installed as users install it, among a workload's files, with few rights."""

import re
import shutil

import pytest

from tests.rig import needs
from tests.rig.build import PROJECT
from tests.rig.wheel import install, quietly

SOURCE = ("pyproject.toml", "README.md", "LICENSE", "rocready.py", "agent", "probes")


@pytest.fixture
def checkout(tmp_path):
    (copy := tmp_path / "checkout").mkdir()
    for name in SOURCE:
        (shutil.copytree if (PROJECT / name).is_dir() else shutil.copy)(PROJECT / name, copy / name)
    return copy


@pytest.mark.real
def test_an_install_from_a_git_url_runs_outside_the_checkout(node, start, checkout, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
        quietly("git", *command, cwd=checkout)
    program = install(tmp_path / "venv", f"git+file://{checkout}")
    shutil.rmtree(checkout)
    [record] = tmp_path.glob("venv/lib/*/site-packages/rocready-*.dist-info/RECORD")
    tops = {re.split("[/,]", line)[0] for line in record.read_text().splitlines()}
    assert tops - {"..", "__pycache__", record.parent.name} == {"rocready.py", "agent", "probes"}

    agent = start(
        node, "run", "--", "sh", "-c", "echo began; sleep 600", program=program, interval=60
    )
    assert agent.until_code("/ready", 200).text == "ok"
    agent.until(lambda: agent.stdout == "began\n")
    assert agent.sidecar().name() == agent.sidecar().parent().name() == "rocready"


@pytest.mark.parametrize("command", [["serve"], ["run", "--", "sleep", "600"]])
def test_the_workloads_own_modules_do_not_get_in(node, start, command):
    node.add_torch()
    for directory in ("app", "."):
        for name in ("agent/__init__", "probes", "fastapi", "psutil", "workers", "common"):
            node.write(f"{directory}/{name}.py", "raise SystemExit('the wrong module')")
    node.write("app/pydantic/__init__.py", "VERSION = '1.10'")
    node.write("app/sitecustomize.py", "import pydantic")
    node.env["PYTHONPATH"] += f":{node.paths('app')}::"
    agent = start(node, *command, sensors=True, interval=60)
    agent.until_code("/ready", 200)
    report = agent.until_status(lambda status: status["amd_smi"]["status"] != "pending")
    assert (report["status"], report["torch"]["status"]) == ("pass", "pass")
    assert node.rocready("status", port=agent.port).returncode == 0


@pytest.mark.parametrize("command", [("serve",), ("run", "--", "sh", "-c", "env; exec sleep 600")])
def test_the_workloads_variables_do_not_configure_our_libraries(node, start, command):
    theirs = {
        "OTEL_PROPAGATORS": "b3,xray",
        "OTEL_PYTHON_TRACER_PROVIDER": "sdk_tracer_provider",
        "_PYTHON_SYSCONFIGDATA_NAME": "_sysconfigdata_x86_64_conda_cos6_linux_gnu",
    }
    node.env |= theirs
    agent = start(node, *command, interval=60)
    agent.until_code("/ready", 200)
    if "run" in command:
        agent.until(lambda: all(f"{name}={text}" in agent.stdout for name, text in theirs.items()))


def test_children_get_the_environment_as_it_came(node):
    copy = node.root / "environ"
    node.write(
        "opt/rocm/bin/rocminfo", f"#!/bin/sh\ncat /proc/$$/environ > {copy}\n", executable=True
    )
    node.check()
    assert dict(e.split("=", 1) for e in copy.read_text().split("\0")[:-1]) == node.env


def test_it_works_with_no_rights_and_nothing_writable(node, start):
    assert node.round()["outcome"] == "pass"  # the stand-in compiler keeps its build in the node
    locked = needs.read_only(node, "/", "/tmp", "/var/tmp", "/dev/shm", node.root)
    command = ["sh", "-c", "touch file || echo read-only; sleep 600"]
    agent = start(node, "run", "--", *command, prefix=[*locked, *needs.unprivileged()], interval=60)
    assert agent.until_code("/ready", 200).text == "ok"
    agent.until(lambda: agent.stdout == "read-only\n")
