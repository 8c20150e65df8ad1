"""The client for asyncio."""

import asyncio
from contextlib import aclosing

import psycopg
import pytest
from shapely import Point

import cepdb
from cepdb.worker import drain

RULE = "EVENT (A a) RETURN a.n AS n"


def test_a_follower_starts_at_the_call_and_goes_on_across_a_lost_connection(client, dsn, db):
    client.define_rule("seen", RULE)
    client.emit("A", {"n": 0})
    drain(dsn)

    async def main():
        async with await cepdb.connect_async(dsn) as own, aclosing(own.follow(timeout=60, poll=0.05)) as following:
            assert await own.emit("A", {"n": 1}, Point(4, 52), dedup_key="k") == await own.emit("A", dedup_key="k")
            drain(dsn)
            first = await anext(following)
            reader = "query ~ 'composite_events' AND datname = current_database() AND pid <> pg_backend_pid()"
            assert db.execute(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {reader}").rowcount
            assert await own.emit_many({"type": "A", "attrs": {"n": n}} for n in (2, 3)) == 2
            drain(dsn)
            rest = [await anext(following), await anext(following)]
            assert (first.geom, [match.attrs["n"] for match in (first, *rest)]) == (Point(4, 52), [1, 2, 3])
            assert len([match async for match in own.follow("seen", after=0, timeout=0)]) == 4

    asyncio.run(main())


def test_waiting_holds_up_no_other_task(client, dsn):
    async def main():
        async with await cepdb.connect_async(dsn) as own:
            await own.emit("A")
            with pytest.raises(cepdb.CepdbError, match="no worker is running"):
                await own.wait(0.01)
            waiting = asyncio.create_task(own.wait(60))
            await asyncio.sleep(0)
            await own.emit("A")
            assert not waiting.done()
            await asyncio.to_thread(drain, dsn)
            await waiting

    asyncio.run(main())


def test_a_failed_batch_takes_no_other_tasks_event_with_it(dsn, db):
    async def main():
        async with await cepdb.connect_async(dsn) as own:
            batch = own.emit_many([{"type": "BATCH"}] * 5000 + [{"type": ""}])
            return await asyncio.gather(batch, own.emit("SINGLE"), return_exceptions=True)

    assert isinstance(asyncio.run(main())[0], cepdb.CepdbError)
    assert db.execute("SELECT type FROM cepdb.events_between()").fetchall() == [("SINGLE",)]


def test_calls_join_the_callers_transaction_and_a_dsn_is_checked(dsn, db, empty_dsn):
    async def main():
        async with await psycopg.AsyncConnection.connect(dsn) as connection:
            async with await cepdb.connect_async(connection) as own:
                await own.emit_many([{"type": "LOST"}])
                await connection.rollback()
                await own.emit("KEPT")
            assert not connection.closed
        with pytest.raises(cepdb.CepdbError, match="not installed"):
            await cepdb.connect_async(empty_dsn)

    asyncio.run(main())
    assert db.execute("SELECT type FROM cepdb.events_between()").fetchall() == [("KEPT",)]


def test_events_are_stored_after_a_call_was_cancelled_at_any_step(dsn, db):
    async def cancel(call, steps):
        task = asyncio.create_task(call)
        for _ in range(steps):
            await asyncio.sleep(0)
        while not task.done():  # Again at each await, as anyio does.
            task.cancel()
            await asyncio.sleep(0)

    async def main():
        async with await cepdb.connect_async(dsn) as own:
            ids = []
            for steps in range(1, 8):
                await cancel(own.emit_many([{"type": "BATCH"}]), steps)
                ids.append(await own.emit("LATER"))
            with db.transaction():
                db.execute("LOCK cepdb.events")
                await cancel(own.emit("SLOW"), 5)
            return [*ids, await own.emit("LATER")]

    ids = asyncio.run(main())
    stored = db.execute("SELECT id FROM cepdb.events_between() WHERE type = 'LATER' ORDER BY id").fetchall()
    assert stored == list(zip(ids))


def test_a_lost_connection_costs_one_call_and_a_closed_client_stays_closed(dsn, db):
    async def main():
        async with await cepdb.connect_async(dsn) as own:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            db.execute(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")
            with pytest.raises(psycopg.OperationalError):
                await own.emit("LOST")
            await own.emit("KEPT")
        with pytest.raises(psycopg.OperationalError, match="closed"):
            await own.emit("LATE")

    asyncio.run(main())
    assert db.execute("SELECT type FROM cepdb.events_between()").fetchall() == [("KEPT",)]
