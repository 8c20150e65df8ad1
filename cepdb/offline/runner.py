"""Rules over events that come in order of time, with no worker and nothing stored.

`cepdb.detect`, `cepdb detect`, `cepdb test`, `backtest` and `why` all run their rules here.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from cepdb.cdl import Rule
from cepdb.engine import Engine, Events, Limits, Match, Version, View, Zones
from cepdb.engine.model.moment import Step
from cepdb.engine.model.versions import EVERYTHING
from cepdb.errors import CepdbError
from cepdb.net import Net, build


class Runner:
    """One run. The id of a rule's version is its position in `rules`.

    `zones` keeps only the lookups that the rules read, so their rows are added once the runner is made.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        zones: Zones,
        limits: Limits = Limits(),  # noqa: B008
        trace: Callable[[Step], None] | None = None,
        views: Mapping[str, View] = {},
    ) -> None:
        """`views` has the rules that see only some of the events, by name."""
        self.rules = rules
        nets = [build(rule) for rule in rules]
        self.versions = [
            Version(number, net.final().id, views.get(rules[number].name, EVERYTHING))
            for number, net in enumerate(nets)
        ]
        self.engine = Engine(Net.union(nets), self.versions, zones, limits, trace=trace)

    def run(self, pieces: Iterable[Events], start: int | None, clock: int | None) -> Iterator[list[Match]]:
        """The listed matches, in the order they are decided. Silences count from `start`, and time ends at `clock`."""
        self.engine.begin(start)
        for events in pieces:
            yield from self._listed(self.engine.feed(events))
        if clock is not None:
            yield from self._listed(self.engine.advance(clock))

    def _listed(self, found: Iterable[list[Match]]) -> Iterator[list[Match]]:
        for matches in found:
            self._refuse_runaways()
            yield [match for match in matches if match.listed]
        self._refuse_runaways()

    def _refuse_runaways(self) -> None:
        """A worker stops such a rule and goes on. Here its missing matches would pass for a result."""
        for version, reason in self.engine.stopped.items():
            raise CepdbError(f'rule "{self.rules[version].name}" {reason}')
