"""Episodes and changes through the Python clients and the models."""

import asyncio

import pytest
from shapely import Point
from sqlalchemy import create_engine, make_url, select
from sqlalchemy.orm import Session

import cepdb
from cepdb import models
from cepdb.store.public import api
from tests.episodes.alarms import ALARM, WARM
from tests.worker.stage import INSIDE, SQUARE, at


@pytest.fixture
def client(alarms):
    with cepdb.connect(alarms.dsn) as opened:
        yield opened


def test_open_episodes_come_as_records_a_frame_and_models(alarms, client):
    alarms.call("define_zone", "yard", SQUARE)
    alarms.define(in_yard="EVENT INSIDE(T t, ZONE z) PER k EPISODE GAP 1 h REPORT START RETURN COUNT() AS n", r=ALARM)
    assert list(client.episodes(as_frame=True)) == [
        "rule",
        "episode",
        "key",
        "zone",
        "started_at",
        "last_at",
        "geometry",
    ]
    alarms.read({0: 9, 5: 9}, geom=INSIDE)
    [start], [episode] = client.composite_events("in_yard"), client.episodes("IN-YARD")
    assert (start.phase, start.zone, start.revised_at) == ("start", "yard", None)
    fields = "in_yard", start.episode, 1, "yard", at(0), at(5), {"k": 1, "n": 2}
    assert episode == cepdb.Episode(*fields, geom=episode.geom)
    assert episode.geom.equals(Point(0.5, 0.5))
    frame = client.episodes(as_frame=True).set_index("rule")
    assert (frame.n["in_yard"], frame.top["r"], frame.last_at["r"], frame.crs) == (2, 9, at(5), 4326)
    assert client.composite_events("r", as_frame=True).phase.tolist() == ["start"]

    engine = create_engine(make_url(alarms.dsn).set(drivername="postgresql+psycopg"))
    with Session(engine) as session:
        reported = select(models.Episode, models.CompositeEvent).where(
            models.Episode.episode == models.CompositeEvent.episode
        )
        (own, _), (alarm, match) = session.execute(reported.order_by(models.Episode.rule))
        assert (own.key, own.zone, own.shape) == (1, "yard", episode.geom)
        assert [(call.phase, call.episode) for call in match.calls] == [(match.phase, alarm.episode)]
    engine.dispose()


def test_one_cursor_gives_matches_revisions_and_retractions(alarms, client):
    alarms.define(r=f"{WARM} RETURN MAX(t.c) AS top", other="EVENT T")
    seen = []
    for readings in ({0: 9, 10: 9, 20: 5}, {4: 30}, {5: 40}):
        following = client.follow("r", changes=True, timeout=0)
        alarms.read(readings)
        seen += following
    following = client.follow("r", changes=True, timeout=0)
    alarms.db.execute("SELECT cepdb.amend(id, '{\"k\": 2}'::jsonb || (attrs - 'k')) FROM cepdb.events_between()")
    alarms.settle()
    seen += following
    first, last = seen[0].id, seen[-1].id
    assert [(change.change, change.id, change.attrs["top"], change.revised_at is None) for change in seen] == [
        ("match", first, 9, True),
        ("revision", first, 30, False),
        ("revision", first, 40, False),
        ("retraction", first, 40, False),
        ("match", last, 40, True),
    ]

    async def resumed(position):
        async with await cepdb.connect_async(alarms.dsn) as own:
            return [change async for change in own.follow("r", after=position, changes=True, timeout=0)]

    assert asyncio.run(resumed(seen[0].position)) == seen[-2:]
    assert [match.id for match in client.follow("r", after=0, timeout=0)] == [last]


def test_a_page_of_changes_reads_about_as_many_rows_as_it_has(alarms, db):
    alarms.define(r="EVENT T")
    db.execute("SELECT count(cepdb.emit('T', occurred_at => %s)) FROM generate_series(1, 6000)", [at(0)])
    alarms.settle()
    db.execute("""
        SELECT count(cepdb.withdraw(n)) FROM generate_series(3, 6000, 3) n;
        SELECT count(cepdb.amend(n, geom => 'POINT(1 1)')) FROM generate_series(1, 6000, 3) n""")
    alarms.settle()
    db.execute("ANALYZE")

    def rows_read(plan):
        own = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)
        return own * plan["Actual Loops"] * ("Relation Name" in plan) + sum(map(rows_read, plan.get("Plans", ())))

    pages = [api.CHANGES.page(10, after=after, rule=rule) for after in (0, 5000, 7000, 9000) for rule in (None, "r")]
    for statement, parameters in [api.CHANGES.last(), *pages]:
        [(explained,)] = db.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters)
        assert 0 < rows_read(explained[0]["Plan"]) < 50, parameters


def test_rewinding_retracts_the_later_reports(alarms, client):
    alarms.define(r=ALARM)
    alarms.read({0: 9, 2: 5, 10: 9, 12: 5})
    client.rewind(at(5))
    alarms.settle()
    assert alarms.reports(view="retractions") == [("start", 10, 10), ("end", 10, 12)]
    assert (client.status().clock, alarms.made()[-2:]) == (at(5), ["undo end", "undo start"])


def test_a_backtest_gives_the_workers_episodes_and_if_asked_the_open_ones(alarms, client):
    alarms.define(r=ALARM)
    alarms.read({0: 9, 1: 5, 2: 9, 3: 12})
    *reports, unended = client.backtest(f"RULE r {ALARM}", open_episodes=True)
    assert [(match.phase, match.episode) for match in reports] == alarms.listed("phase, episode")
    assert reports == list(client.backtest(f"RULE r {ALARM}"))
    assert (unended.phase, unended.episode, unended.event_ids) == ("open", reports[-1].episode, [3, 4])
    assert (unended.ended_at, unended.attrs) == (at(3), {"k": 1, "top": 12})
