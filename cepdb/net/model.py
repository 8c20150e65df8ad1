"""Places, transitions and arcs, exactly as they are stored.

| Place | Its tokens are |
|---|---|
| `type` | the events of one type, or the matches of a rule of that name |
| `fence`, `zoned` | the events that a track or a search of the zones gives |
| `preceded` | the events of a type, each with those before it |
| `previous` | each key's latest events, for PREV |
| `recalled`, `past` | the events that are not ignored, each with its PREV and OVER; what each key keeps for those |
| `latest`, `neighbours` | each key's latest event, for AMONG |
| `grouped` | the events of matches, each with the aggregates of its AMONG groups |
| `events` | the events that passed a `select`, held for as long as a later match can use them |
| `track` | each key's last report, and the zones it is in |
| `silence` | each key's last match, until its silence is over |
| `episodes` | the first and the latest match of each open episode |
| `rows` | each key's rows from its oldest open attempt at a PATTERN on |
| `candidates`, `matches` | matches before and after the policy |

| Transition | Does |
|---|---|
| `select` | tests one event and finds its key |
| `track`, `locate` | follows a track through zones; finds the zones that an event is related to |
| `join` | searches its input places for one branch of a pattern. An arc's position is the slot it fills |
| `wait` | a `join` whose branch ends with `!X FOR d` |
| `precede` | links each event to the one before it |
| `recall` | drops what IGNORE names, and works out OVER. It links events too, in the place of `precede` |
| `keep`, `gather` | holds each key's latest event; forms AMONG's groups of those |
| `reset` | lets a blocker close the tokens before it, so that the blocker need not be held |
| `choose`, `silence` | applies the policy; reports that nothing followed |
| `report` | ends one rule: QUIET, RETURN and TODO |
| `episode` | ends a rule with EPISODE instead: it gathers the matches, and reports the episodes |
| `recognize` | matches a PATTERN, with the rule's matches for rows |
| `measure` | ends a rule with PATTERN instead: a `report` whose values are of labelled rows |

Arcs of kind `out` lead from the transition to the place. The others lead to the transition: `in` passes a token on;
`all`, `queue` and `latest` hold tokens that way; `inhibit` holds blockers; `reset` closes; `state` reads and writes.

`specs.py` has the spec of each kind.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = Any


class Node(NamedTuple):
    """A place or a transition. Its id is a digest of all that it computes, so equal nodes are one."""

    id: str
    kind: str
    label: str
    spec: Json


class Arc(NamedTuple):
    place: str
    transition: str
    kind: str
    position: int = 0


@dataclass
class Net:
    places: dict[str, Node] = field(default_factory=dict)
    transitions: dict[str, Node] = field(default_factory=dict)
    arcs: set[Arc] = field(default_factory=set)

    @classmethod
    def union(cls, nets: Iterable["Net"]) -> "Net":
        whole = cls()
        for net in nets:
            whole.places |= net.places
            whole.transitions |= net.transitions
            whole.arcs |= net.arcs
        return whole

    def node_ids(self) -> list[str]:
        return [*self.places, *self.transitions]

    def final(self) -> Node:
        """The final transition of a net built from one rule."""
        return next(reversed(self.transitions.values()))


_SPELLER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def spelling(value: Json) -> str:
    """One text for each value, to sort and digest by."""
    return _SPELLER.encode(value)


def digest(*values: Json) -> str:
    return hashlib.blake2b(spelling(values).encode(), digest_size=8).hexdigest()
