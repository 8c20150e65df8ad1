"""Endpoints for episodes: those of a period, those that are open now, and what became of one."""

from dataclasses import dataclass, replace
from datetime import datetime
from math import dist
from typing import Any

from shapely.geometry.base import BaseGeometry

from cepdb import Client
from cepdb.client.browse import ALL, Selection, compiled
from cepdb.store.public.overview_records import MatchRow
from cepdb.store.public.records import Episode

_MOST_EPISODES = 200
_MOST_ZONES = 30
_FINEST_DETAIL = 1 / 2000
"""As a share of a shape's size."""


@dataclass(frozen=True)
class Span:
    """An episode, taken from its END report, or else from the view of open episodes, or else from its START."""

    episode: str | None
    rule: str
    phase: str | None
    id: int | None
    """Of the report, unless it is open."""
    start: datetime
    end: datetime
    zone: str | None
    attrs: dict[str, Any]
    geom: BaseGeometry | None


def episodes(client: Client, chosen: Selection = ALL) -> object:
    """Those that reach into the period. An open one is no match, so it is neither retracted nor acknowledged."""
    # An episode may have two reports.
    reports = client.browse.reports(chosen, 2 * _MOST_EPISODES + 1)
    is_of_all = not chosen.retracted and chosen.acknowledged is None
    unended = client.browse.open_episodes(chosen, _MOST_EPISODES + 1) if is_of_all else []
    # The view of open episodes lags, so it may still list one that has ended.
    best = {row.episode: _reported(row) for row in reports if row.phase == "start"}
    best |= {row.episode: _open(row) for row in unended}
    best |= {row.episode: _reported(row) for row in reports if row.phase == "end"}
    spans = sorted(best.values(), key=lambda span: (span.phase == "open", span.end), reverse=True)
    return _page(spans)


def now(client: Client, chosen: Selection = ALL) -> object:
    found = client.browse.open_episodes(chosen, _MOST_EPISODES + 1)
    zones = client.browse.occupancy(replace(chosen, rule=None, zone=None), _MOST_ZONES)
    rules = [(stored.name, compiled(stored.source, stored.name)) for stored in client.rules()]
    gathering = [name for name, rule in rules if rule and rule.episode and not rule.hidden]
    return _page(list(map(_open, found))) | {"zones": zones, "rules": gathering}


def episode(client: Client, id: int) -> object:
    """The reports of a match's episode, and how it stands if it is still open."""
    found = client.browse.matches(Selection(id=id)) or client.browse.matches(Selection(id=id, retracted=True))
    if not found or not found[0].episode:
        return []
    same = Selection(rule=found[0].rule, episode=found[0].episode, since=found[0].started_at)
    spans = sorted(map(_reported, client.browse.reports(same, 2)), key=lambda span: span.phase == "end")
    has_ended = any(span.phase == "end" for span in spans)
    return spans if has_ended else [*spans, *map(_open, client.browse.open_episodes(same, 1))]


def _page(spans: list[Span]) -> dict[str, object]:
    shown = [replace(span, geom=span.geom and _coarse(span.geom)) for span in spans[:_MOST_EPISODES]]
    return {"episodes": shown, "more": len(spans) > _MOST_EPISODES}


def _reported(row: MatchRow) -> Span:
    return Span(row.episode, row.rule, row.phase, row.id, row.started_at, row.ended_at, row.zone, row.attrs, row.geom)


def _open(row: Episode) -> Span:
    return Span(row.episode, row.rule, "open", None, row.started_at, row.last_at, row.zone, row.attrs, row.geom)


def _coarse(geom: BaseGeometry) -> BaseGeometry:
    """A step across the antimeridian makes a shape seem as wide as the world, so its height bounds the loss too."""
    west, south, east, north = geom.bounds
    return geom.simplify(_FINEST_DETAIL * dist((0, 0), (east - west if east - west < 180 else 0, north - south)))
