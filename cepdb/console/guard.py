"""Who may talk to the console, and what its page may load."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cepdb.errors import CepdbError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def token_for(host: str, given: str | None) -> str | None:
    """The token that a console on this address asks for: any but loopback has one."""
    return given or (None if is_loopback(host) else secrets.token_urlsafe(24))


def content_policy(tiles: str) -> str:
    parts = urlsplit(tiles)
    if parts.scheme not in ("http", "https") or not parts.netloc or "{z}" not in tiles:
        raise CepdbError("--tiles takes a URL such as https://tiles.example.com/{z}/{x}/{y}.png")
    images = f"'self' data: {parts.scheme}://{parts.netloc.replace('{s}', '*')}"
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src {images}; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


class Guard:
    """Without a token, only the Host header tells the user's own page from one whose name was pointed at loopback."""

    def __init__(self, app: ASGIApp, token: str | None, policy: str) -> None:
        self._app = app
        self._token = token
        self._headers = {
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "strict-origin",
            "Cache-Control": "no-cache, private",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if self._token is None and not is_loopback(_name_of(host)):
            return PlainTextResponse("This console answers only as localhost.", 403)
        is_own_page = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        is_led_here = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if not is_own_page or (is_led_here and request.url.path != "/"):
            return PlainTextResponse("This console answers only its own page.", 403)
        return None if self._token is None else self._ask_for(self._token, request)

    def _ask_for(self, token: str, request: Request) -> Response | None:
        def is_right(offered: str | None) -> bool:
            return secrets.compare_digest((offered or "").encode(), token.encode())

        # Cookies ignore ports, so two consoles on a host need two names.
        cookie = f"cepdb_{request.scope['server'][1]}"
        if is_right(request.query_params.get("token")):
            welcome = RedirectResponse("./", 303)
            welcome.set_cookie(cookie, token, httponly=True, secure=request.url.scheme == "https")
            return welcome
        if is_right(request.cookies.get(cookie)):
            return None
        return PlainTextResponse("Open the address that `cepdb ui` printed, with its ?token=.", 401)


def _name_of(host: str) -> str:
    """A Host header without its port and brackets."""
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).strip("[]").lower()
