"""A run over the stored events, of rules that need not be in the database, against today's zones and lookups."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.engine import Mark, Match, View, Zones
from cepdb.engine.model.moment import Step
from cepdb.engine.model.values import FOREVER, Key, to_micros
from cepdb.engine.repair.stores import EVERY_KEY
from cepdb.errors import CepdbError
from cepdb.explaining.uncopied import uncopied_columns
from cepdb.net import build
from cepdb.offline.runner import Runner
from cepdb.store.connection import Connection
from cepdb.store.detection import definitions
from cepdb.store.public import past


class Rerun(Runner):
    """What rules decide from `since` to `until`."""

    def __init__(
        self,
        connection: Connection,
        rules: Sequence[Rule],
        since: int | None,
        until: int | None,
        trace: Callable[[Step], None] | None = None,
    ) -> None:
        self.space, limits = definitions.settings(connection)
        extent = past.extent(connection)
        self.clock = -FOREVER if extent.now is None else extent.now
        if until is not None:  # Past the present, every absence would hold and every GAP run out.
            self.clock = min(until, max(self.clock, to_micros(datetime.now(UTC))))
        self._since, start, views = -FOREVER, extent.earliest, {}
        if since is not None:
            views = dict.fromkeys(_bounded(rules), View("period", Mark(extent.last_id), since))
            self._since = since
            start = since if start is None or len(views) == len(rules) else min(start, since)
        super().__init__(rules, Zones(self.space, past.zones(connection, self.space)), limits, trace, views)
        past.fill_lookups(connection, self.engine.zones, dict(uncopied_columns(connection, self.engine.zones)))
        self._past = past.Past(connection, self.space, start, None)

    def decided(self, keys: frozenset[Key] | None = None, start: int = -FOREVER) -> Iterator[list[Match]]:
        """The listed matches in the order they are decided. With `keys`, only those of these keys are sure.

        The events before `start` are left out, whatever the rules need.
        """
        periods = {key: [(start, self.clock + 1)] for key in keys or [EVERY_KEY]}
        for matches in self.run(self._past.events(self.engine.keyed_by, periods), self._past.earliest, self.clock):
            yield [match for match in matches if match.ended >= self._since]


def _bounded(rules: Sequence[Rule]) -> list[str]:
    """The names of the rules that can start in the middle of the events.

    Any other has a fence, PREV, OVER, AMONG, EPISODE or PATTERN, or uses or feeds a rule that has. Started in the
    middle, it would cut an episode short, and take a track's first report for an entry.
    """
    names = {canonical_name(rule.name) for rule in rules}
    unbounded = {canonical_name(rule.name) for rule in rules if _follows_keys(rule)}
    links = [{canonical_name(rule.name), *needs(rule).types & names} for rule in rules]
    while reached := [link for link in links if link & unbounded and link - unbounded]:
        unbounded.update(*reached)
    return [rule.name for rule in rules if canonical_name(rule.name) not in unbounded]


def _follows_keys(rule: Rule) -> bool:
    kinds = {node.kind for node in build(rule).transitions.values()}
    return not kinds.isdisjoint(("track", "precede", "recall", "keep", "episode", "recognize"))


def period(connection: Connection, start: datetime | None, end: datetime | None) -> tuple[int | None, int | None]:
    since, until = (None if time is None else past.instant(connection, time) for time in (start, end))
    if since is not None and until is not None and since > until:
        raise CepdbError(f"the period ends ({end}) before it starts ({start})")
    return since, until
