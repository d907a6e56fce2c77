"""Sends one canary, a small request whose numbers must be finite, and says what its reply means."""

import math
import re

from probes.causes.matcher import Match, match_error
from probes.servers.client import Client, NotNowError, StatusError, describe
from probes.servers.kind import ServerKind
from probes.servers.work import Canary, Record

_BUSY = re.compile(r"server (?:is )?(?:busy|loading|overloaded)", re.IGNORECASE)
# JSON has no NaN, so vLLM and Ollama fail as they encode one. vLLM may call that a bad request.
_NAN = re.compile(r"\bnan\b|not JSON compliant", re.IGNORECASE)
# Ollama's words for a child that died while it loaded a model, or while it computed.
_RUNNER_CRASHED = re.compile(r"process has terminated|runner has unexpectedly stopped")


def send(kind: ServerKind, client: Client, record: Record) -> Canary:
    return _try(kind, client, record)._replace(began_at=record.now)


def _try(kind: ServerKind, client: Client, record: Record) -> Canary:
    if kind.canary is None or (record.work and record.work.asleep):
        return Canary("postponed", "it sleeps")
    try:
        numbers = kind.canary(client, record.fails_canary)
        # llama-server writes NaN as null.
        if any(number is None or not math.isfinite(number) for number in numbers):
            return Canary("failed", "the model computed numbers that are not finite")
    except StatusError as error:
        return _of_error(error, record.has_passed_canary)
    except NotNowError as error:
        return Canary("postponed", str(error))
    except Exception as error:
        return Canary("lost" if isinstance(error, ConnectionError) else "skipped", describe(error))
    return Canary("passed") if numbers else Canary("skipped", "its reply has no numbers to check")


def known_cause(error: str) -> Match | None:
    """The cause that a server's error message names, if it leaves no doubt."""
    matches = match_error(error) if error else []
    sure = (m for m in matches if not (m.candidates or m.is_mild or m.cause == "workload_failed"))
    return next(sure, None)


def _of_error(error: StatusError, has_passed: bool) -> Canary:
    text, message = str(error), error.message
    if _NAN.search(message):
        return Canary("failed", text, message)
    if error.status in (429, 503) or _BUSY.search(message):
        return Canary("busy", text)
    if error.status < 500 or error.status == 501:  # 501 is "not supported"
        return Canary("skipped", text)
    is_servers_fault = has_passed or _RUNNER_CRASHED.search(message) or known_cause(message)
    return Canary("failed" if is_servers_fault else "unexplained", text, message)
