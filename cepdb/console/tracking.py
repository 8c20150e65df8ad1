"""Endpoints for following one ship or case: the attributes to find it by, tracks, its story and its bad reports."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import islice, pairwise, product
from statistics import median
from typing import Any

from cepdb import CepdbError, Client
from cepdb.cdl import canonical_name
from cepdb.client.browse import ALL, Selection, compiled
from cepdb.store.public.overview_records import Position

_GAP = 20
"""A pause this many times a track's usual interval is a gap in the record, not a straight run."""
_LISTED_EVENTS = 30
_MOST_SPANS = 1000
_MOST_TRIED = 4
"""Other spellings of a story that has no events. Each is a search through all events."""


def attributes(client: Client) -> object:
    return {"events": client.browse.attributes(), "matches": client.browse.attributes(of_matches=True)}


def values(client: Client, name: str) -> object:
    return client.browse.values(name)


def respelled(client: Client, attrs: dict[str, str]) -> dict[str, str]:
    return {name: client.browse.respelled(name, value) for name, value in attrs.items()}


def tracks(
    client: Client, since: datetime | None = None, until: datetime | None = None, attrs: dict[str, str] | None = None
) -> object:
    return _runs(client, client.browse.positions(since, until, attrs=attrs))


def story(client: Client, chosen: Selection = ALL) -> object:
    """The times of its events by type, its runs, its latest events, and the span of each of its matches."""
    if not chosen.attrs:
        raise CepdbError("a story needs an attribute and its value")
    moments = client.browse.story(chosen, latest=_LISTED_EVENTS)
    types: dict[str, dict[str, Any]] = {}
    for moment in moments:
        types.setdefault(moment.type, {"type": moment.type, "total": moment.total, "seconds": []})
        types[moment.type]["seconds"].append(moment.seconds)
    found = client.browse.latest(chosen, limit=_MOST_SPANS + 1)
    return {
        "types": list(types.values()),
        # These events are of one key, so they make a track even if no rule has a PER.
        "runs": _runs(client, [replace(m, track=m.track or m.type) for m in moments]),
        "events": client.browse.events([moment.id for moment in moments[-_LISTED_EVENTS:]]),
        "spans": [
            {"id": m.id, "rule": m.rule, "start": m.started_at, "end": m.ended_at, "phase": m.phase}
            for m in found[:_MOST_SPANS]
        ],
        "more": len(found) > _MOST_SPANS,
        "instead": None if moments else _as_events_have_it(client, chosen, dict(chosen.attrs)),
        "may_withdraw": client.browse.may_call("withdraw"),
    }


def withdraw(client: Client, id: int) -> None:
    client.withdraw(id)


def _as_events_have_it(client: Client, chosen: Selection, attrs: dict[str, str]) -> dict[str, str] | None:
    """After `RETURN p.VesselName AS ship`, matches have `ship` and no event does. The story is that of `VesselName`."""
    sources = _sources(client)
    choices = [
        dict.fromkeys((source, client.browse.respelled(source, value)) for source in [name, *sources[name.casefold()]])
        for name, value in attrs.items()
    ]
    others = (other for other in map(dict, product(*choices)) if other != attrs and len(other) == len(attrs))
    tried = islice(others, _MOST_TRIED)
    return next((other for other in tried if client.browse.story(replace(chosen, attrs=other), 1, 0)), None)


def _sources(client: Client) -> defaultdict[str, list[str]]:
    """For each name that a rule returns, the attributes of events that it is a plain copy of."""
    sources = defaultdict[str, list[str]](list)
    for rule in filter(None, (compiled(stored.source, stored.name) for stored in client.rules())):
        for name, value in rule.returns:
            is_copy = value.op == "attr" and value.args[0].op == "var" and value.args[0].value in rule.variables
            if is_copy and (path := ".".join(value.value)) not in sources[name.casefold()]:
                sources[name.casefold()].append(path)
    return sources


def _runs(client: Client, positions: Iterable[Position]) -> list[dict[str, Any]]:
    """Runs of positions, oldest first. An event of no track is a run by itself. `by` names a track's attributes."""
    by_track = defaultdict(list)
    for number, at in enumerate(positions):
        if at.x is not None and at.y is not None:
            by_track[at.track or number].append((at, (round(at.x, 6), round(at.y, 6))))
    keys = client.browse.track_keys()
    runs: list[dict[str, Any]] = []
    for track in by_track.values():
        pauses = [b.seconds - a.seconds for (a, _), (b, _) in pairwise(track)]
        usual = median([pause for pause in pauses if pause > 0] or [0])
        for number, (at, point) in enumerate(track):
            if number == 0 or pauses[number - 1] > usual * _GAP:
                runs.append({"type": at.type, "track": at.track, "by": keys.get(canonical_name(at.type)), "line": []})
            runs[-1]["line"].append(point)
    return runs
