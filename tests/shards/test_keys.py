"""SQL and the engine agree on which shard has an event."""

import pytest

from cepdb.engine import Share
from cepdb.space import space_for
from cepdb.store.connection import connect
from cepdb.store.detection import log
from cepdb.store.detection.rows import RowReader
from tests.shards.team import drain_as

# Each group is one key in several spellings, as JSON.
KEYS = [
    ['"42"', "42", "42.0", "4.2e1"],
    ['"042"'],
    ['"42.0"'],
    ["-7", '"-7"', "-7.00"],
    ["0", '"0"', "-0.0"],
    ['"-0"'],
    ['"+5"'],
    ["1.5", '"1.5"', "1.50"],
    ["1e-7", '"1e-07"'],
    ["1e30", '"1000000000000000000000000000000"'],
    ["true"],
    ['"true"'],
    ["false"],
    ['""'],
    ['"e"'],
    ['"Zoë 港"'],
    ['"it\'s 100%"'],
    ["[1, 2]"],
    ['{"a": 1}'],
]
NAMES = ["tag", "TAG", "Tag"]


@pytest.mark.parametrize("rule", ["PER tag", "PER TAG, site", "WHERE a.tag = b.tag"])
def test_every_spelling_of_a_key_lands_on_one_shard(db, dsn, rule):
    def matches(name):
        return sorted(db.execute("SELECT event_ids FROM cepdb.composite_events WHERE rule = %s", [name]))

    db.execute("SELECT cepdb.configure('clock', 'events')")
    cdl = f"EVENT ORDER(A a, B b) {rule} WITHIN 1 h"
    db.execute("SELECT cepdb.define_rule('split', %s)", [cdl])
    attrs = [f'{{"{name}": {value}, "site": 1}}' for group in KEYS for value in group for name in NAMES]
    for kind, at in ("A", "2024-01-01 00:00Z"), ("B", "2024-01-01 00:01Z"):
        db.execute("SELECT cepdb.emit(%s, a::jsonb, NULL, %s) FROM unnest(%s::text[]) a", (kind, at, attrs))
    drain_as(dsn, 4)
    db.execute("SELECT cepdb.define_rule('whole', %s, since => '2020-01-01')", [cdl])
    drain_as(dsn, 1)
    assert matches("split") == matches("whole")
    assert len(matches("split")) >= sum((len(NAMES) * len(group)) ** 2 for group in KEYS)


@pytest.mark.unpacked
def test_a_shard_fetches_only_its_own_events(db, dsn):
    db.execute("SELECT cepdb.configure('clock', 'events')")
    db.execute("""
        SELECT cepdb.emit(type, jsonb_build_object('tag', tag))
        FROM generate_series(1, 200) n, unnest(ARRAY[to_jsonb(n), to_jsonb('t' || n)]) tag,
             unnest('{A,UNUSED}'::text[]) type""")
    with connect(dsn) as connection:
        log.sequence(connection)
        (batch,) = log.batches_after(connection, 0)
        fetched = [
            log.fetch(log.Wants({"A": {"tag"}}, {}, Share(shard, 4)), RowReader(), connection, batch)
            for shard in range(4)
        ]
        ids = [events.ids for own in fetched for events in own.decode(connection, space_for(False))]
    wanted = [event for (event,) in db.execute("SELECT id FROM cepdb.events_between() WHERE type = 'A' ORDER BY id")]
    assert sorted(event for own in ids for event in own) == wanted
    assert all(70 < len(own) < 130 for own in ids)
