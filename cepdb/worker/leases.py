"""Which shards one worker holds. Each worker looks at the same rows and evens the load out, so none is in charge."""

import logging
from contextlib import suppress
from time import monotonic

from cepdb.store.connection import Connection
from cepdb.store.detection import shards
from cepdb.store.install import schema
from cepdb.worker.overseer import Overseer
from cepdb.worker.shard import Shard

logger = logging.getLogger("cepdb.worker")

_TIME_TO_GATHER = 2.0
"""For this long a new worker takes no second shard, since others are probably starting beside it."""


class Leases:
    def __init__(self, connection: Connection, worker: str, overseer: Overseer) -> None:
        self.held: dict[int, Shard] = {}
        self._connection = connection
        self._worker = worker
        self._overseer = overseer
        self._gathered_at = monotonic() + _TIME_TO_GATHER

    def review(self) -> None:
        """Forget the shards that are out of date, give up one too many, and take those that are free."""
        leases, loads = shards.leases(self._connection)
        owned = {lease.shard: lease for lease in leases if lease.owner == self._worker}
        self.held = {
            number: shard
            for number, shard in self.held.items()
            if number in owned and owned[number].epoch == shard.row.epoch and not shard.is_stale
        }
        least = min((load for worker, load in loads.items() if worker != self._worker), default=len(leases))
        if len(owned) > least + 1:
            self._give_up(owned.popitem()[0])
        for number in owned.keys() - self.held.keys():
            self._take(number)
        most = least + 1 if monotonic() >= self._gathered_at else 1
        for lease in leases:
            if len(self.held) < most and lease.owner not in loads and lease.shard not in owned:
                self._take(lease.shard)

    def _take(self, number: int) -> None:
        while row := shards.take(self._connection, self._worker, number):
            schema.require(self._connection)
            with suppress(shards.LeaseLostError):  # Another worker may begin an epoch while this one loads.
                self.held[number] = Shard(self._connection, row, self._overseer)
                logger.info("detecting", extra={"worker": self._worker, "shard": number, "batch": row.batch})
                return

    def _give_up(self, number: int) -> None:
        if shard := self.held.pop(number, None):
            shard.save()
        shards.release(self._connection, self._worker, number)
        logger.info("gave up a shard", extra={"worker": self._worker, "shard": number})
