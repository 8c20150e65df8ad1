"""From a ship's name to its story, a withdrawn event and what that revises; and a row pattern's match."""

from datetime import UTC

from playwright.sync_api import expect

from cepdb.worker import drain
from tests.console.browser.steps import PHONE, enter, follow, overflows, press
from tests.console.scenes import emit

TRIP = """EVENT (PING p) PER id EPISODE GAP 30 min
RETURN p.VesselName AS ship, MAX(p.knots) AS top, DURATION() / 1 min AS minutes"""
SURGE = "EVENT (PING p) PER id PATTERN (slow+ fast) DEFINE slow AS p.knots < 9, fast AS p.knots > 9"


def test_a_bad_event_is_found_by_the_ships_name_and_withdrawn(page, serve, client, dsn, size):
    client.define_rule("trip", TRIP)
    client.define_rule("surge", SURGE)
    for minute, knots in [(0, 5), (8, 6), (16, 99), (24, 7)]:
        emit(client, "PING", minute, 4 + minute / 100, 52, id=7, VesselName="SEA FOX", knots=knots)
    emit(client, "OTHER", 90, 4, 52)
    drain(dsn)
    page.goto(serve(dsn))
    matches, facts = page.locator("#matches a"), page.locator("#panel dl").first
    matches.filter(has_text="surge").click()
    expect(page.locator("#labels")).to_have_text("slow×2 fast")
    expect(page.locator("#events .label")).to_have_text(["slow", "slow", "fast"])
    expect(page.locator(".distance:visible")).to_have_count(1 if size == PHONE else 2)  # None covers another.

    follow(page, "Overview")
    page.get_by_label("Attribute").fill("ship")
    enter(page.get_by_label("Value"), "sea fox")
    press(page, "Find ship SEA FOX")
    expect(matches).to_have_count(1)
    matches.click()
    expect(facts).to_contain_text("Lasted24 minEnded2024-05-01 12:54:00 UTCEnded byGAP: no match for 30 min")
    facts.get_by_role("link", name="SEA FOX").click()
    expect(page.get_by_role("heading", name="VesselName SEA FOX")).to_be_visible()
    expect(page.locator("#map")).to_have_attribute("data-tracks", "1")
    expect(matches).to_have_count(2)

    page.locator("#events summary", has_text="12:16:00").click()
    assert not overflows(page)
    press(page, "Withdraw")
    expect(page.locator("#events")).to_contain_text("Withdrawn.")
    drain(dsn)
    expect(matches).to_contain_text(["revised"])
    expect(matches).to_have_count(1)
    page.go_back()
    expect(facts).to_contain_text("top7")
    expect(page.locator("#cause .notice")).to_contain_text("an event was corrected, which changed this match")
    expect(page.locator("#cause summary")).to_have_text(
        ["PING 2024-05-01 12:16:00 id 7 · knots 99 · VesselName SEA FOX"]
    )
    expect(page.locator("#cause")).to_contain_text("As it was before it was withdrawn")


def test_many_causes_are_folded_so_that_the_note_stays_near(page, serve, client, dsn):
    client.define_rule("trip", TRIP)
    for minute in (0, 20):
        emit(client, "PING", minute, 4, 52, id=7, knots=5)
    emit(client, "OTHER", 90, 4, 52)
    drain(dsn)
    for minute in range(1, 9):
        emit(client, "PING", minute, 4, 52, id=7, knots=minute)
    drain(dsn)
    page.goto(serve(dsn) + "#/match/1")
    expect(page.locator("#cause .notice")).to_contain_text("a late event changed this match")
    expect(page.get_by_role("button", name="Acknowledge")).to_be_in_viewport()
    page.get_by_text("8 events of that repair").click()
    expect(page.locator("#cause .row:visible")).to_have_count(8)


def test_a_retraction_between_the_pages_first_two_questions_is_shown_with_its_time(page, serve, client, db, dsn):
    client.define_rule("seen", "EVENT (PING p)")
    wrong = emit(client, "PING", 0, 4, 52)
    drain(dsn)
    held = []
    page.route("**/api/reasons", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/reasons"):
        page.goto(serve(dsn) + "#/match/1")
    expect(page.locator("#events summary")).to_have_count(1)
    client.withdraw(wrong)
    drain(dsn)
    held[0].continue_()
    [(retracted_at,)] = db.execute("SELECT retracted_at FROM cepdb.retractions")
    expect(page.locator("#cause")).to_contain_text(f"Retracted at {retracted_at.astimezone(UTC):%Y-%m-%d %H:%M:%S}")
    expect(page.get_by_role("heading", name="The rule that found it")).to_be_visible()
    expect(page.locator("#panel")).to_contain_text(f"Its event PING #{wrong} was withdrawn at")
    expect(page.locator("#panel")).not_to_contain_text("not shown")


def test_a_retracted_match_marks_the_event_that_was_amended_after_it_was_found(page, serve, client, dsn, reader):
    client.define_rule("faster", "EVENT ORDER(PING a, PING b) WHERE b.knots > a.knots WITHIN 1 h")
    first, second = emit(client, "PING", 0, 4, 52, knots=20), emit(client, "PING", 1, 4, 52, knots=9)
    for event, knots in [(first, 5), (second, 2)]:
        drain(dsn)
        client.amend(event, attrs={"knots": knots})
    drain(dsn)
    page.goto(serve(reader) + "#/match/1")
    rows = page.locator("#events .row")
    expect(rows.last.locator(".badge")).to_have_text("amended")
    expect(rows.last).to_contain_text("after this match was found. It is shown as it is now.")
    expect(rows.first.locator(".badge")).to_have_count(0)
