"""A zone is saved as it was drawn, and over nothing that its author has not seen."""

import pytest
from playwright.sync_api import expect
from shapely import box

from cepdb.worker import drain
from tests.console.browser.steps import follow, press

TRIANGLE = [(100, 100), (200, 100), (200, 200)]


def draw(page, corners):
    for x, y in corners:
        page.locator("#map").click(position={"x": x, "y": y})


def test_two_peoples_changes_to_a_zone_both_stay_or_the_second_is_asked(page, serve, client, db, dsn, size):
    dock, url = box(4, 52, 4.1, 52.1), serve(dsn)

    def stored():
        return db.execute("SELECT ST_NPoints(geom), attrs FROM cepdb.zones").fetchall()

    def reshape_while(change):
        client.define_zone("dock", dock, {"depth": 5})
        page.goto(url + "#/zone/dock")
        expect(page.get_by_label("Value")).to_have_value("5")
        change()
        draw(page, TRIANGLE)
        press(page, "Save zone")

    def is_saved_as(*zones):
        expect(page.get_by_role("heading", name="Draw a zone")).to_be_visible()
        return stored() == list(zones)

    reshape_while(lambda: client.define_zone("dock", dock, {"depth": 9}))
    assert is_saved_as((4, {"depth": 9}))

    reshape_while(lambda: client.define_zone("dock", box(4, 52, 5, 53), {"depth": 9}))
    expect(page.get_by_role("alertdialog")).to_contain_text("Someone changed the shape of dock after you began.")
    assert stored() == [(5, {"depth": 9})]
    press(page, "Save mine")
    assert is_saved_as((4, {"depth": 9}))

    reshape_while(lambda: client.drop_zone("dock"))
    expect(page.get_by_role("alertdialog")).to_contain_text("dock was deleted after you began.")
    assert stored() == []
    press(page, "Save mine")
    assert is_saved_as((4, {"depth": 5}))


def test_data_without_places_has_no_map_until_a_zone_is_drawn(page, serve, client, dsn, size):
    client.define_rule("warm", "EVENT (TEMP t) WHERE t.celsius > 8 EPISODE GAP 1 h REPORT START")
    client.emit("TEMP", {"celsius": 9})
    drain(dsn)
    with page.expect_response("**/world.json"):
        page.goto(serve(dsn))
    expect(page.locator("#matches a")).to_be_in_viewport()
    expect(page.locator("#map")).to_be_hidden()
    assert page.locator("#panel").bounding_box()["width"] > size["width"] * 0.6
    page.locator("#matches a").click()
    expect(page.locator("#panel dt", has_text="Reported")).to_be_visible()
    expect(page.locator("#events .glimpse")).to_have_text("celsius 9")
    follow(page, "warm")
    expect(page.locator("#dock svg")).to_be_visible()
    expect(page.locator("#map")).to_be_hidden()
    follow(page, "Draw a zone")
    page.get_by_label("Name").fill("yard")
    draw(page, TRIANGLE)
    press(page, "Save zone")
    expect(page.locator("#zones a")).to_have_text(["yard"])
    follow(page, "Overview")
    expect(page.locator("#rules")).to_be_visible()
    expect(page.locator("#map")).to_be_visible()


def test_a_zone_wider_than_half_the_world_is_the_area_that_was_shaded(page, serve, db, dsn, size):
    page.goto(serve(dsn) + "#/zone")
    page.get_by_label("Name").fill("wide")
    frame = page.locator("#map").bounding_box()
    corners = [(0.15, 0.35), (0.85, 0.35), (0.85, 0.65), (0.15, 0.65)]
    draw(page, [(x * frame["width"], y * frame["height"]) for x, y in corners])
    press(page, "Save zone")
    expect(page.locator("#zones a")).to_have_text(["wide"])
    name = page.locator(".zone-name").bounding_box()  # It stands in the middle of the shape that is drawn.
    assert name["x"] + name["width"] / 2 == pytest.approx(frame["x"] + frame["width"] / 2, abs=10)
    query = """SELECT ST_XMax(geom) - ST_XMin(geom) > 180, ST_Covers(geom, ST_Point(0, 10, 4326)),
                      cepdb._has_long_edge(geom) FROM cepdb.zones"""
    assert db.execute(query).fetchall() == [(True, True, False)]


def test_a_zone_that_crosses_itself_is_refused_in_plain_words(page, serve, db, dsn, size):
    page.goto(serve(dsn) + "#/zone")
    page.get_by_label("Name").fill("bow")
    draw(page, [(100, 100), (200, 200), (200, 100), (100, 200)])
    press(page, "Save zone")
    expect(page.get_by_role("status")).to_contain_text("The zone's edges cross or touch each other.")
    expect(page.get_by_role("status")).to_be_in_viewport()
    assert db.execute("SELECT FROM cepdb.zones").fetchall() == []
