"""The web application: static files, and a JSON endpoint for each function of `_ENDPOINTS`."""

import inspect
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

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
    grouping,
    manual,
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

_ENDPOINTS = [
    function
    for module in (authoring, following, grouping, reasons, reviewing, revisions, tracking, watching, zoning)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
]
"""Each public function of these modules. It is given a client, and the request's JSON object as its other arguments."""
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


def _route(pool: ConnectionPool, endpoint: Callable[..., object]) -> Route:
    _, *parameters = inspect.signature(endpoint).parameters.values()
    fields = [(p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in parameters]
    decoder = msgspec.json.Decoder(msgspec.defstruct("Arguments", fields))

    def answer(body: bytes) -> Response:
        try:
            arguments = msgspec.structs.asdict(decoder.decode(body))
            with pool.connection() as connection:
                client = Client(PsycopgLink(connection))
                return Response(wire.encode(endpoint(client, **arguments)), media_type="application/json")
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
