"""The command line. Only the chosen command is imported, so `status` and `run` stay light."""

import argparse
import gc
import importlib
import os
import signal
import sys
from types import ModuleType
from typing import Any, NoReturn

from agent import __version__
from agent.config import values
from agent.config.arguments import Arguments
from agent.config.options import PREFIX, UsageError, flag, named_flag, variable
from agent.config.table import OPTIONS, Option
from agent.supervisor.link import EXPLAIN_OUTPUT_COMMAND, PUSH_FAILURE_COMMAND, SIDECAR_COMMAND
from probes import masking

COMMANDS = {
    "run": "serve the probes, and start CMD once the GPU is proven",
    "serve": "serve the probes and metrics beside a workload",
    "check": "run one round of checks and print the report",
    "status": "print the running sidecar's report; exit 0 if it is ready",
    "salad": "print the probe section of a SaladCloud container group",
    "image": "check an image at build time, with no GPU",
    "explain": "name the causes in a container log",
    "bundle": "write one archive for a support ticket",
}


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # With a width, argparse does not import shutil, and three compressors with it.
        super().__init__(prog, max_help_position=36, width=100)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _exit_without_command(argv: list[str]) -> NoReturn:
    """For a command line that names no command: --help, --version or a mistake."""
    top = _Parser(
        "rocready",
        description="Proves an AMD GPU from inside the container.",
        formatter_class=_Formatter,
    )
    top.add_argument("--version", action="version", version=f"rocready {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    top.parse_args(argv[:1])
    top.error(f"expected one of {', '.join(COMMANDS)}")


def _parse(command: str, module: ModuleType, argv: list[str]) -> Arguments:
    parser = _Parser(
        f"rocready {command}",
        usage=f"%(prog)s {module.USAGE}",
        description=COMMANDS.get(command),
        epilog="\n  ".join(["examples:", *module.EXAMPLES]),
        formatter_class=_Formatter,
        allow_abbrev=False,
        add_help=False,
    )
    own = parser.add_argument_group("arguments")
    own.add_argument("-h", "--help", action="help", help="show this help message and exit")
    if hasattr(module, "declare"):
        module.declare(own)
    group = parser.add_argument_group(
        "settings", f"Each is also a variable, such as {PREFIX}PORT. The flag wins."
    )
    for name, option in OPTIONS.items():
        text = option.help + (f" (default: {option.default})" if option.default else "")
        text = text.replace("%", "%%") if name in module.SETTINGS else argparse.SUPPRESS
        group.add_argument(flag(name), help=text, **_argparse_options(option))
    if not module.SETTINGS:
        group.description = None
    arguments, unknown = parser.parse_known_args(argv, Arguments())
    if unknown:  # without values: one may be a token or a command
        shown = (word.partition("=")[0] if word.startswith("-") else "..." for word in unknown)
        parser.error(f"unrecognized arguments: {' '.join(shown)}")
    arguments.settings = {}
    for name, option in OPTIONS.items():
        given = getattr(arguments, name)
        if option.named:
            arguments.settings |= (named_flag(option, text) for text in given or ())
        elif given is not None:
            arguments.settings[name] = given
    return arguments


def _argparse_options(option: Option) -> dict[str, Any]:
    if not option.placeholder:  # a value would swallow the CMD of `run --no-wait true`
        return {"action": "store_const", "const": "on"}
    if option.parse in (values.switch, values.auto_or_switch):
        return {"metavar": option.placeholder, "nargs": "?", "const": "on"}
    return {"metavar": option.placeholder, "action": "append" if option.named else "store"}


def _run(argv: list[str], signal_mask: set[int | signal.Signals]) -> int:
    command = argv[0] if argv else ""
    if command not in (*COMMANDS, SIDECAR_COMMAND, PUSH_FAILURE_COMMAND, EXPLAIN_OUTPUT_COMMAND):
        _exit_without_command(argv)
    gc.disable()  # what imports create lives for good, so collecting it only costs time
    module = importlib.import_module(f"agent.commands.{command.replace('-', '_')}")
    gc.freeze()
    gc.enable()
    arguments = _parse(command, module, argv[1:])
    arguments.signal_mask = signal_mask
    masking.learn({variable(name): text for name, text in arguments.settings.items()})
    if command != "run":  # `run` must pass its signal state to CMD unchanged
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, exit codes are lost
    code: int = module.main(arguments)
    return code


def main(argv: list[str], signal_mask: set[int | signal.Signals]) -> int:
    # Fill any closed standard stream, or the next socket would get its number and our log lines.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a GPU's name, in an ASCII locale
    try:
        code = _run(argv, signal_mask)
        sys.stdout.flush()
        return code
    except UsageError as error:
        print(f"rocready: {masking.mask(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
