"""Posting a call as a CloudEvent, signed as a Standard Webhook."""

import base64
import hmac
import json
import math
import re
import ssl
import string
import time
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import quote, urlsplit

import msgspec

from cepdb.errors import CepdbError
from cepdb.store.detection.calls import Action, Call, Failure
from cepdb.worker.actions.settings import ActionSettings, secret_variable

_LONGEST_HOLD = 86_400
_VARIABLE = re.compile(r"\$\{(\w+)\}")

_tls = cache(ssl.create_default_context)


def post(action: Action, call: Call, database: str, settings: ActionSettings) -> Failure | None:
    """Deliver one call. `http.client` follows no redirect, so only the checked host is reached."""
    url = urlsplit(action.target)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise CepdbError("a webhook needs an http or https URL")
    port = url.port or (443 if url.scheme == "https" else 80)
    if not settings.allows(url.hostname, port):
        raise CepdbError(f"the host {url.hostname}:{port} is not allowed: this worker's --allow-host does not name it")

    body = _cloud_event(call, database)
    sent_at = str(int(time.time()))
    headers = {
        "content-type": "application/cloudevents+json",
        "user-agent": "cepdb",
        **{name.lower(): _filled_in(name, value) for name, value in action.headers.items()},
        "webhook-id": call.webhook_id,
        "webhook-timestamp": sent_at,
    }
    if action.secret_env:
        digest = hmac.digest(_secret(action.secret_env), f"{call.webhook_id}.{sent_at}.".encode() + body, "sha256")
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
            return None if response.status // 100 == 2 else _failure(response)


def _failure(response: HTTPResponse) -> Failure:
    remark = " (redirects are not followed)" if response.status // 100 == 3 else ""
    hold = math.inf if response.status == HTTPStatus.GONE else _seconds(response.headers.get("retry-after", ""))
    return Failure(f"HTTP {response.status} {response.reason[:100]}{remark}", hold)


def _seconds(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return min(seconds, _LONGEST_HOLD) if seconds > 0 else None


def _cloud_event(call: Call, database: str) -> bytes:
    fields = json.loads(call.json)
    return msgspec.json.encode(
        {
            "specversion": "1.0",
            "id": call.webhook_id,  # A number would repeat in each database of this name, and in each copy of this one.
            "source": f"/cepdb/{quote(database, safe='')}",
            "type": "cepdb.match" if fields["retracts"] is None else "cepdb.retraction",
            "subject": fields["rule"],
            "time": fields["ended_at"],
            "datacontenttype": "application/json",
            "data": msgspec.Raw(call.json),  # The server's own text, so that no number is rounded.
        }
    )


def _filled_in(name: str, template: str) -> str:
    value = _VARIABLE.sub(lambda found: secret_variable(found[1], f"a variable in the header {name}"), template)
    if not (value.isascii() and value.isprintable()):  # http.client's own message would repeat it.
        raise CepdbError(f"the header {name} must be one line of ASCII text")
    return value


def _secret(variable: str) -> bytes:
    encoded = secret_variable(variable, "secret_env").removeprefix("whsec_").rstrip("=")
    if not encoded:
        raise CepdbError(f"{variable} holds no secret")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise CepdbError(f"{variable} must be base64, with or without whsec_ before it") from None
