"""Serving the console, as `ui` and `demo --ui` do."""

import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from urllib.parse import urlencode

import click

from cepdb.cli._options import together
from cepdb.errors import CepdbError

console_options = together(
    click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0 is any free one."),
    click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="Any address but loopback needs a token: $CEPDB_UI_TOKEN, else a new one, which is printed.",
    ),
    click.option("--no-browser", is_flag=True, help="Only print the address."),
    click.option(
        "--tiles", metavar="URL", help="Map tiles, as https://…/{z}/{x}/{y}.png. Default: a built-in outline."
    ),
    click.option("--tiles-credit", metavar="TEXT", default="", help="The credit that the tiles' provider asks for."),
)


def has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser and wait for it."""
    named = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return named or sys.platform in ("darwin", "win32")


def serve(dsn: str, port: int, host: str, no_browser: bool, tiles: str | None, tiles_credit: str) -> None:
    """Print the address, and serve until Ctrl-C."""
    # Imported here, because `cepdb --help` loads every command.
    import uvicorn

    from cepdb import connect
    from cepdb.console.app import connection_pool, create_app
    from cepdb.console.guard import token_for

    token = token_for(host, os.environ.get("CEPDB_UI_TOKEN"))
    with connection_pool(dsn) as pool, _listen(host, port) as listener:
        app = create_app(pool, token, tiles, tiles_credit)
        with connect(dsn) as client:
            client.status()  # A wrong DSN or a role without access is better told here than in the page.
            client.browse.positions(limit=1)  # Loads the compiler and PostGIS, so that the first page need not.
        url = _address(host, listener.getsockname()[1], token)
        click.echo(url)
        click.echo("The console is running. Stop it with Ctrl-C.", err=True)
        if not no_browser and has_desktop():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CepdbError(f"cannot listen on {host}, port {port}: {error.strerror}. See --port and --host.") from None


def _address(host: str, port: int, token: str | None) -> str:
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}/" + (f"?{urlencode({'token': token})}" if token else "")
