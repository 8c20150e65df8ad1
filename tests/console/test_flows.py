"""Each flow of the console, walked in a browser."""

import ast
import uuid

import psycopg
import pytest
from playwright.sync_api import expect
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from cepdb.worker import drain
from tests.console.scenes import E4, ENTERED, emit, harbour


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_empty_database_says_what_to_do_and_recovers_from_an_outage(page, serve, cluster, dsn):
    page.goto(serve(dsn))
    for advice in ("Write a rule", "cepdb load FILE", "cepdb worker"):
        expect(page.locator(".notice")).to_contain_text(advice)

    name = conninfo_to_dict(dsn)["dbname"]
    with psycopg.connect(cluster.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        expect(page.get_by_role("alert")).to_contain_text("The database is not answering")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    with psycopg.connect(dsn) as connection:
        connection.execute("SELECT cepdb.define_rule('back', 'EVENT A a')")
    expect(page.locator(".rule")).to_contain_text("backpending")
    expect(page.locator("#outage")).to_be_hidden()


def test_the_front_page_filters_by_rule_and_by_time(page, serve, client, dsn):
    harbour(client, dsn)
    page.goto(serve(dsn))
    rows = page.locator("#matches a")
    expect(page.locator(".rule")).to_have_text(["enteredactive3", "silentactive3"])
    expect(page.locator("#map[data-zones='1'][data-tracks='3']")).to_be_visible()
    expect(page.locator(".cluster")).to_have_text("6")

    page.get_by_label("Show silent").uncheck()
    expect(rows).to_contain_text(["Cleo", "Bea", "Ada"])
    expect(page.locator(".cluster")).to_have_text("3")

    page.get_by_label("From").press("ArrowRight")
    expect(rows).to_have_count(2)
    plot = page.locator(".plot")
    press(page, "All times")
    width = plot.bounding_box()["width"]
    plot.drag_to(plot, source_position={"x": width * 0.1, "y": 9}, target_position={"x": width * 0.3, "y": 9})
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("Bea")

    press(page, "All times")
    expect(page.locator(".cluster")).to_have_text("3")
    page.locator(".cluster").press("Enter")
    page.locator(".leaflet-popup a.row", has_text="Ada").click()
    expect(page.locator("#events")).to_contain_text("Zone: dock")
    expect(page.locator("#map .leaflet-tooltip")).to_have_text("dock")


def test_an_e2_is_seen_to_be_replaced_and_the_net_to_fire(page, serve, client, dsn):
    client.configure("space", "plane")
    client.define_rule("E4", E4)
    client.define_rule("other", "EVENT E1 x")
    first = emit(client, "E2", 0, 500, 500)
    drain(dsn)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(serve(dsn))
    page.get_by_role("link", name="E4").click()
    expect(page.locator(".net .shared").first).to_contain_text("E1")
    page.locator(".net .place", has_text="● 1").press("Enter")
    expect(page.locator("#tokens")).to_contain_text(f"event {first}")

    second = emit(client, "E2", 1, 1000, 1000)
    emit(client, "E3", 2, 1030, 1040)
    drain(dsn)
    expect(page.locator("#tokens")).not_to_contain_text(f"event {first}")
    page.locator("#matches a").click()
    expect(page.locator("#map .leaflet-tooltip", has_text="°")).to_have_text("50 m · NE 37°")
    expect(page.locator("#map .step b")).to_have_text(["1", "2"])
    expect(page.locator("#events details").first).to_contain_text(f"event id{second}")

    page.go_back()
    page.get_by_role("link", name="Why not?").click()
    press(page, "Explain")
    page.locator(".mark[data-status=replaced]").first.click()
    expect(page.locator("#steps :focus")).to_contain_text("replaced")
    assert not [url for url in requests if "world.json" in url]


def test_a_failed_call_is_found_and_retried_and_its_match_acknowledged(page, serve, client, db, dsn):
    db.execute("CREATE FUNCTION page_crew(call jsonb) RETURNS void LANGUAGE plpgsql AS $$BEGIN RAISE 'no crew'; END$$")
    client.define_action("page", "sql", "page_crew", {"retries": 0})
    client.define_rule("paged", "EVENT ALARM a TODO page(a.serial)")
    db.execute("SELECT cepdb.define_rule('broken', 'EVENT ORDER(')")
    emit(client, "ALARM", 0, 4, 52, serial=2**60 + 1)
    drain(dsn)
    page.goto(serve(dsn))
    page.get_by_role("link", name="Failed rules 1 Failed calls 1").click()
    expect(page.locator("#shards")).to_contain_text("Shard 0lag 0 sNo owner")
    expect(page.get_by_role("link", name="broken")).to_be_visible()
    page.get_by_role("link", name="match 1").click()
    expect(page.locator("#panel")).to_contain_text(f"page({2**60 + 1})failedRetry1 attemptno crew")

    press(page, "Retry")
    expect(page.locator(".badge[data-status=pending]")).to_be_visible()
    page.get_by_label("Note").fill("Crew paged by phone")
    press(page, "Save note")
    expect(page.get_by_role("status")).to_have_text("Note saved.")
    assert [(m.note, m.acknowledged_at) for m in client.composite_events()] == [("Crew paged by phone", None)]
    press(page, "Acknowledge")
    expect(page.locator("dt", has_text="Acknowledged")).to_be_visible()
    assert len(client.composite_events(acknowledged=True)) == 1


def test_a_retraction_is_shown_as_one(page, serve, client, dsn):
    harbour(client, dsn, ships=["Ada"])
    emit(client, "PING", 20, 4.05, 52.05, ship="Ada")
    drain(dsn)
    page.goto(serve(dsn))
    page.get_by_label("Which matches").select_option("Retracted")
    page.locator("#matches a", has_text="retracted").click()
    expect(page.locator(".notice")).to_contain_text("a late event showed that this match does not hold")
    expect(page.get_by_role("button", name="Acknowledge")).to_be_hidden()


def test_a_rule_is_corrected_backtested_copied_and_saved(page, serve, client, dsn):
    harbour(client, dsn)
    page.goto(serve(dsn) + "#/rule/entered")
    page.get_by_role("link", name="Edit").click()
    text, verdict = page.get_by_role("textbox", name="Rule"), page.locator("#verdict")
    expect(text).to_have_value(ENTERED)
    text.fill("EVENT PING p\nWHERE q.ship = 'Ada'")
    expect(verdict).to_contain_text("Line 2, column 7")
    expect(verdict.locator("mark")).to_have_text("q")
    text.fill("EVENT ORDER(PING p, PING q)")
    expect(verdict.locator(".warning")).to_contain_text("add WITHIN")

    changed = "EVENT PING p\nWHERE p.ship = 'Ada' -- 100% \"sure\" \\ {}"
    text.fill(changed)
    press(page, "Backtest")
    expect(page.locator("#backtest")).to_contain_text("2 matches. Nothing was stored.")
    expect(page.locator("#map")).to_have_attribute("data-backtested", "2")

    page.get_by_label("Follows revision").fill("1a2b (head)")
    press(page, "Copy as Alembic revision")
    expect(page.get_by_role("status")).to_contain_text("Copied")
    revision = page.evaluate("navigator.clipboard.readText()")
    calls = [node for node in ast.walk(ast.parse(revision)) if isinstance(node, ast.Call)]
    assert [(call.func.attr, *map(ast.literal_eval, call.args)) for call in calls] == [
        ("replace_rule", "entered", changed),
        ("replace_rule", "entered", ENTERED),
    ]
    assert "down_revision = '1a2b'" in revision
    assert client.rules()[0].version == 1

    press(page, "Save")
    page.get_by_text("Version 1").click()
    expect(page.locator("details[open] pre")).to_have_text(ENTERED)
    assert client.rules()[0].source == changed


def test_a_zone_is_drawn_by_mouse_and_keyboard_and_a_bad_one_refused(page, serve, db, dsn):
    page.goto(serve(dsn) + "#/zone")
    page.get_by_label("Name").fill("yard")
    for x, y in [(100, 200), (200, 500), (200, 200), (100, 500)]:
        page.locator("#map").click(position={"x": x, "y": y})
    press(page, "Save zone")
    expect(page.get_by_role("status")).to_contain_text("Self-intersection")
    press(page, "Undo corner")
    press(page, "Undo corner")
    page.locator("#map").press("Enter")
    press(page, "Save zone")
    expect(page.locator("#map")).to_have_attribute("data-zones", "1")
    assert db.execute("SELECT name, ST_NPoints(geom) FROM cepdb.zones").fetchall() == [("yard", 4)]


@pytest.fixture
def reader(client, db, dsn):
    """The DSN of a role with only `read`."""
    role = f"reader_{uuid.uuid4().hex}"
    db.execute(f"CREATE ROLE {role} LOGIN")
    client.grant_access(role, "read")
    yield make_conninfo(dsn, user=role)
    client.revoke_access(role)
    db.execute(f"DROP ROLE {role}")


def test_a_read_role_sees_everything_and_changes_nothing(page, serve, client, dsn, reader):
    harbour(client, dsn)
    url = serve(reader)
    page.goto(url + "#/rule/entered")
    expect(page.locator("#health")).to_contain_text("read-only")
    expect(page.locator(".net")).to_contain_text("● 3")
    expect(page.locator("#draw")).to_be_hidden()
    page.locator("#matches a").first.click()
    expect(page.locator("#events")).to_contain_text("Zone: dock")
    expect(page.locator("#panel button:visible")).to_have_count(0)
    page.goto(url + "#/edit/entered")
    expect(page.locator("#panel button")).to_have_text(["Backtest", "Copy as Alembic revision"])
    refusal = page.request.post(url + "api/acknowledge", data={"id": 1})
    assert (refusal.status, "permission denied" in refusal.text()) == (400, True)


def test_users_text_stays_text_in_every_view_at_phone_width(page, serve, client, dsn):
    markup = "<img src=x id=planted>&amp;/#?%" + "w" * 60
    harbour(client, dsn, ships=[markup], zone=markup, rule=markup)
    client.define_rule(markup, f"EVENT PING p PER ship WHERE p.ship = '{markup}'")
    drain(dsn)
    page.set_viewport_size({"width": 360, "height": 740})

    def shows_it(selector):
        expect(page.locator(selector).first).to_contain_text("<img src=x")
        expect(page.locator("#planted")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.goto(serve(dsn))
    shows_it("#matches")
    page.get_by_role("link", name=markup, exact=True).click()
    shows_it(".net")
    page.locator("#matches a").click()
    shows_it("#map .leaflet-tooltip")
    page.go_back()
    page.get_by_role("link", name="Edit").click()
    shows_it(".net")
    page.go_back()
    page.get_by_role("link", name="Why not?").click()
    page.get_by_role("textbox", name="Key").fill(markup)
    press(page, "Explain")
    expect(page.locator(".mark[data-status=matched]")).to_have_count(2)
    shows_it("#panel")


def test_a_match_is_reached_and_acknowledged_by_keyboard_alone(page, serve, client, dsn):
    harbour(client, dsn)
    page.goto(serve(dsn))

    def tab_to_and_enter(target):
        expect(target).to_be_visible()
        for _ in range(25):
            page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                return page.keyboard.press("Enter")
        pytest.fail("Tab does not reach it")

    tab_to_and_enter(page.get_by_role("link", name="entered", exact=True))
    expect(page.get_by_role("heading", name="entered")).to_be_visible()
    tab_to_and_enter(page.locator("#matches a", has_text="Bea"))
    tab_to_and_enter(page.get_by_role("button", name="Acknowledge"))
    expect(page.get_by_role("status")).to_have_text("Acknowledged.")
    assert [match.attrs["ship"] for match in client.composite_events(acknowledged=True)] == ["Bea"]
