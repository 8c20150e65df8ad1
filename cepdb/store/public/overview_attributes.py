"""Which attributes there are, and SQL that tests for their values."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from cepdb.store.link import Link
from cepdb.store.public.overview_records import Attribute
from cepdb.store.public.reading import Reads, read
from cepdb.store.public.values import as_json, as_text

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_TRUTHS = {"true": True, "false": False}


class Tests(NamedTuple):
    """For each attribute a test of the column `attrs`, and the parameters of them all."""

    each: list[str]
    parameters: dict[str, list[str]]


def _sample(view: str, column: str) -> str:
    """The newest thousand rows, and a thousand that are spread over the rest."""
    first, last = (f"(SELECT id FROM cepdb.{view} ORDER BY id {way} LIMIT 1)" for way in ("ASC", "DESC"))
    spread = f"ARRAY(SELECT generate_series({first}, {last}, ({last} - {first}) / 1000 + 1))"
    return f"""
        (SELECT {column} AS type, attrs FROM cepdb.{view} ORDER BY id DESC LIMIT 1000)
        UNION ALL (SELECT {column}, attrs FROM cepdb.{view} WHERE id = ANY({spread}))"""


_EVENTS, _MATCHES = _sample("events", "type"), _sample("composite_events", "rule")


class AttributeReads(Reads):
    def attributes(self, of_matches: bool = False) -> list[Attribute]:
        """Each type with each of its attributes, in a sample of 2,000 events. Or each rule, in as many matches."""
        statement = f"""
            SELECT DISTINCT type, name FROM ({_MATCHES if of_matches else _EVENTS}) sample
            LEFT JOIN LATERAL jsonb_object_keys(attrs) name ON true ORDER BY 1, 2 LIMIT 2000
        """
        return read(self._link, Attribute, statement)

    def values(self, attribute: str, limit: int = 1000) -> list[str]:
        """What an attribute holds in those two samples."""
        statement = f"""
            SELECT DISTINCT attrs ->> CAST(%(name)s AS text) FROM ({_EVENTS} UNION ALL {_MATCHES}) sample
            WHERE length(attrs ->> CAST(%(name)s AS text)) BETWEEN 1 AND 200 ORDER BY 1 LIMIT %(n)s
        """
        return [value for (value,) in self._link.send(statement, {"name": as_text(attribute), "n": str(limit)}).rows]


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
