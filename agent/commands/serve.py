"""`rocready serve`: the sidecar alone, beside a workload that something else starts."""

import signal
import threading

from agent import logs
from agent.config import settings
from agent.config.arguments import Arguments
from agent.config.environ import original_environment
from agent.config.table import OPTIONS
from agent.sidecar.failed_start import pushing_a_bad_setting
from agent.sidecar.sidecar import Sidecar
from agent.web import listener

_ONLY_FOR_RUN = ("start_timeout", "no_wait", "stop_on_fault")
USAGE = "[options]"
EXAMPLES = ("rocready serve --app-url http://localhost:8000/health &",)
SETTINGS = tuple(name for name in OPTIONS if name not in _ONLY_FOR_RUN)


def main(arguments: Arguments) -> int:
    finished = finish_on_signals()
    logs.watch_other_writers()
    env = original_environment()
    with pushing_a_bad_setting(arguments.settings, env):
        chosen, log = settings.load_for_sidecar(arguments.settings, env)
        socket = listener.listen(chosen.host, chosen.port)
    with socket:
        Sidecar(chosen, env, log, finished).serve(socket)
    return 0


def finish_on_signals() -> threading.Event:
    finished = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: finished.set())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    return finished
