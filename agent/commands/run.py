"""`rocready run -- CMD`: the sidecar, and CMD once the GPU is proven."""

import sys

from agent import listener, logs, options, values
from agent.cli import Arguments
from agent.environ import original_environment
from agent.supervisor import Supervisor
from agent.workload_command import CannotRunError, Command


def main(arguments: Arguments) -> int:
    argv = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not argv:
        raise options.UsageError("run needs a command: rocready run -- CMD [ARG...]")
    env, flags = original_environment(), arguments.settings
    # Only what this process needs. The server validates the rest before CMD starts.
    host = options.read("host", values.host, flags, env)
    port = options.read("port", values.port, flags, env) or 0
    log_format = options.read("log_format", logs.parse_format, flags, env)
    log_level = options.read("log_level", logs.parse_level, flags, env)
    try:
        command = Command(argv, env)
    except CannotRunError as error:
        print(f"rocready: {error}", file=sys.stderr)
        return error.code
    log = logs.Log(str(log_format), str(log_level), env)
    with listener.listen(host, port) as socket:
        return Supervisor(command, socket, flags, env, log, not arguments.no_wait).run()
