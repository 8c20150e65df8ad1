"""The web application: static files, and a JSON endpoint for each function in the table below."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import psycopg
from psycopg_pool import ConnectionPool
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from cepdb import CdlError, CepdbError, Client
from cepdb.console import (
    authoring,
    following,
    manual,
    mending,
    reasons,
    reviewing,
    revisions,
    tracking,
    watching,
    wire,
    zoning,
)
from cepdb.console.guard import Guard, content_policy
from cepdb.store.link import CONNECTION_OPTIONS, PsycopgLink, with_defaults

_Endpoint = Callable[[Client, Any], object]
"""The annotation of its argument `ask` says what JSON it takes."""

_ENDPOINTS: tuple[_Endpoint, ...] = (
    watching.health,
    watching.rule_order,
    watching.troubled_rules,
    watching.rules,
    watching.extent,
    watching.zones,
    watching.clusters,
    watching.timeline,
    watching.matches,
    watching.latest,
    tracking.attributes,
    tracking.values,
    tracking.tracks,
    tracking.story,
    following.episodes,
    following.now,
    following.episode,
    reviewing.match,
    reviewing.failed_calls,
    reviewing.acknowledge,
    reviewing.note,
    reviewing.retry,
    mending.warnings,
    mending.set_aside,
    mending.retry_set_aside,
    mending.discard_set_aside,
    reasons.reasons,
    authoring.versions,
    authoring.net,
    authoring.key_fields,
    authoring.why,
    authoring.check,
    authoring.backtest_start,
    authoring.backtest,
    authoring.save_rule,
    revisions.revision,
    zoning.zone,
    zoning.save_zone,
    zoning.drop_zone,
)
_LARGEST_REQUEST = 2_000_000
_STATIC = Path(__file__).with_name("static")
_OPEN_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
"""Without tiles of its own, the page offers these. It asks for none until they are chosen."""


def connection_pool(dsn: str) -> ConnectionPool:
    """Open it with `with`. It soon gives up reconnecting, since ever longer pauses would outlast the outage."""
    dsn = with_defaults(dsn, application_name="cepdb ui", connect_timeout=4, tcp_user_timeout=10000, keepalives_idle=10)
    return ConnectionPool(
        dsn, kwargs=CONNECTION_OPTIONS, min_size=0, max_size=6, timeout=10, reconnect_timeout=1, open=False
    )


def create_app(
    pool: ConnectionPool, token: str | None = None, tiles: str | None = None, tiles_credit: str = ""
) -> ASGIApp:
    routes = [
        Route("/", lambda _: FileResponse(_STATIC / "index.html")),
        Route("/basemap.json", lambda _: JSONResponse({"tiles": tiles, "credit": tiles_credit, "offer": _OPEN_TILES})),
        Route("/world.json", lambda _: FileResponse(str(files("cepdb.report") / "static" / "world.json"))),
        Mount("/manual", manual.Pages()),
        Mount("/shared", StaticFiles(packages=[("cepdb.report", "static/shared")])),
        Mount("/static", StaticFiles(directory=_STATIC)),
        Mount("/leaflet", StaticFiles(packages=[("xstatic.pkg.leaflet", "data")])),
        *(_route(pool, endpoint) for endpoint in _ENDPOINTS),
    ]
    return Guard(Starlette(routes=routes), token, content_policy(tiles or _OPEN_TILES))


def _route(pool: ConnectionPool, endpoint: _Endpoint) -> Route:
    decoder = msgspec.json.Decoder(get_type_hints(endpoint, include_extras=True)["ask"])

    def answer(body: bytes) -> Response:
        try:
            ask = decoder.decode(body)
            with pool.connection() as connection:
                client = Client(PsycopgLink(connection))
                return Response(wire.encode(endpoint(client, ask)), media_type="application/json")
        except wire.ConflictError as error:
            return _failure(409, error)
        except (msgspec.DecodeError, UnicodeError, CepdbError, CdlError) as error:
            return _failure(400, error)
        except psycopg.OperationalError as error:
            pool.check()  # What ended one connection has most likely ended them all.
            return _failure(503, error)

    async def respond(request: Request) -> Response:
        # No form can send this type, so another site's page would have to ask first, and is refused.
        if request.headers.get("content-type") != "application/json":
            return _failure(415, "send application/json")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_REQUEST:
                return _failure(413, f"a request may have at most {_LARGEST_REQUEST:,} bytes")
        return await run_in_threadpool(answer, bytes(body))

    return Route(f"/api/{endpoint.__name__}", respond, methods=["POST"])


def _failure(status: int, cause: object) -> Response:
    return JSONResponse({"error": str(cause)}, status)
