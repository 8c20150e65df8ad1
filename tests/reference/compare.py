"""Results in forms that can be compared, and a short account of how two differ."""

from dataclasses import replace

import shapely

from tests.reference.values import as_key

_OFF_THE_GRID = 1.234e-9
"""A mean of some of the feed's coordinates often lies just half way between two roundings."""


def outline(matches):
    """Which events matched, and when."""
    return sorted((match.rule, match.ended, match.events) for match in matches)


def detail(matches, arguments=True):
    """The outline, and each match's start, attributes, variables, geometry, phase and calls.

    A match that a late event revises keeps the calls that it made, so there their arguments cannot be compared.
    """
    return sorted(
        (
            match.rule,
            match.ended,
            match.events,
            match.started,
            sorted((name, repr(_rounded(item))) for name, item in match.attrs.items() if item is not None),
            sorted({(name, index, zone or "") for name, index, zone in match.parts}),
            sorted(_simple_parts(match.geom)),
            match.phase or "",
            [(action, [repr(_rounded(item)) for item in given if arguments]) for action, given in match.calls],
        )
        for match in matches
    )


def _simple_parts(geom):
    if hasattr(geom, "geoms"):
        return [text for part in geom.geoms for text in _simple_parts(part)]
    return [] if geom is None else [shapely.to_wkt(shapely.transform(geom, lambda xy: xy + _OFF_THE_GRID), 7)]


def _rounded(item):
    if isinstance(item, list):
        return list(map(_rounded, item))
    key = as_key(item)
    return item if item is None or isinstance(key, tuple) else round(float(key), 6)


def difference(text, feed, expected, found):
    """Describe the fewest events for which `expected(feed)` and `found(feed)` still differ."""
    index = 0
    while index < len(feed.events) > 1:
        fewer = replace(feed, events=feed.events[:index] + feed.events[index + 1 :])
        feed, index = (fewer, 0) if expected(fewer) != found(fewer) else (feed, index + 1)
    events = "\n".join(f"  {index}: {event}" for index, event in enumerate(feed.events))
    return f"{text}\n{events}\n  until    {feed.until}\n  expected {expected(feed)}\n  found    {found(feed)}"
