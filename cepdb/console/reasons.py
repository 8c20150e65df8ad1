"""The endpoint that says why a match is one, or no longer is. It reads only the public views."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from cepdb import Client
from cepdb.cdl.expression import Path
from cepdb.client.browse import compiled
from cepdb.report.formats import as_text

_MOST_CAUSES = 20


def reasons(client: Client, id: int) -> object:
    match = (detail := client.browse.match(id)).match
    rule = compiled(detail.source, match.rule)
    key = [(".".join(path), _value(match.attrs, path)) for path in (rule.per if rule else ())]
    return {
        "key": [(name, as_text(value)) for name, value in key if value is not None],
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


def _value(attrs: Mapping[str, Any], path: Path) -> object:
    def step(inner: Any, name: str) -> Any:
        named = inner if isinstance(inner, dict) else {}
        return named.get(name, next((v for other, v in named.items() if other.casefold() == name.casefold()), None))

    return reduce(step, path, attrs)
