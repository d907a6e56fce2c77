"""Which process is a known server, and which socket is its own."""

import os
import socket
import subprocess

import pytest

from probes.servers import address, finder
from probes.workload.processes import Process


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/llama serve -hf a/b", "llama-server"),
        ("llama server", "llama-server"),
        ("llama serve --help", None),
        ("llama cli -m a", None),
        ("vllm-omni serve a --omni", "vllm"),
    ],
)
def test_a_server_is_known_by_its_command(command, name):
    found = finder.recognise(Process(os.getpid(), "", words=tuple(command.split())))
    assert (found and found.kind.name) == name


@pytest.mark.parametrize(
    ("command", "is_found"),
    [
        ("vllm serve a --port {port}", True),
        ("sglang serve --port={port}", True),
        ("vllm serve a", False),
        ("ollama serve", False),  # its child is a runner
    ],
)
def test_a_childs_socket_counts_only_on_the_servers_own_port(command, is_found):
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent,
        socket.create_server(("127.0.0.1", 0)) as held_by_child,
    ):
        port = held_by_child.getsockname()[1]
        server = Process(parent.pid, "", words=tuple(command.format(port=port).split()))
        (found,) = finder.Finder().find([server, Process(os.getpid(), "", parent=parent.pid)])
        own = address.http_socket(found)
        assert (own and (own.pid, own.listener.port)) == ((os.getpid(), port) if is_found else None)
