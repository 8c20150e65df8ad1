"""The command, who may talk to the server, and what it answers."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from benchmarks.console import console
from cepdb.console.guard import token_for
from cepdb.worker import drain
from tests.console.asking import ask, request
from tests.console.scenes import E4, emit


def test_the_command_prints_a_loopback_address_and_serves_the_page_with_its_library(dsn):
    with console(dsn) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        assert "default-src 'none'" in request(url).headers["Content-Security-Policy"]
        assert b"Leaflet" in request(url, "/leaflet/leaflet.js").data


def test_a_busy_port_or_a_database_without_cepdb_is_one_clear_message(cli, empty_dsn):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli("ui", "--dsn", empty_dsn, "--no-browser", "--port", taken.getsockname()[1])
    bare = cli("ui", "--dsn", empty_dsn, "--no-browser", "--port", 0)
    for result, cause in [(busy, "--port"), (bare, "cepdb install")]:
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert cause in result.stderr


def test_foreign_hosts_and_origins_are_refused(serve, client, dsn):
    url = serve(dsn)
    rule = {"name": "r", "cdl": "EVENT A a"}
    for headers in [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ]:
        assert request(url, "/api/save_rule", rule, **headers).status == 403, headers
    assert request(url, "/api/save_rule", rule, Content_Type="text/plain").status == 415
    assert client.rules() == []
    for host in ("localhost:9000", "[::1]:9000", "127.0.0.1"):
        assert request(url, "/api/save_rule", rule, Host=host, Origin=f"http://{host}").status == 200


def test_any_address_but_loopback_has_a_token():
    assert [token_for(host, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    assert len({token_for(host, "") for host in ("0.0.0.0", "::", "", "192.0.2.1", "db.example")} - {None, ""}) == 5
    assert token_for("127.0.0.1", "given") == "given"


def test_a_token_is_needed_and_is_exchanged_for_a_cookie(serve, dsn):
    url = serve(dsn, token="open-sesame")
    for path in ("/", "/static/main.js", "/?token=wrong", "/?token=%C3%A9"):
        assert request(url, path).status == 401
    assert request(url, "/api/health", {}).status == 401
    welcome = request(url, "/?token=open-sesame")
    cookie, *flags = welcome.headers["Set-Cookie"].split("; ")
    assert (welcome.status, "HttpOnly" in flags) == (303, True)
    assert request(url, "/api/health", {}, Cookie=cookie, Host="db.example").status == 200
    assert request(url, "/api/health", {}, Cookie=cookie, Origin="http://other.example").status == 403


def test_only_the_chosen_tile_server_is_allowed_images(serve, dsn):
    url = serve(dsn, tiles="https://{s}.tiles.example/{z}/{x}/{y}.png")
    assert "img-src 'self' data: https://*.tiles.example;" in request(url).headers["Content-Security-Policy"]


def test_the_manual_is_served_with_its_anchors_and_nothing_beside_it(serve, dsn):
    url = serve(dsn)
    page = request(url, "/manual/language.md").data.decode()
    assert '<h2 id="absence">' in page
    assert '<a href="#absence">' in page
    assert "<td><code>X || Y</code>" in page
    assert [request(url, f"/manual/{path}").status for path in ("none.md", "../README.md")] == [404, 404]


def test_a_bad_request_gets_its_cause(serve, dsn):
    url = serve(dsn)
    for name, body, status, cause in [
        ("match", b"{", 400, "truncated"),
        ("match", {"id": "one"}, 400, "$.id"),
        ("match", {"id": 7}, 400, "no composite event with the id 7"),
        ("match", {"id": 2**70}, 400, "out of range"),
        ("versions", {"name": "a\0"}, 400, "NUL"),
        ("clusters", {"chosen": {}, "width": 0, "height": 1}, 400, "$.width"),
        ("timeline", {"chosen": {}, "seconds": 1}, 400, "since and until"),
        ("save_rule", {"name": "r", "cdl": "EVENT ("}, 400, "r:1:"),
        ("save_zone", {"name": "z", "corners": [[0, 0]]}, 400, "three corners"),
        ("save_zone", {"name": " ", "corners": [[0, 0], [1, 0], [1, 1]]}, 400, "needs a name"),
        ("story", {"chosen": {}}, 400, "an attribute and its value"),
        ("latest", {"chosen": {"attrs": {"a": "\0"}}}, 400, "Unicode"),
        ("revision", {"name": "r", "cdl": "EVENT A", "parent": " (head)"}, 400, "the revision that this one follows"),
        ("check", b" " * 2_000_001, 413, "at most"),
    ]:
        response = request(url, f"/api/{name}", body)
        assert (response.status, cause in json.loads(response.data)["error"]) == (status, True), response.data


def test_pages_clusters_and_bars_each_hold_every_match_once(serve, client, dsn):
    client.define_rule("seen", "EVENT A a")
    for number in range(70):
        emit(client, "A", number, number % 2 * 50 + number / 1000, 10)
    client.emit("A", occurred_at="2024-05-01 13:30Z")
    drain(dsn)
    url = serve(dsn)
    ids, page = [], {"more": True}
    while page["more"]:
        page = ask(url, "matches", chosen={"rule": "SEEN"}, before=ids[-1] if ids else None)
        ids += [match["id"] for match in page["matches"]]
    assert ids == list(range(71, 0, -1))
    clusters = ask(url, "clusters", chosen={}, width=10, height=10)
    assert [(round(cluster["x"]), cluster["matches"]) for cluster in clusters] == [(0, 35), (50, 35)]
    astride = ask(url, "clusters", chosen={}, width=5.003, height=10)  # A line of the grid cuts the second group.
    assert [cluster["matches"] for cluster in astride] == [35, 35]
    assert len(ask(url, "clusters", chosen={"box": [40, 0, 60, 20]}, width=10, height=10)) == 1
    day = {"since": "2024-05-01T00:00:00Z", "until": "2024-05-02T00:00:00Z"}
    assert [bar["matches"] for bar in ask(url, "timeline", chosen=day, seconds=3600)] == [60, 11]


def test_a_direction_is_measured_the_rules_way_round_even_across_the_antimeridian(client, db, dsn):
    client.define_rule("E4", E4)
    later, earlier = emit(client, "E2", 1, 179.99, 0), emit(client, "E3", 0, -179.99, 0.02)
    drain(dsn)
    (distance,) = client.browse.match(1).distances
    measure = (
        "SELECT ST_Distance(a, b), degrees(ST_Azimuth(a, b)) FROM CAST(%s AS geography) a, CAST(%s AS geography) b"
    )
    expected = db.execute(measure, ["POINT(179.99 0)", "POINT(-179.99 0.02)"]).fetchone()
    assert (distance.start, distance.end, distance.direction) == (later, earlier, "NE")
    assert (distance.metres, distance.bearing) == pytest.approx(expected)
