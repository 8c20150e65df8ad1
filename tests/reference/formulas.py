"""The tests and values that each addition puts into random rules. `{0}` and `{1}` are event variables."""

from typing import NamedTuple


class Formulas(NamedTuple):
    of_one: list
    """Tests of one event."""
    of_two: list
    of_group: list
    """Tests of a whole group, or of an episode's matches."""
    numbers: list
    """Of one event, and fit to be a length in seconds, or a key."""


OF_ADDITION = {
    "previous": Formulas(
        [
            "{0}.v >= PREV({0}).v",
            "PREV({0}) IS NOT NULL",
            "COALESCE(PREV(PREV({0})).v, 0) != 2",
            "TIME({0}) - TIME(PREV({0})) > 1 s",
            "NEAR(PREV({0}), {0}, 1200 m)",
        ],
        ["PREV({0}).k = {1}.k", "PREV({0}).v <= PREV({1}).v"],
        ["MAX({0}.v - PREV({0}).v) > 0", "COUNT(PREV({0}).v) > 1"],
        ["PREV({0}).v", "COALESCE(PREV(PREV({0})).v, 2)"],
    ),
    "values": Formulas(
        [
            "CASE WHEN {0}.v > 3 THEN {0}.k WHEN {0}.v > 1 THEN 1 END = 1",
            "CASE {0}.v WHEN 1 THEN 0 ELSE {0}.w END > 0.1",
            "MOD({0}.v - 3, 2) != 1",
            "FLOOR(SQRT({0}.v - 2)) <= CEIL({0}.w)",
            "POWER({0}.w, 2) <= 0.09",
            "{0}.w + 0.2 > 0.3",
            "{0}.w < '10'",
            "MATCHES(CONCAT({0}.k, '-', {0}.v), '^1?-[2-5]$')",
            "NUMBER(SUBSTRING(TEXT({0}.w), 1, 1)) < 2",
            "{0}.v NOT IN {0}.list",
            "4 IN ({0}.list)",
            "SIZE({0}.list) > 0",
            "{0}.list[0] <= {0}.list[-1]",
            "{0}.due > TIME({0}) + 1 s",
            "{0}.due >= '2024-01-01T01:00:08+01:00'",
            "MINUTE({0}.due) = MINUTE({0})",
            "DATE({0}, 'America/Lima') != DATE({0}.due)",
            "TYPE({0}) != 'c'",
            "ID({0}) IS NOT NULL",
        ],
        [
            "{0}.w < {1}.w",
            "{0}.w = {1}.w",
            "{0}.w - {1}.w >= 0.1",
            "{0}.due = {1}.due",
            "{0}.due <= {1}.due",
            "{0}.due - {1}.due < 4 s",
            "{0}.due = TIME({1})",
            "TEXT({0}.k) = TEXT({1}.k)",
            "{0}.v IN {1}.list",
            "TYPE({0}) != TYPE({1})",
            "ID({0}) != ID({1})",
            "ABS(TURN({0}.v * 80, {1}.v * 80)) < 100",
        ],
        ["SUM({0}.w) > 0.3", "MAX({0}.w) < 9.5", "RISING({0}.w)", "MAX({0}.due) - MIN({0}.due) < 5 s"],
        ["SIZE({0}.list)", "({0}.due - TIME({0}))", "CASE WHEN {0}.w < 1 THEN {0}.w * 10 END", "{0}.list[1]"],
    ),
    "context": Formulas(
        [
            "AVG({0}.v) OVER 3 EVENTS > 2.5",
            "SUM({0}.w) OVER 4 s > 0.3",
            "MOD(SUM({0}.v) OVER ALL, 3) != 1",
            "COUNT({0}) OVER (5 s PER v) < 2",
            "{0}.v > MEDIAN(PREV({0}).v) OVER 4 EVENTS",
            "MAX(COUNT({0}.v) OVER 2 s) OVER 6 s > 1",
            "PREV({0} PER v).k = {0}.k",
            "PREV(PREV({0} PER v)).v != 2",
            "NOT FALLING({0}.v) OVER 2 EVENTS",
            "3 IN LIST({0}.v) OVER 7 s",
            "AVG(TIME({0})) OVER 3 EVENTS > TIME({0}) - 3 s",
            "COUNT_DISTINCT({0}.v) OVER (ALL PER k) < 4",
            "{0}.due > '00:00:08'",
            "CLOCK({0}) % 4 < NULLIF({0}.v, 2)",
            "{0}.v * 5 LIKE '1%'",
        ],
        ["MIN({0}.v) OVER 5 s < MAX({1}.v) OVER 2 EVENTS", "PREV({0} PER k).v = {1}.v"],
        [
            "MEDIAN({0}.v) >= 2",
            "MIN_BY({0}.k, {0}.v) = 1",
            "AVG({0}.v > 2) >= 0.5",
            "MAX(SUM({0}.v) OVER 2 EVENTS) > 4",
            "PERCENTILE({0}.w, 0.25) < 5",
        ],
        [
            "SUM({0}.v > 2) OVER 6 s",
            "MAX_BY({0}.v, {0}.w) OVER 3 EVENTS",
            "MIN_BY({0}.v, {0}.due) OVER ALL",
            "CEIL(STDDEV({0}.v) OVER 4 EVENTS + 0.0001)",
            "FIRST({0}.v) OVER (8 s PER k)",
            "PERCENTILE({0}.v, 0.75) OVER 9 s",
            "COUNT_DISTINCT({0}.v) OVER 5 s",
            "PREV({0} PER k, v).k",
        ],
    ),
    "lookups": Formulas(
        [
            "{0}.v >= LOOKUP('limits', {0}.k).top",
            "LOOKUP('limits', {0}.v) IS NOT NULL",
            "LOOKUP('limits', {0}.v - 1).top IS NULL",
            "HOUR({0}, LOOKUP('limits', {0}.v).tz) < 12",
        ],
        ["LOOKUP('limits', {0}.k).top = {1}.v", "LOOKUP('limits', {0}.k).tz = LOOKUP('limits', {1}.k).tz"],
        ["SUM(LOOKUP('limits', {0}.v).top) > 2"],
        ["LOOKUP('limits', {0}.k).top", "COALESCE(LOOKUP('limits', {0}.v).top, 5)"],
    ),
}
