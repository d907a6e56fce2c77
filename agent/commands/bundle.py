"""`rocready bundle`: one archive for a support ticket."""

import contextlib
import io
import os
import sys
import tarfile
import time
from collections.abc import Iterator, Mapping

from agent.commands._client import NoSidecarError, fetch_status
from agent.commands._sidecar_environment import say_that_they_differ, sidecars_variables
from agent.config import settings
from agent.config.arguments import Arguments, Group
from agent.config.environ import original_environment
from agent.config.options import UsageError
from agent.config.table import OF_CHECKS
from agent.tools import bundle
from probes.context import WorkloadState, gpu_variables
from probes.results import printable
from probes.round import Prober

FOLDER = "rocready-bundle"

USAGE = "[options] [FILE]"
EXAMPLES = ("rocready bundle", "rocready bundle - | base64")
SETTINGS = ("port", "host", *OF_CHECKS)


def declare(group: Group) -> None:
    text = "where to write; - is standard output"
    group.add_argument("file", nargs="?", metavar="FILE", help=text)


def main(arguments: Arguments) -> int:
    env = original_environment()
    chosen, _ = settings.load_with_log(arguments.settings, env)
    name = arguments.file or time.strftime(f"{FOLDER}-%Y%m%dT%H%M%SZ.tar.gz", time.gmtime())
    if name == "-" and os.isatty(1):
        raise UsageError("standard output is a terminal; redirect it, or name a FILE")

    with _destination(name) as archive:
        _pack(_gather(chosen, env, arguments.settings), archive)

    where = "standard output" if name == "-" else printable(os.path.abspath(name))
    stream = sys.stderr if name in ("-", "/dev/stdout") else sys.stdout
    print(f"Wrote the bundle to {where}.\n{bundle.TO_ADD}", end="", file=stream)
    return 0


def _gather(
    chosen: settings.Settings, env: Mapping[str, str], flags: Mapping[str, str]
) -> dict[str, str]:
    container, runner, shell_variables = chosen.container(env), chosen.runner(env), None
    try:
        report, origin = fetch_status(flags, env), "the running sidecar"
    except NoSidecarError as error:
        prober = Prober(container, runner, chosen.choices())
        report = prober.round(WorkloadState(), lambda _: None, one_off=True).to_json()
        origin = f"one round of checks, with no history, because {error}"
    else:
        if (theirs := sidecars_variables(report, env)) is not None:
            say_that_they_differ(theirs, env, "The bundle holds the sidecar's.")
            shell_variables = gpu_variables(env)
            others = {name: text for name, text in env.items() if name not in shell_variables}
            container = container.with_env(others | theirs)
        prober = Prober(container, runner, chosen.choices())
    return bundle.gather(container, runner, prober.install(), report, origin, shell_variables)


@contextlib.contextmanager
def _destination(name: str) -> Iterator[io.BytesIO]:
    """Opens the file before the slow part, so that a bad name fails at once."""
    remove_on_failure = name != "-" and not os.path.lexists(name)
    try:
        # Appending, so that an earlier bundle survives until there is one to replace it.
        with open(1 if name == "-" else name, "ab", closefd=name != "-") as file:
            yield (archive := io.BytesIO())
            if name != "-" and os.path.isfile(name):
                file.truncate(0)
            file.write(archive.getvalue())
        remove_on_failure = False
    except BrokenPipeError:
        raise
    except OSError as error:
        advice = "" if name == "-" else "; name another FILE, or - for standard output"
        raise UsageError(f"cannot write {printable(name)}: {error.strerror}{advice}") from None
    finally:
        if remove_on_failure:
            with contextlib.suppress(OSError):
                os.unlink(name)


def _pack(files: Mapping[str, str], archive: io.BytesIO) -> None:
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            data = text.encode(errors="backslashreplace")
            member = tarfile.TarInfo(f"{FOLDER}/{name}")
            member.size, member.mtime = len(data), int(time.time())
            tar.addfile(member, io.BytesIO(data))
