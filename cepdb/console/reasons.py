"""The endpoint that says why a match is one, was revised, or no longer is one. It reads only the public views."""

from datetime import datetime
from typing import Literal

from cepdb import Client
from cepdb.client.browse import compiled
from cepdb.console.wire import pairs_at

_MOST_CAUSES = 20


def reasons(client: Client, id: int) -> object:
    match = (detail := client.browse.match(id)).match
    rule = compiled(detail.source, match.rule)
    return {
        "key": pairs_at(match.attrs, rule.per if rule else ()),
        "revision": match.revised_at and _cause(client, id, "revision", match.revised_at),
        "cause": match.retracted_at and _cause(client, id, "retraction", match.retracted_at),
    }


def _cause(client: Client, id: int, change: Literal["revision", "retraction"], changed_at: datetime) -> object:
    """Its late events as they are, or its corrected events as they were."""
    if (cause := client.browse.cause(id, change)) is None:
        return None
    ids = cause.cause_event_ids[:_MOST_CAUSES]
    corrected = client.browse.corrections(ids, changed_at) if cause.cause == "correction" else []
    late = client.browse.events([number for number in ids if all(number != it.id for it in corrected)])
    events = [*corrected, *late]
    return {
        "kind": cause.cause,
        "at": changed_at,
        "events": events,
        "unshown": len(cause.cause_event_ids) - len(events),
    }
