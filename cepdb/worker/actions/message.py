"""A call as plain text for a person."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

_LONGEST_VALUE = 300
_MOST_ATTRIBUTES = 40
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_MENTION = re.compile(r"(?<![^\W_])@(?=[\w&!])")
"""An @ that begins a word. The one in a mail address does not."""
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_VERBS = {None: "matched", "start": "started", "end": "ended"}
_NOUNS = {None: "match", "start": "start", "end": "end"}


class Message(NamedTuple):
    title: str
    body: str
    tone: Literal["warning", "success", "info"]
    """Chat services show it as a colour."""


def message_for(call: str, timezone: str) -> Message:
    fields = json.loads(call, parse_float=Decimal)
    rule, phase = _text(fields["rule"]), fields["phase"]
    where = f" in {_text(', '.join(fields['zones']))}" if fields["zones"] else ""
    title, body = f"{rule} {_VERBS[phase]}{where}", "\n".join(_lines(fields, ZoneInfo(timezone)))
    if fields["retracts"] is not None:
        return Message(f"Taken back: {title}", f"This {_NOUNS[phase]} proved to be wrong.\n{body}", "info")
    if fields["reminder"]:
        return Message(f"Reminder {fields['reminder']}: {title}", f"No one has acknowledged it.\n{body}", "warning")
    return Message(title, body, "success" if phase == "end" else "warning")


def _lines(fields: dict[str, Any], zone: ZoneInfo) -> Iterator[str]:
    """What matters most comes first, since an SMS is cut short."""
    attrs = list(fields["attrs"].items())
    yield from (f"{_text(name)}: {_text(value)}" for name, value in attrs[:_MOST_ATTRIBUTES])
    if more := attrs[_MOST_ATTRIBUTES:]:
        yield f"and {len(more):,} more"
    if fields["arguments"]:
        yield f"Details: {', '.join(map(_text, fields['arguments']))}"
    started, ended = (_time(fields[name], zone) for name in ("started_at", "ended_at"))
    yield f"Time: {ended}" if started == ended else f"Time: {ended}, since {started}"
    if (geom := fields["geom"]) and geom["type"] == "Point" and geom["coordinates"]:
        yield "Position: POINT({:.9g} {:.9g})".format(*map(float, geom["coordinates"]))
    yield f"Match {fields['composite_id']} of the rule {_text(fields['rule'])}"


def _time(text: str, zone: ZoneInfo) -> str:
    try:
        return f"{datetime.fromisoformat(text).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
    except OverflowError:  # In that zone it is before the year 1, or after 9999.
        return text


def _text(value: object) -> str:
    """On one line, so that it can pass for neither a header nor another line of the message.

    An invisible word joiner keeps a chat service from taking `@everyone` for a mention.
    """
    text = _CONTROLS.sub(" ", value if isinstance(value, str) else _ENCODER.encode(value).decode())
    text = _MENTION.sub("@\N{WORD JOINER}", text)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
