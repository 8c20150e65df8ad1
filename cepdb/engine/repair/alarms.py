"""Turning missing and wrong reports into changes. Where one of each is the same alarm, the stored one is revised."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from cepdb.engine.model.alarms import kind_and_since, made_of, zones_of
from cepdb.engine.model.match import Match
from cepdb.engine.model.values import FOREVER
from cepdb.engine.repair.identity import New, Old, pairs
from cepdb.engine.repair.spans import Spans
from cepdb.engine.repair.stores import Cause, Ledger, Recorded


class Missed(NamedTuple):
    match: Match
    span: New | None
    """Its stay or its episode."""


class Wrong(NamedTuple):
    row: Recorded
    cause: Cause


class Changes:
    def __init__(self, missed: Sequence[Missed], wrong: Collection[Wrong], spans: Spans) -> None:
        self.retracted = {row.id: cause for row, cause in wrong}
        self.revised: dict[int, tuple[Recorded, Match]] = {}
        """Each as it is stored, and as it is to be."""
        self.continued: set[str] = set()
        """The episodes of which an earlier report stays stored."""
        self._added = {id(match): match for match, _ in missed}
        self._missed, self._wrong, self._spans = missed, {row.id: row for row, _ in wrong}, spans

    @property
    def added(self) -> list[Match]:
        """In the order in which they were found."""
        return list(self._added.values())

    def pair(self, kept: Sequence[Recorded], ledger: Ledger, with_ends: Container[int]) -> None:
        """`kept` are the reports that were found again. The versions `with_ends` report each episode's end."""
        for match, span in self._missed:
            if span:
                span.reports.append(match)
        if self._wrong and self._missed:
            self._pair_reports(self._new_stays(), self._old_stays(kept))
            self._pair_reports(*self._quieted())
        self._pair_episodes([row for row in kept if row.phase == "start"], ledger, with_ends)

    def _pair_reports(self, news: Iterable[New], olds: Iterable[Old]) -> None:
        for new, old in pairs(news, olds):
            if old:
                self._revise(old.rows[0], new.reports[0], new.reports[0])

    def _revise(self, row: Recorded, found: Match, revision: Match) -> None:
        self.revised[row.id] = row, revision
        self.retracted.pop(row.id, None)
        self._added.pop(id(found), None)

    # Stays and QUIETs

    def _new_stays(self) -> list[New]:
        return [span for match, span in self._missed if span and not match.episode]

    def _old_stays(self, kept: Sequence[Recorded]) -> Iterator[Old]:
        for row in (*self._wrong.values(), *kept):
            if row.alarm and not row.episode:
                since = kind_and_since(row.alarm)[1]
                yield Old(self._spans.group(row), since, self._spans.until(row), False, [row], row.id in self._wrong)

    def _quieted(self) -> tuple[list[New], list[Old]]:
        """A stored report is on the trail only if its events still match."""
        spans = self._spans

        def span(report: Match | Recorded) -> tuple[object, int, int] | None:
            rule = spans.rules[report.version]
            quiet = spans.quiets.get(made_of(rule, report.key, report.ended, report.parts))
            group = quiet and (rule, report.key, zones_of(report.parts), quiet[0])
            return quiet and (group, report.ended, report.ended + quiet[1] + 1)

        if not spans.quiets:
            return [], []
        rows = (row for row in self._wrong.values() if row.id in self.retracted)
        news = [New(*found, reports=[match]) for match in self.added if (found := span(match))]
        return news, [Old(*found, rows=[row]) for row in rows if (found := span(row))]

    # Episodes

    def _pair_episodes(self, kept: Sequence[Recorded], ledger: Ledger, with_ends: Container[int]) -> None:
        wrong = [row for row in self._wrong.values() if row.episode]
        groups = set(map(self._spans.group, wrong))
        news = {name: new for name, new in self._spans.episodes.items() if new.reports or new.group in groups}
        if not news:
            return
        stored = ledger.of_episodes({*news, *(row.episode for row in wrong if row.episode)})
        olds = self._old_episodes({row.id: row for row in (*kept, *stored)}.values(), with_ends)
        for old in olds.values():
            if (new := news.get(old.rows[0].name or "")) and not new.own:
                new.own, old.is_free = old, False
        names = {new: name for name, new in news.items() if new.reports or new.own}
        for new, chosen in list(pairs(names, olds.values())):
            if chosen and new.own and chosen is not new.own:
                self._give_up(new, new.own, self.retracted[chosen.rows[0].id], ledger)
            self._inherit(new, names[new], chosen, olds)

    def _old_episodes(self, rows: Iterable[Recorded], with_ends: Container[int]) -> dict[str | None, Old]:
        reports = defaultdict(list)
        for row in sorted(rows, key=attrgetter("ended", "id")):
            reports[row.episode].append(row)
        olds = {}
        for text, (first, *rest) in reports.items():
            last = (first, *rest)[-1]
            if last.phase == "end":
                until = max(last.ended, first.started + 1)
            else:
                is_open = first.version in with_ends or first.name in self._spans.were_open
                until = FOREVER if is_open else self._spans.until(last)
            is_over, is_free = last.phase == "end", first.id in self._wrong
            olds[text] = Old(self._spans.group(first), first.started, until, is_over, [first, *rest], is_free)
        return olds

    def _give_up(self, new: New, own: Old, cause: Cause, ledger: Ledger) -> None:
        """It goes on as an open episode that it has merged with, so the reports that still hold move there."""
        holding = [row for row in own.rows if row.id not in self._wrong]
        self.retracted |= {row.id: cause for row in holding}
        phases = {match.phase for match in new.reports}
        new.reports += ledger.load([row.id for row in holding if row.phase not in phases])

    def _inherit(self, new: New, name: str, old: Old | None, olds: Mapping[str | None, Old]) -> None:
        text = old.rows[0].episode if old else name
        if not old and name in olds:  # Another episode has inherited this one's name.
            text = hashlib.blake2b(f"{name}{olds[name].rows[0].id}".encode(), digest_size=12).hexdigest()
        for match in new.reports:
            named = replace(match, episode=text, found_as=None if text == name else name)
            if row := next((row for row in old.rows if self._gives_way(row, match, name)), None) if old else None:
                self._revise(row, match, named)
            else:
                self._added[id(match)] = named
        if old and text and any(row.id not in self.retracted for row in old.rows):
            self.continued.add(text)

    def _gives_way(self, row: Recorded, match: Match, name: str) -> bool:
        """An episode has one report of each phase, so a stored one is wrong even if no replay has got to it yet.

        But two versions of a rule may each have ended it.
        """
        is_same = row.id in self._wrong or row.version == match.version or row.name != name
        return row.phase == match.phase and is_same and row.id not in self.revised
