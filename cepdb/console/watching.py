"""Endpoints for watching: health, the map, the timeline, and lists of matches."""

from dataclasses import replace
from typing import Annotated

from msgspec import Meta, Struct

from cepdb import CepdbError, Client
from cepdb.client.browse import Edge, compiled
from cepdb.console.clusters import clustered
from cepdb.console.wire import Among, Nothing
from cepdb.store.public.overview_records import Box, MatchRow

_Size = Annotated[float, Meta(ge=1e-12, le=1e12)]

_PAGE = 30
_MOST_ZONES = 1000
_MOST_BARS = 2000


class ZonesIn(Struct):
    box: Box
    pixel: _Size


class Grid(Among):
    width: _Size
    height: _Size


class Spans(Among):
    seconds: Annotated[float, Meta(ge=1, le=1e10)]


class Page(Among):
    before: int | None = None


class PageInTime(Among):
    before: Edge | None = None


def health(client: Client, ask: Nothing) -> object:
    return {
        "status": client.status(),
        "shards": client.browse.shards(),
        "plane": client.browse.settings()["space"] == "plane",
        "may_write": client.browse.may_write(),
        "has_events": client.browse.has_events(),
        "failing_calls": client.browse.failing_calls(),
    }


def rule_order(client: Client, ask: Nothing) -> object:
    return client.browse.rule_order()


def troubled_rules(client: Client, ask: Nothing) -> object:
    return [rule for rule in client.browse.rules() if rule.status == "failed" or rule.warnings]


def rules(client: Client, ask: Among) -> object:
    stored = client.rules()
    return {
        "rules": [{"name": rule.name, "status": rule.status, "error": rule.error} for rule in stored],
        "counts": client.browse.match_counts(ask.chosen),
        "gathers": any((rule := compiled(each.source, each.name)) and rule.episode for each in stored),
    }


def extent(client: Client, ask: Nothing) -> object:
    return client.browse.extent()


def zones(client: Client, ask: ZonesIn) -> object:
    found = client.browse.zones(ask.box, ask.pixel / 2, _MOST_ZONES + 1)
    return {"zones": found[:_MOST_ZONES], "more": len(found) > _MOST_ZONES}


def clusters(client: Client, ask: Grid) -> object:
    return clustered(client.browse.cells(ask.chosen, ask.width, ask.height), ask.width, ask.height)


def timeline(client: Client, ask: Spans) -> object:
    since, until = ask.chosen.since, ask.chosen.until
    if not since or not until or until.timestamp() - since.timestamp() > _MOST_BARS * ask.seconds:
        raise CepdbError(f"a timeline needs since and until, at most {_MOST_BARS} bars apart")
    return client.browse.bars(ask.chosen, ask.seconds)


def matches(client: Client, ask: Page) -> object:
    """The last detected first."""
    found = client.browse.matches(ask.chosen, ask.before, _PAGE + 1)
    return {"matches": _rows(found), "more": len(found) > _PAGE}


def latest(client: Client, ask: PageInTime) -> object:
    """The last to end first. `older` and `newer` are the `before` of the pages beside it; the first has none."""
    found = client.browse.latest(ask.chosen, ask.before, _PAGE + 1)
    newer = client.browse.earliest(ask.chosen, ask.before, _PAGE + 1) if ask.before else []
    return {
        "matches": _rows(found),
        "older": _edge(found[-2]) if found[_PAGE:] else None,
        "newer": _edge(newer[-1]) if newer[_PAGE:] else None,
    }


def _rows(found: list[MatchRow]) -> list[MatchRow]:
    return [replace(row, geom=None, event_ids=[]) for row in found[:_PAGE]]


def _edge(row: MatchRow) -> Edge:
    return row.ended_at, row.id
