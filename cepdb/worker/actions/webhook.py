"""Posting a call as a CloudEvent, signed as a Standard Webhook."""

import base64
import hmac
import json
import os
import ssl
import string
import time
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import quote, urlsplit

import msgspec

from cepdb.errors import CepdbError
from cepdb.store.detection.calls import Action
from cepdb.worker.actions.settings import ActionSettings

_tls = cache(ssl.create_default_context)


def post(action: Action, call_id: int, call: str, database: str, settings: ActionSettings) -> None:
    """Deliver one call, or raise. `http.client` follows no redirect, so only the checked host is reached."""
    url = urlsplit(action.target)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise CepdbError("a webhook needs an http or https URL")
    port = url.port or (443 if url.scheme == "https" else 80)
    if not settings.allows(url.hostname, port):
        raise CepdbError(f"the host {url.hostname}:{port} is not allowed: this worker's --allow-host does not name it")

    body = _cloud_event(call_id, call, database)
    sent_at = str(int(time.time()))
    headers = {
        "content-type": "application/cloudevents+json",
        "user-agent": "cepdb",
        "webhook-id": str(call_id),
        "webhook-timestamp": sent_at,
    }
    if action.secret_env:
        digest = hmac.digest(_secret(action.secret_env), f"{call_id}.{sent_at}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"

    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    with closing(
        HTTPSConnection(url.hostname, port, timeout=action.timeout, context=_tls())
        if url.scheme == "https"
        else HTTPConnection(url.hostname, port, timeout=action.timeout)
    ) as connection:
        connection.request("POST", quote(path, safe=string.punctuation), body, headers)
        # The answer's body is left unread: it may be endless, or not for those who can read last_error.
        with connection.getresponse() as response:
            if response.status // 100 != 2:
                remark = " (redirects are not followed)" if response.status // 100 == 3 else ""
                raise CepdbError(f"HTTP {response.status} {response.reason[:100]}{remark}")


def _cloud_event(call_id: int, call: str, database: str) -> bytes:
    fields = json.loads(call)
    return msgspec.json.encode(
        {
            "specversion": "1.0",
            "id": str(call_id),
            "source": f"/cepdb/{quote(database, safe='')}",
            "type": "cepdb.match" if fields["retracts"] is None else "cepdb.retraction",
            "subject": fields["rule"],
            "time": fields["ended_at"],
            "datacontenttype": "application/json",
            "data": msgspec.Raw(call),  # The server's own text, so that no number is rounded.
        }
    )


def _secret(variable: str) -> bytes:
    # define_action checks the prefix too, but an admin can write to the table directly.
    if not variable.startswith("CEPDB_SECRET_"):
        raise CepdbError("secret_env must start with CEPDB_SECRET_")
    encoded = os.environ.get(variable, "").strip().removeprefix("whsec_").rstrip("=")
    if not encoded:
        raise CepdbError(f"the worker's environment has no {variable}")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise CepdbError(f"{variable} must be base64, with or without whsec_ before it") from None
