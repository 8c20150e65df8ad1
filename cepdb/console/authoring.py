"""Endpoints for the person who writes rules: the net, why, and the editor."""

from datetime import datetime

from cepdb import CdlError, CepdbError, Client
from cepdb.cdl import canonical_name, compile_file
from cepdb.cdl.parser import parse
from cepdb.client.browse import Selection, compiled
from cepdb.console.wire import ConflictError, pairs
from cepdb.explaining.keys import key_names

_MOST_BACKTESTED = 1000
_MOST_STEPS = 500
_QUICK_BACKTEST = 100_000
"""Events."""


def versions(client: Client, name: str) -> object:
    if not (found := client.browse.versions(name)):
        raise CepdbError(f'there is no rule named "{name}"')
    return found


def net(client: Client, name: str) -> object:
    explanation, tokens = client.explain(name), client.browse.tokens(name)
    held = {token.place: token.held for token in tokens}
    # An episode has a token for each event of its first and latest match, and has them before it held.
    for place in {token.place for token in tokens if token.kind == "episodes"}:
        held[place] = sum(row.of_rule for row in client.browse.occupancy(Selection(rule=name), 1))
    svg = explanation.svg(held)
    words = [*explanation.words, explanation.growth, *explanation.shared]
    counts = [counted._asdict() for counted in client.browse.counts(name)]
    return {"svg": svg, "words": words, "counts": counts, "tokens": tokens}


def key_fields(client: Client, name: str) -> object:
    """The attributes of the key, in the version of the rule that `why` explains."""
    existing = [v for v in client.browse.versions(name) if v.status != "dropped"]
    if not existing:
        raise CepdbError(f'there is no rule named "{name}"')
    working = (compiled(v.source, v.name) for v in existing if v.status != "failed")
    return next(map(key_names, filter(None, working)), [])


def why(
    client: Client, name: str, key: str | dict[str, str], start: datetime | None = None, end: datetime | None = None
) -> object:
    found = client.why(name, key or None, start, end)
    notes, steps = [s for s in found if s.what == "note"], [s for s in found if s.what != "note"]
    return {"steps": notes + steps[-_MOST_STEPS:], "total": len(found)}


def backtest_start(client: Client) -> object:
    """None if there are few enough events to try a rule on all."""
    return client.browse.start_of_newest(_QUICK_BACKTEST)


def check(client: Client, name: str, cdl: str) -> object:
    try:
        found = client.explain(name or None, cdl=cdl)
    except CdlError as error:
        return {"error": {"message": error.message, "line": error.line, "column": error.column, "hint": error.hint}}
    rule = compiled(cdl, name or "rule")
    warnings = client.browse.warnings(rule) if rule else found.warnings
    return {
        "words": found.words,
        "warnings": [*_ignored_header(name, cdl), *warnings],
        "svg": found.svg({}),
        "hidden": bool(rule and rule.hidden),
    }


def _ignored_header(name: str, cdl: str) -> list[str]:
    header = next(parse(cdl))[0].name
    if not name or not header or canonical_name(header.text) == canonical_name(name):
        return []
    return [f"The text calls this rule {header.text}, but its name is {name}. Make the two agree."]


def backtest(client: Client, cdl: str, start: datetime | None = None, end: datetime | None = None) -> object:
    found = list(client.backtest(cdl, start, end, limit=_MOST_BACKTESTED + 1, open_episodes=True))
    shown = [
        {"started_at": m.started_at, "ended_at": m.ended_at, "phase": m.phase, "attrs": pairs(m.attrs), "geom": m.geom}
        for m in found[:_MOST_BACKTESTED]
    ]
    unread = client.browse.unread_rows(compile_file(cdl, "rule"))
    return {"matches": shown, "more": len(found) > _MOST_BACKTESTED, "unread": unread}


def save_rule(client: Client, name: str, cdl: str, since: datetime | None = None, replaces: int | None = None) -> None:
    """`replaces` is the version that its author saw, or 0 for a new rule. Without it, any is replaced."""
    with client.browse.taking_turns("rules"):
        newest = next((v for v in client.browse.versions(name) if v.status != "dropped"), None)
        if newest and replaces not in (None, newest.version):
            raise ConflictError(
                f"Version {newest.version} of {newest.name} was saved after you began."
                if replaces
                else f"There is already a rule named {newest.name}."
            )
        if replaces and not newest:
            raise ConflictError(f"{name} was dropped after you began.")
        if newest and since and newest.source == cdl:
            raise CepdbError("Only a new version reads stored events, and this text is unchanged. A comment will do.")
        client.define_rule(name, cdl, since)
