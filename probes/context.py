"""What checks are given. They read no global, so they can run under any environment."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from probes.masking import is_secret_name
from probes.results import Mode

INSTALLED_COMMAND = "/opt/rocready/bin/rocready"
BRIDGE_DIRECTORY = "/opt/rocm-host/lib"
DXCORE_DIRECTORY = "/usr/lib/wsl/lib"
SMI_DIRECTORY = "/opt/rocm-wsl"

_RUNTIME_VARIABLE = re.compile(
    r"LD_LIBRARY_PATH|LD_PRELOAD|CUDA_VISIBLE_DEVICES"
    r"|GPU_(?:DEVICE_ORDINAL|(?:MAX|FORCE|SINGLE|USE|ENABLE)_\w+)|(?:HSA|HIP|ROCR|ROCM)_\w+"
)
_OTHER_VARIABLE = re.compile(r"PATH|PYTHONPATH|PYTORCH_(?:ROCM_ARCH|(?:HIP_|CUDA_)?ALLOC_CONF)")
_URL_VARIABLE = re.compile(r"UR[LI]")  # its path can hold a key


def runtime_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that can change whether the HIP runtime works."""
    return {
        name: value
        for name, value in sorted(env.items())
        if _RUNTIME_VARIABLE.fullmatch(name)
        and not (is_secret_name(name) or _URL_VARIABLE.search(name))
    }


def gpu_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The only variables that may appear in a report."""
    others = {name: env[name] for name in sorted(env) if _OTHER_VARIABLE.fullmatch(name)}
    return runtime_variables(env) | others


def visibility_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The *_VISIBLE_DEVICES in force. HIP ignores CUDA's if HIP_VISIBLE_DEVICES has a value."""
    prefixes = ("ROCR", "HIP") if env.get("HIP_VISIBLE_DEVICES") else ("ROCR", "HIP", "CUDA")
    names = (f"{prefix}_VISIBLE_DEVICES" for prefix in prefixes)
    return {name: env[name] for name in names if name in env}


def detect_platform(root: Path) -> str:
    if os.path.exists(root / "dev/dxg"):
        return "wsl"
    return "native" if os.path.exists(root / "dev/kfd") else "wsl"


@dataclass(frozen=True)
class Floors:
    """The least that a node must offer before the first pass, in bytes, seconds and operations.

    The speed floors are by gfx target. The key "" stands for every target that is not named.
    """

    free_vram: int | None = None
    flops: Mapping[str, float] = field(default_factory=dict)
    vram_bandwidth: Mapping[str, float] = field(default_factory=dict)
    copy_bandwidth: Mapping[str, float] = field(default_factory=dict)
    free_disk: Mapping[str, int] = field(default_factory=dict)
    """By directory."""
    free_memory: int | None = None
    shm: int | None = None


@dataclass(frozen=True)
class Choices:
    """The user's settings that decide which checks run, and what they demand."""

    mode: Mode = "enforce"
    expected_gfx: tuple[str, ...] = ()
    skip: frozenset[str] = frozenset()
    require: frozenset[str] = frozenset()
    speed: bool = False
    floors: Floors = field(default_factory=Floors)
    start_if: Mapping[str, str] = field(default_factory=dict, repr=False)
    ready_if: Mapping[str, str] = field(default_factory=dict, repr=False)
    app_url: str | None = field(default=None, repr=False)
    app_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    start_timeout: float = 0
    app_start_timeout: float = 0
    stall_timeout: float = 0
    progress: tuple[str, ...] = ()
    min_rate: Mapping[str, float] = field(default_factory=dict)

    @property
    def names_a_url(self) -> bool:
        return self.app_url not in (None, "auto", "none")


@dataclass(frozen=True)
class Container:
    """The container as one process sees it: its variables and the files."""

    env: Mapping[str, str] = field(repr=False)
    root: Path
    platform: str
    python: str | None = None
    """The workload's interpreter, if ROCREADY_PYTHON names one. It must have torch."""
    command_python: str | None = None
    """The Python that CMD is, or that its first line names. It need not have torch."""

    def with_env(self, env: Mapping[str, str]) -> "Container":
        """The same container, as a process with these variables sees it."""
        return replace(self, env=env)

    @property
    def wsl(self) -> bool:
        return self.platform == "wsl"

    @property
    def on_salad(self) -> bool:
        # SaladCloud's own examples set the id to "local" to run elsewhere.
        return self.wsl and self.env.get("SALAD_MACHINE_ID", "") not in ("", "local")

    def path(self, fixed: str) -> Path:
        """A fixed system path, under the root."""
        return self.root / fixed.lstrip("/")

    def search_path(self, variable: str) -> list[Path]:
        separators = "[:;]" if variable == "LD_LIBRARY_PATH" else ":"
        entries = re.split(separators, self.env.get(variable, ""))
        return [Path(entry) for entry in entries if entry]

    def lost_from(self, variable: str, *injected: str) -> list[str]:
        """The `injected` directories that exist, but are missing from this search path."""
        entries = self.search_path(variable)
        return [
            fixed
            for fixed in injected
            if os.path.isdir(self.path(fixed))
            and not any(e == Path(fixed) or same_file(e, self.path(fixed)) for e in entries)
        ]

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.env.get("PATH", os.defpath))

    def workload_python(self) -> str | None:
        return self.which(self.python or self.command_python or "python3")

    def show(self, variable: str) -> str:
        value = self.env.get(variable)
        return f"{variable} is not set" if value is None else f"{variable}={value}"


@dataclass(frozen=True)
class WorkloadState:
    """What the sidecar knows of the workload during a round."""

    is_at_work: bool = False
    """The app answers, or CMD prints its PROGRESS."""
    has_gpu: bool | None = None
    """Whether any of its processes has a GPU. None if that is not known."""
    command_pid: Callable[[], int | None] = lambda: None
    """CMD's, once `run` has started it."""


def matching(directory: Path, pattern: str) -> list[Path]:
    """The files in `directory` that match. Empty if it cannot be read."""
    try:
        return sorted(path for path in directory.glob(pattern) if os.path.exists(path))
    except OSError:
        return []


def same_file(one: Path | str, other: Path | str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
