"""Webhooks, against a server on loopback."""

import ssl
import subprocess
import time
from email.utils import formatdate
from uuid import UUID

import psycopg
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from cepdb.worker.actions import ActionSettings
from tests.actions.scene import SECRET, until
from tests.servers import require_program
from tests.sql.queries import column, value


def test_a_webhook_is_a_signed_cloud_event_with_the_same_id_on_each_attempt(scene, endpoint, monkeypatch, dispatch):
    monkeypatch.setenv("CEPDB_SECRET_TEST", SECRET)
    endpoint.statuses = [503]
    scene.leave_calls()
    scene.define("webhook", f"{endpoint.url}/häfen?a=%20", secret_env="CEPDB_SECRET_TEST")
    dispatch()
    until(lambda: scene.calls("status, attempts, last_error") == [("done", 2, "HTTP 503 Service Unavailable")])

    (call,) = scene.calls("call")
    first, second = endpoint.requests
    assert (first.path, first.headers["content-type"]) == ("/h%C3%A4fen?a=%20", "application/cloudevents+json")
    assert first.headers["webhook-id"] == second.headers["webhook-id"] == scene.calls("webhook_id")[0]
    assert UUID(first.headers["webhook-id"]).version == 4
    assert Webhook(SECRET).verify(second.body, second.headers) == {
        "specversion": "1.0",
        "id": first.headers["webhook-id"],
        "source": f"/cepdb/{scene.db.info.dbname}",
        "type": "cepdb.match",
        "subject": "Pinged",
        "time": call["ended_at"],
        "datacontenttype": "application/json",
        "data": call,
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(second.body + b" ", second.headers)


def test_nothing_is_sent_without_a_usable_secret(scene, endpoint, monkeypatch):
    scene.define("webhook", endpoint.url, secret_env="CEPDB_SECRET_TEST")
    scene.ping()
    scene.drain()
    assert scene.calls("last_error") == ["the worker's environment has no CEPDB_SECRET_TEST"]

    monkeypatch.setenv("CEPDB_SECRET_TEST", "not base64!")
    scene.skip_waits()
    scene.drain()
    assert scene.calls("last_error") == ["CEPDB_SECRET_TEST must be base64, with or without whsec_ before it"]

    monkeypatch.setenv("OTHER", SECRET)
    scene.db.execute("UPDATE cepdb._actions SET secret_env = 'OTHER'")
    scene.skip_waits()
    scene.drain()
    assert scene.calls("last_error") == ["secret_env must start with CEPDB_SECRET_"]
    assert endpoint.requests == []


def test_a_redirect_is_a_failure(scene, endpoint):
    endpoint.statuses = [302]
    scene.define("webhook", endpoint.url, retries=0)
    scene.ping()
    scene.drain()
    assert scene.calls("status, last_error") == [("failed", "HTTP 302 Found (redirects are not followed)")]
    assert [request.path for request in endpoint.requests] == ["/"]


def test_only_the_operators_hosts_are_reached(scene, endpoint):
    scene.define("webhook", endpoint.url)
    scene.ping()
    scene.drain(ActionSettings(allowed_hosts=["hooks.example"]))
    assert "is not allowed" in scene.calls("last_error")[0]
    assert endpoint.requests == []
    scene.skip_waits()
    scene.drain(ActionSettings(allowed_hosts=["127.0.0.1"]))
    assert scene.calls() == ["done"]


def test_a_host_is_allowed_by_name_port_or_domain():
    settings = ActionSettings(allowed_hosts=["A.example", "b.example:8443", "*.c.example", "[::1]:81"])
    for host, port in [("a.example", 80), ("b.example", 8443), ("x.y.c.example", 443), ("::1", 81)]:
        assert settings.allows(host, port)
    for host, port in [("xa.example", 80), ("b.example", 443), ("xc.example", 443), ("c.example.org", 80), ("::1", 80)]:
        assert not settings.allows(host, port)


def test_an_endpoint_that_never_answers_times_out(scene, endpoint):
    endpoint.open.clear()
    scene.define("webhook", endpoint.url, retries=0, timeout=0.1)
    scene.ping()
    scene.drain()
    assert scene.calls("status, last_error ~ 'timed out'") == [("failed", True)]


def test_a_stuck_endpoint_delays_nothing_else_and_a_killed_workers_calls_are_made_again(scene, endpoint, worker):
    endpoint.open.clear()
    scene.db.execute("SELECT cepdb.define_rule('also', 'EVENT PING p TODO other')")
    scene.define("webhook", endpoint.url, timeout=600, concurrency=2)
    scene.define("sql", "record", name="other")
    process = worker()
    scene.ping(3)
    until(lambda: len(endpoint.requests) == 2)
    lease = "SELECT min(due_at) FROM cepdb.action_calls WHERE action = 'alert' AND status = 'running'"
    first_lease = value(scene.db, lease)
    scene.ping(2)
    until(lambda: len(scene.recorded()) == 5 and value(scene.db, lease) > first_lease)
    assert len(endpoint.requests) == 2

    process.kill()
    process.wait()
    endpoint.open.set()
    scene.drain()
    assert set(scene.calls()) == {"done"}
    ids = [request.event["id"] for request in endpoint.requests]
    assert (len(ids), len(set(ids)), len(scene.recorded())) == (7, 5, 5)


def test_a_signed_call_goes_over_https_only_to_a_trusted_server(scene, endpoint, worker, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    endpoint.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    endpoint.tls.load_cert_chain(certificate, key)
    scene.define("webhook", endpoint.url.replace("http", "https"), secret_env="CEPDB_SECRET_TEST")
    scene.ping()
    assert worker("--drain", env={"CEPDB_SECRET_TEST": SECRET}).wait() == 0
    assert (scene.calls("last_error ~ 'CERTIFICATE_VERIFY_FAILED'"), endpoint.requests) == ([True], [])
    scene.skip_waits()
    assert worker("--drain", env={"CEPDB_SECRET_TEST": SECRET, "SSL_CERT_FILE": str(certificate)}).wait() == 0
    (received,) = endpoint.requests
    assert Webhook(SECRET).verify(received.body, received.headers)["data"]["arguments"] == [1]


def test_a_receiver_that_is_gone_gets_no_more_until_it_is_defined_again(scene, endpoint):
    endpoint.statuses = [410]
    scene.define("webhook", endpoint.url, concurrency=1)
    scene.ping(2)
    scene.drain()
    scene.drain()
    assert scene.calls("status, attempts") == [("failed", 1), ("pending", 0)]
    assert column(scene.db, "SELECT kind FROM cepdb.warnings") == ["gone_webhook"]
    scene.define("webhook", endpoint.url)
    scene.drain()
    assert (scene.calls(), column(scene.db, "SELECT kind FROM cepdb.warnings")) == (["failed", "done"], [])


@pytest.mark.parametrize(
    ("header", "minutes"),
    [("120", 2), (lambda: formatdate(time.time() + 600, usegmt=True), 10), ("9" * 400, 1440), ("soon", 0), ("nan", 0)],
    ids=["seconds", "date", "too long", "junk", "nan"],
)
def test_retry_after_holds_back_the_call_and_the_others_of_its_action(scene, endpoint, header, minutes):
    endpoint.statuses, endpoint.retry_after = [429], header() if callable(header) else header
    scene.define("webhook", endpoint.url, concurrency=1)
    scene.ping(2)
    scene.drain()
    assert scene.calls("round(extract(epoch FROM due_at - now()) / 60)")[0] == minutes
    assert len(endpoint.requests) == (1 if minutes else 2)
    scene.db.execute("SELECT cepdb.retry_call(1)")
    scene.drain()
    assert scene.calls() == ["done", "done"]


def test_headers_are_sent_and_their_values_shown_nowhere(scene, endpoint, monkeypatch):
    scene.define("webhook", endpoint.url, headers={"X-Key": "hunter1", "Authorization": "Bearer ${CEPDB_SECRET_KEY}"})
    scene.ping()
    monkeypatch.setenv("CEPDB_SECRET_KEY", "hunter2\nx: y")
    scene.drain()
    assert scene.calls("last_error") == ["the header Authorization must be one line of ASCII text"]
    monkeypatch.setenv("CEPDB_SECRET_KEY", "hunter2")
    scene.skip_waits()
    scene.drain()
    assert {"x-key": "hunter1", "authorization": "Bearer hunter2"}.items() <= endpoint.requests[0].headers.items()
    assert "hunter" not in value(scene.db, "SELECT a::text FROM cepdb.actions a")
    for headers in [
        {"a": "hunter\r\n"},
        {"a: hunter": ""},
        {"Webhook-ID": "1"},
        {"a": "${HOME}"},
        {"a": 1},
        ["hunter"],
    ]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="header") as refusal:
            scene.define("webhook", endpoint.url, headers=headers)
        assert "hunter" not in str(refusal.value)


def test_a_call_that_cannot_be_read_fails_alone(scene, endpoint):
    scene.leave_calls(3)
    scene.db.execute("UPDATE cepdb._matches SET parts = 'damaged' WHERE id = 2")
    scene.define("webhook", endpoint.url, retries=0)
    scene.drain()
    assert scene.calls("status, last_error ~ '^not made'") == [("done", None), ("failed", True), ("done", None)]
