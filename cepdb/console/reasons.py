"""The endpoint that says why a match is one, or no longer is. It reads only the public views."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from cepdb import Client
from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.expression import Path
from cepdb.client.browse import MatchDetail, Selection, compiled
from cepdb.report.formats import as_text
from cepdb.store.public.records import StoredEvent

_MOST_SUSPECTS = 5


def reasons(client: Client, id: int) -> object:
    detail = client.browse.match(id)
    rule = compiled(detail.source, detail.match.rule)
    return {
        "key": list(_key(rule, detail).items()) if rule else [],
        "suspects": _suspects(client, rule, detail) if rule and detail.match.retracted_at else None,
    }


def _suspects(client: Client, rule: Rule, detail: MatchDetail) -> object:
    """Late events of the match's key. Events have no time of storing, so their ids stand for it.

    Those inside the match and stored after its events are the likely ones. Without any, the cause is an earlier event,
    as for a fence, or one that drew its id early and was committed late.
    """
    match = detail.match
    period = Selection(since=match.started_at, until=match.ended_at)

    def late(chosen: Selection) -> Iterator[StoredEvent]:
        for kind, key in _sources(client, rule, detail):
            found = client.browse.late_events(kind, replace(chosen, attrs=key))
            yield from (event for event in found if event.id not in match.event_ids)

    inside = [event for event in late(period) if event.id > max(match.event_ids, default=0)]
    found = inside or list(late(replace(period, since=None)))
    found.sort(key=lambda event: event.id if inside else event.occurred_at, reverse=True)
    return {"events": found[:_MOST_SUSPECTS], "inside": bool(inside), "more": len(found) > _MOST_SUSPECTS}


def _sources(client: Client, rule: Rule, detail: MatchDetail) -> Iterator[tuple[str, dict[str, str]]]:
    """Each stored type that the rule reads, however indirectly, with the key that such an event would have."""
    texts = {canonical_name(other.name): other for other in client.rules()}
    waiting = [(kind, _key(rule, detail, kind)) for kind in sorted(needs(rule).types)]
    seen = set()
    for kind, key in waiting:
        if kind in seen:
            continue
        seen.add(kind)
        if used := kind in texts and compiled(texts[kind].source, texts[kind].name):
            shared = {".".join(path).casefold() for path in used.per}
            kept = {name: value for name, value in key.items() if name.casefold() in shared}
            waiting += [(inner, kept) for inner in sorted(needs(used).types)]
        else:
            yield kind, key


def _key(rule: Rule, detail: MatchDetail, kind: str | None = None) -> dict[str, str]:
    """The values of PER or, for one type, of the attributes that WHERE makes equal."""
    paths, values = rule.per, [_value(detail.match.attrs, path) for path in rule.per]
    if detail.events and kind and kind in rule.equal_key:
        first = detail.events[0]
        if its_paths := rule.equal_key.get(canonical_name(first.type)):
            paths, values = rule.equal_key[kind], [_value(first.attrs, path) for path in its_paths]
    return {".".join(path): as_text(value) for path, value in zip(paths, values, strict=True) if value is not None}


def _value(attrs: Mapping[str, Any], path: Path) -> object:
    def step(inner: Any, name: str) -> Any:
        named = inner if isinstance(inner, dict) else {}
        return named.get(name, next((v for other, v in named.items() if other.casefold() == name.casefold()), None))

    return reduce(step, path, attrs)
