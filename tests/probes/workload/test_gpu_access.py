import os
import sys
from dataclasses import replace

import pytest

from agent.config import settings
from probes.workload.gpu_access import Reach, reach, survey
from probes.workload.libraries import may_link_to_comgr
from probes.workload.processes import Process

HIP = "libamdhip64 libhsa-runtime64"


def having(libraries, **facts):
    """This very process, whose open files are real, as if it had these libraries."""
    return Process(os.getpid(), "app", libraries=dict.fromkeys(libraries.split(), ""), **facts)


@pytest.mark.parametrize(
    ("libraries", "device_open", "expected"),
    [
        ("", False, Reach.NO_RUNTIME),
        ("libvulkan", False, Reach.NO_RUNTIME),
        ("libamd_smi", True, Reach.NO_RUNTIME),
        (f"{HIP} libamd_comgr", False, Reach.NOT_STARTED),
        (f"{HIP} libamd_comgr libamd_smi", True, Reach.NOT_STARTED),
        (f"{HIP} librocdxg", False, Reach.DEVICE_UNOPENED),
        (f"{HIP} librocdxg", True, Reach.NO_DEVICE),
        (f"{HIP} librocdxg libvulkan", True, Reach.DEVICE_OPEN),
        ("libhsa-runtime64 librocdxg", True, Reach.DEVICE_OPEN),
        ("libvulkan libamd_smi", True, Reach.DEVICE_OPEN),
        ("", True, Reach.DEVICE_OPEN),
        (f"{HIP} librocdxg libamd_comgr", True, Reach.GPU),
    ],
)
def test_how_far_a_process_got_under_wsl(libraries, device_open, expected):
    assert reach(having(libraries), device_open, wsl=True) == expected


@pytest.mark.parametrize(
    ("linked", "variables", "expected"),
    [
        (False, {}, Reach.GPU),
        (True, {}, Reach.HIP_STARTED),
        (True, {"CUDA_VISIBLE_DEVICES": ""}, Reach.UNKNOWN),
    ],
)
def test_comgr_shows_a_gpu_only_if_no_library_links_to_it(linked, variables, expected):
    process = having(f"{HIP} libamd_comgr", comgr_is_linked=linked, variables=variables)
    assert reach(process, True, wsl=False) == expected


@pytest.mark.parametrize("content", [None, b"", b"\x7fELF" + b"\xff" * 200])
def test_a_library_that_is_gone_or_damaged_may_link_to_comgr(tmp_path, content):
    if content is not None:
        (tmp_path / "lib.so").write_bytes(content)
    assert may_link_to_comgr(str(tmp_path / "lib.so"))
    assert not may_link_to_comgr(sys.executable)


@pytest.fixture
def native(tmp_path):
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD128"):
        (tmp_path / "dev" / name).touch()
    return settings.load({"root": str(tmp_path)}, {}).container({})


def test_a_render_node_is_enough_for_vulkan_and_not_for_hip(native):
    with open(native.path("/dev/dri/renderD128")):
        assert survey(native, [having("libvulkan")], True).has_gpu is True
        assert survey(native, [having(f"{HIP} libamd_comgr")], True).has_gpu is False


@pytest.mark.parametrize(
    ("tie", "under_run", "under_serve"),
    [
        ("descendant", True, True),
        ("session", True, True),
        ("none", None, True),
        ("other_rocready", False, False),
    ],
)
def test_whose_gpu_counts(native, tie, under_run, under_serve):
    processes = [having(f"{HIP} libamd_comgr", tie=tie)]
    with open(native.path("/dev/kfd")):
        found = [survey(native, processes, supervised).has_gpu for supervised in (True, False)]
    assert found == [under_run, under_serve]


def test_an_unreadable_process_has_the_gpu_unless_it_cannot_be_the_workload(native):
    process = having("", readable=False)
    assert survey(native, [process], True).has_gpu is True
    assert survey(native, [replace(process, tie="none")], False).has_gpu is None
    assert survey(native, [replace(process, tie="none")], True).has_gpu is False
    assert survey(native, [replace(process, launcher=True)], True).has_gpu is False
