"""The final transition of a rule with PATTERN. It works out the values of a match's rows, and reports it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, cast

from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.alarms import alarm_of
from cepdb.engine.model.faults import blame
from cepdb.engine.model.match import Part
from cepdb.engine.model.tokens import Binding, Token
from cepdb.engine.operator import Builder
from cepdb.engine.operators.pattern.handover import bequest, recognizer
from cepdb.engine.operators.pattern.recognize import Recognize
from cepdb.engine.operators.pattern.search import SHORT, SHORT_KEPT, Labels
from cepdb.engine.operators.pattern.values import Fold, RowEvaluator, missing
from cepdb.engine.operators.report import Report
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.specs import ALL_ROWS, Expression, MeasureSpec, OutputSpec


class Measure(Report):
    """Its bindings have the evaluator's slots, and then the match's labels and its rows."""

    evaluator: RowEvaluator

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: MeasureSpec = node.spec
        self._labels = [None, *spec["labels"]]
        self.has_alarms = True
        self._short_offsets = lru_cache(maxsize=SHORT_KEPT)(self._offsets)
        cast("Recognize", self.inputs[0]).takers.append(self.take_rows)
        graph, following = build.graph, None if self.version.is_reread else self.version.following
        own, heir = recognizer(graph, node.id), recognizer(graph, following) if following else None
        self._hands_over = heir is not own and bequest(graph, own, heir) is not None

    def evaluator_for(self, spec: OutputSpec, build: Builder) -> Evaluator:
        return RowEvaluator(build.evaluator(spec["timezone"]))

    def compiled(self, value: Expression) -> Value:
        return self.evaluator.over_rows(value)

    def take_rows(self, partition: Partition, rows: list[Token], first: int, labels: Labels) -> None:
        events = rows[first : first + len(labels)]
        offsets = (self._short_offsets if len(labels) <= SHORT else self._offsets)(labels)
        binding: list[Any] = []
        try:
            for slot, offset in zip(self.evaluator.slots, offsets):  # noqa: B905 - the keyword is slow
                if isinstance(slot, Fold):
                    values = (slot.value_at(rows, first + k, partial(self._label, labels, k)) for k in offset)
                    binding.append(slot.aggregate.over(values))
                elif offset is None:
                    binding.append(missing(slot))
                elif slot.gives_label:
                    binding.append(self._label(labels, offset, slot.back))
                else:
                    binding.append(rows[first + offset - slot.back])
        except Exception as error:
            blame(error, self.versions)
            raise
        binding += labels, events
        self.take(partition, events, binding, (), events[0].time)

    def is_for_another_version(self, events: Sequence[Token], ended: int) -> bool:
        """The next version is handed only what is undecided, so this one reports all that it decides until then."""
        if self._hands_over and ended <= self.version.ends_at:
            return not self.version.has_begun(events, ended)
        return super().is_for_another_version(events, ended)

    def parts(self, binding: Binding) -> list[Part]:
        labels, rows = cast("tuple[Labels, list[Token]]", binding[-2:])
        names, parts = self._labels, list[Part]()
        for label, row in zip(labels, rows):  # noqa: B905 - the keyword is slow
            if row.origin is None:
                parts.append((names[label], row.id, None))
            else:
                ids = dict.fromkeys(event_id for _, event_id, _ in row.primitives())
                parts += [(names[label], event_id, row.zone.name if row.zone else None) for event_id in ids]
        return parts

    def alarm(self, events: Sequence[Token], started: int) -> str:
        """Matches with the same first row are one alarm. A row that is a match may be revised, but for its start."""
        first = events[0]
        if first.origin is None:
            return alarm_of(str(first.id))
        if made_of := first.origin.primitives:
            return alarm_of(f"from {made_of[0][1]}:{first.zone.id if first.zone else ''}")
        return alarm_of(first.origin.identity)

    def bound(self, binding: Binding) -> list[Token]:
        return cast("list[Token]", binding[-1])

    def _offsets(self, labels: Labels) -> list[Any]:
        """For each slot, how far into the match its row is, or the rows of its aggregate are."""
        labelled: dict[int, list[int]] = {ALL_ROWS: list(range(len(labels)))}
        for offset, label in enumerate(labels):
            labelled.setdefault(label, []).append(offset)
        found = ((slot, labelled.get(slot.label, [])) for slot in self.evaluator.slots)
        return [offsets if isinstance(slot, Fold) else slot.among(offsets) for slot, offsets in found]

    def _label(self, labels: Labels, offset: int, back: int) -> str | None:
        return self._labels[labels[offset - back]] if back <= offset else None
