"""Ways to take a written pattern apart."""

from dataclasses import replace
from itertools import product

from cepdb.cdl.syntax import Event, Operator, walk


def is_op(node, *ops):
    return isinstance(node, Operator) and node.op in ops


def is_leaf(node):
    """A relation of one plain event to a zone variable is an event of its own."""
    return isinstance(node, Event) or bool(node.zone and isinstance(own := node.operands[0], Event) and not own.fence)


def event_of(leaf):
    return leaf if isinstance(leaf, Event) else leaf.operands[0]


def variable(leaf):
    return event_of(leaf).name or f"#{leaf.at}"


def repeat(leaf):
    return event_of(leaf).repeat


def is_optional(node):
    return is_leaf(node) and (repeat(node) or [1])[0] == 0


def without_double_negation(node):
    node = node if is_leaf(node) else node.map(without_double_negation)
    return node.operands[0].operands[0] if is_op(node, "NOT") and is_op(node.operands[0], "NOT") else node


def branches(node):
    """The pattern with one side chosen for each `||`, except those under a negation."""
    if is_leaf(node) or node.op == "NOT":
        return [node]
    if node.op == "OR" or (node.op in ("ORDER", "AND") and len(node.operands) == 1):
        return [branch for side in node.operands for branch in branches(side)]
    return [replace(node, operands=chosen) for chosen in product(*map(branches, node.operands))]


def nodes(node):
    """All that is not under a negation, in written order."""
    yield node
    if not is_leaf(node) and node.op != "NOT":
        for operand in node.operands:
            yield from nodes(operand)


def leaves(node):
    return [item for item in nodes(node) if is_leaf(item)]


def searches(node):
    """The relations of several events, or of a fence, to a zone variable."""
    return [item for item in nodes(node) if item.zone and not is_leaf(item)]


def bound_names(node):
    """The event and zone variables that are not under a negation."""
    return {item.zone.text for item in searches(node)}.union(*map(names, leaves(node)))


def negations(node):
    return [item for item in nodes(node) if is_op(item, "NOT")]


def names(node):
    """Every event and zone variable in it."""
    return {item.name for item in walk(node) if isinstance(item, Event)} | set(zone_variables(node))


def zone_variables(node):
    return [item.zone.text for item in walk(node) if item.zone]


def neighbours(node, before=None, after=None, empty=()):
    """Each leaf and negation of a branch, with the nearest ORDER member that binds an event on either side.

    `empty` has the variables of the optional groups that took none.
    """

    def binds(member):
        return any(variable(leaf) not in empty for leaf in leaves(member))

    if is_leaf(node) or node.op == "NOT":
        yield node, before, after
        return
    for index, operand in enumerate(node.operands):
        members = node.operands if node.op in ("ORDER", "NEXT") else ()
        earlier = next(filter(binds, reversed(members[:index])), before)
        later = next(filter(binds, members[index + 1 :]), after)
        yield from neighbours(operand, earlier, later, empty)


def events_of(node, binding):
    """The events bound in it, in order."""
    return sorted(event for leaf in leaves(node) for event in binding.get(variable(leaf), ()))
