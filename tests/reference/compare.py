"""Results in forms that can be compared, and a short account of how two differ."""

from dataclasses import replace

from tests.reference.values import as_key


def outline(matches):
    """Which events matched, and when."""
    return sorted((match.rule, match.ended, match.events) for match in matches)


def detail(matches):
    """The outline, and each match's start, attributes and variables."""
    return sorted(
        (
            match.rule,
            match.ended,
            match.events,
            match.started,
            sorted((name, repr(_rounded(item))) for name, item in match.attrs.items() if item is not None),
            sorted({(name, index, zone or "") for name, index, zone in match.parts}),
        )
        for match in matches
    )


def _rounded(item):
    key = as_key(item)
    return item if isinstance(key, tuple) else round(float(key), 6)


def difference(text, feed, expected, found):
    """Describe the fewest events for which `expected(feed)` and `found(feed)` still differ."""
    index = 0
    while index < len(feed.events) > 1:
        fewer = replace(feed, events=feed.events[:index] + feed.events[index + 1 :])
        feed, index = (fewer, 0) if expected(fewer) != found(fewer) else (feed, index + 1)
    events = "\n".join(f"  {index}: {event}" for index, event in enumerate(feed.events))
    return f"{text}\n{events}\n  until    {feed.until}\n  expected {expected(feed)}\n  found    {found(feed)}"
