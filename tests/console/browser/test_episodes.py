"""Episodes, in a browser."""

from playwright.sync_api import expect

from cepdb.worker import drain
from tests.console.browser.steps import enter, follow, overflows, press
from tests.console.scenes import emit, voyages


def test_an_episode_is_one_bar_and_its_reports_lead_to_each_other_and_show_a_revision(page, serve, client, dsn):
    voyages(client, dsn)
    page.goto(serve(dsn))
    lanes, plot = page.locator(".lane"), page.locator(".plot")
    expect(lanes).to_have_text(["stay · 3 episodes, 2 open", "trip · 1 episode"])
    expect(page.locator("#map")).to_have_attribute("data-paths", "1")
    expect(page.locator("#matches .badge")).to_have_text(["start", "start", "end", "end", "start"])
    bar, whole = lanes.last.locator(".mark").bounding_box(), plot.bounding_box()
    assert [round(60 * part / whole["width"]) for part in (bar["x"] - whole["x"], bar["width"])] == [20, 30]
    assert len({mark.bounding_box()["y"] for mark in lanes.first.locator(".mark").all()}) == 3

    enter(page.get_by_label("From (UTC)"), "2024-05-01 12:25")
    enter(page.get_by_label("To (UTC)"), "2024-05-01 12:35")
    expect(page.locator("#matches")).to_have_text("No matches.")
    expect(lanes).to_have_text(["stay · 2 open", "trip · 1 episode"])
    lanes.last.locator(".mark").click()
    expect(page.locator("#panel dl").first).to_contain_text("top8")
    emit(client, "PING", 35, 4.2, 52.2, ship="Ada", knots=12)
    drain(dsn)
    expect(page.locator("#panel dl").first).to_contain_text("top12")
    expect(page.locator("#panel .heading .badge")).to_have_text(["end", "revised"])

    follow(page, "Story of ship Ada")
    expect(lanes).to_have_text(["PING · 7", "stay · 1 episode", "trip · 1 episode"])
    lanes.nth(1).locator(".mark").click()
    page.locator("#episode a").click()
    expect(page.locator("#panel .heading .badge")).to_have_text("start")
    expect(page.locator("#episode .badge")).to_have_text(["start", "end"])


def test_now_shows_who_is_where_and_follows_it(page, serve, client, dsn, reader, size):
    voyages(client, dsn)
    page.goto(serve(reader) + "#/now")
    choices, rows = page.locator(".choice"), page.locator("#open .row")
    expect(choices).to_have_text(["stay2", "dock1", "yard1", "trip0"])
    press(page, "dock 1")
    expect(rows).to_have_count(1)
    rows.click()
    assert not overflows(page)
    follow(page, "Bea")
    expect(page.locator("#open")).to_contain_text("Open nowstay in dock40 min")
    page.goto(page.url.replace("ship=Bea", "call_sign=CLEO"))  # Only its events have this.
    expect(page.locator("#open")).to_contain_text("stay in yard")
    page.locator(".mark[data-phase=open]").click()
    expect(page.locator(".leaflet-popup")).to_contain_text("Since2024-05-01 12:05:00")

    page.go_back()
    page.go_back()
    expect(rows).to_contain_text(["ship Bea"])
    emit(client, "PING", 70, 4.15, 52.02, ship="Bea", knots=5)
    drain(dsn)
    expect(choices).to_have_text(["stay1", "yard1", "dock0", "trip1"])
    press(page, "dock 0")
    expect(rows).to_contain_text(["trip", "stay in yard"])
    enter(page.get_by_label("To (UTC)"), "2024-05-01 12:30")
    expect(choices).to_have_text(["stay1", "yard1", "trip0"])
    expect(rows).to_contain_text(["stay in yard"])


def test_a_backtest_and_why_not_tell_of_episodes_that_are_open_or_never_count(page, serve, client, dsn, size):
    voyages(client, dsn)
    url = serve(dsn)
    page.goto(url + "#/edit/stay")
    press(page, "Backtest")
    expect(page.locator("#backtest")).to_contain_text("4 matches (3 starts, 1 end), and 2 episodes still open, among")

    emit(client, "PING", 61, 4.05, 52.05, ship="Ada")
    emit(client, "PING", 62, 4.15, 52.05, ship="Ada")
    drain(dsn)
    page.goto(url + "#/rule/stay")
    expect(page.locator(".net .place", has_text="open episodes")).to_contain_text("● 2")
    page.goto(url + "#/why/stay?attr.ship=Ada")
    expect(page.locator(".lane.stacked")).to_have_text("stay · 1 episode")
    page.locator(".mark[data-status=dropped]").click()
    expect(page.locator("#steps :focus")).to_contain_text("it never met FOR 10 min")


def test_now_without_episodes_links_to_the_page_on_them(page, serve, dsn):
    page.goto(serve(dsn) + "#/now")
    manual = page.request.get(page.get_by_role("link", name="EPISODE").evaluate("(a) => a.href"))
    assert "Who is where now" in manual.text()
