"""The map that `detect` writes, opened from disk."""

import re

import pytest
from playwright.sync_api import expect

from cepdb.report.page import render
from tests.console.browser.steps import PHONE, overflows, press

MARKUP = "</script><img src=x id=planted>"
YELLOW = [251, 191, 36]
# Where the canvas has the first rule's colour.
PAINTED = """(colour) => {
  const canvas = document.querySelector(".leaflet-overlay-pane canvas"), box = canvas.getBoundingClientRect();
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  for (let i = 0; i < data.length; i += 4) {
    if (colour.every((part, k) => data[i + k] === part)) return [box.x + ((i / 4) % width), box.y + i / 4 / width + 3];
  }
}"""


def scene(west, east, plane):
    """A track, with a match at its east end, in a zone."""
    times = {"started": "2024-05-01 12:00:00", "ended": "2024-05-01 12:00:00"}
    match = {"rule": "r", **times, "attrs": [["boat", MARKUP]], "zones": [], "eventCount": 0, "events": []}
    ring = [[west, 9.5], [east + 0.5, 9.5], [east + 0.5, 10.5], [west, 10.5], [west, 9.5]]
    return {
        "plane": plane,
        "summary": "2 events",
        "notes": [],
        "rules": [{"name": "r", "source": "EVENT A", "count": 1, "open": 2}],
        "zones": [{"name": "strait", "geom": {"type": "Polygon", "coordinates": [ring]}, "attrs": []}],
        "tracks": [{"joined": True, "xy": [west, 10, east, 10]}],
        "matches": [{**match, "geom": {"type": "Point", "coordinates": [east, 10]}}],
    }


@pytest.mark.parametrize(("west", "east", "plane", "unit"), [(179, -179, False, r"^\d0 km"), (0, 400, True, r"0 m")])
def test_it_needs_no_network_and_on_a_phone_its_details_do_not_cover_the_match(page, tmp_path, west, east, plane, unit):
    path = tmp_path / "map.html"
    path.write_text(render(scene(west, east, plane), MARKUP, MARKUP), encoding="utf-8")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size(PHONE)
    page.goto(path.as_uri())
    expect(page.locator(".leaflet-control-scale")).to_have_text(re.compile(unit))
    expect(page.locator("#legend label").first).to_have_text("r1+ 2 open")
    expect(page.locator(".zone-name")).to_have_text("strait")

    page.mouse.click(*page.wait_for_function(PAINTED, arg=YELLOW).json_value())
    expect(page.locator("#details")).to_contain_text(MARKUP)
    spot = page.wait_for_function(PAINTED, arg=YELLOW).json_value()
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).tagName", spot) == "CANVAS"
    press(page, "1 of 2 here. Next ›")
    expect(page.locator("#details h2")).to_have_text("strait")
    press(page, "Close")
    page.get_by_role("checkbox").first.uncheck()
    expect(page.locator("#list")).to_be_empty()
    assert not overflows(page)
    assert (page.locator("#planted").count(), requests) == (0, [path.as_uri()])
