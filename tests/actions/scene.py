"""What the tests of actions set up and look at."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from psycopg.types.json import Jsonb

from cepdb import worker
from tests.sql.queries import column, rows

SECRET = "whsec_" + base64.b64encode(b"a key that only these tests use").decode()


def until(condition):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


class Scene:
    """A database in which each PING event calls `alert(n)`, and the function `record` keeps calls in a table."""

    def __init__(self, db, dsn):
        self.db, self.dsn = db, dsn
        db.execute("""
            CREATE TABLE recorded (position serial, call jsonb);
            CREATE FUNCTION record(call jsonb) RETURNS void LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO recorded (call) VALUES (call); END';
            SELECT cepdb.configure('clock', 'events');
            SELECT cepdb.define_rule('Pinged', 'EVENT PING p RETURN p.n AS n TODO alert(p.n)');
        """)

    def define(self, kind, target, name="alert", **options):
        self.db.execute("SELECT cepdb.define_action(%s, %s, %s, %s)", [name, kind, target, Jsonb(options)])

    def function(self, name, body):
        self.db.execute(
            f"CREATE OR REPLACE FUNCTION {name}(call jsonb) RETURNS void LANGUAGE plpgsql AS $$BEGIN {body}; END$$"
        )

    def ping(self, count=1):
        self.db.execute("SELECT cepdb.emit('PING', jsonb_build_object('n', n)) FROM generate_series(1, %s) n", [count])

    def drain(self, settings=None):
        worker.drain(self.dsn, actions=settings)

    def leave_calls(self, count=1):
        """Detect pings before `alert` is defined, which leaves their calls pending."""
        self.ping(count)
        self.drain()

    def calls(self, expression="status"):
        found = rows(self.db, f"SELECT {expression} FROM cepdb.action_calls ORDER BY id")
        return [row[0] if len(row) == 1 else row for row in found]

    def recorded(self):
        return column(self.db, "SELECT call FROM recorded ORDER BY position")

    def skip_waits(self):
        self.db.execute("UPDATE cepdb._calls SET due_at = now() WHERE due_at IS NOT NULL")


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)


class Endpoint(ThreadingHTTPServer):
    """Answers with `statuses` in turn and then 204, but only while `open` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.statuses = [], []
        self.retry_after = self.tls = None
        self.open = threading.Event()
        self.open.set()

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address

    def handle_error(self, request, client_address):
        """A caller that timed out or was killed has hung up."""


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(Request(self.path, dict(self.headers), body))
        self.server.open.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("location", f"{self.server.url}/elsewhere")
        if self.server.retry_after:
            self.send_header("retry-after", self.server.retry_after)
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        """Keeps the tests' output clean."""
