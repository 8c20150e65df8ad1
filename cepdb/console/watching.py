"""Endpoints for watching: health, the map, the timeline, and lists of matches."""

from dataclasses import replace
from typing import Annotated

from msgspec import Meta

from cepdb import CepdbError, Client
from cepdb.client.browse import ALL, Edge, Selection, compiled
from cepdb.console.clusters import clustered
from cepdb.store.public.overview_records import Box, MatchRow

_Size = Annotated[float, Meta(ge=1e-12, le=1e12)]

_PAGE = 30
_MOST_ZONES = 1000
_MOST_BARS = 2000


def health(client: Client) -> object:
    return {
        "status": client.status(),
        "shards": client.browse.shards(),
        "plane": client.browse.settings()["space"] == "plane",
        "may_write": client.browse.may_write(),
        "has_events": client.browse.has_events(),
        "failing_calls": client.browse.failing_calls(),
    }


def rule_order(client: Client) -> object:
    return client.browse.rule_order()


def troubled_rules(client: Client) -> object:
    return [rule for rule in client.browse.rules() if rule.status == "failed" or rule.warnings]


def rules(client: Client, chosen: Selection = ALL) -> object:
    stored = client.rules()
    return {
        "rules": [{"name": rule.name, "status": rule.status, "error": rule.error} for rule in stored],
        "counts": client.browse.match_counts(chosen),
        "gathers": any((rule := compiled(each.source, each.name)) and rule.episode for each in stored),
    }


def extent(client: Client) -> object:
    return client.browse.extent()


def zones(client: Client, box: Box, pixel: _Size) -> object:
    found = client.browse.zones(box, pixel / 2, _MOST_ZONES + 1)
    return {"zones": found[:_MOST_ZONES], "more": len(found) > _MOST_ZONES}


def clusters(client: Client, width: _Size, height: _Size, chosen: Selection = ALL) -> object:
    return clustered(client.browse.cells(chosen, width, height), width, height)


def timeline(client: Client, seconds: Annotated[float, Meta(ge=1, le=1e10)], chosen: Selection = ALL) -> object:
    since, until = chosen.since, chosen.until
    if not since or not until or until.timestamp() - since.timestamp() > _MOST_BARS * seconds:
        raise CepdbError(f"a timeline needs since and until, at most {_MOST_BARS} bars apart")
    return client.browse.bars(chosen, seconds)


def matches(client: Client, chosen: Selection = ALL, before: int | None = None) -> object:
    """The last detected first."""
    found = client.browse.matches(chosen, before, _PAGE + 1)
    return {"matches": _rows(found), "more": len(found) > _PAGE}


def latest(client: Client, chosen: Selection = ALL, before: Edge | None = None) -> object:
    """The last to end first. `older` and `newer` are the `before` of the pages beside it; the first has none."""
    found = client.browse.latest(chosen, before, _PAGE + 1)
    newer = client.browse.earliest(chosen, before, _PAGE + 1) if before else []
    return {
        "matches": _rows(found),
        "older": _edge(found[-2]) if found[_PAGE:] else None,
        "newer": _edge(newer[-1]) if newer[_PAGE:] else None,
    }


def _rows(found: list[MatchRow]) -> list[MatchRow]:
    return [replace(row, geom=None, event_ids=[]) for row in found[:_PAGE]]


def _edge(row: MatchRow) -> Edge:
    return row.ended_at, row.id
