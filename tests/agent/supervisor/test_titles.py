"""A script's `pkill` finds its own programs, and none of rocready's processes."""

import pytest

from tests.rig import needs
from tests.rig.agent import is_running
from tests.rig.node import ROCREADY

PATTERNS = ["-f python", "python", "-f app.py", "-f serve", "-f run"]


def pkill_inside(node):
    """A script that kills by name, and so must run in a PID namespace of its own."""
    kills = "".join(f"{needs.program('pkill')} -c {pattern}\n" for pattern in PATTERNS)
    wait = "echo waiting; until [ -e go ]; do sleep 0.02; done"
    return node.write("start.sh", f"{wait}\n{kills}exec sleep 600\n").name


@pytest.mark.parametrize("how", ["enforce", "off", "serve"])
def test_pkill_matches_neither_the_supervisor_nor_the_sidecar_nor_a_probe(
    node, start, stubbed, how
):
    node.set("hipInit", "hang")
    script, prefix = pkill_inside(node), needs.pid_namespace()
    options = {"timeout": 600, "skip": "amd_smi,rocminfo,torch"}
    if how == "serve":
        prefix += ("sh", "-c", f'sh {script} & exec "$@"', "sh")
        agent = start(node, "serve", prefix=prefix, **options)
    else:
        arguments = ("run", "--no-wait", "--", "sh", "-c", f"exec sh {script}", "app.py")
        program, *stub = stubbed if how == "off" else [ROCREADY]
        agent = start(node, *stub, *arguments, program=program, prefix=prefix, mode=how, **options)
    if how == "off":
        agent.sidecar()
    else:
        agent.until(lambda: node.calls("hipInit"))
    agent.until(lambda: agent.stdout == "waiting\n")
    ours = agent.descendants_named("rocready")
    titles = [" ".join(process.cmdline()).strip() for process in ours]
    expected = ["rocready init", "rocready sidecar", "rocready-probe hip_proof"]
    assert titles == {"enforce": expected, "off": expected[:2], "serve": expected[1:]}[how]
    assert ours[0].environ()["ROCREADY_PORT"] == str(agent.port)

    node.write("go")
    agent.until(lambda: len(agent.stdout.split()) > len(PATTERNS))
    assert agent.stdout.split()[1:] == ["0"] * len(PATTERNS)
    assert all(is_running(process.pid) for process in ours)
