"""EPISODE has a way to end, and what is about a whole episode stands only where there is one."""

from cepdb.cdl.errors import CdlError, quoted
from cepdb.cdl.expression import AGGREGATES, Expr, find
from cepdb.cdl.quantities import DAY
from cepdb.cdl.rule import Episode
from cepdb.cdl.syntax import Statement, events
from cepdb.cdl.vocabulary import OF_AN_EPISODE

_TWO_RULES = "use two rules: one with {}, and one that gathers its matches with EPISODE"
_ADD_ONE = "add a clause such as EPISODE GAP 10 min"


def check_episode(statement: Statement) -> None:
    episode, at = statement.episode, statement.clauses
    for action in statement.actions:
        if action.phase and not episode:
            raise CdlError("ON is for the reports of an episode", action.at, f"take it out, or {_ADD_ONE}")
        if action.phase and action.phase not in (statement.phases or ("end",)):
            raise CdlError(f"this rule does not report the {action.phase}", action.at, "add REPORT START, END")
    if episode is None:
        if "REPORT" in at:
            raise CdlError("REPORT is for the start and the end of an episode", at["REPORT"], _ADD_ONE)
        return
    if episode.gap is None and episode.every is None and episode.until is None:
        raise CdlError("this episode never ends", at["EPISODE"], "add GAP 10 min, EVERY 1 h or UNTIL (TYPE q)")
    if "QUIET" in at:
        raise CdlError("QUIET cannot stand beside EPISODE", at["QUIET"], _TWO_RULES.format("QUIET"))
    if statement.policy == "CUMULATIVE":
        raise CdlError("CUMULATIVE cannot stand beside EPISODE", at["POLICY"], _TWO_RULES.format("CUMULATIVE"))
    for event in events(statement.pattern):
        if event.repeat:
            raise CdlError("a repetition cannot stand beside EPISODE", event.at, _TWO_RULES.format("the repetition"))
    _check_parts(episode, statement)


def check_gathered_values(statement: Statement) -> None:
    episode = statement.episode
    of_one_match = (*statement.of_reports, *statement.deadlines, *statement.parts, *statement.keys)
    for node in find(of_one_match if episode else statement.values_of_events):
        if _is_of_an_episode(node) or (episode and node.op in AGGREGATES):
            hint = "WHERE and BY see one match only: test it in ONCE or HAVING" if episode else _ADD_ONE
            hint = "WHERE sees one row only: test it in DEFINE" if statement.row_pattern else hint
            raise CdlError(f"this {node.op} is of a whole episode", node.at, hint)
    if episode:
        for node in find(statement.reported):
            if node.op == "PERIOD" and episode.every is None:
                raise CdlError("PERIOD() needs EVERY", node.at, "add it, as in EPISODE EVERY 1 h")
            if node.op in AGGREGATES:
                _check_of_one_match(node, episode)


def _check_parts(episode: Episode, statement: Statement) -> None:
    at = statement.clauses
    if episode.every is not None and episode.every != 7 * DAY and (episode.every == 0 or DAY % episode.every):
        hint = "write one such as 15 min, 6 h, 1 day or 1 week"
        raise CdlError("this period does not divide a day", at["EVERY"], hint)
    if episode.gap and episode.gap.unit in ("distance", "speed"):
        raise CdlError("GAP takes a duration", episode.gap.at, "a bare m is metres: write min for minutes")
    if episode.having and "start" in statement.phases:
        hint = "every start gets its end, so test it in ONCE, or report only the END"
        raise CdlError("HAVING cannot stand beside REPORT START", at["HAVING"], hint)
    if episode.until and episode.until.variable in statement.homes:
        message = f"the variable {quoted(episode.until.variable)} is declared twice"
        raise CdlError(message, episode.until.at, "give the ending event a variable of its own")


def _is_of_an_episode(node: Expr) -> bool:
    is_first_event = node.op != "var" and node.op in AGGREGATES and node.is_event
    return node.op in OF_AN_EPISODE or (node.op in ("COUNT", "PHASE") and not node.args) or is_first_event


def _check_of_one_match(aggregate: Expr, episode: Episode) -> None:
    for node in find(aggregate.args):
        if node.op in AGGREGATES or _is_of_an_episode(node):
            hint = "make the inner value the RETURN of another rule, and gather that rule's reports"
            raise CdlError(f"{aggregate.op} takes a value of one match, and {node.op} is of all", node.at, hint)
        if node.op == "var" and episode.until and node.value == episode.until.variable:
            message = f"{node.value} is the ending event, which is no match"
            raise CdlError(message, node.at, f"use it outside {aggregate.op}")
