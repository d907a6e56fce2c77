"""Every setting as a typed field, and the rules that hold between them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from agent.config import options
from agent.config.table import OPTIONS
from agent.logs import Log
from probes import urls
from probes.checks import app, hip, image_names, output, table, torch
from probes.children.runner import Runner
from probes.children.scratch import Scratch
from probes.context import Choices, Container, Floors, detect_platform
from probes.phrases import RATE, names_a_speed
from probes.results import Mode

_OUR_HOSTS = ("localhost", "0.0.0.0", "::", *urls.LOOPBACKS)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mode: Mode
    port: int
    host: str | None
    expected_gfx: tuple[str, ...]
    platform: str
    interval: float
    timeout: float
    grace: float
    skip: frozenset[str]
    require: frozenset[str]
    python: str | None
    min_free_vram: int | None
    speed: bool | None
    min_tflops: dict[str, float] | None
    min_vram_bandwidth: dict[str, float] | None
    min_copy_bandwidth: dict[str, float] | None
    min_free_disk: dict[str, int] | None
    min_free_memory: int | None
    min_shm: int | None
    start_if: dict[str, str] = Field(repr=False)
    ready_if: dict[str, str] = Field(repr=False)
    app_url: str | None = Field(repr=False)
    app_headers: dict[str, str] | None = Field(repr=False)
    app_start_timeout: float
    app_down_timeout: float
    stall_timeout: float
    progress: tuple[str, ...] | None
    min_rate: dict[str, float] | None
    start_timeout: float
    unready_timeout: float | None
    no_wait: bool
    stop_on_fault: Literal["auto", "on", "off"]
    hold: float
    reallocate: str
    remote_write_url: str | None = Field(repr=False)
    remote_write_token: str | None = Field(repr=False)
    remote_write_interval: float
    log_format: str
    log_level: str
    root: Path
    command_python: str | None = None
    """No option: under `run`, the Python that CMD is, or that its first line names."""

    def under_run(self, program: str) -> "Settings":
        """With what `run` adds to the defaults. `program` is CMD's first word."""
        python = torch.python_of(program)
        return self.model_copy(update={"speed": self.speed is not False, "command_python": python})

    def container(self, env: Mapping[str, str]) -> Container:
        platform = detect_platform(self.root) if self.platform == "auto" else self.platform
        return Container(env, self.root, platform, self.python, self.command_python)

    def runner(self, env: Mapping[str, str], scratch_name: str = "") -> Runner:
        """A new one each time."""
        return Runner(self.timeout, Scratch(env, scratch_name))

    def choices(self) -> Choices:
        speed_floors = (
            self.min_tflops or {},
            self.min_vram_bandwidth or {},
            self.min_copy_bandwidth or {},
        )
        return Choices(
            mode=self.mode,
            expected_gfx=self.expected_gfx,
            skip=self.skip,
            require=self.require,
            speed=self.speed or any(speed_floors),
            floors=Floors(
                self.min_free_vram,
                *speed_floors,
                free_disk=self.min_free_disk or {},
                free_memory=self.min_free_memory,
                shm=self.min_shm,
            ),
            start_if=self.start_if,
            ready_if=self.ready_if,
            app_url=self.app_url,
            app_headers=self.app_headers or {},
            start_timeout=self.start_timeout,
            app_start_timeout=self.app_start_timeout,
            stall_timeout=self.stall_timeout,
            progress=self.progress or (),
            min_rate=self.min_rate or {},
        )


def load(flags: Mapping[str, str], env: Mapping[str, str]) -> Settings:
    """Raises UsageError, naming the setting, its value and what is allowed."""
    settings = Settings(**{name: options.read(name, flags, env) for name in OPTIONS})

    def refuse(name: str, allowed: str) -> options.UsageError:
        return options.invalid(name, options.text_of(name, flags, env), allowed, flags)

    checks = _check_names(settings.choices())
    for name, chosen in (("skip", settings.skip), ("require", settings.require)):
        if not chosen <= set(checks):
            raise refuse(name, f"any of {', '.join(checks)}")
    if {hip.NAME, torch.NAME} <= settings.skip:
        raise refuse("skip", "at most one of hip and torch, since one must prove the GPU")
    if settings.skip & settings.require:
        raise refuse("require", "no check that is also skipped")
    if app.NAME in settings.require and settings.app_url in (None, "none"):
        raise refuse("require", "app only together with ROCREADY_APP_URL, which may be auto")
    if output.NAME in settings.require:
        raise refuse("require", "any check but output, since what CMD prints only warns")
    if settings.min_rate and not any(map(names_a_speed, settings.progress or ())):
        speed = f"a speed in ROCREADY_PROGRESS, such as `{RATE} it/s`, and not a time for each step"
        raise refuse("min_rate", f"it only together with {speed}")
    url = urlsplit(settings.app_url or "")
    if url.hostname in _OUR_HOSTS and urls.address(url)[1] == settings.port:
        allowed = f"the app's own port, and not rocready's (ROCREADY_PORT is {settings.port})"
        raise refuse("app_url", allowed)
    return settings


def load_with_log(flags: Mapping[str, str], env: Mapping[str, str]) -> tuple[Settings, Log]:
    """For `check`, `image` and `bundle`. They ignore MODE: with no checks, they would pass."""
    return load_for_sidecar({**flags, "mode": "enforce"}, env)


def load_for_sidecar(flags: Mapping[str, str], env: Mapping[str, str]) -> tuple[Settings, Log]:
    """Also warns of misspelt variables."""
    settings, problems = options.read_by_mode(lambda flags: load(flags, env), flags, env)
    log = Log(settings.log_format, settings.log_level, env)
    for problem in problems:
        log.write("error", f"{problem}. It is ignored", cause="bad_setting", fault="config")
    for warning in options.unknown_variables(env):
        log.write("warning", warning)
    return settings, log


def _check_names(choices: Choices) -> Collection[str]:
    """Of both tables, since a variable in a Dockerfile reaches both `image` and the sidecar."""
    return dict.fromkeys((*(row.name for row in table.rows(choices)), *image_names.OWN_CHECKS))
