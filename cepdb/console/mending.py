"""Endpoints for what needs an operator: the database's warnings, and what was set aside."""

from msgspec import Struct

from cepdb import Client
from cepdb.console.wire import ById, Nothing


class OneOrAll(Struct):
    id: int | None


def warnings(client: Client, ask: Nothing) -> object:
    """Those of rules are listed with the rules."""
    return [warning.message for warning in client.browse.stored_warnings() if warning.kind != "rule"]


def set_aside(client: Client, ask: Nothing) -> object:
    return {
        "things": client.browse.set_aside(),
        "total": client.status().set_aside,
        "may_retry": client.browse.may_call("retry_set_aside"),
        "may_discard": client.browse.may_call("discard_set_aside"),
    }


def retry_set_aside(client: Client, ask: OneOrAll) -> object:
    return client.retry_set_aside(ask.id)


def discard_set_aside(client: Client, ask: ById) -> None:
    client.discard_set_aside(ask.id)
