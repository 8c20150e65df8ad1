"""From the definitions of one rule, between its creation and its drop, to the versions that the engine runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from cepdb.engine.model.tokens import Mark
from cepdb.engine.model.values import FOREVER
from cepdb.engine.model.versions import EVERYTHING, Version, View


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
    recomputes: bool = False


def versions_of(
    definitions: Sequence[Definition],
    pauses: Sequence[tuple[Mark, Mark | None]] = (),
    dropped: Mark | None = None,
    namesakes: Sequence[int] = (),
) -> list[Version]:
    """Each sees what the one before it saw. `namesakes` are the versions of dropped rules that had its name."""
    runs = _runs(definitions)
    versions: list[Version] = []
    for position, (run, following) in enumerate(zip(runs, [*(run[0] for run in runs[1:]), None], strict=True)):
        first, previous = run[0], versions[-1] if versions else None
        if first.recomputes:  # It finds what was skipped in a pause that is over.
            pauses = [pause for pause in pauses if not pause[1] or pause[1].sealed > first.mark.sealed]
        until = following.mark if following else dropped
        for cut in (_takeover(later[0]) for later in runs[position + 1 :] if _replaces_past(later[0])):
            until = cut._replace(settled=cut.sealed) if until and _time(cut) < _time(until) else until
        version = Version(
            run[-1].id,
            first.final,
            _view(first, previous),
            after=_takeover(first) if previous else None,
            until=until,
            previous=previous,
            following=following.final if following else None,
            is_reread=bool(following and not following.recomputes and _takeover(following) != following.mark),
            pauses=tuple(pauses),
            stopped=run[-1].is_stopped,
            aliases=tuple((old.id, new.mark) for old, new in pairwise(run)),
            namesakes=(*namesakes, *(earlier.id for earlier in definitions if earlier.id < first.id)),
            first_defined=_first_defined(definitions[0]),
            snapshots_from=first.snapshots_from,
            recomputes=first.recomputes,
            replaces=_alone([d for d in definitions if d.id < first.id]) if first.recomputes else (),
        )
        versions.append(version)
    return versions


def _alone(definitions: Sequence[Definition]) -> tuple[Version, ...]:
    """A version that `since` or a recompute made reads old events with the zones and lookups of its own day."""
    view, versions = EVERYTHING, []
    for definition in definitions:
        view = view if definition.since is None else View("", definition.mark, -FOREVER)
        versions.append(Version(definition.id, definition.final, view))
    return tuple(versions)


def _runs(definitions: Sequence[Definition]) -> list[list[Definition]]:
    """Those that run as one version. A recompute leaves no time to those that took over after its `since`."""
    runs: list[list[Definition]] = []
    for definition in definitions:
        if definition.is_same and runs:
            runs[-1].append(definition)
            continue
        if _replaces_past(definition):
            runs[1:] = [run for run in runs[1:] if _time(_takeover(run[0])) < _time(_takeover(definition))]
        runs.append([definition])
    return runs


def _replaces_past(definition: Definition) -> bool:
    return definition.recomputes and _takeover(definition) != definition.mark


def _time(mark: Mark) -> int:
    return -FOREVER if mark.clock is None else mark.clock


def _view(definition: Definition, previous: Version | None) -> View:
    mark, since, name = definition.mark, definition.since, f"v{definition.id}"
    if previous is None:
        is_shared = since is None and not definition.needs_clock
        return View(f"{mark.event_id}.{mark.batch}" if is_shared else name, mark, since, None, definition.recomputes)
    if since is None:
        return previous.view._replace(name=name)
    earliest = since if previous.view.since is None else min(since, previous.view.since)
    return View(name, previous.view.mark, earliest, mark, definition.recomputes)


def _takeover(definition: Definition) -> Mark:
    mark, since = definition.mark, definition.since
    return mark if since is None or mark.clock is None or since > mark.clock else mark._replace(clock=since - 1)


def _first_defined(first: Definition) -> int:
    return _time(_takeover(first))
