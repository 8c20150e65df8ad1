import re
from datetime import datetime
from pathlib import Path

import pytest

from cepdb.cdl import compile_file, compile_rule, describe, growth, needs, show, show_rule
from cepdb.cdl.rule import Window

HOUR = 3_600_000_000


def rule(text):
    return compile_rule(text, "r")


def value(text):
    return rule(f"EVENT A a RETURN {text} AS v").returns[0][1]


def test_typographic_quotes_and_logic_signs_read_as_their_plain_forms():
    printed = rule(
        "EVENT (SHELF-READING x) && (OVER-TEMPERATURE y) WHERE x.id =’070301’ ∧ x.shelf_id=y.shelf_id "
        "WITHIN 1 minute TODO alert"
    )
    plain = rule(
        "event AND(shelf_reading x, 'Over Temperature' y) todo alert within 60s -- any order\n"
        "where x.id = '070301' and x.shelf_id = y.shelf_id;"
    )
    assert show_rule(printed) == show_rule(plain)


@pytest.mark.parametrize(
    "word", ["ORDER", "EXIT", "E", "N", "at", "where", "zone", "rule", "min", "not", "Text", "जहाज़"]
)
def test_no_word_is_reserved(word):
    found = rule(
        f"EVENT ({word} {word}) && {word} WHERE {word}.{word} > 5 PER {word} "
        f"RETURN {word}.{word} AS {word} TODO {word} HIDDEN"
    )
    first, second = found.branches[0].members
    assert (first.type, first.variable, second.type) == (word.upper(), word, word.upper())
    assert show(first.tests[0]) == f"{word}.{word} > 5"
    assert (found.per, found.returns[0][0], found.actions[0].name) == (((word,),), word, word)


def test_a_type_may_start_with_a_digit_or_an_operators_name():
    members = rule("EVENT ORDER (3D-SCAN a, EXIT-READING b)").branches[0].members
    assert [member.type for member in members] == ["3D-SCAN", "EXIT-READING"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10hours", 36000),
        ("1.5 h", 5400),
        ("1h30min", 5400),
        ("500 ms", 0.5),
        ("2 weeks", 1209600),
        ("5 m", 5),
        ("10 ft", 3.048),
        ("36 km/h", 10),
        ("3600 kn", 1852),
        ("123456789012345678901234567890 + 1", 123456789012345678901234567891),
        ("'O’Brien''s -- ，'", "O’Brien's -- ，"),
        ("”021903”", "021903"),
    ],
)
def test_a_constant_has_its_value_in_seconds_and_metres(text, expected):
    assert value(text).value == expected


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a.x-a.y", "a.x - a.y"),
        ("a.x - (a.y - 1) * -a.z", "a.x - (a.y - 1) * -a.z"),
        ("¬a.x ≥ 1 ∨ a.y <> 2 && !a.z", "NOT a.x >= 1 OR a.y != 2 AND NOT a.z"),
        ("(a.x or a.y) and not a.z in （1，'b'）", "(a.x OR a.y) AND a.z NOT IN (1, 'b')"),
        ("a.'Vessel Name'.b not like \"%'\"", "a.\"Vessel Name\".b NOT LIKE '%'''"),
        ("coalesce(a.x, time(a)) is not null", "COALESCE(a.x, TIME(a)) IS NOT NULL"),
    ],
)
def test_an_expression_is_shown_as_text_that_means_the_same(text, shown):
    assert show(value(text)) == shown
    assert value(shown) == value(text)


@pytest.mark.parametrize(
    ("clause", "start", "end"),
    [
        ("AT 7:30am", 7.5 * HOUR, 7.5 * HOUR + 59_999_999),
        ("AT 20:00:15", 20 * HOUR + 15_000_000, 20 * HOUR + 59_999_999),
        ("BETWEEN (10:00am，8:00pm)", 10 * HOUR, 20 * HOUR),
        ("BETWEEN (12pm, 12:00am)", 12 * HOUR, 0),
    ],
)
def test_clocks_give_a_daily_window(clause, start, end):
    assert rule(f"EVENT A {clause}").window == Window(start, end)


def test_skipped_and_repeated_timestamps_are_read_as_postgresql_reads_them():
    found = compile_rule("EVENT A BETWEEN ('2024-03-31 02:30', '2024-10-27 02:30')", "r", "europe/vienna")
    ends = (datetime.fromisoformat(utc).timestamp() * 1e6 for utc in ("2024-03-31T01:30Z", "2024-10-27T01:30Z"))
    assert (found.window, found.timezone) == (Window(*ends, daily=False), "Europe/Vienna")


def test_needs_lists_what_the_data_must_have():
    found = needs(
        rule(
            "EVENT ORDER(ENTER(P p IF p.q.r, p.hot), !(B b), C c) WHERE b.v > p.w AND INSIDE(c, ZONE('dock')) "
            "PER k TODO call(c.x)"
        )
    )
    assert (found.types, found.zones, found.uses_zones) == ({"P", "B", "C"}, {"dock"}, True)
    read = {("P", "q"), ("P", "hot"), ("P", "w"), ("B", "v"), ("C", "x")}
    assert found.attributes == read | {(kind, "k") for kind in "PBC"}


def test_a_description_says_which_way_a_direction_points_and_when_an_absence_is_decided():
    found = rule("EVENT ORDER(NE(A a, B b), !(C c)) WITHIN 5 min POLICY CHRONICLE")
    words = " ".join(describe(found))
    assert "b lies to the north-east of a (a bearing from 22.5° up to 67.5°)" in words
    assert "decided 5 min after its first event" in words
    assert "used up" in words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A", "holds nothing"),
        ("ORDER(A, B)", "grow for ever"),
        ("A && !B WITHIN 5 min", "last 10 min"),
        ("NEXT(A, A) PER mmsi", "latest few events for each mmsi"),
        ("!A PER mmsi WITHIN 1 h", "one deadline for each mmsi"),
    ],
)
def test_growth_says_what_bounds_the_state(text, words):
    assert words in growth(rule(f"EVENT {text}"))


def test_every_example_in_the_reference_compiles_without_warnings():
    page = (Path(__file__).parents[2] / "docs/language.md").read_text(encoding="utf-8")
    examples = re.findall(r"```cdl\n(.*?)```", page, re.DOTALL) + re.findall(r"`(EVENT [^`]+)`", page)
    assert len(examples) > 10
    for example in examples:
        for found in compile_file(example.replace(r"\|", "|"), "example.cdl"):
            assert found.warnings == (), example
            assert all(sentence.endswith(".") for sentence in describe(found))
