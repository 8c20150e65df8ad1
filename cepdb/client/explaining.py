"""The client's methods that explain rules and try them on stored events. They change nothing.

Each imports the engine when it is called, so that a program which only emits never loads it.
"""

from __future__ import annotations

import warnings
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING

from cepdb.cdl import Rule, canonical_name, compile_file, compile_rule
from cepdb.errors import CepdbError
from cepdb.explaining.rulebook import Rulebook
from cepdb.store.link import Link

if TYPE_CHECKING:
    from cepdb.explaining.why import WhyStep
    from cepdb.explanation import Explanation
    from cepdb.store.public.records import Match


class Explaining:
    _link: Link
    _dsn: str | None

    def explain(self, rule: str | None = None, *, cdl: str | None = None, analyze: bool = False) -> Explanation:
        """Explain a rule of the database, or the text `cdl` as if it were defined, under the name `rule` if given.

        With `analyze`, a rule of the database also gets the counts of its events, tests and matches.
        """
        from cepdb.explanation import explain

        book = Rulebook(self._link)
        if cdl is not None:
            written = self._compile(cdl, rule)
            return explain(written[-1:], [*book.all_running(), *written])[0]
        if rule is None:
            raise CepdbError("explain needs a rule's name, or its text as cdl")
        found = explain([book.rule(rule)], book.all_running())[0]
        if not analyze:
            return found
        from cepdb.store.public import counts

        sentences = [counted.sentence() for counted in counts.by_rule(self._link).get(canonical_name(rule), ())]
        nothing = "Nothing has been counted for this version yet. Events read again for since or a repair do not count."
        return replace(found, counts=sentences or [nothing])

    def why(
        self, rule: str, key: object = None, start: datetime | None = None, end: datetime | None = None
    ) -> list[WhyStep]:
        """What a rule does with the stored events of one key, in order of time.

        A key of several attributes is a list in the order of PER, or a mapping.
        """
        from cepdb.explaining.why import why

        return why(self._dsn or self._link.dsn(), rule, key, start, end)

    def backtest(
        self,
        cdl: str,
        start: datetime | None = None,
        end: datetime | None = None,
        limit: int | None = None,
        open_episodes: bool = False,
    ) -> Generator[Match]:
        """Yield what the rules in `cdl` find among the committed events from `start` to `end`, both included.

        With `open_episodes`, those that have not ended come last, with the phase `open`.
        """
        from cepdb.explaining.backtest import backtest, unread_rows

        if limit is not None and limit < 0:
            raise CepdbError(f"limit must be 0 or more, not {limit}")
        rules = self._compile(cdl)
        for sentence in dict.fromkeys(chain.from_iterable(unread_rows(self._link, rules).values())):
            warnings.warn(sentence, stacklevel=2)
        return _first(backtest(self._dsn or self._link.dsn(), rules, start, end, open_episodes), limit)

    def _compile(self, cdl: str, name: str | None = None) -> list[Rule]:
        from cepdb.store.public.past import timezone

        zone = timezone(self._link)
        rules = [compile_rule(cdl, name, zone)] if name else compile_file(cdl, "rule", zone)
        return rules or [compile_rule(cdl, "rule", zone)]  # Which says that there is no rule.


def _first(matches: Generator[Match], limit: int | None) -> Generator[Match]:
    with closing(matches):
        yield from islice(matches, limit)
