"""Correcting events from Python."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from shapely import Point, box

import cepdb
from cepdb.worker import drain

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
LATER = NOON + timedelta(minutes=1)


@pytest.fixture(params=["blocking", "asyncio"])
def call(request, client, dsn):
    """`call(method, …)` calls a method of one of the two clients."""

    async def awaited(method, *arguments, **options):
        async with await cepdb.connect_async(dsn) as own:
            await getattr(own, method)(*arguments, **options)

    def call(method, *arguments, **options):
        if request.param == "blocking":
            getattr(client, method)(*arguments, **options)
        else:
            asyncio.run(awaited(method, *arguments, **options))

    return call


def test_results_follow_an_amendment_a_withdrawal_and_a_recompute(call, client, dsn):
    def found():
        drain(dsn)
        return [match.event_ids for match in client.composite_events()]

    client.define_zone("Dock", box(0, 0, 1, 1))
    client.define_rule("docked", "EVENT INSIDE(PING p, ZONE z)")
    cleared, withdrawn, kept, outside = (client.emit("PING", {"n": 1}, Point(x, 0.5), NOON) for x in (0.2, 0.4, 0.6, 5))
    assert found() == [[cleared], [withdrawn], [kept]]

    call("amend", cleared, {}, Point(), LATER, "PONG")
    call("withdraw", withdrawn)
    event = client.event(cleared)
    assert (event.attrs, event.geom, event.occurred_at, event.type) == ({}, None, LATER, "PONG")
    assert (client.event(withdrawn), found()) == (None, [[kept]])

    client.define_zone("Dock", box(4, 0, 6, 1))
    call("recompute", "docked", NOON)
    assert found() == [[outside]]


def test_a_wrong_correction_is_refused_and_changes_nothing(call, client):
    event = client.event(client.emit("A", {"n": 1}))
    for method, arguments, message in [
        ("withdraw", [99], "no event with the id 99"),
        ("amend", [event.id], "at least one of"),
        ("amend", [event.id, {"n": 2}, (4, 52)], "a geometry is a Shapely shape"),
        ("recompute", ["missing"], "no rule"),
    ]:
        with pytest.raises(cepdb.CepdbError, match=message):
            call(method, *arguments)
    assert client.events_between() == [event]


def test_a_watch_takes_corrections_as_a_duration_and_counts_rows_that_have_no_event(client, db, dsn):
    db.execute("CREATE TABLE readings (id int PRIMARY KEY, celsius int); INSERT INTO readings VALUES (1, 4)")
    client.watch("readings", corrections=timedelta(days=7))
    db.execute("INSERT INTO readings VALUES (2, 40)")
    db.execute("UPDATE readings SET celsius = 4 WHERE id = 2; DELETE FROM readings WHERE id = 1")
    drain(dsn)
    assert [event.attrs["celsius"] for event in client.events_between()] == [4]
    assert (client.status().corrections_without_event, client.status().passed_over_corrections) == (1, 0)
