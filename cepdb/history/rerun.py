"""A replay of rules that need not be in the database, against today's zones."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from cepdb.cdl import Rule
from cepdb.engine import Engine, Mark, Match, Version, View, Zones
from cepdb.engine.model.moment import Step
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import EVERYTHING
from cepdb.engine.past import EVERY_KEY
from cepdb.engine.repair.replay import Replay
from cepdb.engine.repair.stretches import Task
from cepdb.errors import CepdbError
from cepdb.net import Net, build
from cepdb.store.connection import Connection
from cepdb.store.detection import definitions
from cepdb.store.public import past


class Rerun:
    """Rules over the events from `since` to `until`. A rule's position is the id of its version."""

    def __init__(self, connection: Connection, rules: Sequence[Rule], since: int | None, until: int | None) -> None:
        self.rules = rules
        self.space, limits = definitions.settings(connection)
        extent = past.extent(connection)
        view = EVERYTHING if since is None else View("", Mark(extent.last_id), since)
        nets = [build(rule) for rule in rules]
        self.versions = [Version(number, net.final().id, view) for number, net in enumerate(nets)]
        zones = Zones(self.space, past.zones(connection, self.space))
        self.engine = Engine(Net.union(nets), self.versions, zones, limits)
        """After `run` has begun, the engine that holds the tokens."""
        past.fill_lookups(connection, zones)
        self.clock = next(time for time in (until, extent.now, -FOREVER) if time is not None)
        self._start = -FOREVER if since is None else since
        earliest = extent.earliest if since is None else since
        self._history = past.Past(connection, self.space, earliest, None, self._refuse_runaways)

    def run(
        self, keys: frozenset[Key] | None = None, trace: Callable[[Step], None] | None = None
    ) -> Iterator[list[Match]]:
        """The listed matches in the order they are decided: at least those of `keys`."""
        some = keys if keys and all(family.kin.splits for family in self.engine.families) else [EVERY_KEY]
        tasks = [Task(key, [self._start], first=self._start, last=self.clock) for key in some]
        replay = Replay(self.engine, None, self.versions, tasks, self._history, trace)
        self.engine = replay.engine
        for _, matches in replay.run(self.clock):
            self._refuse_runaways()
            yield [match for match in matches if match.listed]
        self._refuse_runaways()

    def _refuse_runaways(self) -> None:
        for version, reason in self.engine.stopped.items():
            raise CepdbError(f'rule "{self.rules[version].name}" {reason}')


def period(connection: Connection, start: datetime | None, end: datetime | None) -> tuple[int | None, int | None]:
    since, until = (None if time is None else past.instant(connection, time) for time in (start, end))
    if since is not None and until is not None and since > until:
        raise CepdbError(f"the period ends ({end}) before it starts ({start})")
    return since, until
