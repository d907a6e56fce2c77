"""The routes. They only read a snapshot: a request never starts GPU work."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping

from fastapi import FastAPI, Request, Response

from agent.state.snapshot import Snapshot
from agent.verdict.verdict import PROBE_ROUTES
from probes.results import Finding

Endpoint = Callable[[Request], Awaitable[Response]]
Read = Callable[[], Snapshot]
Document = tuple[bytes, Mapping[str, str]]
Render = Callable[[Snapshot, bool], Document]
"""From a snapshot, and whether OpenMetrics is accepted, to a body and its headers."""

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def create_app(read: Read, render_metrics: Render, render_page: Render) -> FastAPI:
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, redirect_slashes=False)
    endpoints = {
        **{route: _probe(read, route) for route in PROBE_ROUTES},
        "/status": _document(read, _status),
        "/metrics": _document(read, render_metrics),
        "/": _document(read, render_page),
    }
    for path, endpoint in endpoints.items():
        # Plain routes: there are no parameters to inject, and probes come every second.
        app.add_route(path, endpoint, methods=["GET", "HEAD"])
    return app


def _probe(read: Read, route: str) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        snapshot = read()
        objection = snapshot.effect.why_probe_fails(route)
        text = "ok" if objection is None else _explained(objection)
        if request.scope["query_string"] and "verbose" in request.query_params:
            checks = snapshot.report.checks
            lines = (f"[{c.status}] {c.name}: {c.summary}".rstrip(": ") for c in checks)
            text = "\n".join([*lines, text])
        return Response(text, 200 if objection is None else 503, _HEADERS, "text/plain")

    return endpoint


def _explained(finding: Finding) -> str:
    lines = [f"{finding.cause} (fault: {finding.fault}): {finding.summary}", *finding.evidence]
    return "\n".join([*lines, f"fix: {finding.fix}", ""])


def _status(snapshot: Snapshot, open_metrics: bool) -> Document:
    return json.dumps(snapshot.to_json()).encode(), {"Content-Type": "application/json"}


def _prefers_open_metrics(accept: str) -> bool:
    weights: dict[str, float] = {}
    for offer in accept.lower().split(","):
        kind = offer.partition(";")[0].strip()
        weight = re.search(r";\s*q=([01](?:\.[0-9]*)?)", offer)
        weights[kind] = max(weights.get(kind, 0), float(weight[1]) if weight else 1)
    wanted = weights.get("application/openmetrics-text", 0)
    return wanted > 0 and wanted >= weights.get("text/plain", 0)


def _document(read: Read, render: Render) -> Endpoint:
    """Renders each snapshot once, so that a flood of requests cannot delay a probe."""
    made: dict[bool, Document] = {}
    made_from: object = None

    async def endpoint(request: Request) -> Response:
        nonlocal made_from
        snapshot = read()
        if (snapshot.taken_at, snapshot.verdict.why_not_ready) != made_from:
            made.clear()
            made_from = snapshot.taken_at, snapshot.verdict.why_not_ready
        open_metrics = _prefers_open_metrics(request.headers.get("accept", ""))
        if open_metrics not in made:
            made[open_metrics] = render(snapshot, open_metrics)
        body, headers = made[open_metrics]
        return Response(body, 200, {**_HEADERS, **headers})

    return endpoint
