"""Which attributes there are, and SQL that tests for their values."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from cepdb.store.link import Link
from cepdb.store.public.overview_records import Attribute
from cepdb.store.public.reading import Reads, newest_events, read
from cepdb.store.public.values import as_json, as_text

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_TRUTHS = {"true": True, "false": False}


class Tests(NamedTuple):
    """For each attribute a test of the column `attrs`, and the parameters of them all."""

    each: list[str]
    parameters: dict[str, list[str]]


_SAMPLED = 1000
"""A sample has so many of the newest rows, and as many that are spread over the rest."""


def _spread(first: str, last: str) -> str:
    return f"ARRAY(SELECT generate_series({first}, {last}, ({last} - {first}) / {_SAMPLED} + 1))"


def _events(link: Link) -> str:
    return f"""
        SELECT type, attrs FROM ({newest_events(link, _SAMPLED)}) newest
        UNION ALL SELECT type, attrs
        FROM (SELECT {_spread("lowest", "highest")} FROM cepdb._id_bounds OFFSET 0) spread (ids),
             cepdb._events_by_id(ids)"""


_FIRST, _LAST = (f"(SELECT id FROM cepdb.composite_events ORDER BY id {way} LIMIT 1)" for way in ("ASC", "DESC"))
_MATCHES = f"""
    (SELECT rule AS type, attrs FROM cepdb.composite_events ORDER BY id DESC LIMIT {_SAMPLED})
    UNION ALL (SELECT rule, attrs FROM cepdb.composite_events WHERE id = ANY({_spread(_FIRST, _LAST)}))"""


class AttributeReads(Reads):
    def attributes(self, of_matches: bool = False) -> list[Attribute]:
        """Each type with each of its attributes, in a sample of 2,000 events. Or each rule, in as many matches."""
        statement = f"""
            SELECT DISTINCT type, name FROM ({_MATCHES if of_matches else _events(self._link)}) sample
            LEFT JOIN LATERAL jsonb_object_keys(attrs) name ON true ORDER BY 1, 2 LIMIT 2000
        """
        return read(self._link, Attribute, statement)

    def values(self, attribute: str, limit: int = 1000) -> list[str]:
        """What an attribute holds in those two samples."""
        statement = f"""
            SELECT DISTINCT attrs ->> CAST(%(name)s AS text) FROM ({_events(self._link)} UNION ALL {_MATCHES}) sample
            WHERE length(attrs ->> CAST(%(name)s AS text)) BETWEEN 1 AND 200 ORDER BY 1 LIMIT %(n)s
        """
        return [value for (value,) in self._link.send(statement, {"name": as_text(attribute), "n": str(limit)}).rows]

    def respelled(self, attribute: str, value: str) -> str:
        """The value in another case, if those two samples have it only so."""
        statement = f"""
            SELECT value FROM ({_events(self._link)} UNION ALL {_MATCHES}) sample, jsonb_each_text(attrs)
            WHERE lower(key) = lower(%(name)s) AND lower(value) = lower(%(value)s)
            ORDER BY value <> %(value)s, value LIMIT 1
        """
        rows = self._link.send(statement, {"name": as_text(attribute), "value": as_text(value)}).rows
        return str(rows[0][0]) if rows else value


def tests(link: Link, wanted: Mapping[str, object] | None) -> Tests:
    """A name may be in any case and lead into JSON, as in a rule. Text also finds the number or truth it spells."""
    if not wanted:
        return Tests([], {})
    reads = AttributeReads(link)
    known = {row.name for of_matches in (False, True) for row in reads.attributes(of_matches) if row.name}
    parameters = {
        f"attribute_{number}": [
            as_json(reduce(lambda inner, step: {step: inner}, reversed(path), value))
            for path in _paths(name, known)
            for value in _meanings(spelling(given))
        ]
        for number, (name, given) in enumerate(wanted.items())
    }
    return Tests([f"attrs @> ANY(CAST(%({name})s AS jsonb[]))" for name in parameters], parameters)


def spelling(value: object) -> str:
    """A value as it is typed into a filter."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _paths(name: str, known: set[str]) -> set[tuple[str, ...]]:
    return {
        (spelled, *rest)
        for first, *rest in ([name], name.split("."))
        for spelled in {first, *(other for other in known if other.casefold() == first.casefold())}
    }


def _meanings(text: str) -> list[object]:
    if _NUMBER.fullmatch(text):
        return [text, Decimal(text)]
    return [text, _TRUTHS[text]] if text in _TRUTHS else [text]
