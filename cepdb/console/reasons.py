"""The endpoint that says why a match is one, was revised, or no longer is one. It reads only the public views."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from cepdb import Client
from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.expression import Path
from cepdb.cdl.vocabulary import ANY_TYPE
from cepdb.client.browse import Selection, compiled
from cepdb.report.formats import as_text
from cepdb.store.public.overview_records import MatchRow

_MOST_CAUSES = 20
_MOST_SEARCHED = 1000


def reasons(client: Client, id: int) -> object:
    match = (detail := client.browse.match(id)).match
    rule = compiled(detail.source, match.rule)
    key = [(".".join(path), _value(match.attrs, path)) for path in (rule.per if rule else ())]
    spelled = [(name, as_text(value)) for name, value in key if value is not None]
    return {
        "key": spelled,
        "revision": _revision(client, rule, match, dict(spelled)) if rule and match.revised_at else None,
        "cause": _cause(client, id) if match.retracted_at else None,
    }


def _cause(client: Client, id: int) -> object:
    """Its late events as they are, or its corrected events as they were."""
    if (cause := client.browse.cause(id)) is None:
        return None
    ids = cause.cause_event_ids[:_MOST_CAUSES]
    corrected = client.browse.corrections(ids, cause.retracted_at) if cause.cause == "correction" else []
    late = client.browse.events([number for number in ids if all(number != it.id for it in corrected)])
    events = [*corrected, *late]
    return {"kind": cause.cause, "events": events, "unshown": len(cause.cause_event_ids) - len(events)}


def _revision(client: Client, rule: Rule, match: MatchRow, key: dict[str, str]) -> object:
    """No cause is recorded for a revision. These are the late and corrected events that can have been it.

    An episode does not list all its events, so those of its key count. Without a key, only the match's own do.
    """
    kinds, revised_at = needs(rule).types, match.revised_at or match.detected_at
    if key:
        chosen = Selection(since=match.started_at, until=match.ended_at, attrs=key)
        corrected = client.browse.corrections_between(match.detected_at, revised_at, chosen, _MOST_CAUSES)
        corrected = [it for it in corrected if not kinds.isdisjoint((canonical_name(it.type), ANY_TYPE))]
        late = [event for kind in sorted(kinds) for event in client.browse.late_events(kind, chosen, _MOST_CAUSES)]
    else:
        own = match.event_ids[-_MOST_SEARCHED:]
        corrected = [it for it in client.browse.corrections(own, revised_at) if it.corrected_at > match.detected_at]
        late = [event for event in client.browse.events(own) if event.late]
    late = [event for event in late if all(event.id != it.id for it in corrected)]
    return {"events": [*corrected, *late][:_MOST_CAUSES]}


def _value(attrs: Mapping[str, Any], path: Path) -> object:
    def step(inner: Any, name: str) -> Any:
        named = inner if isinstance(inner, dict) else {}
        return named.get(name, next((v for other, v in named.items() if other.casefold() == name.casefold()), None))

    return reduce(step, path, attrs)
