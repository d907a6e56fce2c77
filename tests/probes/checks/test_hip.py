import shutil
import subprocess
import sys

import pytest

from probes.context import WorkloadState
from tests.rig.build import PROJECT
from tests.rig.node import INTEGRATED, RX_7900, RX_9070, Node, Rounds, causes


def check(node, **settings):
    return node.round(skip="amd_smi", **settings)


def children(report):
    return report["hip"]["details"]["children"]


def test_a_pass_reports_the_stage_the_memory_and_the_files_in_use(node):
    node.set("features", ":xnack-")
    report = check(node)
    [child] = children(report)
    assert (child["stage"], child["verified"]) == ("done", "kernel")
    assert child["free_vram_bytes"] == (24560 - 1024) << 20
    assert report["hip"]["details"]["libraries"] == {
        "librocdxg": node.paths("opt/rocm-host/lib/librocdxg.so.1.2.0"),
        "libamdhip64": node.paths("opt/rocm/lib/libamdhip64.so.7"),
    }
    assert len(node.calls("large_copy")) == 2


@pytest.mark.parametrize(
    ("call", "fault", "cause", "stage"),
    [
        ("large_copy", "corrupt", "wrong_result", "copy"),
        ("hipMemcpy", "skip", "wrong_result", "copy"),
        ("hipModuleLaunchKernel", "skip", "wrong_result", "verify"),
        ("hipInit", "deaf", "gpu_hang", "enumerate"),
        ("hipDeviceSynchronize", "hang", "gpu_hang", "synchronize"),
        ("load", "hang", "probe_slow", "load"),
        ("hipInit", "error 3", "no_gpu", "enumerate"),
        ("hipMalloc", "error 999", "context_failed", "allocate"),
        ("hipMalloc", "error 2", "gpu_fault", "done"),  # with 23 GiB free
        ("hipMemcpy", "segv [CreateContext] fail 45", "context_failed", "copy"),
        ("hipMemcpy", "error 2 [CreateContext] fail c000000d", "context_failed", "copy"),
        ("hipMalloc", "stop", "agent_error", "allocate"),
        ("hipMalloc", "exit 0", "probe_crashed", "allocate"),
        ("hipModuleLaunchKernel", "error 401", "gpu_fault", "launch"),
        ("hipDeviceSynchronize", "abort Memory access fault by GPU", "gpu_fault", "synchronize"),
        ("hiprtcCompileProgram", "error 6", "no_kernel_image", "compile"),
        ("hiprtcCompileProgram", "segv", "no_kernel_image", "compile"),
        ("hiprtcCompileProgram", "error 6 No space left on device", "agent_error", "compile"),
    ],
)
def test_each_way_of_failing_gets_its_cause_and_stage(node, call, fault, cause, stage):
    node.set(call, fault)
    report = check(node, timeout=3)
    assert (report["status"], report["cause"], children(report)[0]["stage"]) == (
        "fail",
        cause,
        stage,
    )


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        *(("hipMalloc", "garbage"), ("hipMalloc", "grandchild"), ("hipMemGetInfo", "error 801")),
        *(("teardown", "deaf"), ("teardown", "segv")),
    ],
)
def test_noise_a_dead_sensor_and_a_bad_teardown_do_not_fail_the_proof(node, call, fault):
    node.set(call, fault)
    assert check(node)["status"] == "pass"


def test_an_excused_proof_still_reports_the_free_vram(node, monkeypatch):
    monkeypatch.chdir(node.root)  # a round enters it, and this comes back
    node.set("vram_used_mb", 24560 - 300)
    node.set("hipMalloc", "error 999")
    prober = Rounds(node, skip="amd_smi").prober
    report = prober.round(WorkloadState(is_at_work=True), lambda result: None)
    assert (report.outcome, report.culprit.cause) == ("inconclusive", "gpu_busy")
    assert report.check("hip").summary == "stopped at stage allocate, 300.0 MiB free"
    assert [reading.is_tight for reading in report.check("hip").readings] == [True]


def test_a_wrong_kernel_fails_on_the_rig(node, tmp_path):
    copy = tmp_path / "copy"
    for name in ("agent", "probes"):
        shutil.copytree(PROJECT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PROJECT / "rocready.py", copy)
    kernel = copy / "probes/workers/kernel.py"
    kernel.write_text(kernel.read_text().replace("0.25f", "0.5f"))
    prefix = ["/bin/sh", "-c", f'shift; exec {sys.executable} {copy}/rocready.py "$@"', "sh"]
    assert node.check(prefix=prefix, skip="amd_smi")["cause"] == "wrong_result"


def test_without_hiprtc_a_fill_is_verified_and_the_report_says_so(node):
    node.remove("opt/rocm/lib/libhiprtc.so.7")
    report = check(node)
    assert (report["outcome"], children(report)[0]["verified"]) == ("pass", "fill")
    assert "no hiprtc" in report["hip"]["summary"]
    node.set("hipMemset", "skip")
    assert check(node)["cause"] == "wrong_result"


def test_each_discrete_gpu_is_proven_in_its_own_child(tmp_path):
    node = Node(tmp_path, "native", gpus=[INTEGRATED, RX_7900, RX_9070])
    report = check(node, expected_gfx="gfx1100 gfx1201")
    assert report["status"] == "pass"
    assert [child["device"] for child in children(report)] == [1, 2]
    assert len(set(node.calls("hipModuleLaunchKernel"))) == 2
    node.set("hipMalloc@2", "error 999")
    assert check(node)["status"] == "fail"


def test_under_wsl_a_second_gpu_without_a_context_only_warns(node):
    node.set_gpus(RX_7900, RX_9070)
    report = check(node)
    assert (report["outcome"], causes(report["hip"])) == ("pass", ["context_failed"])


def test_an_integrated_gpu_is_proven_except_on_saladcloud(node):
    node.set_gpus(INTEGRATED)
    report = check(node)
    assert (report["cause"], report["gpus"][0]["integrated"]) == ("no_gpu", True)
    del node.env["SALAD_MACHINE_ID"]
    assert check(node)["status"] == "pass"


def test_asking_for_nearly_the_whole_card_is_the_users_fault(node):
    report = check(node, min_free_vram="23.5GiB")
    assert (report["cause"], report["fault"]) == ("vram_low", "config")
    assert check(node, min_free_vram="22GiB")["status"] == "pass"


@pytest.mark.parametrize("free", [4096, 1 << 40])
def test_a_figure_for_free_vram_that_cannot_be_true_gives_way_to_amd_smis(node, free):
    node.set("hip_free_bytes", free)
    assert node.round(min_free_vram="16GiB")["status"] == "pass"
    node.set("vram_used_mb", 20000)
    assert node.round(min_free_vram="16GiB")["cause"] == "vram_low"

    report = check(node, min_free_vram="16GiB")  # without amd-smi
    assert (report["outcome"], report["cause"]) == ("pass", "vram_unknown")
    assert children(report)[0]["free_vram_bytes"] is None
    node.set("hipMemcpy", "segv")
    assert check(node)["cause"] == "probe_crashed"


def test_the_runtime_is_loaded_globally(node):
    code = (
        "import ctypes, sys, unittest.mock; from probes.workers import hip_api\n"
        "hip_api.load_runtime(sys.argv[1:], unittest.mock.Mock()); ctypes.CDLL(None).hipInit"
    )
    command = [sys.executable, "-c", code, node.paths("opt/rocm/lib/libamdhip64.so.7")]
    assert subprocess.call(command, cwd=PROJECT) == 0


def test_the_kernel_is_compiled_once_and_again_only_if_it_is_refused(node):
    rounds = Rounds(node)
    rounds.next()
    rounds.next()
    assert len(node.calls("hiprtcCompileProgram")) == 1
    node.set("hipModuleLoadData", "once error 200")
    assert [rounds.next()["outcome"] for _ in range(2)] == ["fail", "pass"]
    assert len(node.calls("hiprtcCompileProgram")) == 2


def test_a_full_card_passes_on_host_memory_only_if_the_workload_may_have_the_vram(node):
    node.fill_card(pins=True)
    rounds = Rounds(node)
    assert rounds.next(has_gpu=None)["cause"] == "gpu_busy"  # CMD must not start on this card
    for has_gpu in (True, None):
        report = rounds.next(has_gpu=has_gpu)
        assert (report["status"], children(report)[0]["vram_refused"]) == ("pass", True)
        assert "kernel verified on gfx1100, on host memory" in report["hip"]["summary"]
    report = rounds.next(has_gpu=False)
    assert (report["outcome"], causes(report["hip"])) == ("inconclusive", ["gpu_busy", "vram_low"])


@pytest.mark.parametrize(
    ("call", "fault", "cause"),
    [("hipMemcpy", "segv", "gpu_busy"), ("hipModuleLaunchKernel", "skip", "wrong_result")],
)
def test_once_vram_is_refused_the_proof_goes_on_in_host_memory(node, call, fault, cause):
    node.fill_card(pins=True)
    node.set("vram_used_mb", 23000)  # too much is free for any other excuse
    node.set(call, fault)
    assert Rounds(node).next(has_gpu=True)["cause"] == cause
