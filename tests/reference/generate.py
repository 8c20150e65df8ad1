"""Random feeds, and random rules that are all valid."""

from datetime import timedelta, timezone
from random import Random

import shapely

from tests.reference.context_writer import with_among, with_context
from tests.reference.feed import Feed, instant
from tests.reference.row_writer import RowWriter
from tests.reference.writer import Writer

TYPES = ("A", "A", "B", "B", "C")
FEATURES = ("plain", "negation", "repetition", "daily", "silence", "fences", "zones", "composed")
"""Those of the first release, which `tests/released` records."""
ADDITIONS = ("previous", "deadlines", "optional", "computed", "values", "lookups")
"""Each is written into a rule of one of those kinds."""
EVERY_FEATURE = (*FEATURES, *ADDITIONS, "mixed", "episodes", "rows", "any", "context", "among")
DAY = 86_400
ZONES = [
    {"name": name, "geom": shapely.box(*corners).wkt, "attrs": {"v": limit}}
    for name, corners, limit in [
        ("yard", (11.900, 57.700, 11.912, 57.708), 2),
        ("dock", (11.907, 57.703, 11.919, 57.712), 3),
        ("gate", (11.921, 57.699, 11.923, 57.711), 4),
    ]
]
LOOKUPS = {"limits": {1: {"top": 3, "tz": "Asia/Kathmandu"}, "2": {"top": 2, "tz": "America/Lima"}, 4: {"tz": "UTC"}}}
_KINDS_FOR = {
    "previous": (*FEATURES[:-1], "fences"),
    "deadlines": ("plain", "plain", "negation", "repetition", "daily", "fences", "fences", "zones"),
    "optional": ("repetition", "repetition", "daily", "fences", "zones"),
    "computed": ("fences", "fences", "fences", "zones", "zones", "plain", "silence"),
    "values": (*FEATURES[:-1], "plain"),
    "lookups": (*FEATURES[:-1], "fences"),
}


def random_feed(rng):
    """Events crowded around a midnight or two, so that ties and the very ends of windows are common."""
    events, time = [], rng.choice([-8, -3, 0, 5])
    for _ in range(rng.choice([12, 18, 24])):
        time += rng.choice([0, 0, 1, 1, 2, 3, 4]) + (DAY - 15) * (rng.random() < 0.03)
        attrs = {"k": rng.choice([1] * 8 + [2] * 3 + ["1", None]), "v": rng.choice([1, 2, 3, 4, 5] * 3 + [None])}
        event = {"type": rng.choice(TYPES), "t": time, "attrs": {name: v for name, v in attrs.items() if v is not None}}
        if rng.random() < 0.95:
            event["geom"] = f"POINT({rng.uniform(11.897, 11.927):.6f} {rng.uniform(57.699, 57.712):.6f})"
        events.append(event)
    until = time + rng.choice([0, 3, 60, 60, DAY])
    for event in events:
        event["attrs"] |= _typed_values(rng, event["t"])
    return Feed(events, ZONES, until, LOOKUPS)


def _typed_values(rng, time):
    """A decimal that may come as text, a time in any offset, and a list."""
    due = instant(time // 4 * 4 + rng.choice([0, 4])).astimezone(timezone(timedelta(hours=rng.choice([0, 0, 2, -5]))))
    attrs = {"w": rng.choice([0.1, 0.2, 0.3, 0.4, "0.1", "0.3", "9", "10", 9]), "due": due.isoformat()}
    attrs["list"] = rng.sample([1, 2, 3, "4", 5], rng.randint(0, 3))
    return {name: item for name, item in attrs.items() if rng.random() < 0.9}


def random_rules(seed, feature, name="r", spelling=0, outputs=True):
    """One named rule, or for "composed" a rule and those that it uses.

    `outputs=False` leaves out RETURN, TODO, SHAPE and QUIET BY, which may depend on the variable that is written first.
    """
    rng, style = Random(f"{feature} {seed}"), Random(spelling)
    if feature == "episodes":
        return _random_episodes(rng, style, name)
    if feature == "any":
        return _random_with_any_type(rng, style, name, outputs)
    if feature in ("context", "among"):
        return _random_with_context(rng, style, name, outputs, with_context if feature == "context" else with_among)
    if feature == "rows":
        return _random_row_patterns(rng, style, name, outputs)
    if feature in ADDITIONS:
        kind = rng.choice(_KINDS_FOR[feature])
        return Writer(rng, style, kind, TYPES, outputs, additions={feature} | _some_additions(rng, 0.15)).rule(name)
    if feature in FEATURES[:-1]:
        return Writer(rng, style, feature, TYPES, outputs).rule(name)
    rules, types = [], TYPES[1::2]
    for suffix in rng.sample("xyz", rng.choice([2, 2, 3])):
        additions = _some_additions(rng, 0.35) if feature == "mixed" else ()
        writer = Writer(rng, style, rng.choice(FEATURES[:-1]), types, outputs, size=1, additions=additions)
        rules.append(writer.rule(f"{name}_{suffix}", feeds_others=True))
        types += (f"{name}_{suffix}",) * 2
    return "\n".join(rules)


def _some_additions(rng, chance):
    return {addition for addition in ADDITIONS if rng.random() < chance}


def _episode_writer(rng, style, types):
    """Over any pattern but a repetition."""
    kinds = [feature for feature in FEATURES[:-1] if feature != "repetition"]
    additions = _some_additions(rng, 0.25) - {"optional"}
    return Writer(rng, style, rng.choice(kinds), types, True, rng.choice([0, 0, 1]), additions)


def _random_episodes(rng, style, name):
    """Some are fed by a rule, and some feed one."""
    rules, types = [], TYPES
    for suffix in rng.choice(["", "", "x", "xy"]) or [""]:
        writer = _episode_writer(rng, style, types)
        rules.append(writer.gathering(name + suffix) if suffix != "y" or rng.random() < 0.5 else writer.rule(name))
        types = (*TYPES[1::2], name + suffix, name + suffix)
    return "\n".join(rules)


def _random_with_any_type(rng, style, name, outputs):
    """A rule that has `*` among its types. Some run beside a rule whose matches they may use, and `*` must not."""
    rules, types = [], ("*", "*", "*", "A", "B")
    if rng.random() < 0.3:
        rules.append(Writer(rng, style, "plain", TYPES, outputs, size=1).rule(name + "x", feeds_others=True))
        types += (name + "x",)
    kind = rng.choice(["rule"] * 4 + ["gathering", "row_pattern"])
    if kind == "row_pattern":
        writer = RowWriter(rng, style, rng.choice(["plain", "plain", "fences", "zones"]), ("*",), True)
    elif kind == "gathering":
        writer = _episode_writer(rng, style, types)
    else:
        size = rng.choice([1, 1, 1, 2])  # Every event fits a `*`, so the large ones take the brute force long.
        writer = Writer(rng, style, rng.choice(FEATURES[:-1]), types, outputs, size, _some_additions(rng, 0.25))
    return "\n".join([*rules, getattr(writer, kind)(name)])


def _random_with_context(rng, style, name, outputs, write):
    """Some read another rule's matches, and some feed one."""
    plain = Writer(rng, style, "plain", TYPES, outputs, size=0)
    match rng.choice(["alone"] * 4 + ["reads", "feeds"]):
        case "reads":
            types = ("A", "B", name + "x", name + "x")
            return f"{plain.rule(name + 'x', feeds_others=True)}\n{write(rng, style, name, types, outputs)}"
        case "feeds":
            user = Writer(rng, style, "plain", ("B", name + "x", name + "x"), outputs, size=1)
            return f"{write(rng, style, name + 'x', TYPES, outputs)}\n{user.rule(name)}"
    return write(rng, style, name, TYPES, outputs)


def _random_row_patterns(rng, style, name, outputs):
    """Some take another rule's matches for rows, and some feed one."""
    rules, types = [], TYPES
    chain = rng.choice(["p", "p", "p", "p", "rp", "pr", "pp"])
    for suffix, kind in zip("xy" if chain[1:] else [""], chain, strict=True):
        if kind == "p":
            feature = rng.choice(["plain"] * 4 + ["fences", "zones"])
            rules.append(RowWriter(rng, style, feature, types, True).row_pattern(name + suffix))
        else:
            rules.append(Writer(rng, style, rng.choice(FEATURES[:-1]), types, outputs, size=1).rule(name + suffix))
        types = (*TYPES[1::2], name + suffix, name + suffix)
    return "\n".join(rules)
