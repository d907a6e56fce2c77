"""Pushes why the sidecar cannot start, or a rollout with a typo in it would show nowhere."""

import contextlib
from collections.abc import Iterator, Mapping

from agent.clock import AwakeClock
from agent.config import options, settings
from agent.logs import Log
from agent.push.pusher import Pusher
from agent.sidecar.first_state import first_state
from agent.state import events
from agent.state.owner import Owner
from probes.results import Finding, found


def push_cause(finding: Finding, flags: Mapping[str, str], env: Mapping[str, str]) -> None:
    """Does nothing unless the push's own settings are valid. Takes a few seconds at most."""
    chosen, _ = options.leaving_out_bad(lambda flags: settings.load(flags, env), flags)
    if not chosen.remote_write_url:
        return
    owner = Owner(first_state(chosen, env, False, AwakeClock()))
    owner.handle(events.Ending(finding))
    pusher = Pusher(chosen, env, owner, Log(chosen.log_format, "warning", env), shared=None)
    pusher.start()
    pusher.finish(for_good=True)


@contextlib.contextmanager
def pushing_a_bad_setting(flags: Mapping[str, str], env: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except options.UsageError:
        push_cause(found("fail", "bad_setting"), flags, env)
        raise
