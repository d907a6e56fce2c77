"""A real `rocready serve` or `run`, seen from outside."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.namespaces import own_mounts
from tests.rig.node import ROCREADY, by_name

_reservations = []


def free_port():
    """Stays bound for a while, without listening, so that no parallel test is given the same."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reservations.append(holder.detach())
    if len(_reservations) > 40:
        os.close(_reservations.pop(0))
    with socket.fromfd(_reservations[-1], socket.AF_INET, socket.SOCK_STREAM) as bound:
        return bound.getsockname()[1]


def eventually(condition, seconds=40, explain=lambda: ""):
    """Poll until `condition()` is true, and return its value. The limit only ends a failure."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < seconds:
        with contextlib.suppress(ConnectionError):
            if value := condition():
                return value
        time.sleep(min(0.005 + waited / 4, 0.1))  # each poll takes CPU from the other tests
    raise AssertionError(f"did not happen within {seconds} s\n{explain()}")


def request(port, path, method="GET", headers=None, host="127.0.0.1", timeout=30):
    """The response, with its body as `text`."""
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=timeout)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def strays(node):
    """Processes that still have this node's environment, whoever their parent now is."""
    processes = psutil.process_iter(["environ"])
    ours = (
        p for p in processes if (p.info["environ"] or {}).get("SIM_NODE") == node.env["SIM_NODE"]
    )
    return [process.pid for process in ours if is_running(process.pid)]


class Agent:
    """Starts `rocready ARGUMENTS` on a node. Keywords are settings."""

    def __init__(self, node, *arguments, prefix=(), program=ROCREADY, stdin=None, **settings):
        self.node, self.port = node, settings.pop("port", None) or free_port()
        settings = {"interval": 0.3, "port": self.port} | settings
        if "ROCREADY_SPEED" not in node.env:
            settings.setdefault("speed", "off")  # it takes seconds. With "", the default applies
        self._streams = Path(tempfile.mkdtemp(dir=node.root))
        self.stdout_file = self._streams / "out"
        with open(self.stdout_file, "ab") as out, open(self._streams / "err", "ab") as err:
            self.process = subprocess.Popen(
                [
                    *own_mounts(),
                    *node.prefix,
                    *prefix,
                    program,
                    *map(str, arguments or ["serve"]),
                ],
                env=node.environment(**settings),
                cwd=node.root,
                stdin=stdin or subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    @property
    def stdout(self):
        return self.stdout_file.read_text()

    @property
    def stderr(self):
        return (self._streams / "err").read_text()

    @property
    def log(self):
        whole = self.stderr.split("\n")[:-1]
        return [json.loads(line) for line in whole if line.startswith("{")]

    def get(self, path, **options):
        return request(self.port, path, **options)

    def code(self, path):
        return self.get(path).status

    def status(self):
        return by_name(json.loads(self.get("/status").text))

    def metrics(self):
        """Each sample's value, by a name such as `rocready_check_success{check=hip}`."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = {}
        for sample in (sample for family in families for sample in family.samples):
            labels = ",".join(f"{key}={value}" for key, value in sorted(sample.labels.items()))
            samples[f"{sample.name}{{{labels}}}" if labels else sample.name] = sample.value
        return samples

    def until(self, condition, seconds=40):
        return eventually(condition, seconds, lambda: self.stderr)

    def until_code(self, path, code):
        def answered():
            response = self.get(path)
            return response if response.status == code else None

        return self.until(answered)

    def until_status(self, condition):
        return self.until(lambda: (status := self.status()) and condition(status) and status)

    def rounds(self):
        runs = 'rocready_check_runs_total{check="device",'
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(runs))

    def pass_rounds(self, count):
        """Wait for this many more rounds to end, however they end."""
        target = self.until(lambda: self.rounds() + count)
        self.until(lambda: self.rounds() >= target)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def descendants_named(self, text):
        """Those with this text in their name."""
        found = []
        for process in self.descendants():
            with contextlib.suppress(psutil.NoSuchProcess):  # children come and go
                found += [process] if text in process.name() else []
        return found

    def descendant(self, argument):
        """Waits for a process with this word in its command line or title."""

        def find():
            for process in self.descendants():
                with contextlib.suppress(psutil.Error):  # children come and go
                    if argument in process.cmdline():
                        return process
            return None

        return self.until(find)

    def sidecar(self):
        """The process that serves the routes under `run`."""
        return self.descendant("sidecar")

    def wait(self):
        return self.process.wait(40)

    def stop(self):
        if self.process.poll() is None:
            family = self.descendants()
            self.process.send_signal(signal.SIGKILL)
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
