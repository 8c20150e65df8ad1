"""Endpoints for watching: health, the map, the timeline, and matches with their calls."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Annotated, Any

from msgspec import Meta, Struct

from cepdb import CepdbError, Client
from cepdb.client.browse import Selection
from cepdb.console.clusters import clustered

_Size = Annotated[float, Meta(ge=1e-12, le=1e12)]
_Box = tuple[float, float, float, float]

_PAGE = 30
_MOST_ZONES = 1000
_MOST_BARS = 2000
_GAP = 20
"""A pause this many times a track's usual interval is a gap in the record, not a straight run."""


class Nothing(Struct):
    pass


class ById(Struct):
    id: int


class Note(ById):
    text: str


class ZonesIn(Struct):
    box: _Box
    pixel: _Size


class Period(Struct):
    since: datetime | None = None
    until: datetime | None = None


class Grid(Struct):
    chosen: Selection
    width: _Size
    height: _Size


class Spans(Struct):
    chosen: Selection
    seconds: Annotated[float, Meta(ge=1, le=1e10)]


class Page(Struct):
    chosen: Selection
    before: int | None = None


def health(client: Client, ask: Nothing) -> object:
    return {
        "status": client.status(),
        "shards": client.browse.shards(),
        "plane": client.browse.settings()["space"] == "plane",
        "may_write": client.browse.may_write(),
        "has_events": client.browse.has_events(),
    }


def rule_names(client: Client, ask: Nothing) -> object:
    return [rule.name for rule in client.rules()]


def rules(client: Client, ask: Nothing) -> object:
    listed = [{"name": rule.name, "status": rule.status, "error": rule.error} for rule in client.rules()]
    return {"rules": listed, "counts": client.browse.match_counts()}


def extent(client: Client, ask: Nothing) -> object:
    return client.browse.extent()


def zones(client: Client, ask: ZonesIn) -> object:
    found = client.browse.zones(ask.box, ask.pixel / 2, _MOST_ZONES + 1)
    return {"zones": found[:_MOST_ZONES], "more": len(found) > _MOST_ZONES}


def tracks(client: Client, ask: Period) -> object:
    """Runs of positions, oldest first. An event of no track is a run by itself."""
    by_track = defaultdict(list)
    for number, position in enumerate(client.browse.positions(ask.since, ask.until)):
        by_track[position.track or number].append(position)
    runs: list[dict[str, Any]] = []
    for track in by_track.values():
        usual = median([b.seconds - a.seconds for a, b in pairwise(track) if b.seconds > a.seconds] or [0])
        for number, position in enumerate(track):
            if number == 0 or position.seconds - track[number - 1].seconds > usual * _GAP:
                runs.append({"type": position.type, "track": position.track, "line": []})
            runs[-1]["line"].append((round(position.x, 6), round(position.y, 6)))
    return runs


def clusters(client: Client, ask: Grid) -> object:
    return clustered(client.browse.cells(ask.chosen, ask.width, ask.height), ask.width, ask.height)


def timeline(client: Client, ask: Spans) -> object:
    since, until = ask.chosen.since, ask.chosen.until
    if not since or not until or until.timestamp() - since.timestamp() > _MOST_BARS * ask.seconds:
        raise CepdbError(f"a timeline needs since and until, at most {_MOST_BARS} bars apart")
    return client.browse.bars(ask.chosen, ask.seconds)


def matches(client: Client, ask: Page) -> object:
    found = client.browse.matches(ask.chosen, ask.before, _PAGE + 1)
    return {"matches": [replace(row, geom=None, event_ids=[]) for row in found[:_PAGE]], "more": len(found) > _PAGE}


def match(client: Client, ask: ById) -> object:
    return client.browse.match(ask.id)


def failed_calls(client: Client, ask: Nothing) -> object:
    return client.browse.failed_calls()


def acknowledge(client: Client, ask: ById) -> None:
    client.acknowledge(ask.id)


def note(client: Client, ask: Note) -> None:
    client.browse.set_note(ask.id, ask.text)


def retry(client: Client, ask: ById) -> None:
    client.retry_call(ask.id)
