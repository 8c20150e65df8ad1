"""The steps of a PATTERN, in plain words."""

from collections.abc import Callable

from cepdb.cdl import show
from cepdb.cdl.errors import listed
from cepdb.cdl.rows import RowPattern
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import Token

STEPS = ("labelled", "withheld", "attempting", "undecided")


def sentence(pattern: RowPattern, step: Step, events: str, name: Callable[[Token], str]) -> str:
    match step.what:
        case "labelled":
            attempt = f"In the attempt from {name(step.events[0])}, " if step.events[1:] else ""
            return f"{attempt}{name(step.events[-1])} {_labelling(pattern, *step.detail)}."
        case "withheld":
            return f"The match of {events} is complete, and waits for the earlier attempt from {name(step.detail)}."
        case "attempting":
            return f"The attempt from {events} is still open, and holds {step.detail:,} row{'s' * (step.detail > 1)}."
    if step.detail is None:
        return f"The match of {events} is undecided: a later row may still change it."
    return f"The match of {events} is complete, and still waits for the earlier attempt from {name(step.detail)}."


def _labelling(pattern: RowPattern, tried: int, taken: int) -> str:
    """Both have a bit for each label, from bit 1 on."""
    conditions = {definition.label: definition.condition for definition in pattern.definitions}
    verdicts = {label: taken >> bit & 1 for bit, label in enumerate(pattern.labels, 1) if tried >> bit & 1}
    passed = [label for label, passes in verdicts.items() if passes]
    failed = [f"{label} ({show(conditions[label])})" for label, passes in verdicts.items() if not passes]
    parts = [f"can be {listed(passed, 'or')}"] if passed else []
    if failed:
        parts.append(f"fails {listed(failed)}")
    return ", and ".join(parts) or "can have no label here"
