"""Changing the number of shards.

The saved marking is kept by bucket, so it suits any number. Only the positions differ: once every old shard has saved
at one batch, new rows can start from there. Until that one transaction the old rows stay valid, so a kill is harmless.
"""

import logging

import psycopg

from cepdb.engine.run import checkpoint
from cepdb.store.connection import Connection
from cepdb.store.detection import shards
from cepdb.store.install import schema
from cepdb.store.session import connect
from cepdb.worker.heartbeat import Heartbeat, new_name
from cepdb.worker.overseer import Overseer
from cepdb.worker.shard import Shard

logger = logging.getLogger("cepdb.worker")


def resize(dsn: str, count: int) -> None:
    """Make `count` shards, unless a later request overtakes this one. Running workers go on with the new shards."""
    with connect(dsn) as connection:
        schema.require(connection)
        if len(shards.leases(connection)[0]) == count:
            return
        name, overseer = new_name(), Overseer()
        shards.heartbeat(connection, name)
        heartbeat = Heartbeat(dsn, name, overseer)
        heartbeat.start()
        try:
            while True:
                with overseer.triage.handling(dsn):
                    return replace_shards(connection, name, count, overseer)
        except psycopg.errors.AdminShutdown:  # A later request ends the transaction in hand.
            logger.warning("was interrupted while changing the number of shards")
        finally:
            heartbeat.finish()
            if not connection.closed:
                shards.leave(connection, name)


def replace_shards(connection: Connection, worker: str, count: int, overseer: Overseer) -> None:
    """Take every shard from its owner, bring all to one batch, and replace them."""
    try:
        logger.info("changing the number of shards", extra={"to": count})
        rows = shards.seize(connection, worker)
        target = shards.end_of_round(connection, max(row.batch for row in rows))
        rows = [_bring_to(connection, row, target, overseer) for row in rows]
        shards.replace(connection, rows, count, checkpoint.merged(row.state for row in rows if row.state))
    except shards.LeaseLostError:
        logger.warning("another worker is changing the number of shards", extra={"worker": worker})
    else:
        logger.info("changed the number of shards", extra={"from": len(rows), "to": count})


def _bring_to(connection: Connection, row: shards.Row, target: int, overseer: Overseer) -> shards.Row:
    """No rule changes on the way, since the shard that is furthest on could not have passed a change alone."""
    while True:
        shard = Shard(connection, row, overseer)
        _finish(shard, target)
        if (row := shard.row).saved_batch >= target:  # Else a rule was stopped, and the shard must be loaded again.
            return row


def _finish(shard: Shard, target: int) -> None:
    while shard.row.batch < target and not shard.is_stale:
        shard.step(lambda: False, min(100, target - shard.row.batch))
    shard.repair()
    shard.save(is_needed=True)
