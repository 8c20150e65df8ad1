"""Webhooks, against a server on loopback."""

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from cepdb.worker.actions import ActionSettings
from tests.actions.scene import SECRET, until
from tests.sql.queries import value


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
    assert first.headers["webhook-id"] == second.headers["webhook-id"] == str(call["id"])
    assert Webhook(SECRET).verify(second.body, second.headers) == {
        "specversion": "1.0",
        "id": str(call["id"]),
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
