"""The SQL examples in the manual do what their pages say."""

import re
from pathlib import Path

from tests.sql.queries import column, events, value

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(db, page):
    for example in re.findall(r"```sql\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL):
        db.execute(example)


def test_the_events_page_stores_an_event_each_way_and_lists_every_setting(db):
    run_examples(db, "events.md")
    assert events(db, "attrs->'mmsi'") == [1, 2, 3]
    page = (DOCS / "events.md").read_text(encoding="utf-8")
    listed = {
        (name, default.strip("`").replace(",", "")) for name, default in re.findall(r"\| `(\w+)` \| (.*?) \|", page)
    }
    assert set(db.execute("SELECT name, default_value FROM cepdb.settings WHERE name NOT LIKE 'max%'")) <= listed


def test_the_zones_page_makes_two_zones_and_drops_them(db):
    run_examples(db, "zones.md")
    assert column(db, "SELECT name FROM cepdb._zone_versions WHERE retired > 0 ORDER BY id") == ["harbour", "Pier 7"]


def test_the_access_page_leaves_a_role_that_can_be_dropped(db):
    run_examples(db, "access.md")
    assert value(db, "SELECT to_regrole('analyst')") is None
