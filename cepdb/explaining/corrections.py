"""The corrections of a key's events, which a replay of the events as they now stand cannot show."""

from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from cepdb.engine.model.values import to_micros
from cepdb.explaining.timeline import MOST_STEPS
from cepdb.explaining.wording import some, spelled
from cepdb.report.formats import short_time
from cepdb.store.connection import Connection
from cepdb.store.public import past
from cepdb.store.public.records import Event


class Told(NamedTuple):
    at: datetime
    what: str
    event_id: int
    text: str


def corrections(connection: Connection, is_ours: Callable[[Event], bool], start: int, until: int) -> list[Told]:
    """Each is told at the time that its event had or, if only the correction made it one of ours, got."""
    told: deque[Told] = deque(maxlen=MOST_STEPS)
    for correction in past.corrections(connection):
        forms = filter(None, (correction.before, correction.after))
        ours = (form for form in forms if start <= to_micros(form.occurred_at) <= until and is_ours(form))
        if form := next(ours, None):
            told.append(Told(form.occurred_at, correction.change, correction.event_id, _sentence(correction)))
    told.reverse()  # Each event's corrections came backwards.
    return sorted(told, key=attrgetter("at"))


def _sentence(correction: past.Correction) -> str:
    before, after = correction.before, correction.after
    start = f"{before.type} #{correction.event_id} was {correction.change} at {short_time(correction.at)} UTC"
    if after is None:
        had = some([f"{name} = {spelled(value)}" for name, value in before.attrs.items()])
        return f"{start}. It had {had}." if had else f"{start}."
    changes = some(list(_changes(before, after)))
    return f"{start}: {changes}." if changes else f"{start}."


def _changes(before: Event, after: Event) -> Iterator[str]:
    if before.type != after.type:
        yield f"its type went from {before.type} to {after.type}"
    if before.occurred_at != after.occurred_at:
        yield f"its time went from {short_time(before.occurred_at)} to {short_time(after.occurred_at)}"
    if before.geom != after.geom:
        was, now = (spelled(form.geom and str(form.geom)) for form in (before, after))
        yield f"its geometry went from {was} to {now}"
    for name in {**before.attrs, **after.attrs}:
        if (old := before.attrs.get(name)) != (new := after.attrs.get(name)):
            yield f"{name} went from {spelled(old)} to {spelled(new)}"
