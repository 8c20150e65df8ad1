"""DEFINE: whether a row may take a label.

A *plain* definition reads only the row being tried and those before it, so it is tested once for each row. Any other
depends on the labels that an attempt has given so far. What it needs of those is the attempt's *memory*.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from cepdb.engine.expressions.closures import NUMBERS
from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.pattern.values import Fold, Row, RowEvaluator, missing
from cepdb.net.canonical import renumbered
from cepdb.net.model import spelling
from cepdb.net.specs import ALL_ROWS, Expression, RecognizeSpec

Path: TypeAlias = "tuple[int, Path] | None"
"""The latest label that an attempt has given, and the path before it. Attempts that part share their beginning."""
Memory = tuple[Any, ...]
"""For each of the slots that it remembers: an aggregate's state, or the first or the last few rows with a label. Such
a row is its position, and the labels of as many rows up to it as LABEL reads."""


class _Ordering(NamedTuple):
    """The plain definitions that order the same two attributes, as a fall and a rise do. They share a comparison."""

    left: int
    left_name: str
    right: int
    right_name: str
    """Each side is a row, counted from the end, and its attribute."""
    if_less: int
    if_equal: int
    if_greater: int
    """Each of the three has the bits of the labels that then hold."""
    tests: list[tuple[int, Value]]
    """For values that are not both numbers."""


class Definitions:
    def __init__(self, spec: RecognizeSpec, evaluator: Evaluator) -> None:
        self._names = [None, *spec["labels"]]
        self._untested = 0
        self._plain: list[tuple[int, Value]] = []
        self._by_operands: dict[str, _Ordering] = {}
        self._dependent: dict[int, tuple[Value, list[tuple[int, Row | Fold]]]] = {}
        """For each label: its test, and each slot with its place in the memory, or -1 for the row being tried."""
        self._remembered: list[Row | Fold] = []
        for label, definition in enumerate(spec["definitions"], 1):
            self._add(label, definition or ["const", True], RowEvaluator(evaluator))
        self._orderings: list[Any] = list(map(tuple, self._by_operands.values()))  # A plain tuple is quicker to unpack.
        self.are_plain = not self._dependent
        self.no_memory: Memory = tuple(s.aggregate.start() if isinstance(s, Fold) else () for s in self._remembered)
        self._has_folds = any(isinstance(slot, Fold) for slot in self._remembered)
        rows = [row for slot in self._remembered for row in (slot.slots if isinstance(slot, Fold) else [slot])]
        self._labels_read = max((row.back + 1 for row in rows if row.gives_label), default=0)

    def mask(self, rows: list[Token]) -> int:
        """A bit for each label that no plain definition denies to the last of a key's rows."""
        mask = self._untested
        for left, left_name, right, right_name, if_less, if_equal, if_greater, tests in self._orderings:
            a, b = rows[left].attrs.get(left_name), rows[right].attrs.get(right_name)
            if type(a) in NUMBERS and type(b) in NUMBERS:
                mask |= if_less if a < b else if_greater if a > b else if_equal if a == b else 0
            else:
                mask |= sum(bit for bit, test in tests if test(rows) is True)
        for bit, test in self._plain:
            if test(rows) is True:
                mask |= bit
        return mask

    def take(self, memory: Memory, path: tuple[int, Path], rows: list[Token], index: int, base: int) -> Memory | None:
        """The memory once a row has the path's last label, or None if it may not. `base` is the position of rows[0]."""
        label, recent = path[0], self._recent(path)
        updated = list(memory)
        for place, slot in enumerate(self._remembered):
            if slot.label != label and slot.label != ALL_ROWS:
                continue
            if isinstance(slot, Fold):
                value = slot.value_at(rows, index, recent.__getitem__)
                updated[place] = slot.aggregate.add(_copied(memory[place]), value)
            elif slot.is_last:
                updated[place] = (*memory[place], (base + index, recent))[-1 - slot.offset :]
            elif len(memory[place]) <= slot.offset:
                updated[place] = (*memory[place], (base + index, recent))
        if label not in self._dependent:
            return tuple(updated)
        test, slots = self._dependent[label]
        binding: list[Any] = []
        for place, slot in slots:
            if isinstance(slot, Fold):
                binding.append(slot.aggregate.result(updated[place]))
            elif place < 0:
                binding.append(rows[index - slot.back])
            elif found := slot.among(updated[place]):
                binding.append(found[1][slot.back] if slot.gives_label else rows[found[0] - base - slot.back])
            else:
                binding.append(missing(slot))
        return tuple(updated) if test(binding) is True else None

    def fingerprint(self, memory: Memory) -> Hashable:
        """Two attempts in one state that have the same go on alike. An aggregate's state cannot be hashed itself."""
        return repr(memory) if self._has_folds else memory

    def _add(self, label: int, definition: Expression, evaluator: RowEvaluator) -> None:
        test = evaluator.rewritten(definition)
        tried = {number: slot for number, slot in enumerate(evaluator.slots) if _is_tried(slot, label)}
        if test == ["const", True]:
            self._untested |= 1 << label
        elif len(tried) == len(evaluator.slots):  # Its binding is the key's rows themselves, counted from their end.
            from_end = {number: -1 - slot.back for number, slot in tried.items() if isinstance(slot, Row)}
            self._add_plain(1 << label, renumbered(test, from_end), evaluator)
        else:
            self._untested |= 1 << label
            slots = [(-1 if n in tried else self._remember(slot), slot) for n, slot in enumerate(evaluator.slots)]
            self._dependent[label] = evaluator.condition(test), slots

    def _add_plain(self, bit: int, test: Expression, evaluator: Evaluator) -> None:
        if test[0] not in ("<", "<=") or not all(map(_is_attribute, test[2:])):
            self._plain.append((bit, evaluator.condition(test)))
            return
        operands = sorted(test[2:], key=spelling)
        (_, (left_name,), (_, left)), (_, (right_name,), (_, right)) = operands
        known = self._by_operands.get(
            name := spelling(operands), _Ordering(left, left_name, right, right_name, 0, 0, 0, [])
        )
        is_turned = operands != test[2:]
        self._by_operands[name] = known._replace(
            if_less=known.if_less | (0 if is_turned else bit),
            if_equal=known.if_equal | (bit if test[0] == "<=" else 0),
            if_greater=known.if_greater | (bit if is_turned else 0),
            tests=[*known.tests, (bit, evaluator.condition(test))],
        )

    def _remember(self, slot: Row | Fold) -> int:
        if slot not in self._remembered:
            self._remembered.append(slot)
        return self._remembered.index(slot)

    def _recent(self, path: Path) -> Sequence[str | None]:
        """The latest label first. A row before the match has none."""
        labels = []
        for _ in range(self._labels_read):
            label, path = path or (ALL_ROWS, None)
            labels.append(self._names[label])
        return tuple(labels)


def _is_attribute(value: Expression) -> bool:
    return bool(value[0] == "attr" and len(value[1]) == 1 and value[2][0] == "var")


def _is_tried(slot: Row | Fold, label: int) -> bool:
    """Whether, in the definition of a label, it is the row being tried or one before that."""
    return isinstance(slot, Row) and slot in (Row(back=slot.back), Row(label, back=slot.back))


def _copied(state: Any) -> Any:
    """An aggregate may change its state, which other attempts share."""
    if type(state) is list:
        return [_copied(item) if type(item) is list else item for item in state]
    return state.copy() if type(state) is set else state
