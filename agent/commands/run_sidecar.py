"""The sidecar that `rocready run` starts. Not a public command."""

import socket

from agent import logs
from agent.commands.serve import finish_on_signals
from agent.config import settings
from agent.config.arguments import Arguments, Group
from agent.config.environ import original_environment
from agent.sidecar.failed_start import pushing_a_bad_setting
from agent.sidecar.sidecar import Sidecar
from agent.sidecar.supervisor_client import SupervisorClient
from agent.supervisor import link
from probes import masking

USAGE = "LISTENER CHANNEL MEMORY..."
EXAMPLES = ()
SETTINGS = ()


def declare(group: Group) -> None:
    group.add_argument("descriptors", nargs="+", type=int)


def main(arguments: Arguments) -> int:
    finished = finish_on_signals()
    listener, channel, *memory = arguments.descriptors
    shared = link.SharedMemory(memory)
    masking.learn_command(shared.argv())
    if not shared.output():  # otherwise the supervisor puts our lines between CMD's
        logs.watch_other_writers()
    env = original_environment()
    with pushing_a_bad_setting(arguments.settings, env):
        chosen, log = settings.load_for_sidecar(arguments.settings, env)
    chosen = chosen.under_run(shared.argv()[0])
    supervisor = SupervisorClient(channel, memory, chosen)
    try:
        supervisor.say_configured()
        Sidecar(chosen, env, log, finished, supervisor).serve(socket.socket(fileno=listener))
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        text = "the sidecar cannot start a thread: the limit on processes or on memory is reached"
        log.write("error", text, cause="agent_error")
        return 1
    return 0
