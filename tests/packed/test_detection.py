"""All that is made of events comes out the same from a packed watch, and only listed events become rows."""

import asyncio
import subprocess
from datetime import date

import pytest

import cepdb
from cepdb.client.browse import Selection
from cepdb.engine import Share
from cepdb.space import space_for
from cepdb.store.detection import blocks, columns, log
from cepdb.store.detection.rows import RowReader
from tests.packed.twins import EVENTS, MATCHES, TABLE, reports
from tests.shards.team import drain_as
from tests.sql.queries import column, events, rows, value
from tests.worker.ageing import expire
from tests.worker.stage import SQUARE, at
from tests.worker.test_set_aside import bug  # noqa: F401

pytestmark = pytest.mark.unpacked

RULES = {
    "fast": "EVENT (P p) WHERE p.KMH > 99 RETURN p.at AS at, p.van AS van",
    "entry": "EVENT ENTER(P p, ZONE z) PER van",
    "pair": "EVENT ORDER(P a, P b) PER van WHERE a.kmh < 2 AND b.kmh > a.kmh WITHIN 10 s",
    "spell": "EVENT (P p) PER van WHERE p.kmh > 95 EPISODE GAP 2 min RETURN MAX(p.kmh) AS top",
}
LISTED = """
    SELECT DISTINCT unnest(event_ids)
    FROM (SELECT event_ids FROM cepdb.composite_events UNION ALL SELECT event_ids FROM cepdb.retractions) m
    ORDER BY 1"""
COLUMNS = "id, occurred_at, late, backfilled, type, geom::bytea, attrs, op"


@pytest.fixture
def fleet(twins):
    twins.execute(f"{TABLE}; SELECT cepdb.define_zone('yard', '{SQUARE}')")
    twins.watch()
    twins.define(**RULES)
    return twins


@pytest.fixture
def whole_blocks(monkeypatch):
    """For each batch that had blocks, whether they were read as columns."""
    fetch, found = blocks.fetch, []
    monkeypatch.setattr(blocks, "fetch", lambda *given: found.append(fetch(*given)) or found[-1])
    return found


def assert_agree(twins):
    twins.settle()
    assert {match[0] for match in twins.same(MATCHES)} >= RULES.keys()
    twins.same(EVENTS)
    twins.same("SELECT late_events, future_events, backlog, set_aside FROM cepdb.status")
    db = twins.packed.db
    assert column(db, "SELECT id FROM cepdb.events WHERE op IS NOT NULL ORDER BY id") == [
        event for event in column(db, LISTED) if value(db, "SELECT op IS NOT NULL FROM cepdb.event(%s)", event)
    ]
    assert rows(db, f"SELECT {COLUMNS} FROM cepdb.events EXCEPT SELECT {COLUMNS} FROM cepdb.events_between()") == []


def test_only_the_events_that_matches_list_become_rows_in_their_transaction(fleet, whole_blocks):
    fleet.execute(f"{reports(1, 300)}; {reports(301, 301)}")
    assert_agree(fleet)
    assert whole_blocks and all(whole_blocks)
    db = fleet.packed.db
    assert 0 < value(db, "SELECT count(*) FROM cepdb.events") < 200
    assert rows(db, "SELECT xmin::text FROM cepdb.events EXCEPT SELECT xmin::text FROM cepdb._matches") == []


def test_late_events_are_marked_and_repaired(fleet):
    fleet.execute(f"{reports(1, 100)}; {reports(200, 400)}")
    fleet.settle()
    fleet.execute(f"{reports(150, 150)}; {reports(390, 420)}")
    fleet.settle()
    fleet.execute(reports(101, 149, order="n DESC"))
    assert_agree(fleet)
    assert fleet.same("SELECT count(*) FROM cepdb.events_between() WHERE late") == [(60,)]
    assert fleet.same("SELECT count(revised_at) > 0 FROM cepdb.composite_events") == [(True,)]


def test_a_batch_mixes_blocks_of_several_watches_with_direct_events(fleet, whole_blocks):
    fleet.execute('CREATE TABLE other ("Van" int, at timestamptz, "KMH" int, "Straße" text)')
    fleet.packed.db.execute("SELECT cepdb.watch('other', 'P', time_column => 'at', packed => true)")
    fleet.rows.db.execute("SELECT cepdb.watch('other', 'P', time_column => 'at')")
    fleet.define(street="EVENT (P p) WHERE p.strasse = 'x' AND OP(p) = 'insert'")
    fleet.execute(reports(1, 300))
    fleet.execute(
        "INSERT INTO other VALUES (1, '2024-01-01 00:00:30Z', 100, 'x'), (2, '2024-01-01 00:00:40Z', 0, NULL)"
    )
    for stage in fleet:
        stage.emit("P", 42, "LINESTRING(0 0, 1 1)", van=2, kmh=100)
    assert_agree(fleet)
    assert whole_blocks and all(whole_blocks)
    assert fleet.packed.listed("event_ids", "street") == [[301]]


@pytest.mark.parametrize("cause", ["a line", "too large"])
def test_a_batch_that_cannot_be_read_as_columns_is_read_event_by_event(fleet, whole_blocks, monkeypatch, cause):
    fleet.execute(reports(1, 300))
    if cause == "a line":
        fleet.execute("INSERT INTO pos (van, at, kmh, geom) VALUES (1, '2024-01-01Z', 100, 'LINESTRING(0 0, 1 1)')")
    else:
        monkeypatch.setattr(columns, "MOST_BYTES", 100)
    assert_agree(fleet)
    assert whole_blocks == [None]


@pytest.mark.parametrize(
    "others", [["Q"], ["Öl", "p"], ['x"P', "P\\"], [", ", "P, P", '", "P'], [f"T{n}" for n in range(20)]], ids=str
)
def test_the_types_in_blocks_are_told_apart_however_they_are_spelled(twins, whole_blocks, others):
    twins.execute("CREATE TABLE pos (kind text, at timestamptz DEFAULT '2024-01-01Z')")
    twins.watch("type_column => 'kind', time_column => 'at'")
    twins.define(r="EVENT (P p) RETURN TYPE(p) AS kind")
    kinds = ["P", *others] * 30  # A small batch is not read as blocks.
    for stage in twins:
        with stage.db.transaction():
            stage.db.execute("INSERT INTO pos SELECT unnest(%s::text[])", [kinds])
            stage.db.execute("INSERT INTO pos VALUES ('P'), ('P')")
    twins.settle()
    assert len(twins.same(MATCHES)) == 2 + sum(kind.upper() == "P" for kind in kinds)
    assert whole_blocks and all(whole_blocks)


def test_a_backlog_that_is_not_in_order_of_time_is_sorted(twins, whole_blocks):
    twins.execute(TABLE)
    twins.watch()
    twins.define(r="EVENT ORDER(P a, P b) PER van WHERE a.kmh = 0 AND b.kmh > 0 WITHIN 8 s")
    twins.execute(reports(1, 50_600, order="mod(n, 23), n"))  # More than one mixed batch takes.
    twins.settle()
    assert (len(twins.same(MATCHES)), twins.packed.status("late_events")) == (500, 0)
    assert None in whole_blocks


@pytest.mark.parametrize("nested", ["[" * 150 + "]" * 150, "[" * 3000 + "]" * 3000, "1e400", "9" * 5000, '{"a": "[{"}'])
def test_values_that_python_cannot_hold_harm_no_other_event(twins, nested):
    twins.execute("CREATE TABLE pos (at timestamptz DEFAULT '2024-01-01Z', v jsonb)")
    twins.watch()
    twins.define(r="EVENT (P p) WHERE p.v = 7 OR p.v.a = 7")
    twins.execute(f"""INSERT INTO pos (v) VALUES ('7'), ('{nested}'), ('{{"a": 7}}'), ('"]"'), (NULL)""")
    twins.settle()
    assert [match[3] for match in twins.same(MATCHES)] == [[1], [3]]
    assert twins.packed.status("set_aside") == 0


def test_a_block_is_cut_at_the_clock_and_its_future_events_can_be_dropped(fleet):
    future = "(1, '2080-01-01Z', 100), (1, '2024-01-01 00:06Z', 100), (1, '2081-01-01Z', 100)"
    fleet.execute(f"{reports(1, 300)}; INSERT INTO pos (van, at, kmh) VALUES {future}")
    fleet.execute("INSERT INTO pos (van, at, kmh) VALUES (1, '2082-01-01Z', 100)")
    assert_agree(fleet)
    assert fleet.same("SELECT future_events, cepdb.drop_future_events() FROM cepdb.status") == [(3, 3)]
    assert [event[0] for event in fleet.same(EVENTS)][-2:] == [300, 302]


def test_a_lone_event_that_must_wait_is_kept(packed):
    packed.db.execute(f"{TABLE}; SELECT cepdb.watch('pos', 'P', time_column => 'at', packed => true)")
    packed.call("configure", "future_limit", "1 s")
    packed.db.execute(reports(1, 1))
    packed.settle()
    packed.db.execute("INSERT INTO pos (at, kmh) VALUES (now() + '50 s', 7)")
    packed.settle()
    assert (packed.status("future_events"), events(packed.db, "attrs -> 'kmh'")) == (1, [37, 7])


def test_a_rewind_and_a_rule_with_since_read_the_blocks(fleet):
    fleet.execute(reports(1, 400))
    fleet.settle()
    fleet.execute("SELECT cepdb.rewind('2024-01-01 00:03Z')")
    assert_agree(fleet)
    fleet.execute("SELECT cepdb.define_rule('r', 'EVENT (P p) WHERE p.kmh = 50', '2020-01-01')")
    fleet.execute("SELECT cepdb.advance('2024-01-01 01:00Z')")
    assert_agree(fleet)
    assert len(fleet.packed.listed("id")) == 4


@pytest.mark.parametrize("kind", ["int", "text", "jsonb"])
def test_shards_share_the_keys_of_a_block(twins, kind):
    keys = {
        "int": "1, 2, 3, 4, 5, NULL",
        "text": "'a', 'b', 'c', '7', '7.0', '07', 'true', 'TRUE', '2024-01-01', '2024-01-01 00:00Z', '1e', '', 'é'",
        "jsonb": """'1', '1.0', 'true', '"1"', '"true"', '[1]', '2', '"x"'""",
    }[kind]
    twins.execute(f"CREATE TABLE pos (at timestamptz, k {kind})")
    twins.watch()
    twins.define(per="EVENT ORDER(P a, P b) PER k WITHIN 1 h", equal="EVENT ORDER(P a, P b) WHERE a.k = b.k WITHIN 1 h")
    twins.execute(f"""INSERT INTO pos SELECT timestamptz '2024-01-01Z' + n * interval '1 s', k
                      FROM generate_series(1, 2) n, unnest(ARRAY[{keys}]::{kind}[]) k""")
    drain_as(twins.packed.dsn, 4)
    twins.rows.settle()
    assert len(twins.same(MATCHES)) >= 10


def test_a_shard_is_fed_only_its_own_keys_of_a_block(packed):
    packed.db.execute(f"{TABLE}; SELECT cepdb.watch('pos', 'P', time_column => 'at', packed => true)")
    packed.db.execute(reports(1, 400, vans=400))
    (batch,) = log.sequence(packed.db, 0, 1).batches
    wants = [log.Wants({"P": {"van"}}, {"P": {"van"}}, Share(shard, 4)) for shard in range(4)]
    fed = [log.fetch(own, RowReader(), packed.db, batch).decode(packed.db, space_for(False))[0].ids for own in wants]
    own = "SELECT id FROM pos WHERE mod(cepdb._bucket(van::text), 4) = %s ORDER BY id"
    assert [ids.tolist() for ids in fed] == [column(packed.db, own, shard) for shard in range(4)]


def test_retention_keeps_of_a_block_only_what_is_held(twins):
    twins.execute(TABLE)
    twins.watch()
    twins.define(r="EVENT ORDER(P a, Q b) PER van WHERE a.kmh = 0 WITHIN 1 h")
    twins.execute(reports(1, 2500))
    for stage in twins:
        expire(stage)
    assert [event[0] for event in twins.same(EVENTS)] == list(range(101, 2500, 101))
    assert value(twins.packed.db, "SELECT sum(size) FROM cepdb._blocks") == 24
    for stage in twins:
        stage.emit("Q", 2600, van=3)
    twins.settle()
    assert [match[3][0] for match in twins.same(MATCHES)] == [101, 808, 1515, 2222]


def test_forget_leaves_no_trace_in_blocks_or_in_the_inbox(twins, cluster):
    twins.execute("CREATE TABLE pos (id int, at timestamptz, driver text)")
    twins.watch("'P', '{insert,update}', 'at'")
    twins.define(r="EVENT (P p) WHERE p.id < 3")
    for first in (1, 11):
        twins.settle()
        twins.execute(f"""
            INSERT INTO pos SELECT n, timestamptz '2024-01-01Z' + n * interval '1 s',
                (ARRAY['kept', 'erased-one'])[1 + mod(n, 2)]
            FROM generate_series({first}, {first} + 5) n;
            INSERT INTO pos VALUES ({first} + 6, '2024-01-01Z', 'erased-one');
            UPDATE pos SET driver = 'heir', at = at + '1 s' WHERE id = {first};
            UPDATE pos SET driver = 'heir', at = at + '1 s' WHERE driver = 'erased-one'""")
    assert twins.same("SELECT cepdb.forget('driver', 'erased-one')") == [(8,)]
    for _ in range(2):
        dump = subprocess.check_output([cluster.program("pg_dump"), twins.packed.dsn], text=True)
        assert "heir" in dump and "erased-one" not in dump
        assert len(twins.same(EVENTS)) == 14
        twins.settle()
    assert len(twins.same(MATCHES)) == 2


@pytest.mark.usefixtures("bug")
def test_an_event_that_the_engine_fails_on_is_set_aside_and_can_be_discarded(packed):
    packed.db.execute(f"{TABLE}; SELECT cepdb.watch('pos', 'P', time_column => 'at', packed => true)")
    packed.define(r="EVENT (P p) WHERE SQRT(p.id) > 3.5")
    packed.db.execute(reports(1, 15))
    assert packed.found() == [[14], [15]]
    ((number, ids),) = rows(packed.db, "SELECT id, event_ids FROM cepdb.set_aside")
    assert (ids, value(packed.db, "SELECT attrs -> 'id' FROM cepdb.event(13)")) == ([13], 13)
    packed.call("discard_set_aside", number)
    assert events(packed.db, "id") == [*range(1, 13), 14, 15]


def test_a_reader_explains_backtests_and_browses_alike(fleet, new_role):
    fleet.execute(f"{reports(1, 2300)}; {reports(2400, 2410)}")
    fleet.settle()
    fleet.execute(reports(2350, 2360))
    fleet.settle()
    fleet.execute(reports(2500, 2500))
    role, van, period = new_role(), {"VAN": "3"}, {"since": at(100), "until": at(2200)}

    def answers(stage):
        stage.call("grant_access", role, "read")
        with cepdb.connect(stage.dsn.replace("postgres@", f"{role}@")) as client:
            browse = client.browse
            return {
                "why": client.why("pair", 3),
                "backtest": [(match.ended_at, match.events) for match in client.backtest(RULES["pair"])],
                "events": (client.events_between(at(2295), at(2600), limit=40), client.event(7), client.event(10**6)),
                "positions": [browse.positions(limit=50), browse.positions(limit=50, **period)],
                "of a van": browse.positions(limit=50, attrs=van, **period),
                "story": browse.story(Selection(attrs=van), each=20),
                "overview": (browse.has_events(), browse.extent(30), browse.start_of_newest(2100)),
                "attributes": (browse.attributes(), browse.values("van")),
                "seen": rows(stage.db, "SELECT * FROM cepdb.seen() ORDER BY 1, 2"),
            }

    found = answers(fleet.packed)
    assert found == answers(fleet.rows)
    assert all(found.values())


def test_a_date_alone_is_its_whole_day_in_utc(db):
    times = ["2024-04-30 23:59:59.999999Z", "2024-05-01 00:00Z", "2024-05-01 23:59:59.999999Z", "2024-05-02 00:00Z"]
    db.execute("INSERT INTO cepdb.events (type, occurred_at) SELECT 'P', unnest(%s::timestamptz[])", [times])
    db.execute("SET timezone = 'Asia/Tokyo'")
    day = date(2024, 5, 1)
    assert [event.id for event in cepdb.connect(db).events_between(day, day)] == [2, 3]


def test_both_clients_make_a_packed_watch_readable(packed):
    async def read():
        async with await cepdb.connect_async(packed.dsn) as client:
            return await client.events_between(until=at(2)), await client.event(3), await client.event(4)

    with cepdb.connect(packed.dsn) as client:
        packed.db.execute(TABLE)
        client.watch("pos", "P", time_column="at", packed=True)
        packed.db.execute(reports(1, 3, order="n DESC"))
        first, last = client.events_between(until=at(2)), client.event(3)
    assert [event.id for event in first] == [3, 2]
    assert (last.occurred_at, last.attrs["kmh"], last.geom.x, last.late) == (at(1), 37, 0.05, False)
    assert asyncio.run(read()) == (first, last, None)
    assert rows(packed.db, "TABLE cepdb.events") == []
