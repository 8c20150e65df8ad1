"""Writing rules and zones, and asking why, in a browser."""

import ast
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from shapely import box

from cepdb.worker import drain
from tests.console.browser.steps import follow, overflows, press
from tests.console.scenes import E4, ENTERED, SILENT, at, emit, harbour


def copied_revision(page):
    """Its text, and the calls of its upgrade and its downgrade."""
    press(page, "Copy as Alembic revision")
    expect(page.locator("#revision pre")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("Copied")
    text = page.evaluate("navigator.clipboard.readText()")
    calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    return text, [(call.func.attr, *map(ast.literal_eval, call.args)) for call in calls]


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

    net, drawing = page.locator(".net"), page.locator(".drawing")
    fitted = net.bounding_box()["width"]
    press(page, "Zoom the net in")
    press(page, "Zoom the net in")
    left = net.bounding_box()["x"]
    drawing.drag_to(drawing, source_position={"x": 200, "y": 50}, target_position={"x": 150, "y": 50})
    assert round(left - net.bounding_box()["x"]) == 50

    second = emit(client, "E2", 1, 1000, 1000)
    emit(client, "E3", 2, 1030, 1040)
    drain(dsn)
    expect(page.locator("#tokens")).not_to_contain_text(f"event {first}")
    assert round(net.bounding_box()["width"] / fitted, 1) in (2.2, 2.3)  # It was drawn anew, and kept its zoom.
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


def test_the_pages_example_matches_what_simulate_makes_and_the_page_says_why_not_yet(page, serve, cli, client, dsn):
    page.goto(serve(dsn) + "#/edit")
    press(page, "Use the example")
    expect(page.locator("#known")).to_contain_text("No events are stored yet")
    assert (
        "The rule language" in page.request.get(page.get_by_text("The rule language").evaluate("(a) => a.href")).text()
    )
    press(page, "Save")
    expect(page.locator("#hints")).to_contain_text("No worker is running")
    expect(page.locator("#hints")).to_contain_text("only the events that are stored after it")
    cli("simulate", "--count", 300, "--start", "2024-05-01", "--dsn", dsn, check=True)
    drain(dsn)
    expect(page.locator("#matches a").first).to_be_visible()
    expect(page.locator("#hints")).to_be_empty()

    follow(page, "New rule")
    expect(page.locator("#known")).to_contain_text("E8, E9id, value")
    page.get_by_label("Name").fill("earlier")
    page.get_by_role("textbox", name="Rule").fill("EVENT E3 e RETURN e.vlaue AS v")
    expect(page.locator("#verdict .warning")).to_contain_text("Did you mean 'value'?")
    page.get_by_label("stored events since").fill("2024-05-01")
    press(page, "Save")
    expect(page.get_by_role("heading", name="earlier")).to_be_visible()
    drain(dsn)
    assert client.composite_events("earlier")


def test_a_rule_is_corrected_backtested_saved_and_copied_as_a_revision_that_reverses(page, serve, client, dsn):
    harbour(client, dsn)
    page.goto(serve(dsn) + "#/edit/entered")
    text, verdict, results = (
        page.get_by_role("textbox", name="Rule"),
        page.locator("#verdict"),
        page.locator("#backtest"),
    )
    expect(text).to_have_value(ENTERED)
    text.fill("EVENT PING p\nWHERE q.ship = 'Ada'")
    expect(verdict).to_contain_text("Line 2, column 7")
    expect(verdict.locator("mark")).to_have_text("q")
    text.fill("EVENT ORDER(PING p, PING q)")
    expect(verdict.locator(".warning")).to_contain_text("add WITHIN")

    page.route("**/api/backtest", lambda route: None)  # A run that takes its time.
    with page.expect_request("**/api/backtest"):
        press(page, "Backtest")
    changed = "EVENT PING p HIDDEN\nWHERE p.ship = 'Ada' -- 100% \"sure\" \\ {}"
    with page.expect_event("requestfailed", lambda request: request.url.endswith("api/backtest")):
        text.fill(changed)
    expect(results).to_be_empty()
    page.unroute("**/api/backtest")
    press(page, "Backtest")
    expect(results).to_contain_text("2 matches among all stored events. Nothing was stored.")
    expect(page.locator("#map")).to_have_attribute("data-backtested", "2")

    press(page, "Save")
    page.get_by_text("Version 1").click()
    expect(page.locator("details[open] pre")).to_have_text(ENTERED)
    assert client.rules()[0].source == changed
    follow(page, "Edit")
    press(page, "Copy as Alembic revision")
    expect(page.get_by_label("Follows revision")).to_be_focused()
    page.get_by_label("Follows revision").fill("1a2b (head)")
    revision, calls = copied_revision(page)
    assert calls == [("replace_rule", "entered", changed), ("replace_rule", "entered", ENTERED)]
    assert "down_revision = '1a2b'" in revision
    text.press("End")
    text.press("!")
    expect(page.locator("#revision")).to_be_empty()


def test_saving_asks_before_it_replaces_and_a_draft_outlives_a_reload(page, serve, client, dsn, size):
    client.define_rule("silent", SILENT)
    page.goto(serve(dsn) + "#/edit")
    text, question = page.get_by_role("textbox", name="Rule"), page.get_by_role("alertdialog")
    page.get_by_label("Name").fill("SILENT")
    text.fill("RULE loud EVENT A")
    expect(page.locator("#verdict")).to_contain_text("The text calls this rule loud, but its name is SILENT.")
    text.fill("EVENT A")
    press(page, "Save")
    expect(question).to_contain_text("There is already a rule named silent.")
    press(page, "Cancel")
    press(page, "Save")
    expect(question).to_contain_text(SILENT)
    assert client.rules()[0].version == 1
    press(page, "Replace it")

    follow(page, "Edit")
    text.fill("EVENT MINE")
    client.define_rule("silent", "EVENT THEIRS")
    page.reload()
    expect(text).to_have_value("EVENT MINE")
    expect(page.locator("#draft")).to_contain_text("The rule has changed since")
    press(page, "Save")
    expect(question).to_contain_text("Version 3 of silent was saved after you began.")
    assert not overflows(page)
    press(page, "Discard it")
    expect(text).to_have_value("EVENT THEIRS")
    assert [version.source for version in client.browse.versions("silent")] == ["EVENT THEIRS", "EVENT A", SILENT]


def test_why_not_has_a_field_for_each_key_names_within_and_keeps_its_notes(page, serve, client, dsn, size):
    events = [("A", minute) for minute in range(300)] + [("B", 305)]
    client.emit_many({"type": kind, "attrs": {"site": "north", "bay": 5}, "occurred_at": at(m)} for kind, m in events)
    client.define_rule("r", "EVENT ORDER(A a, B b) PER site, bay WITHIN 30 s")
    page.goto(serve(dsn) + "#/why/r")
    page.get_by_label("site").fill(" north ")
    page.get_by_label("bay").fill("5 ")
    press(page, "Explain")
    expect(page.locator("#steps .row").last).to_contain_text(
        "It comes 6 min after the last one held, outside WITHIN 30 s."
    )
    expect(page.locator("#steps .notice")).to_contain_text("Version 1 of r is pending")
    expect(page.locator("#steps")).to_contain_text("The last 500 of 601 steps")
    expect(page.locator("#steps summary")).to_contain_text("497 more steps like these")
    expect(page.locator("#steps .row:visible")).to_have_count(3)
    page.locator(".mark[data-status=held]").last.click()
    expect(page.locator("#steps details :focus")).to_contain_text("A #300 is held")


def test_a_zone_is_drawn_closed_given_attributes_redrawn_and_deleted(page, serve, client, db, dsn):
    client.define_zone("dock", box(4, 52, 4.1, 52.1), {"code": "42", "id": 2**70})
    page.goto(serve(dsn) + "#/zone")
    zones = "SELECT name, ST_NPoints(geom), attrs FROM cepdb.zones ORDER BY name"

    def draw(*corners):
        for x, y in corners:
            page.locator("#map").click(position={"x": x, "y": y})

    page.get_by_label("Name").fill("  ")
    draw((100, 200), (200, 500), (200, 200), (100, 500))
    press(page, "Save zone")
    expect(page.get_by_label("Name")).to_be_focused()
    page.get_by_label("Name").fill("yard")
    press(page, "Save zone")
    expect(page.get_by_role("status")).to_contain_text("edges cross or touch each other")
    press(page, "Undo corner")
    press(page, "Undo corner")
    page.locator("#map").press("Enter")
    draw((97, 204))
    expect(page.locator("#panel")).to_contain_text("3 corners, closed")
    press(page, "Add attribute")
    page.get_by_label("Attribute", exact=True).fill("max_knots")
    page.get_by_label("Value").fill("8")
    press(page, "Save zone")
    expect(page.locator("#zones a")).to_have_text(["dock", "yard"])

    page.get_by_label("Name").fill("dock")
    draw((300, 200), (400, 200), (400, 300))
    press(page, "Save zone")
    press(page, "Replace its shape")
    expect(page.get_by_label("Name")).to_have_value("")
    follow(page, "dock")
    expect(page.get_by_label("Value")).to_have_count(2)
    press(page, "Save zone")
    expect(page.get_by_role("heading", name="Draw a zone")).to_be_visible()
    follow(page, "yard")
    assert db.execute(zones).fetchall() == [("dock", 4, {"code": "42", "id": 2**70}), ("yard", 4, {"max_knots": 8})]
    press(page, "Delete")
    press(page, "Delete it")
    expect(page.locator("#zones a")).to_have_text(["dock"])


def test_a_rules_page_counts_what_each_test_let_through_as_events_come(page, serve, client, dsn, reader, size):
    client.define_rule(
        "fast", "EVENT (PING p) WHERE p.knots > 10 AND p.name <> '<b>a_name_that_is_far_too_long_for_a_line</b>'"
    )
    page.goto(serve(reader) + "#/rule/fast")
    expect(page.locator("#counts")).to_contain_text("Nothing has been counted for this version yet.")
    expect(page.locator("#counts")).to_contain_text("read again, for since or in a repair, are not counted")
    for minute, knots in enumerate([5, 12, 15, 3, None, 4]):
        emit(client, "PING", minute, 4, 52, knots=knots, name="Ada")
    drain(dsn)
    rows = page.locator("#counts tbody tr")
    expect(rows.first.locator("th, td")).to_have_text(["Events of type PING", "6", "", ""])
    expect(rows.filter(has_text="knots").locator("th, td")).to_have_text(["e.knots > 10", "2", "3", "1"])
    expect(rows.filter(has_text="name")).to_contain_text("<b>a_name")
    expect(rows.last.locator("th, td")).to_have_text(["Matches", "2", "", ""])
    expect(page.locator("#counts")).to_contain_text("e is any variable that is tested alone")
    table, panel = page.locator("#counts table").bounding_box(), page.locator("#panel").bounding_box()
    assert table["width"] < panel["width"]
    client.drop_rule("fast")
    expect(page.locator("#counts")).to_be_empty()


@pytest.mark.filterwarnings("ignore:.*never backfilled")
def test_a_backtest_says_that_a_table_was_never_backfilled_and_not_that_nothing_matches(page, serve, client, db, dsn):
    db.execute("CREATE TABLE pings AS SELECT timestamptz '2024-05-01Z' AS at")
    client.watch("pings", "PING", time_column="at")
    client.define_rule("any", "EVENT (PING p)")
    page.goto(serve(dsn) + "#/edit/any")
    results = page.locator("#backtest")
    press(page, "Backtest")
    expect(results).to_contain_text("pings was never backfilled")
    assert "0 matches" not in results.inner_text()
    db.execute("INSERT INTO pings VALUES ('2024-05-02Z')")
    press(page, "Backtest")
    expect(results.locator(".notice")).to_contain_text(["pings was never backfilled", "1 match among"])
    client.backfill("pings")
    press(page, "Backtest")
    expect(results.locator(".notice")).to_have_text(["2 matches among all stored events. Nothing was stored."])


def test_why_not_tells_of_a_next_that_came_in_time_or_too_late_and_of_a_deleted_zone(page, serve, client, dsn, size):
    client.define_rule("out", "EVENT NEXT(IN1 x, OUT1 z) PER item WITHIN 10 min")
    for kind, minute in [("IN1", 0), ("OUT1", 2), ("IN1", 5), ("OUT1", 18)]:
        emit(client, kind, minute, 4, 52, item=1)
    harbour(client, dsn, ships=["Ada"])
    client.drop_zone("dock")
    url, steps = serve(dsn), page.locator("#steps")
    page.goto(url + "#/why/out?attr.item=1")
    expect(steps).to_contain_text("It comes 13 min after the last one held, outside WITHIN 10 min.")
    expect(steps.locator("[data-status=matched]")).to_have_count(1)
    expect(steps.locator("[data-status=blocked]")).to_have_count(0)
    page.goto(url + "#/why/entered?attr.ship=Ada")
    expect(steps).to_contain_text('"dock" no longer exists')


def test_a_backtest_to_today_decides_no_absence_that_has_yet_to_run_out(page, serve, client, dsn, size):
    now = datetime.now(UTC)
    for ship, hours_ago in [("Ada", 30), ("Bea", 0)]:
        client.emit("PING", {"ship": ship}, occurred_at=now - timedelta(hours=hours_ago))
    client.define_rule("silent", SILENT)
    page.goto(serve(dsn) + "#/edit/silent")
    page.get_by_label("To (UTC)").fill(f"{now + timedelta(hours=4):%Y-%m-%d}")
    press(page, "Backtest")
    expect(page.locator("#backtest")).to_contain_text("1 match among")
    expect(page.locator("#backtest details")).to_contain_text("ship Ada")
