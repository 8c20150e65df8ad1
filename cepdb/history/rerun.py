"""A replay of rules that need not be in the database, against today's zones."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from cepdb.cdl import Rule
from cepdb.engine import Engine, Mark, Match, Version, View, Zones, families
from cepdb.engine.firing import Step
from cepdb.engine.replay import Job, Replay
from cepdb.engine.values import FOREVER, Key
from cepdb.engine.versions import EVERYTHING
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
        self.versions = [Version(number, net.report().id, view) for number, net in enumerate(nets)]
        zones = Zones(self.space, past.zones(connection, self.space))
        self.engine = Engine(Net.union(nets), self.versions, zones, limits)
        """After `run` has begun, the engine that holds the tokens."""
        self.clock = next(time for time in (until, extent.now, -FOREVER) if time is not None)
        self._start = -FOREVER if since is None else since
        earliest = extent.earliest if since is None else since
        self._history = past.Past(connection, self.space, earliest, None, self._refuse_runaways)

    def run(
        self, keys: frozenset[Key] | None = None, trace: Callable[[Step], None] | None = None
    ) -> Iterator[list[Match]]:
        """The listed matches in the order they are decided: at least those of `keys`."""
        keys = keys if all(map(families.splits, self.engine.families)) else None
        replay = Replay(self.engine, Job(self.versions, self._start, keys, oldest=self._start), self._history, trace)
        self.engine = replay.engine
        replay.warm_up()  # Nothing before the start is seen, so no track is left in doubt.
        for matches in replay.run(self.clock, self.clock + 1):
            self._refuse_runaways()
            yield [match for match in matches if match.listed]
        self._refuse_runaways()

    def _refuse_runaways(self) -> None:
        for version, reason in self.engine.firing.stopped.items():
            raise CepdbError(f'rule "{self.rules[version].name}" {reason}')


def period(connection: Connection, start: datetime | None, end: datetime | None) -> tuple[int | None, int | None]:
    since, until = (None if time is None else past.instant(connection, time) for time in (start, end))
    if since is not None and until is not None and since > until:
        raise CepdbError(f"the period ends ({end}) before it starts ({start})")
    return since, until
