"""What a reader has typed, unfolded or scrolled to stays, whatever the feed and the server do."""

import pytest
from playwright.sync_api import expect

from cepdb.worker import drain
from tests.console.browser.steps import follow, overflows, press
from tests.console.scenes import SILENT, at, emit

TOP = "(element) => Math.round(element.getBoundingClientRect().top)"


def pings(client, dsn, minutes):
    client.emit_many({"type": "PING", "attrs": {"ship": "Ada", "n": n}, "occurred_at": at(n)} for n in minutes)
    drain(dsn)


def test_a_note_outlives_a_link_and_the_retraction_of_its_match(page, serve, client, dsn, size):
    client.define_rule("silent", SILENT)
    emit(client, "PING", 0, 4, 52, ship="Ada")
    emit(client, "OTHER", 40, 4, 52)
    drain(dsn)
    page.goto(serve(dsn) + "#/match/1")
    note = page.get_by_label("Note")
    note.fill("Called the master")
    follow(page, "Story of ship Ada")
    expect(page.get_by_role("heading", name="ship Ada")).to_be_visible()
    page.go_back()
    expect(note).to_have_value("Called the master")
    emit(client, "PING", 20, 4, 52, ship="Ada")
    drain(dsn)
    expect(page.get_by_role("alert")).to_contain_text("A retracted match takes no note")
    expect(note).to_be_visible()
    expect(note).to_have_value("Called the master")


def test_a_story_keeps_its_place_on_a_live_feed_and_after_back(page, serve, client, dsn, size):
    client.define_rule("seen", "EVENT (PING p) PER ship WHERE p.n < 20 OR p.n > 35 RETURN p.n AS n")
    pings(client, dsn, range(30))
    page.goto(serve(dsn) + "#/story?attr.ship=Ada")
    matches, oldest = page.locator("#matches a"), page.locator('details[data-key="event 1"]')
    expect(matches).to_have_count(20)
    oldest.locator("summary").click()
    top = oldest.evaluate(TOP)
    pings(client, dsn, range(30, 40))
    expect(matches).to_have_count(24)
    expect(page.locator("#events details")).to_have_count(40)
    expect(oldest).to_have_attribute("open", "")
    expect(oldest.locator("summary")).to_be_focused()
    assert oldest.evaluate(TOP) == pytest.approx(top, abs=2)

    row = page.locator('#matches a[data-key="3"]')
    row.hover()
    top = row.evaluate(TOP)
    page.mouse.down()
    with page.expect_response(lambda answer: answer.url.endswith("api/latest") and '"id":25' in answer.text()):
        pings(client, dsn, [40])
    page.mouse.up()
    expect(page.locator("#panel")).to_contain_text("Match 3, by version 1")
    page.go_back()
    expect(row).to_be_focused()
    expect(page.locator("#events details")).to_have_count(30)
    assert row.evaluate(TOP) == pytest.approx(top, abs=2)


def test_health_opens_when_the_server_is_back_and_retries_all_of_many_failed_calls(page, serve, client, db, dsn, size):
    client.define_rule("paged", "EVENT PING p TODO page")
    pings(client, dsn, range(130))
    client.define_action("page", "webhook", "https://pager.invalid:8443/hook?key=hush")  # No worker runs after this.
    error = "HTTP 500\n" + "and so on " * 60 + "to the end"
    db.execute("UPDATE cepdb._calls SET status = 'failed', due_at = NULL, attempts = 1, last_error = %s", [error])
    page.goto(serve(dsn))
    expect(page.locator("#rules")).to_contain_text("paged")
    page.route("**/*", lambda route: route.abort())
    expect(page.locator("#outage")).to_be_visible()
    page.locator("#health").click()
    expect(page.get_by_role("heading", name="No answer")).to_be_visible()
    page.unroute("**/*")

    calls = page.locator("#calls")
    expect(calls).to_contain_text("The newest 100 of 130 are listed.")
    expect(calls.locator(".row").first).to_contain_text("To pager.invalid:8443 · 1 attempt")
    expect(calls.locator(".bad").first).to_have_text(error)
    expect(calls).not_to_contain_text("hush")
    expect(page.get_by_role("button", name="Retry all 130")).to_be_in_viewport()
    assert not overflows(page)
    press(page, "Retry all 130")
    expect(page.get_by_role("status")).to_have_text("130 calls are due again.")
    assert db.execute("SELECT status, count(*) FROM cepdb.action_calls GROUP BY 1").fetchall() == [("pending", 130)]
