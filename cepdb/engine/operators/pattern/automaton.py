"""A PATTERN as an automaton whose choices are in order of preference.

`a b+` becomes

    4 ROW a ─▶ 3 ENTER ─▶ 1 LOOP ─▶ 0 ACCEPT
                          ▲    │
                          └ 2 ROW b

Backtracking would follow one choice at a time, and could take exponential time. Here all are followed at once, row by
row. The *states* that wait for the next row are kept in the order in which backtracking would try them, so the first
to accept is the match that it would find, unless one before it accepts later on.

Repetitions are not unrolled, since `a{1000000}` is allowed. A state carries a counter for each that it is inside.
"""

from enum import Enum, auto
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple

from cepdb.net.specs import TermSpec

_CLOSURES_KEPT = 20_000


class Op(Enum):
    ROW = auto()
    START = auto()
    END = auto()
    EITHER = auto()
    ENTER = auto()
    """Gives a repetition its counter, or a PERMUTE each order of its members."""
    LOOP = auto()
    MEMBER = auto()
    """Goes on to the next member of a PERMUTE."""
    ACCEPT = auto()


class Instruction(NamedTuple):
    op: Op
    following: int = 0
    value: Any = None


State = tuple[int, tuple[Any, ...]]
"""An instruction's number, and the counters of what it is inside. A PERMUTE's is the members still to come."""
ACCEPT: State = (0, ())


class Automaton:
    def __init__(self, term: TermSpec) -> None:
        self._program = [Instruction(Op.ACCEPT)]
        first = self._compile(term, 0)
        self.labels: list[int] = [step.value if step.op is Op.ROW else 0 for step in self._program]
        """For each instruction, the label that it waits for. A state that waits for none is at `$`."""
        self.has_start = any(step.op is Op.START for step in self._program)
        self.has_end = any(step.op is Op.END for step in self._program)
        self.initial = tuple(
            tuple(state for state in self._closure((first, ()), is_start) if state != ACCEPT)
            for is_start in (False, True)
        )
        """The states before the first row, without `^` and with it. A match of no rows is none."""
        self.after = lru_cache(maxsize=_CLOSURES_KEPT)(self._after)

    def can_end(self, state: State) -> bool:
        """Whether it is at a `$`, and accepts if no row follows."""
        return not self.labels[state[0]] and ACCEPT in self._closure(state, is_end=True)

    def _after(self, state: State) -> tuple[State, ...]:
        """Those that a state leads to by taking a row."""
        return self._closure((self._program[state[0]].following, state[1]))

    def _closure(self, state: State, is_start: bool = False, is_end: bool = False) -> tuple[State, ...]:
        """The states that wait, of those that can be reached without a row. Any after ACCEPT would never be tried."""
        waiting, seen, stack = list[State](), set[State](), [state]
        while stack:
            if (state := stack.pop()) in seen:
                continue
            seen.add(state)
            op = self._program[state[0]].op
            if op is Op.ACCEPT:
                return (*waiting, ACCEPT)
            if op is Op.ROW or (op is Op.END and not is_end):
                waiting.append(state)
            elif op is not Op.START or is_start:
                stack += reversed(self._choices(state))
        return tuple(waiting)

    def _choices(self, state: State) -> list[State]:
        """The preferred one is first."""
        number, counters = state
        op, following, value = self._program[number]
        if op is Op.EITHER:
            return [(choice, counters) for choice in value]
        if op is Op.ENTER:
            return [(following, (*counters, counter)) for counter in value]
        if op not in (Op.LOOP, Op.MEMBER):
            return [(following, counters)]
        outer, counter = counters[:-1], counters[-1]
        leave = following, outer
        if op is Op.MEMBER:
            return [(counter[0], (*outer, counter[1:])) if counter else leave]
        body, least, most, is_greedy = value
        # Without a maximum, all counts from the minimum on are alike, and so the states are finitely many.
        again = body, (*outer, counter + 1 if most or counter < least else counter)
        if counter < least:
            return [again]
        if counter == most:
            return [leave]
        return [again, leave] if is_greedy else [leave, again]

    def _compile(self, term: TermSpec, following: int) -> int:
        """Returns the number of the term's first instruction. It goes on to `following`."""
        kind, value, *terms = term
        match kind:
            case "sequence":
                for inner in reversed(terms):
                    following = self._compile(inner, following)
                return following
            case "either":
                return self._add(Op.EITHER, 0, [self._compile(inner, following) for inner in terms])
            case "repeat":
                loop = self._add(Op.LOOP, following)
                self._program[loop] = Instruction(Op.LOOP, following, (self._compile(terms[0], loop), *value))
                return self._add(Op.ENTER, loop, [0])
            case "permute":
                member = self._add(Op.MEMBER, following)
                return self._add(Op.ENTER, member, list(permutations([self._compile(one, member) for one in terms])))
        return self._add({"label": Op.ROW, "start": Op.START, "end": Op.END}[kind], following, value)

    def _add(self, op: Op, following: int, value: Any = None) -> int:
        self._program.append(Instruction(op, following, value))
        return len(self._program) - 1
