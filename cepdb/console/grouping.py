"""The endpoint that says who was in the groups of a match of a rule with AMONG."""

from cepdb import Client
from cepdb.cdl import Rule
from cepdb.cdl.expression import Path
from cepdb.cdl.rule import Among
from cepdb.client.browse import compiled
from cepdb.console.wire import pairs_at
from cepdb.explaining.groups import Group, Member

_MOST_MEMBERS = 200
_QUICK_REPLAY = 50_000
"""Events."""


def groups(client: Client, id: int, patiently: bool = False) -> object:
    """None if finding them takes a long replay, which is made only `patiently`."""
    detail = client.browse.match(id)
    rule = compiled(detail.source, detail.match.rule)
    if not rule or not rule.amongs:
        return []
    # The event that ended an episode was no match, so its group does not count.
    own = {part.event_id for part in detail.parts if part.variable in rule.variables and part.event_id is not None}
    found = client.browse.groups(detail.match, own, None if patiently else _QUICK_REPLAY) if own else []
    return None if found is None else [_shown(rule, group) for group in found]


def _shown(rule: Rule, group: Group) -> object:
    among = group.among
    returned = [path for path in _returned(rule, among) if path not in among.per]

    def shown(member: Member) -> object:
        key, about = pairs_at(member.attrs, among.per), pairs_at(member.attrs, returned)
        return {"key": key, "about": about, "at": member.at, "geom": member.geom}

    members = list(map(shown, group.members[:_MOST_MEMBERS]))
    return {"variable": among.variable, "at": group.at, "size": len(group.members), "members": members}


def _returned(rule: Rule, among: Among) -> list[Path]:
    """The members' attributes that RETURN draws on, such as the name in `LIST(q.name)`."""
    aggregates = (node.inner for _, value in rule.returns for node in value.walk() if node.inner)
    attributes = (node for aggregate in aggregates for node in aggregate.walk() if node.op == "attr")
    of_members = (node for node in attributes if node.args[0].op == "var" and node.args[0].value == among.variable)
    return list(dict.fromkeys(node.value for node in of_members))
