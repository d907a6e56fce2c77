"""Ordinary workloads, which every rule has to get right. To add one, add a row.

Each is a real program under the real watch and verdict, with the default times. Healthy, it stays
ready and live for a day. Broken, it is caught: /ready closes and /live fails when the docs say so.
tests/rig/scene.py has the things that can happen to a workload.
"""

import subprocess
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.agent.verdict.simulation import report_of
from tests.rig import needs
from tests.rig.node import causes
from tests.rig.scene import DAY, HOUR, MINUTE, Scene

pytestmark = pytest.mark.real


class Fault(NamedTuple):
    name: str
    happens: Callable
    cause: str
    """What /live gives in the end."""
    live_fails_after: int


class Workload(NamedTuple):
    name: str
    script: str
    settings: dict
    starts: Callable = lambda scene: scene.started()
    does: Callable = lambda scene: scene.wait(minutes=20)
    """What it does all day, over and over."""
    always_ready: bool = True
    """False if it cannot take a request for part of the time. It stays live all the same."""
    faults: tuple[Fault, ...] = ()


# The README's two set-ups.
SERVES = {"app_url": "http://[::1]:{port}"}
WORKER = {}
HEALTH_PATH = {"app_url": "http://[::1]:{port}/health"}

GUNICORN = "gunicorn model:wsgi --timeout 0 --no-control-socket --bind"
UVICORN = "uvicorn model:asgi --lifespan off --no-access-log --host"
SOCAT = "socat TCP6-LISTEN:$PORT,ipv6only=1,reuseaddr,fork TCP4:127.0.0.1:"
TASK_LOOP = "while read -r task; do python3 model.py; done <>tasks"
DOWNLOAD = "curl --silent --output weights $WEIGHTS"
SHELLS = "UNIX-LISTEN:ssh,fork EXEC:sh,setsid"  # for socat, which also runs under the name sshd
# As `import torch` of a ROCm build does, it loads the runtime and does not start it.
IMPORT_TORCH = (
    "env -i SIM_NODE=$SIM_NODE opt/venv/bin/python3 app.py lazy libamdhip64.so libtorch_cpu.so"
)
LLAMA_SERVER = "llama-server -m model --port $INNER_PORT"

# An answer may be five minutes late, and the hour of silence begins then.
FREEZES = Fault("freezes", Scene.freeze, "app_down", 5 * MINUTE + HOUR)
ANSWERS_500 = Fault("answers 500", lambda scene: scene.answers(500), "app_unready", 15 * MINUTE)
CRASHES = Fault("crashes", Scene.crash, "app_unready", 15 * MINUTE)
GPU_HANGS = Fault(
    "its GPU hangs",
    lambda scene: scene.rounds_end_with(report_of("gpu_hang")),
    "gpu_hang",
    5 * MINUTE,
)
WRONG_RESULT = Fault(
    "its GPU computes wrongly",
    lambda scene: scene.rounds_end_with(report_of("wrong_result")),
    "wrong_result",
    0,
)

WORKLOADS = [
    Workload(
        "gunicorn whose blocking handler runs five-minute jobs back to back",
        f"exec {GUNICORN} [::]:$PORT",
        SERVES,
        does=lambda scene: scene.request(minutes=5).request(minutes=5),
        faults=(FREEZES, ANSWERS_500, GPU_HANGS),
    ),
    Workload(
        "uvicorn whose blocking handler runs 50-minute jobs back to back",
        f"exec {UVICORN} :: --port $PORT",
        SERVES,
        does=lambda scene: scene.request(minutes=50),
        always_ready=False,
    ),
    Workload(
        "uvicorn with a health path and five-minute jobs back to back",
        f"exec {UVICORN} :: --port $PORT",
        HEALTH_PATH,
        does=lambda scene: scene.request(minutes=5).request(minutes=5),
        always_ready=False,
        faults=(ANSWERS_500,),
    ),
    Workload(
        "gunicorn that downloads for 30 minutes and loads its model for 25",
        f"{DOWNLOAD} && MODEL=slow exec {GUNICORN} [::]:$PORT",
        SERVES,
        starts=lambda scene: scene.downloads(minutes=30).loads(minutes=25),
    ),
    Workload(
        "gunicorn that takes only POST and answers 500 to a GET",
        f"echo 500 >status; exec {GUNICORN} [::]:$PORT",
        SERVES,
    ),
    Workload(
        "gunicorn that imports a CPU torch and takes the GPU at a request that never comes",
        f"MODEL='torch lazy' exec {GUNICORN} [::]:$PORT",
        SERVES,
        does=lambda scene: (
            scene.uses_cpu(cores=16).wait(minutes=0.2).uses_cpu(cores=0).wait(minutes=20)
        ),
        faults=(
            Fault(
                "computes on the CPU",
                lambda scene: scene.uses_cpu(cores=1),
                "torch_not_rocm",
                DAY + 5 * MINUTE,
            ),
        ),
    ),
    Workload(
        "socat in front of an IPv4 uvicorn on the same port",
        f"{UVICORN} 127.0.0.1 --port $PORT & exec {SOCAT}$PORT",
        SERVES,
        does=lambda scene: scene.request(minutes=4).wait(minutes=20),
        faults=(CRASHES,),
    ),
    Workload(
        "supervisord that restarts uvicorn every 25 minutes",
        f'MODEL=slow PROGRAM="{UVICORN} :: --port $PORT" exec supervisord',
        SERVES,
        starts=lambda scene: scene.loads(minutes=5),
        does=lambda scene: scene.wait(minutes=20).crash_and_restart().loads(minutes=5),
        always_ready=False,
        faults=(FREEZES,),
    ),
    Workload(
        "a known server that loads again for 20 minutes of every hour",
        f"while :; do SIM_GPU=1 {LLAMA_SERVER}; done",
        {},
        does=lambda scene: scene.reload().wait(minutes=20).has_loaded().wait(minutes=40),
        always_ready=False,
        faults=(
            Fault(
                "loads again because its GPU has died",
                lambda scene: GPU_HANGS.happens(scene).reload(),
                "gpu_hang",
                5 * MINUTE,
            ),
        ),
    ),
    Workload(
        "an Ollama that has loaded only its embedder, which is on the CPU on purpose",
        """echo '{"models": [{"name": "embedder"}, {"name": "chat"}]}' >body-tags
        echo '{"models": [{"size": 9, "size_vram": 0}]}' >body-ps; exec ollama serve""",
        {},
    ),
    Workload(
        "a queue worker with no port that runs one GPU job a task",
        TASK_LOOP,
        WORKER,
        starts=lambda scene: scene,
        does=lambda scene: scene.task(minutes=3).task(minutes=12).wait(minutes=15),
        faults=(GPU_HANGS, WRONG_RESULT),
    ),
    Workload(
        "a worker that downloads for two hours and then has an empty queue",
        f"{DOWNLOAD} && {TASK_LOOP}",
        WORKER,
        starts=lambda scene: scene.downloads(minutes=120),
    ),
    Workload(
        "a worker with a metrics port",
        f"MODEL=lazy {GUNICORN} 127.0.0.1:$PORT & {TASK_LOOP}",
        WORKER,
        does=lambda scene: scene.task(minutes=20),
        faults=(WRONG_RESULT,),
    ),
    Workload(
        "a worker with a local Ollama",
        f"""echo '{{"models": []}}' >body; ollama serve & {TASK_LOOP}""",
        WORKER,
        does=lambda scene: scene.task(minutes=20),
        faults=(WRONG_RESULT,),
    ),
    Workload(
        "a worker with a llama-server -ngl 0 beside its GPU jobs",
        f"{LLAMA_SERVER} -ngl 0 & {TASK_LOOP}",
        WORKER,
        does=lambda scene: scene.wait(minutes=20).task(minutes=5),
    ),
    Workload(
        "an idle worker beside a session that imports torch under a clean environment",
        f"sshd {SHELLS} & {TASK_LOOP}",
        WORKER,
        starts=lambda scene: scene,
        does=lambda scene: scene.ssh(IMPORT_TORCH, minutes=20).terminal(IMPORT_TORCH, minutes=20),
    ),
    Workload(
        "an idle app whose web terminal imports torch under a clean environment",
        f"socat {SHELLS} & MODEL=lazy exec {GUNICORN} [::]:$PORT",
        SERVES,
        does=lambda scene: scene.ssh(IMPORT_TORCH, minutes=20),
    ),
    *(
        Workload(
            f"an app beside which someone runs llama-server for six seconds, with MODE={mode}",
            f"socat {SHELLS} & MODEL=lazy exec {GUNICORN} [::]:$PORT",
            SERVES | {"mode": mode},
            does=lambda scene: scene.ssh(LLAMA_SERVER, minutes=0.1).wait(minutes=20),
        )
        for mode in ("enforce", "off")
    ),
    Workload(
        "an idle worker beside which someone runs llama-server for six seconds, or an hour",
        f"sshd {SHELLS} & {TASK_LOOP}",
        WORKER,
        starts=lambda scene: scene,
        does=lambda scene: (
            scene.terminal(LLAMA_SERVER, minutes=0.1)
            .ssh(LLAMA_SERVER, minutes=0.1)
            .wait(minutes=5)
            .ssh(LLAMA_SERVER, minutes=60)
        ),
    ),
]

# By name: the script, its settings, what /live gives in the end, and after how long.
BROKEN_FROM_THE_START = {
    "gunicorn on 0.0.0.0": (f"exec {GUNICORN} 0.0.0.0:$PORT", SERVES, "ipv4_only", HOUR),
    "uvicorn on 0.0.0.0": (f"exec {UVICORN} 0.0.0.0 --port $PORT", SERVES, "ipv4_only", HOUR),
    "gunicorn whose model never loads": (
        f"MODEL=slow exec {GUNICORN} [::]:$PORT",
        SERVES,
        "app_start_timeout",
        HOUR,
    ),
    "socat with nothing behind it": (
        f"MODEL=crash python3 model.py & exec {SOCAT}$INNER_PORT",
        SERVES,
        "app_start_timeout",
        HOUR,
    ),
    "supervisord whose server crashes at once": (
        'MODEL=crash PROGRAM="python3 model.py" exec supervisord',
        SERVES,
        "app_start_timeout",
        HOUR,
    ),
    "an Ollama whose only model is on the CPU": (
        """echo '{"models": [{"name": "chat", "size": 9, "size_vram": 0}]}' >body; ollama serve""",
        {},
        "cpu_fallback",
        15 * MINUTE,
    ),
    "a worker with the GPU hidden": (
        "HIP_VISIBLE_DEVICES=-1 exec python3 model.py",
        WORKER,
        "gpu_hidden",
        DAY,
    ),
}


def assert_caught(scene, since, cause, live_fails_after):
    """/ready closes for good, /live fails on time, and CMD is stopped in case nothing probes it."""
    deadline = since + live_fails_after + 4 * MINUTE
    scene.wait(minutes=7).repeat(lambda scene: scene.wait(minutes=5), until=deadline)
    assert not any(each.ready for each in scene.moments if each.age > since + 7 * MINUTE)
    not_live = next(each for each in scene.moments if each.why_not_live)
    assert not_live.why_not_live == cause
    assert not_live.age - since == pytest.approx(live_fails_after, abs=2 * MINUTE)
    stopped = next(each for each in scene.moments if each.why_stopped)
    assert stopped.age - not_live.age <= (0 if cause == "wrong_result" else 2 * MINUTE)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_healthy_it_stays_ready_and_live_for_a_day(node, workload):
    needs.ipv6()
    with Scene(node, workload.script, **workload.settings) as scene:
        workload.starts(scene).until_ready()
        came_up = scene.age
        scene.repeat(workload.does, until=DAY)

    assert {(each.why_not_live, each.why_stopped) for each in scene.moments} == {(None, None)}
    if workload.always_ready:
        assert {each.why_not_ready for each in scene.moments if each.age > came_up} == {None}
    assert any(each.ready for each in scene.moments if each.age > DAY - HOUR)


@pytest.mark.parametrize(
    ("workload", "fault"),
    [(workload, fault) for workload in WORKLOADS for fault in workload.faults],
    ids=lambda each: each.name,
)
def test_broken_it_is_caught(node, workload, fault):
    needs.ipv6()
    with Scene(node, workload.script, **workload.settings) as scene:
        workload.starts(scene).until_ready()
        fault.happens(scene)
        assert_caught(scene, scene.age, fault.cause, fault.live_fails_after)


@pytest.mark.parametrize("name", BROKEN_FROM_THE_START)
def test_broken_from_the_start_it_is_never_ready(node, name):
    needs.ipv6()
    script, settings, cause, live_fails_after = BROKEN_FROM_THE_START[name]
    with Scene(node, script, **settings) as scene:
        assert_caught(scene.started(), 0, cause, live_fails_after)
    assert not any(each.ready for each in scene.moments)


@needs.private_network
def test_in_a_container_with_no_ipv6_loopback_an_ipv4_app_is_ready_with_a_warning(node):
    subprocess.run([needs.program("ip"), "address", "del", "::1/128", "dev", "lo"], check=True)
    with Scene(node, f"exec {GUNICORN} 0.0.0.0:$PORT", **SERVES) as scene:
        app = scene.started().until_ready()["app"]
        assert (app["status"], causes(app)) == ("warn", ["ipv4_only"])
        assert_caught(scene.answers(500), scene.age, "app_unready", 15 * MINUTE)
