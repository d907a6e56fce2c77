"""The sidecar's checks, in the order in which they run and are shown."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from probes.checks import (
    amd_smi,
    app,
    device,
    environment,
    gpu_use,
    hip,
    inference,
    output,
    progress,
    resources,
    rocm,
    rocminfo,
    speed,
    torch,
    user_command,
    workload,
)
from probes.checks.row import (
    EVERY_INTERVAL,
    UNTIL_IT_PASSES,
    UNTIL_STARTED,
    Check,
    Inputs,
    WithEachScan,
    WithOutput,
)
from probes.checks.scan import Scan
from probes.context import Choices
from probes.proof.attempts import Prover
from probes.proof.shared_files import ProofFiles
from probes.readings import Reading
from probes.results import Gpu


def _prover(given: Inputs) -> Prover:
    @cache
    def read_sensors() -> tuple[Reading, ...]:
        if amd_smi.NAME in given.choices.skip:
            return ()
        return amd_smi.readings(given.container, given.runner, given.memory.note(amd_smi.Known))

    return Prover(
        given.container,
        given.runner,
        given.choices.expected_gfx,
        given.choices.floors.free_vram,
        given.workload,
        given.memory.has_passed,
        read_sensors,
        given.memory.note(ProofFiles),
    )


_OF_THE_NODE: list[Check[Inputs]] = [
    Check(
        device.NAME,
        lambda given: device.check(given.container),
        "`/dev/dxg` opens read-write (native: `/dev/kfd` and a render node)",
        effect="fails_round",
    ),
    Check(
        environment.NAME,
        lambda given: environment.check(given.container, given.install()),
        "the injected files and variables; visibility and override variables",
    ),
    Check(
        rocm.NAME,
        lambda given: rocm.check(given.container, given.install()),
        "the image's ROCm version and layout",
        due=UNTIL_STARTED,
    ),
    Check(
        rocminfo.NAME,
        lambda given: rocminfo.check(
            given.container, given.runner, given.install(), given.choices.expected_gfx
        ),
        "the GPU agents and their targets",
        due=rocminfo.DUE,
        needs=(device.NAME,),
        timeouts=1,
    ),
    Check(
        resources.NAME,
        lambda given: resources.check(given.choices.floors, given.container.root),
        "[free disk, memory and /dev/shm](choosing-nodes.md#disk-memory-and-devshm)",
        due=UNTIL_IT_PASSES,
        effect="fails_round",
        off=resources.off,
    ),
    Check(
        hip.NAME,
        lambda given: hip.check(_prover(given), given.install(), given.memory.note(hip.Compiled)),
        "[the proof](#the-proof)",
        effect="fails_round",
        needs=(device.NAME,),
        timeouts=1,
        per_gpu=True,
        tolerates=("probe_slow",),
    ),
    Check(
        torch.NAME,
        lambda given: torch.check(
            _prover(given),
            given.install(),
            len(given.results[hip.NAME].gpus) if hip.NAME in given.results else 0,
        ),
        "[a verified matrix product](#torch)",
        due=UNTIL_IT_PASSES,
        effect="fails_round",
        needs=(hip.NAME,),
        timeouts=1 + torch.IMPORT_FACTOR,
        per_gpu=True,
        if_skipped="torch_missing",
        tolerates=torch.TOLERATED,
    ),
    Check(
        speed.NAME,
        lambda given: speed.check(
            _prover(given),
            given.install(),
            given.choices.floors,
            given.results[hip.NAME],
            given.memory,
        ),
        "[the FP32 rate, two bandwidths and the free VRAM](choosing-nodes.md#the-speed-check)",
        due=UNTIL_IT_PASSES,
        effect="fails_round",
        needs=(resources.NAME, hip.NAME, torch.NAME),
        off=speed.off,
        timeouts=1,
        per_gpu=True,
    ),
    Check(
        amd_smi.NAME,
        lambda given: amd_smi.check(
            given.container, given.runner, given.memory.note(amd_smi.Known)
        ),
        "[amd-smi](#amd-smi), its Python module, sensors",
        due=EVERY_INTERVAL,
        needs=(device.NAME,),
        timeouts=2,
    ),
]
_OF_THE_WORKLOAD: list[Check[Scan]] = [
    Check(
        workload.NAME,
        workload.check,
        "[the environment](workload.md#the-workloads-environment) of the workload's processes",
        due=WithEachScan(),
    ),
    Check(
        app.NAME,
        app.check,
        "[a known server's health path, or `APP_URL`](workload.md#when-the-app-is-up)",
        due=WithEachScan(asks=True),
        effect="closes_ready",
        off=app.off,
        proves_ready=True,
        set_by_user=lambda choices: choices.app_url is not None,
    ),
    Check(
        inference.NAME,
        inference.check,
        "[whether a known server does its work](servers.md#does-it-do-its-work)",
        due=WithEachScan(asks=True),
        effect="closes_ready",
        off=app.off,
    ),
    Check(
        gpu_use.NAME,
        gpu_use.check,
        "[whether any process of the workload has a GPU](workload.md#is-it-on-the-gpu)",
        due=WithEachScan(),
        effect="closes_ready",
    ),
]
PROGRESS: Check[tuple[progress.Progress, Choices, Sequence[Gpu]]] = Check(
    progress.NAME,
    lambda given: progress.check(*given),
    "[whether CMD prints its `PROGRESS`](output.md#see-progress), at `MIN_RATE` or more",
    due=WithOutput("every second"),
    effect="closes_ready",
    off=progress.off,
)
OUTPUT = Check(
    output.NAME,
    output.check,
    "[known faults in CMD's output](output.md#warnings-while-cmd-runs)",
    due=WithOutput("when first ready, every 15 minutes, and when the app breaks or stalls"),
)
CHECKS: list[Check[Any]] = [*_OF_THE_NODE, *_OF_THE_WORKLOAD, PROGRESS, OUTPUT]


def rows(choices: Choices) -> list[Check[Any]]:
    """The table, and after it a row for each of the user's commands."""
    deciding = tuple(row.name for row in CHECKS if row.effect == "fails_round")
    return [
        *CHECKS,
        *(user_command.start_if(name, text, deciding) for name, text in choices.start_if.items()),
        *(user_command.ready_if(name, text) for name, text in choices.ready_if.items()),
    ]
