"""The overview and a key's story, in a browser."""

import re
from itertools import combinations
from math import dist

import psycopg
from playwright.sync_api import expect
from psycopg.conninfo import conninfo_to_dict

from cepdb.worker import drain
from tests.console.browser.steps import DESKTOP, PHONE, enter, follow, overflows, press
from tests.console.scenes import at, emit, harbour


def test_an_empty_database_says_what_to_do_and_recovers_from_an_outage(page, serve, cluster, dsn):
    page.goto(serve(dsn))
    for advice in ("cepdb demo --ui", "Write a rule", "cepdb load FILE", "cepdb worker"):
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


def test_the_counts_list_map_and_timeline_all_show_what_the_address_chooses(page, serve, client, dsn):
    harbour(client, dsn)
    client.acknowledge(client.composite_events("silent")[0].id)
    page.goto(serve(dsn))
    rows = page.locator("#matches a")

    def all_show(entered, silent, total):
        expect(page.locator(".rule .count")).to_have_text([str(entered), str(silent)])
        expect(rows).to_have_count(total)
        expect(page.locator(".cluster")).to_have_text(str(total) if total > 1 else "")
        expect(page.locator("#caption")).to_contain_text(re.compile(f"^{total} match"))

    all_show(3, 3, 6)
    expect(page.locator("#map[data-zones='1'][data-tracks='3']")).to_be_visible()
    page.get_by_label("Which matches").select_option("Unacknowledged")
    all_show(3, 2, 5)
    enter(page.get_by_label("From (UTC)"), "2024-05-01 12:11")
    enter(page.get_by_label("To (UTC)"), "2024-05-01 12:41")
    all_show(2, 1, 3)
    page.get_by_label("Show silent").uncheck()
    all_show(2, 1, 2)
    page.reload()
    all_show(2, 1, 2)
    expect(page.get_by_label("Show silent")).not_to_be_checked()
    page.go_back()
    expect(page.get_by_label("Show silent")).to_be_checked()
    all_show(2, 1, 3)

    plot = page.locator(".plot")
    width = plot.bounding_box()["width"]
    plot.drag_to(plot, source_position={"x": width * 0.21, "y": 9}, target_position={"x": width * 0.5, "y": 9})
    all_show(1, 0, 1)
    expect(page.get_by_label("From (UTC)")).to_have_value("2024-05-01 12:17:15")
    press(page, "Longer period")
    press(page, "Earlier")
    expect(rows).to_contain_text(["Cleo", "Bea"])
    before = page.url
    enter(page.get_by_label("From (UTC)"), "2024-02-30")
    assert "is not a time" in page.get_by_label("From (UTC)").evaluate("(input) => input.validationMessage")
    assert page.url == before
    press(page, "All times")
    all_show(3, 2, 5)


def test_lists_go_by_time_in_pages_and_a_clusters_does_too(page, serve, client, dsn):
    client.define_rule("seen", "EVENT A a RETURN a.n AS n")
    for number in range(1, 70):
        emit(client, "A", number, 4, 52, n=number)
    drain(dsn)
    emit(client, "A", 0, 4, 52, n="late")
    drain(dsn)
    page.goto(serve(dsn))
    rows = page.locator("#matches a")
    expect(rows.first).to_contain_text("n 69")
    press(page, "Older")
    expect(rows.first).to_contain_text("n 39")
    press(page, "Older")
    expect(rows.last).to_contain_text("n late")
    page.reload()
    press(page, "Newer")
    expect(rows.first).to_contain_text("n 39")
    press(page, "Newer")
    expect(rows.first).to_contain_text("n 69")

    page.locator(".cluster").press("Enter")
    popup = page.locator(".leaflet-popup")
    popup.get_by_role("button", name="Older").click()
    popup.locator("a.row", has_text="n 39").click()
    expect(page.locator("#panel dl").first).to_contain_text("n39")


def test_one_ship_is_found_and_its_story_told_on_a_phone(page, serve, client, dsn):
    harbour(client, dsn, ships=[42, "42", 7])
    page.set_viewport_size(PHONE)
    page.goto(serve(dsn))
    page.get_by_label("Attribute").fill("SHIP")
    enter(page.get_by_label("Value"), " 7 ")
    expect(page.locator(".rule .count")).to_have_text(["1", "1"])
    expect(page.locator("#map")).to_have_attribute("data-tracks", "1")
    enter(page.get_by_label("Value"), "42")
    expect(page.locator(".rule .count")).to_have_text(["2", "1"])

    follow(page, "Whole story")
    expect(page.locator(".lane")).to_have_text(["PING · 4", "entered · 2", "silent · 1"])
    expect(page.locator("#map")).to_have_attribute("data-tracks", "1")
    expect(page.locator("#events .row")).to_have_count(4)
    assert not overflows(page)
    silence = page.locator(".lane", has_text="silent").locator(".mark")
    assert 0.6 < silence.bounding_box()["width"] / page.locator(".plot").bounding_box()["width"] < 0.8  # 30 of 41 min
    silence.click()
    expect(page.locator("#reasons")).to_contain_text("WITHIN 30 min")
    expect(page.locator("#reasons .notice")).to_have_text(
        "No PING with ship 42 came between 2024-05-01 12:11:00 and 2024-05-01 12:41:00: 30 min."
    )


def test_twenty_rules_have_twenty_colours_and_keep_them(page, serve, client, dsn):
    for number in range(20):
        client.define_rule(f"rule {number:02}", "EVENT A")
    page.goto(serve(dsn))

    def colours():
        expect(page.locator(".rule")).to_have_count(20)
        read = "(boxes) => boxes.map((box) => [box.ariaLabel, box.style.accentColor.match(/\\d+/g).map(Number)])"
        return dict(page.locator(".rule input").evaluate_all(read))

    before = colours()
    assert min(dist(a, b) for a, b in combinations(before.values(), 2)) > 40
    client.drop_rule("rule 00")
    client.define_rule("rule 05", "EVENT B")
    client.define_rule("a first by name", "EVENT A")
    page.reload()
    after = colours()
    assert after.pop("Show a first by name") not in after.values()
    assert after.items() < before.items()


def test_a_dropped_rule_and_a_bad_address_get_a_plain_page(page, serve, client, dsn):
    harbour(client, dsn, ships=["Ada"])
    client.drop_rule("silent")
    url = serve(dsn)
    page.goto(url + "#/rule/silent")
    expect(page.locator("#panel")).to_contain_text("This rule was dropped")
    expect(page.locator("#matches a")).to_have_count(1)
    expect(page.locator("#dock")).to_be_empty()
    for address, cause in {
        "nowhere": 'no page named "nowhere"',
        "rule/%E0%A4": "cut short",
        "rule/none": 'no rule named "none"',
        "why/silent": 'no rule named "silent"',
        "edit/other": 'no rule named "other"',
        "match/x": '"x" is not one',
        "match/99": "id 99",
        "zone/none": 'no zone named "none"',
        "story": "one value of an attribute",
        "?from=noon": '"noon" is not a time',
        "?show=some": '"some"',
        "?before=7": '"7" is not a page',
    }.items():
        page.goto(f"{url}#/{address}")
        expect(page.locator("[data-view=plain] #panel")).to_contain_text(cause)
    follow(page, "Go to the overview")
    expect(page.locator(".cluster")).to_have_text("2")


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
    assert page.locator("#matches .name").evaluate_all("(all) => all.every((e) => e.scrollWidth <= e.clientWidth)")
    page.get_by_role("link", name=markup, exact=True).click()
    shows_it(".net")
    page.locator("#matches a").click()
    shows_it("#map .zone-name")
    page.get_by_role("link", name="Story of ship").click()
    shows_it(".lane:nth-child(2)")
    page.go_back()
    page.go_back()
    page.get_by_role("link", name="Edit").click()
    shows_it(".net")
    page.go_back()
    page.get_by_role("link", name="Why not?").click()
    page.get_by_role("textbox", name="ship").fill(markup)
    press(page, "Explain")
    expect(page.locator(".mark[data-status=matched]")).to_have_count(2)
    shows_it("#panel")


def test_the_first_view_shows_every_match_clear_of_the_maps_buttons(page, serve, client, dsn):
    client.define_rule("seen", "EVENT (A a) PER k EPISODE GAP 1 min")  # Its lane takes room from the map.
    for number, (x, y) in enumerate([(4, 52), (4.2, 52), (4, 52.1), (4.2, 52.1)]):
        emit(client, "A", number, x, y, k=number)
    client.advance(at(10))
    drain(dsn)
    url = serve(dsn)
    for size in (DESKTOP, PHONE):
        page.goto("about:blank")
        page.set_viewport_size(size)
        page.goto(url)
        expect(page.locator(".lane")).to_be_visible()
        expect(page.get_by_role("button", name="Street map")).to_be_visible()
        page.wait_for_function("""() => {
          const isOnTop = (marker, { left, right, top, bottom } = marker.getBoundingClientRect()) =>
            [top + 2, bottom - 2].every((y) => marker.contains(document.elementFromPoint((left + right) / 2, y)));
          return [...document.querySelectorAll(".cluster")].filter((marker) => isOnTop(marker)).length === 4;
        }""")
