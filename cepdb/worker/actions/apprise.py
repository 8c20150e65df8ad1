"""Sending a call by mail, chat or SMS, through the Apprise library.

An address holds a password or a token, and Apprise and the libraries under it repeat parts of it when they fail. So
nothing that they log or raise is passed on.
"""

import logging
from contextvars import ContextVar

from cepdb.errors import CepdbError
from cepdb.extras import library
from cepdb.store.detection.calls import Action, Call
from cepdb.worker.actions.message import message_for
from cepdb.worker.actions.settings import secret_variable

_is_sending = ContextVar("is_sending", default=False)  # Apprise hands the context on to the threads that it uses.


def send(action: Action, call: Call) -> None:
    """Deliver one call to each address in the variable that the action names. It has a thread of its own."""
    addresses = secret_variable(action.target, "the target of an apprise action")
    apprise = library("apprise", "an apprise action")
    message = message_for(call.json, call.timezone)
    _is_sending.set(True)
    for handler in logging.root.handlers:
        handler.addFilter(_is_not_of_sending)
    try:
        asset = apprise.AppriseAsset(app_id="cepdb", app_desc="cepdb", service_timeout=action.timeout)
        sender = apprise.Apprise(asset=asset)
        if not sender.add(addresses) or not sender:
            problem = f"{action.target} holds an address that Apprise cannot use"
        else:
            with sender.notify(message.body, message.title, message.tone, body_format="text") as results:
                failed = ", ".join(sorted({str(result.name) for result in results if not result}))
                problem = "" if results else f"Apprise could not deliver by {failed or 'any service'}"
    except Exception as error:
        problem = f"Apprise raised {type(error).__name__}"
    if problem:
        raise CepdbError(f'{problem}. To see why, run: apprise -vv -b test "${action.target}"')


def _is_not_of_sending(record: logging.LogRecord) -> bool:
    return not _is_sending.get()
