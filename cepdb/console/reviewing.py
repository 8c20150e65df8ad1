"""Endpoints for what needs a person's attention: a match and its calls, warnings, and what was set aside."""

from contextlib import suppress

from cepdb import CepdbError, Client
from cepdb.client.browse import compiled
from cepdb.console.endings import ending
from cepdb.console.wire import ConflictError
from cepdb.store.public.overview_records import MatchRow


def match(client: Client, id: int) -> object:
    detail = client.browse.match(id)
    rule = compiled(detail.source, detail.match.rule)
    return vars(detail) | {
        "ending": rule and ending(rule, detail),
        "is_pattern": bool(rule and rule.row_pattern),
        "has_groups": bool(rule and rule.amongs),
        "corrected": _corrected_since(client, detail.match),
    }


def _corrected_since(client: Client, match: MatchRow) -> object:
    """A retracted match keeps only its events' ids, and those events may no longer be what it saw."""
    corrections = client.browse.corrections(match.event_ids) if match.retracted_at else []
    found_at = match.revised_at or match.detected_at
    return [
        {"id": it.id, "type": it.type, "change": it.change, "at": it.corrected_at}
        for it in corrections
        if it.change == "withdrawn" or it.corrected_at > found_at
    ]


def failed_calls(client: Client, retrying: bool = False) -> object:
    return client.browse.failed_calls(retrying=retrying)


def acknowledge(client: Client, id: int) -> None:
    client.acknowledge(id)


def note(client: Client, id: int, text: str, was: str | None = None) -> None:
    """`was` is the note that its author saw. Without it, any is replaced."""
    with client.browse.taking_turns(f"note {id}"):
        if was is not None and (client.browse.match(id).match.note or "") not in (was, text):
            raise ConflictError("Someone else has changed the note.")
        client.browse.set_note(id, text)


def retry(client: Client, id: int) -> object:
    """The call as it then stands. One that a worker has taken meanwhile needs no retry, and is no error."""
    try:
        client.retry_call(id)
    except CepdbError:
        if client.browse.call(id).status in ("failed", "pending"):
            raise
    return client.browse.call(id)


def retry_all(client: Client) -> object:
    """How many failing calls were made due. Some cannot be: a worker took them meanwhile, or their match is gone."""
    retried = 0
    for number in client.browse.retriable_calls():
        with suppress(CepdbError):
            client.retry_call(number)
            retried += 1
    return retried


def warnings(client: Client) -> object:
    """Those of rules are listed with the rules."""
    return [warning.message for warning in client.browse.stored_warnings() if warning.kind != "rule"]


def set_aside(client: Client) -> object:
    return {
        "things": client.browse.set_aside(),
        "total": client.status().set_aside,
        "may_retry": client.browse.may_call("retry_set_aside"),
        "may_discard": client.browse.may_call("discard_set_aside"),
    }


def retry_set_aside(client: Client, id: int | None) -> object:
    return client.retry_set_aside(id)


def discard_set_aside(client: Client, id: int) -> None:
    client.discard_set_aside(id)
