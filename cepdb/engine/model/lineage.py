"""From the definitions of one rule, between its creation and its drop, to the versions that the engine runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from cepdb.engine.model.tokens import Mark
from cepdb.engine.model.values import FOREVER
from cepdb.engine.model.versions import Version, View


class Definition(NamedTuple):
    id: int
    final: str
    mark: Mark
    since: int | None = None
    is_same: bool = False
    """Whether it has the very net of the one before. The engine then runs the two as one version."""
    is_stopped: bool = False
    needs_clock: bool = False
    """Equal marks can differ in their clocks, which matter to a silence and to a rule that reads others."""
    snapshots_from: int = -FOREVER


def versions_of(
    definitions: Sequence[Definition],
    pauses: Sequence[tuple[Mark, Mark | None]] = (),
    dropped: Mark | None = None,
    namesakes: Sequence[int] = (),
) -> list[Version]:
    """Each sees what the one before it saw. `namesakes` are the versions of dropped rules that had its name."""
    runs: list[list[Definition]] = []
    for definition in definitions:
        if definition.is_same and runs:
            runs[-1].append(definition)
        else:
            runs.append([definition])
    versions: list[Version] = []
    for run, following in zip(runs, [*(run[0] for run in runs[1:]), None], strict=True):
        previous = versions[-1] if versions else None
        version = Version(
            run[-1].id,
            run[0].final,
            _view(run[0], previous),
            after=_takeover(run[0]) if previous else None,
            until=following.mark if following else dropped,
            previous=previous,
            following=following.final if following else None,
            is_reread=bool(following and _takeover(following) != following.mark),
            pauses=tuple(pauses),
            stopped=run[-1].is_stopped,
            aliases=tuple((old.id, new.mark) for old, new in pairwise(run)),
            namesakes=(*namesakes, *(number for version in versions for number in version.ids)),
            first_defined=_first_defined(definitions[0]),
            snapshots_from=run[0].snapshots_from,
        )
        versions.append(version)
    return versions


def _view(definition: Definition, previous: Version | None) -> View:
    mark, since, name = definition.mark, definition.since, f"v{definition.id}"
    if previous is None:
        is_shared = since is None and not definition.needs_clock
        return View(f"{mark.event_id}.{mark.batch}" if is_shared else name, mark, since)
    if since is None:
        return previous.view._replace(name=name)
    earliest = since if previous.view.since is None else min(since, previous.view.since)
    return View(name, previous.view.mark, earliest, mark)


def _takeover(definition: Definition) -> Mark:
    mark, since = definition.mark, definition.since
    return mark if since is None or mark.clock is None or since > mark.clock else mark._replace(clock=since - 1)


def _first_defined(first: Definition) -> int:
    clock = _takeover(first).clock
    return -FOREVER if clock is None else clock
