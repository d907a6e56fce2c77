"""Real agents that push to a real Prometheus, and the rules and the dashboard that read it."""

import itertools
import json
import re
import sys

import pytest

from deploy.queries import SPEEDS
from tests.deploy.replay import relabelled, replay
from tests.rig.agent import eventually
from tests.rig.build import PROJECT
from tests.rig.faults import FAILURES
from tests.rig.prometheus import ALERTS, DASHBOARD, Prometheus, last_frame

pytestmark = pytest.mark.real

# Columns that these replicas leave empty. Other tests fill them.
NEED_MORE = {
    *(("Slow replicas", column) for column in ("of the median", "rate", "GTT")),
    *(("Rate and GTT", column) for column in ("rate", "GTT")),
    ("Groups side by side", "tokens a paid hour"),
    ("What enforce would have done", "replicas"),
    ("Slow cards", "of the median"),
    *(("Cards", figure) for figure in SPEEDS),
}
FAULT = ("hipDeviceSynchronize", "error 719")


def instance_of(agent):
    return agent.until(lambda: [line["instance"] for line in agent.log if "instance" in line])[0]


def test_one_query_names_the_two_broken_replicas_of_ten(replica, tmp_path):
    """All ten have the same host name and the same SALAD_* variables."""
    query = re.search(r"```promql\n(.*)", (PROJECT / "docs/fleet.md").read_text())[1]
    with Prometheus(tmp_path / "prometheus") as prometheus:
        faults = ["library_path_erased", "wrong_result", *[None] * 8]
        agents = [replica(prometheus.write_url, fault) for fault in faults]
        prometheus.until(f"sum(rocready_ready) == 8 and count({query}) == 2", seconds=120)

        assert {(r["instance"], r["cause"], r["fault"]) for r in prometheus.query(query)} == {
            (instance_of(agents[0]), "library_path_erased", "image"),
            (instance_of(agents[1]), "wrong_result", "node"),
        }
        places = {(r["project"], r["container_group"]) for r in prometheus.query(query)}
        assert places == {("prod", "simulated")}
        agents[0].process.terminate()
        prometheus.until(f"count(rocready_ready) == 9 and count({query}) == 1")
        assert not prometheus.query('rocready_remote_write_requests_total{result="rejected"} > 0')


def test_no_change_of_state_is_lost_while_the_receiver_is_stopped(replica, tmp_path):
    with Prometheus(tmp_path / "prometheus") as prometheus:
        # No periodic samples, so each change has to arrive by itself.
        agent = replica(prometheus.write_url, interval=0.3, remote_write_interval="1h")
        prometheus.until("rocready_ready == 1")
        prometheus.stop()
        for call, fault in (FAULT, ("hipModuleLoadData", "error 209")):
            agent.node.set(call, fault)
            agent.until_code("/ready", 503)
            agent.node.clear(call)
            agent.until_code("/ready", 200)
        prometheus.start()
        ended = 'last_over_time(rocready_cause{cause="no_kernel_image"}[1h]) unless rocready_cause'
        prometheus.until(ended, seconds=90)

        (ready,) = prometheus.query("rocready_ready[1h]")
        changes = [value for value, _ in itertools.groupby(ready["values"])]
        assert changes[changes.index(1) :] == [1, 0, 1, 0, 1]
        causes = {row["cause"] for row in prometheus.query("rocready_cause[1h]")}
        assert causes == {"gpu_fault", "no_kernel_image"}
        assert prometheus.query("rocready_remote_write_dropped_samples_total")[0]["value"] == 0
        # A Prometheus that stops may answer 503 before it refuses connections.
        problems = [line["message"] for line in agent.log if "cannot take" in line["message"]]
        assert problems and len(problems) == len(set(problems))


@pytest.fixture
def recorded(replica, mock_server):
    """Starts a replica that pushes to a mock, and returns it with a way to wait for a push.

    Tests replay such pushes at times that they choose, so a slow machine changes nothing.
    """

    def start_recorded(*arguments, **options):
        mock = mock_server(204)
        agent = replica(mock.url, *arguments, **options)

        def frame_with(**wanted):
            def matching():
                frame = last_frame(mock)
                values = {dict(labels)["__name__"]: value for labels, value in frame.items()}
                return all(values.get(f"rocready_{n}") == v for n, v in wanted.items()) and frame

            return agent.until(matching)

        return agent, frame_with

    return start_recorded


def test_the_dashboard_and_the_rules_describe_a_fleet_in_every_state(
    recorded, tmp_path, mock_server
):
    def settled(machine, fault, settings, **wanted):
        agent, frame_with = recorded(fault, machine, **settings)
        with agent:
            return frame_with(**wanted)

    frames = {
        "warned": settled("warned", "python_path_erased", {}, ready=1, cause=1),
        "held": settled("held", "rocm_missing", {"hold": "1h"}, held=1),
        "full": settled("full", "gpu_busy", {}, cause=1, gpu_power_watts=120),
        "loading": settled("loading", None, {"app_url": mock_server(503).url}, started=1, cause=1),
        "off": settled("off", None, {"mode": "off"}, ready=1, started=0),
    }
    agent, frame_with = recorded(None, "dying", interval=1, grace=0)
    with agent:
        healthy = frame_with(ready=1, gpu_power_watts=120)
        agent.node.set(*FAULT)
        frames["dying"] = frame_with(live=0)

    with Prometheus(tmp_path / "prometheus", rules=[ALERTS]) as prometheus:
        prometheus.push("killed", relabelled(healthy, machine_id="killed"), [600])
        for machine, frame in frames.items():
            prometheus.push(machine, frame, [1])
        answers = prometheus.dashboard("simulated")
        states = [rows for (title, _), rows in answers.items() if title == "Replicas by state"]
        not_ready = answers["Replicas that are not ready", "of its last 30 minutes"]

        assert {column for column, rows in answers.items() if not rows} <= NEED_MORE
        assert [rows[0]["value"] for rows in states] == [2, 1, 1, 1, 1]
        assert {row["machine_id"] for row in not_ready} == {"held", "full", "loading", "dying"}
        assert not any(prometheus.dashboard("another").values())
        group = json.loads(DASHBOARD.read_text())["templating"]["list"][1]
        series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", group["query"]).groups()
        assert prometheus.api(f"label/{label}/values", **{"match[]": series}) == ["simulated"]

        def alerts():
            # That one depends on how long these agents took to start.
            rows = prometheus.query('ALERTS{alertname!="RocreadyMuchTimeUnready"}')
            return {(alert["alertname"], alert.get("node")) for alert in rows}

        wanted = {("RocreadyReplicaFailing", "held"), ("RocreadyReplicaFailing", "dying")}
        eventually(lambda: alerts() == wanted, explain=alerts)  # the rules run once a second
        assert {r["health"] for r in prometheus.api("rules")["groups"][0]["rules"]} == {"ok"}


def test_a_bad_day_pages_and_fills_one_node_or_many(recorded, tmp_path, mock_server):
    """Of eight replicas, three answer 500 and one is stuck in a download."""
    agent, frame_with = recorded(app_url=mock_server(503).url)
    with agent:
        stuck = frame_with(started=1, cause=1, app_state=1)
    app = mock_server(200)
    error = "HIP error: an illegal memory access was encountered"
    script = f"until [ -e fail ]; do sleep 0.1; done; echo '{error}'; sleep 600"
    agent, frame_with = recorded(app_url=app.url, command=["run", "--", "sh", "-c", script])
    with agent:
        healthy = frame_with(ready=1)
        (agent.node.root / "fail").touch()
        agent.until(lambda: error in agent.stdout)
        app.answer(500)
        broken = frame_with(ready=0, output_cause=1)
    lives = [[healthy] * 16] * 4 + [[healthy] * 10 + [broken] * 6] * 3 + [[stuck] * 16]
    lives = {
        f"m{n}": [relabelled(frame, machine_id=f"m{n}") for frame in life]
        for n, life in enumerate(lives)
    }

    fired = 'group by (alertname) (ALERTS{alertstate="firing", severity="critical"})'
    paged = ['{alertname="RocreadyGroupDown"}']
    replay(tmp_path, lives, queries=[(14, fired, []), (15, fired, paged)])
    with Prometheus(tmp_path / "prometheus") as prometheus:
        for machine, life in lives.items():
            prometheus.push(machine, life[-1], [120, 60, 1])
        shown = prometheus.dashboard("simulated")
    causes = {row["cause"]: row for row in shown["One node or many?", "nodes"]}
    assert {cause: row["value"] for cause, row in causes.items()} == {
        "app_unready": 3,
        "gpu_fault": 3,
    }
    assert "is broken" in causes["app_unready"]["fix"]
    assert causes["gpu_fault"]["fix"]
    assert not any("fix" in dict(labels) for labels in stuck)  # a load needs no fix
    unready = shown["Replicas that are not ready", "of its last 30 minutes"]
    assert sorted(row["app"] for row in unready) == ["broken"] * 3 + ["starting"]


def test_a_crash_shows_its_cause_and_its_fix(recorded, tmp_path):
    agent, frame_with = recorded(command=["run", "--", sys.executable, "-c", "import diffusers_"])
    assert agent.wait() == 1
    crashed, fix = frame_with(ending=1), agent.log[-1]["fix"]

    labels = {"severity": "critical", "project": "prod", "container_group": "simulated"}
    page = {
        "summary": "The workload keeps crashing with module_missing, on 3 of the nodes.",
        "description": f"{fix} A replica's log has the evidence.",
    }
    lives = {machine: [relabelled(crashed, machine_id=machine), {}] for machine in "abc"}
    labels |= {"cause": "module_missing", "fault": "image"}
    replay(tmp_path, lives, alerts=[(5, "RocreadyCrashLoop", labels, page)])
    with Prometheus(tmp_path / "prometheus") as prometheus:
        prometheus.push("a", crashed, [600], ends=True)
        (row,) = prometheus.dashboard("simulated")["One node or many?", "starts"]
    assert (row["cause"], row["fix"]) == ("module_missing", fix)


def test_a_replica_with_mode_off_raises_no_alert(recorded, tmp_path):
    agent, frame_with = recorded("rocm_missing", command=["run", "--", "sleep", "600"], mode="off")
    with agent:
        frame = frame_with(started=0, ready=1)

    lives = {machine: [relabelled(frame, machine_id=machine)] * 80 for machine in "abc"}
    replay(tmp_path, lives, queries=[(79, "max_over_time(ALERTS[2h])", [])])


def test_a_rollout_that_never_starts_pages(replica, tmp_path):
    with Prometheus(tmp_path / "prometheus", rules=[ALERTS]) as prometheus:
        missing = replica(prometheus.write_url, command=["run", "--", "no-such-program"])
        assert missing.wait() == 127
        assert (
            replica(prometheus.write_url, command=["run", "--", "true"], grace="soon").wait() == 2
        )
        firing = 'ALERTS{alertstate="firing"}'
        alerts = prometheus.until(f"{firing} and on () count({firing}) >= 2")

    labels = ("alertname", "severity", "project", "container_group", "cause", "fault")
    common = ("RocreadyCannotStart", "critical", "prod", "simulated")
    assert {tuple(map(alert.get, labels)) for alert in alerts} == {
        (*common, "command_missing", "image"),
        (*common, "bad_setting", "config"),
    }


def test_the_dashboard_shows_what_enforce_would_have_done(recorded, tmp_path):
    given = {"mode": "observe", "reallocate": "on", "interval": 0.3}
    agent, frame_with = recorded(command=["run", "--", "sleep", "600"], **given)
    with agent:
        healthy = frame_with(ready=1)
        FAILURES["wrong_result"][1](agent.node)
        wrong = frame_with(live=0)
    agent, frame_with = recorded("library_path_erased", mode="observe")
    with agent:
        unproven = frame_with(cause=1)

    frames = {"healthy": healthy, "wrong": wrong, "unproven": unproven}
    frames["enforced"] = relabelled(wrong, mode="enforce")
    with Prometheus(tmp_path / "prometheus") as prometheus:
        for name, frame in frames.items():
            prometheus.push(name, frame, [120, 1])
        rows = prometheus.dashboard("simulated")["What enforce would have done", "replicas"]

    after_a_wrong_result = ("close_ready", "stop", "fail_live", "reallocate")
    assert {(row["action"], row["cause"], row["fault"]): row["value"] for row in rows} == {
        ("hold_back", "library_path_erased", "image"): 1,
        **{(action, "wrong_result", "node"): 1 for action in after_a_wrong_result},
    }
