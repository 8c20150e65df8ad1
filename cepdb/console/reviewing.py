"""Endpoints for dealing with one match: its note, acknowledging it, and its calls."""

from msgspec import Struct

from cepdb import CepdbError, Client
from cepdb.console.wire import ById, ConflictError


class Note(ById):
    text: str
    was: str | None = None
    """The note that its author saw. Without it, any is replaced."""


class Calls(Struct):
    retrying: bool = False


def match(client: Client, ask: ById) -> object:
    return client.browse.match(ask.id)


def failed_calls(client: Client, ask: Calls) -> object:
    return client.browse.failed_calls(retrying=ask.retrying)


def acknowledge(client: Client, ask: ById) -> None:
    client.acknowledge(ask.id)


def note(client: Client, ask: Note) -> None:
    with client.browse.taking_turns(f"note {ask.id}"):
        if ask.was is not None and (client.browse.match(ask.id).match.note or "") not in (ask.was, ask.text):
            raise ConflictError("Someone else has changed the note.")
        client.browse.set_note(ask.id, ask.text)


def retry(client: Client, ask: ById) -> object:
    """The call as it then stands. One that a worker has taken meanwhile needs no retry, and is no error."""
    try:
        client.retry_call(ask.id)
    except CepdbError:
        if client.browse.call(ask.id).status in ("failed", "pending"):
            raise
    return client.browse.call(ask.id)
