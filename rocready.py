"""The entry point. It has a name of its own because `agent` and `probes` are common ones."""

import _signal  # type: ignore[import-not-found]  # `signal` would first import enum
import os
import sys

_STOPS = (_signal.SIGTERM, _signal.SIGINT)
# The kernel drops a signal for which PID 1 has no handler. So these commands block theirs from the
# first line, and unblock them once their handlers are set.
_BLOCKED_AT_START = {"run": _signal.valid_signals(), "serve": _STOPS, "run-sidecar": _STOPS}
# For our title. `pkill -f serve` is meant for `vllm serve`, and `pkill -f run` for `run.py`.
_ROLES = {"run": "init", "serve": "sidecar", "run-sidecar": "sidecar"}


def _forget_workload_paths() -> None:
    """Import nothing from the workload's PYTHONPATH or working directory. CMD keeps both."""
    home = os.path.dirname(os.path.abspath(__file__))
    library = os.path.dirname(os.__file__)
    ours = {home, library, os.path.join(library, "lib-dynload")}
    given = os.environ.get("PYTHONPATH", "")
    foreign = set()
    if given and not sys.flags.ignore_environment:
        foreign = {os.path.abspath(entry) for entry in given.split(os.pathsep)}
    if sys.path[0] not in ours:
        foreign.add(sys.path[0])
    # PYTHONPATH may name our own directories, and Python then lists them only once.
    packages = f"python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    foreign -= {*ours, os.path.join(sys.prefix, "lib", packages)}
    sys.path[:] = [entry for entry in sys.path if entry not in foreign]
    if home not in sys.path:
        sys.path.append(home)

    # The workload's sitecustomize has already run, and may have imported its own pydantic.
    for name, module in list(sys.modules.items()):
        origin = getattr(module, "__file__", None) or ""
        package = name.partition(".")[0]
        if any(origin.startswith((f"{d}/{package}/", f"{d}/{package}.")) for d in foreign):
            del sys.modules[name]


def main() -> int:
    command = "".join(sys.argv[1:2])
    blocked = _BLOCKED_AT_START.get(command, ())
    signal_mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, blocked)
    _forget_workload_paths()
    from probes.workers.title import set_title

    set_title("rocready", _ROLES.get(command, command))
    from agent import cli, logs
    from agent.config.environ import hide_workload_variables

    hide_workload_variables()
    if blocked:  # the commands that run for weeks
        from agent.allocator import use_one_heap

        use_one_heap()
        logs.detach()  # stuck on a log that nobody reads, it could not be stopped
    return cli.main(sys.argv[1:], signal_mask)


if __name__ == "__main__":
    sys.exit(main())
