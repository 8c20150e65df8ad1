"""Dealing with a match, in a browser: its note, its calls and its retraction."""

import pytest
from playwright.sync_api import expect

from cepdb.worker import drain
from tests.console.browser.steps import PHONE, follow, overflows, press
from tests.console.scenes import SILENT, emit, harbour


def test_acknowledging_saves_the_note_and_two_peoples_notes_are_both_kept(page, serve, client, dsn):
    harbour(client, dsn, ships=["Ada"])
    page.goto(serve(dsn) + "#/match/1")
    note = page.get_by_label("Note")
    note.fill("Called the master")
    client.browse.set_note(1, "Pilot told")
    press(page, "Acknowledge")
    expect(page.locator("#panel")).to_contain_text("Someone else has changed the note.")
    expect(note).to_have_value("Pilot told\nCalled the master")
    assert client.composite_events(acknowledged=True) == []
    press(page, "Acknowledge")
    expect(page.locator("dt", has_text="Acknowledged")).to_be_visible()
    assert [m.note for m in client.composite_events(acknowledged=True)] == ["Pilot told\nCalled the master"]
    note.fill("Closed")
    press(page, "Save note")
    expect(page.get_by_role("status")).to_have_text("Note saved.")
    assert client.composite_events()[0].note == "Closed"


def test_a_failing_call_is_an_alarm_from_its_first_failure_until_it_is_done(page, serve, client, db, dsn):
    client.define_rule("paged", "EVENT ALARM a TODO page(a.serial)")
    client.define_rule("endless", "EVENT ORDER(A a, B b)")
    db.execute("SELECT cepdb.define_rule('broken', 'EVENT ORDER(')")
    emit(client, "ALARM", 0, 4, 52, serial=2**60 + 1)
    drain(dsn)
    (call,) = client.claim_calls("page")
    client.finish_call(call["id"], "no crew")
    page.goto(serve(dsn))
    page.get_by_role("link", name="Failed rules 1 Failed calls 1").click()
    expect(page.locator("#shards")).to_contain_text("Shard 0lag 0 sNo owner")
    expect(page.locator("#failed")).to_contain_text("broken")
    expect(page.locator("#warnings")).to_contain_text("endless")
    expect(page.locator("#warnings")).to_contain_text("add WITHIN")
    follow(page, "match 1")
    expect(page.locator("#calls")).to_contain_text(f"page({2**60 + 1})retryingRetry1 attempt · next at")

    page.get_by_role("button", name="Retry").dblclick()
    expect(page.get_by_role("status")).to_have_text("The call is due again.")
    assert client.claim_calls("page")
    page.reload()
    expect(page.locator("#health")).to_contain_text("Failed calls 1")
    expect(page.locator("#calls .bad")).to_have_text("no crew")
    client.finish_call(call["id"])
    expect(page.locator("#health")).to_contain_text("Failed calls 0")
    expect(page.locator("#calls")).to_contain_text("done2 attemptsAn earlier attempt failed: no crew")
    expect(page.locator("#calls .bad")).to_have_count(0)


@pytest.mark.unpacked
def test_health_lists_what_was_set_aside_and_an_admin_retries_or_discards_it(page, serve, client, db, dsn, reader):
    client.define_rule("seen", "EVENT A a WHERE a.k = 1")
    mended, lost = emit(client, "A", 0, 4, 52), emit(client, "A", 1, 4, 52)
    db.execute("UPDATE cepdb.events SET attrs = '7'")  # No worker can read these.
    drain(dsn)
    page.set_viewport_size(PHONE)
    page.goto(serve(reader))
    page.get_by_role("link", name="Set aside 2").click()
    rows = page.locator("#aside .row")
    expect(rows).to_have_count(2)
    expect(page.locator("#others")).to_contain_text("events are set aside, 2 of them")
    expect(page.locator("#panel button")).to_have_count(0)

    page.goto(serve(dsn) + "#/health")
    press(page, "Retry all 2")
    expect(page.get_by_role("status")).to_contain_text("The next worker to start will try 2 things again.")
    db.execute("""UPDATE cepdb.events SET attrs = '{"k": 1}' WHERE id = %s""", [mended])
    drain(dsn)
    expect(rows).to_contain_text([f"Event {lost}"])
    assert [match.event_ids for match in client.composite_events()] == [[mended]]
    press(page, "Retry")
    expect(page.locator("#aside")).to_have_text("Nothing.")
    drain(dsn)
    press(page, "Discard")
    expect(page.get_by_role("alertdialog")).to_contain_text("The event is deleted.")
    assert not overflows(page)
    press(page, "Discard it")
    expect(page.get_by_role("status")).to_have_text("Discarded.")
    assert db.execute("SELECT id FROM cepdb.events").fetchall() == [(mended,)]


def test_a_retraction_shows_its_late_event_and_its_failed_call_is_cancelled(page, serve, client, db, dsn, size):
    db.execute("CREATE FUNCTION page_crew(call jsonb) RETURNS void LANGUAGE plpgsql AS $$BEGIN RAISE 'no crew'; END$$")
    client.define_action("page", "sql", "page_crew", {"retries": 0})
    client.define_rule("silent", f"{SILENT} TODO page")
    emit(client, "PING", 0, 4, 52, ship="Ada")
    emit(client, "OTHER", 40, 4, 52)
    drain(dsn)
    emit(client, "PING", 20, 4, 52, ship="Ada")
    emit(client, "PING", 21, 4, 52, ship="Bea")
    drain(dsn)
    page.goto(serve(dsn) + "#/?show=retracted")
    page.locator("#matches a", has_text="retracted").click()
    expect(page.locator(".notice")).to_contain_text("a late event showed that this match does not hold")
    expect(page.locator("#cause summary")).to_contain_text(["PING late 2024-05-01 12:20:00"])
    expect(page.get_by_role("button", name="Acknowledge")).to_be_hidden()
    assert not overflows(page)
    press(page, "Cancel")
    expect(page.get_by_role("status")).to_contain_text("cancelled and not made")
    drain(dsn)
    assert db.execute("SELECT status, attempts FROM cepdb.action_calls").fetchall() == [("cancelled", 1)]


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
    expect(page.locator("#panel button:visible")).to_have_text(["Backtest", "Copy as Alembic revision"])
    page.goto(url + "#/zone")
    expect(page.locator("[data-view=plain] h1")).to_have_text("Read-only")
    refusal = page.request.post(url + "api/acknowledge", data={"id": 1})
    assert (refusal.status, "permission denied" in refusal.text()) == (400, True)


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


def test_a_long_match_says_how_many_of_its_events_are_left_out(page, serve, client, dsn):
    client.define_rule("long", "EVENT (PING p){205} POLICY CHRONICLE")
    for second in range(205):
        emit(client, "PING", second, 4, 52)
    drain(dsn)
    page.goto(serve(dsn) + "#/match/1")
    expect(page.locator("#panel")).to_contain_text("5 more are not shown.")
