"""Which known servers are behind APP_URL, as behind socat or comfyui-api, or on its own port."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from probes.app.app import AppMemory, RememberedServer
from probes.app.port import Listening
from probes.servers.asking import Answers
from probes.servers.finder import RunningServer


def servers_behind(
    running: Sequence[RunningServer], port: int, listening: Sequence[Listening], memory: AppMemory
) -> list[RunningServer]:
    """Those that were running when the app came up. A later one may be someone's experiment, so
    it counts only if it replaces one of those, or has the URL's port. Updates `memory.servers`."""
    known, by_identity = memory.servers, {each.process.identity: each for each in running}
    if not memory.was_up:
        memory.servers = {
            identity: known.get(identity) or RememberedServer.of(server)
            for identity, server in by_identity.items()
        }
        return list(running)
    for identity, server in by_identity.items():
        if identity in known:
            continue
        ended = (old for old in known if old not in by_identity)
        replaced = next((old for old in ended if known[old].name == server.kind.name), None)
        will_listen = not listening and server.port == port
        if replaced:
            del known[replaced]
        if replaced or will_listen or sockets_of(server, listening):
            known[identity] = RememberedServer.of(server)
    return [server for identity, server in by_identity.items() if identity in known]


def server_on_port(
    servers: Sequence[RunningServer], port: int, listening: Sequence[Listening], answers: Answers
) -> RunningServer | None:
    """The known server that the URL leads to, once it has been asked on that port."""
    for server in servers:
        answer = answers.of(server)
        asked_there = answer and urlsplit(answer.url or "").port == port
        if asked_there and any(each.is_reached for each in sockets_of(server, listening)):
            return server
    return None


def sockets_of(server: RunningServer, listening: Sequence[Listening]) -> list[Listening]:
    """Those of `listening` that belong to any process of the server's family."""
    family = {process.pid for process in server.family}
    return [each for each in listening if each.process.pid in family]
