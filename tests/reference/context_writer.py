"""Random rules with OVER, IGNORE, AMONG, and an UNTIL of several sides."""

import re

from tests.reference.row_writer import RowWriter
from tests.reference.writer import Writer

IGNORED = (
    "ι2.v = 2",
    "ι2.w IS NULL OR ι2.v > 4",
    "ι2.v > PREV(ι2).v + 1",
    "ι2.v = PREV(ι2 PER v, k).v AND TIME(ι2) - TIME(PREV(ι2 PER k, v)) < 4 s",
    "COUNT(ι2) OVER 3 s > 1",
    "MAX(ι2.v) OVER 2 EVENTS = 5",
    "MOD(SUM(ι2.v) OVER ALL, 4) = 0",
    "COUNT_DISTINCT(ι2.v) OVER ALL > 3",
)
OF_GROUPS = (
    "COUNT(q)",
    "SUM(q.v > {0}.v)",
    "SIZE(LIST(q.w))",
    "MAX_BY(q.v, q.w)",
    "MIN_BY(q.v, DISTANCE({0}, q))",
    "FIRST(q.v)",
    "MEDIAN(q.v)",
    "MAX(SUM(q.v) OVER 2 EVENTS)",
    "COUNT(PREV(q).v)",
)


def with_context(rng, style, name, types, outputs):
    """A rule of any kind."""
    feature = rng.choice(["plain", "plain", "negation", "repetition", "daily", "silence", "fences", "zones"])
    kind = rng.choice(["rule"] * 3 + ["gathering"] * (feature != "repetition") * 2 + ["row_pattern"])
    if kind == "row_pattern":
        text = RowWriter(rng, style, rng.choice(["plain", "plain", "fences", "zones"]), types, True).row_pattern(name)
    else:
        writer = Writer(rng, style, feature, types, outputs or kind != "rule", rng.choice([0, 1]), {"context"})
        text = getattr(writer, kind)(name)
    fence = re.search(r"EVENT (?:ENTER|EXIT|CROSS)\(\w+ (\w+), ZONE \w+\) (?!FOR)", text)
    if fence and "RETURN " in text:
        text = text.replace("RETURN ", f"RETURN ROUND(TIME({fence[1]}) - TIME(CROSSING({fence[1]})), 3) AS since, ")
    if rng.random() < 0.6:
        side = f"({rng.choice(types)} ω2{rng.choice(['', ' IF ω2.v = 1', ' IF COUNT() > 1'])}) || "
        text = text.replace("UNTIL ", f"UNTIL {side}")
    return text + _ignoring(rng, text, types, 0.9 if kind == "row_pattern" else 0.5)


def with_among(rng, style, name, types, outputs):
    p, kind = style.choice(["p", "ship", "e", "one", "π", "it", "x"]) + str(style.randrange(1000)), rng.choice(types)
    pattern = rng.choice(
        ["({0} {1})"] * 3 + ["ENTER({0} {1}, ZONE z)", "INSIDE({0} {1}, ZONE z)", "({0} {1}) || (C {1})"]
    )
    tests = [
        "q.v > 1",
        "q.k != {0}.k",
        "q.k = {0}.k",
        "NEAR(q, {0}, 900 m)",
        *["INSIDE(q, z)"] * 2 * ("ZONE" in pattern),
    ]
    condition = " AND ".join(rng.sample(tests, rng.choice([0, 1, 1, 2])))
    group = (
        f"{rng.choice([kind, *types])} q PER {rng.choice(['k', 'v', 'v', 'v, k'])} WITHIN {rng.choice([0, 4, 9, 30])} s"
    )
    group += " LINKED 700 m" * (rng.random() < 0.25) + f" IF {condition}" * bool(condition)
    first, second = rng.sample(OF_GROUPS, 2)
    clauses = [f"AMONG ({group})", *["PER k"] * ("ENTER" in pattern or rng.random() < 0.6)]
    clauses += [rng.choice([f"WHERE {first} > 0", f"WHERE {{0}}.v > 1 AND {first} != 2", "WHERE COUNT(q) < 2"])]
    returned = f" RETURN {second} AS v, LIST(q.v) AS list" * outputs
    clauses += [
        rng.choice(
            [
                returned,
                returned,
                f"QUIET 4 s BY {{0}}.v{returned}",
                f"EPISODE BY LIST(q.k) GAP 5 s RETURN MAX({second}) AS v",
                f"EPISODE GAP 4 s REPORT START, END RETURN {second} AS v",
                f"PATTERN (s up+) DEFINE up AS {second} > 0 OR AVG(up.v) OVER 2 EVENTS > 2 GAP 6 s "
                f"RETURN SUM({first}) AS v",
            ]
        )
    ]
    text = f"RULE {name} EVENT {pattern.format(kind, p)} {' '.join(clauses).format(p)}"
    return text + _ignoring(rng, text, types, 0.3)


def _ignoring(rng, text, types, chance):
    read = [kind for kind in dict.fromkeys(types) if re.search(rf"\({kind} (?!PER )", text, re.IGNORECASE)]
    count = rng.choice([1, 1, 2]) * (rng.random() < chance)
    return "".join(f" IGNORE ({rng.choice(read)} ι2 IF {rng.choice(IGNORED)})" for _ in range(count))
