"""Who was in the group of a match that AMONG made."""

from playwright.sync_api import expect

from cepdb.console import grouping
from cepdb.worker import drain
from tests.console.browser.steps import press
from tests.console.scenes import emit

CONVOY = """EVENT (PING p) AMONG (PING q PER id WITHIN 3 min LINKED 500 m) WHERE COUNT(q) >= 2
EPISODE GAP 5 min RETURN LIST(q.name) AS ships"""


def test_a_groups_members_lead_to_their_stories_and_follow_a_revision(page, serve, client, dsn, reader, size):
    client.define_rule("convoy", CONVOY)
    for minute in (0, 2, 4, 6):
        emit(client, "PING", minute, 4 + minute / 1000, 52, id=1, name="<b>Tug</b>")
        emit(client, "PING", minute + 0.5, 4.001 + minute / 1000, 52, id=2, name="Tow")
        emit(client, "PING", minute + 0.5, 5, 52, id=3, name="Far away")
    emit(client, "OTHER", 30, 4, 52)
    drain(dsn)
    page.goto(serve(reader) + "#/match/1")
    captions, members = page.locator("#groups .members"), page.locator("#groups a")
    expect(captions).to_have_text(["2 members at 2024-05-01 12:00:30 and at 2024-05-01 12:06:30"])
    expect(members).to_have_text(["id 12024-05-01 12:06:00name <b>Tug</b>", "id 22024-05-01 12:06:30name Tow"])
    expect(page.locator("#map")).to_have_attribute("data-members", "4")

    emit(client, "PING", 6.25, 4.008, 52, id=4, name="Pilot")
    drain(dsn)
    expect(captions).to_have_text(["2 members at 2024-05-01 12:00:30", "3 members at 2024-05-01 12:06:30"])
    expect(page.locator("#cause")).to_contain_text("a late event changed this match")
    expect(page.locator("#cause summary")).to_have_text(["PING late 2024-05-01 12:06:15 id 4 · name Pilot"])
    members.filter(has_text="Pilot").click()
    expect(page.get_by_role("heading", name="id 4")).to_be_visible()
    expect(page.locator("#events summary")).to_have_count(1)


def test_members_that_take_a_long_replay_are_found_only_on_request(page, serve, client, dsn, monkeypatch):
    monkeypatch.setattr(grouping, "_QUICK_REPLAY", 3)
    client.define_rule("rising", "EVENT (T t) AMONG (T q PER id WITHIN 1 min IF q.c > PREV(q PER id).c) WHERE t.id = 3")
    for minute, number, degrees in [(0, 1, 5), (0, 2, 5), (60, 1, 9), (60, 2, 1), (60.5, 3, 0)]:
        emit(client, "T", minute, 4, 52, id=number, c=degrees)
    drain(dsn)
    page.goto(serve(dsn) + "#/match/1")
    press(page, "Find the members")
    expect(page.locator("#groups a .name")).to_have_text(["id 1"])
