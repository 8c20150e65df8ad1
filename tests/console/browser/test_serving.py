"""The commands that serve the console, behind a proxy and with tiles. Every server here is the test's own."""

import base64
import http.client
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import psycopg
from playwright.sync_api import expect

from benchmarks.console import console
from tests.console.browser.steps import press
from tests.console.scenes import harbour
from tests.servers import require_program

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=")


@contextmanager
def web_server(answer, tls=None):
    """Its address. `answer` takes a request and returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def tls_proxy(target, folder):
    pem = folder / "proxy.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy"
    subprocess.run([require_program("openssl"), *options.split(), "-keyout", pem, "-out", pem], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)

    def forward(request):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        with closing(http.client.HTTPConnection(urlsplit(target).netloc)) as behind:
            behind.request(request.command, request.path, body, {**request.headers, "X-Forwarded-Proto": "https"})
            response = behind.getresponse()
            return response.status, response.getheaders(), response.read()

    return web_server(forward, tls)


def test_behind_a_tls_proxy_the_token_lets_one_in_and_the_given_tiles_load(page, client, dsn, tmp_path, monkeypatch):
    harbour(client, dsn, ships=["Ada"])
    monkeypatch.setenv("CEPDB_UI_TOKEN", "open sesame")
    with (
        web_server(lambda request: (200, [("Content-Type", "image/gif")], PIXEL)) as tiles,
        console(dsn, "--tiles", tiles + "/{z}/{x}/{y}.png", "--tiles-credit", "<b>Own</b> tiles") as printed,
        tls_proxy(printed, tmp_path) as proxy,
    ):
        assert page.goto(proxy).status == 401
        assert page.goto(f"{proxy}/?token=wrong").status == 401
        page.goto(f"{proxy}/?{urlsplit(printed).query}#/match/1")
        assert page.url == f"{proxy}/#/match/1"
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]
        press(page, "Acknowledge")
        expect(page.get_by_role("status")).to_have_text("Acknowledged.")
        expect(page.locator(f".leaflet-tile-loaded[src^='{tiles}/']").first).to_be_visible()
        expect(page.locator(".leaflet-control-attribution")).to_contain_text("<b>Own</b> tiles")
        expect(page.get_by_role("button", name="Street map")).to_have_count(0)
        page.goto("about:blank")


def test_the_demo_opens_in_the_console_and_a_street_map_is_off_until_chosen(page, empty_dsn):
    asked = []
    page.route("https://**/*", lambda route: (asked.append(route.request.url), route.fulfill(body=PIXEL)))
    with console(empty_dsn, "--ui", command="demo") as url:
        page.goto(url)
        expect(page.locator(".rule .count")).to_have_text(["61", "46", "12", "26", "1", "50", "5"])
        expect(page.locator("#health")).to_contain_text("Workers 1")
        credit = page.locator(".leaflet-control-attribution")
        expect(page.get_by_role("button", name="Street map")).to_have_attribute("aria-pressed", "false")
        assert asked == []
        press(page, "Street map")
        page.reload()
        expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
        expect(credit).to_contain_text("© OpenStreetMap contributors")
        assert {urlsplit(tile).hostname for tile in asked} == {"tile.openstreetmap.org"}
        press(page, "Street map")
        expect(credit).not_to_contain_text("OpenStreetMap")
        scratch = "SELECT datname FROM pg_database WHERE datname LIKE 'cepdb_scratch%'"
        with psycopg.connect(empty_dsn) as connection:
            assert connection.execute(scratch).fetchall()
    with psycopg.connect(empty_dsn) as connection:
        assert connection.execute(scratch).fetchall() == []
