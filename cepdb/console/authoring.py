"""Endpoints for the person who writes rules: the net, why, and the editor."""

import uuid
from datetime import datetime

import shapely
from msgspec import Struct

from cepdb import CdlError, CepdbError, Client
from cepdb.console.wire import pairs

_MOST_BACKTESTED = 1000
_MOST_STEPS = 500

_REVISION = '''"""{verb} a cepdb rule."""

import cepdb.alembic  # noqa: F401
from alembic import op

revision = {revision!r}
down_revision = {parent!r}


def upgrade() -> None:
    {upgrade}


def downgrade() -> None:
    {downgrade}
'''


class Named(Struct):
    name: str


class Draft(Named):
    cdl: str


class Revision(Draft):
    parent: str = ""


class Question(Named):
    key: str
    start: datetime | None = None
    end: datetime | None = None


class Trial(Struct):
    cdl: str
    start: datetime
    end: datetime


class Outline(Named):
    corners: list[tuple[float, float]]


def versions(client: Client, ask: Named) -> object:
    found = client.browse.versions(ask.name)
    if not found:
        raise CepdbError(f'there is no rule named "{ask.name}"')
    return found


def net(client: Client, ask: Named) -> object:
    explanation, tokens = client.explain(ask.name), client.browse.tokens(ask.name)
    svg = explanation.svg({token.place: token.held for token in tokens})
    return {"svg": svg, "words": [*explanation.words, explanation.growth, *explanation.shared], "tokens": tokens}


def why(client: Client, ask: Question) -> object:
    steps = client.why(ask.name, ask.key or None, ask.start, ask.end)
    return {"steps": steps[-_MOST_STEPS:], "total": len(steps)}


def check(client: Client, ask: Draft) -> object:
    try:
        found = client.explain(ask.name or None, cdl=ask.cdl)
    except CdlError as error:
        return {"error": {"message": error.message, "line": error.line, "column": error.column, "hint": error.hint}}
    return {"words": found.words, "warnings": found.warnings, "svg": found.svg({})}


def backtest(client: Client, ask: Trial) -> object:
    found = list(client.backtest(ask.cdl, ask.start, ask.end, limit=_MOST_BACKTESTED + 1))
    shown = [{"ended_at": m.ended_at, "attrs": pairs(m.attrs), "geom": m.geom} for m in found[:_MOST_BACKTESTED]]
    return {"matches": shown, "more": len(found) > _MOST_BACKTESTED}


def revision(client: Client, ask: Revision) -> object:
    """The text of an Alembic revision that makes the change, and can undo it."""
    if not ask.name.strip():
        raise CepdbError("a rule needs a name")
    client.explain(ask.name, cdl=ask.cdl)
    working = (v for v in client.browse.versions(ask.name) if v.status not in ("dropped", "failed"))
    earlier = next(working, None)
    return _REVISION.format(
        verb="Replace" if earlier else "Create",
        revision=uuid.uuid4().hex[:12],
        parent=ask.parent or None,
        upgrade=_operation("replace_rule" if earlier else "create_rule", ask.name, ask.cdl),
        downgrade=_operation("replace_rule", earlier.name, earlier.source)
        if earlier
        else f"op.drop_rule({ask.name!r})",
    )


def save_rule(client: Client, ask: Draft) -> None:
    client.define_rule(ask.name, ask.cdl)


def save_zone(client: Client, ask: Outline) -> None:
    if len(ask.corners) < 3:
        raise CepdbError("a zone needs at least three corners")
    client.define_zone(ask.name, shapely.Polygon(ask.corners))


def _operation(function: str, name: str, cdl: str) -> str:
    lines = "\n        ".join(map(repr, cdl.splitlines(keepends=True)))
    return f"op.{function}(\n        {name!r},\n        {lines},\n    )"
