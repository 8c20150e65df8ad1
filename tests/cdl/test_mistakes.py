"""Each line of `mistakes.txt` is a rule with `▸` where the caret belongs, `⇒`, and words that the error must hold."""

from pathlib import Path

import pytest

from cepdb.cdl import CdlError, compile_file, compile_rule

MISTAKES = Path(__file__).with_name("mistakes.txt").read_text(encoding="utf-8").splitlines()


def refusal(text):
    with pytest.raises(CdlError) as caught:
        compile_rule(text, "r")
    return caught.value


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_refused_at_its_place_with_its_cause(line):
    marked, words = line.split(" ⇒ ")
    error = refusal(marked.replace("▸", ""))
    assert words in f"{error.message} {error.hint}"
    assert (error.line, error.column) == (1, marked.index("▸") + 1)


def test_an_error_shows_file_line_caret_and_hint():
    with pytest.raises(CdlError) as caught:
        compile_file("RULE r\n  EVENT ORDER(A x, B y, C z)\n  WHERE w.id = z.id\n", "rules.cdl")
    assert str(caught.value).splitlines() == [
        'rules.cdl:3:9: no variable named "w"',
        "  WHERE w.id = z.id",
        "        ^ this rule has x, y and z",
    ]


def test_the_caret_allows_for_wide_characters():
    assert str(refusal("EVENT 货架 a WHERE b.v")).splitlines()[2].index("^") == len("EVENT .... a WHERE ")


PAST_A_LIMIT = {
    "length": ("EVENT A --" + "x" * 200_000, "200,000 characters"),
    "brackets": ("EVENT " + "(" * 5000 + "A" + ")" * 5000, "100 levels"),
    "negations": ("EVENT " + "!" * 5000 + "A", "100 levels"),
    "nots": ("EVENT A a WHERE " + "NOT " * 5000 + "a.v", "100 levels"),
    "sum": ("EVENT A a WHERE 0 < 1" + " + 1" * 5000, "100 levels"),
    "branches": ("EVENT " + " && ".join(["(A || B)"] * 30), "256 branches"),
    "blockers": ("EVENT ORDER(A, !(" + " && ".join(["(A || B)"] * 30) + "), B)", "256 branches"),
    "variables": ("EVENT " + " && ".join(["A"] * 33), "32 variables"),
    "terms": ("EVENT " + " || ".join(["A a"] * 200) + " WHERE a.v IN (" + "1, " * 2000 + "2)", "250,000 terms"),
    "shape": ("EVENT A a WHERE INSIDE(a, GEOMETRY('" + "GEOMETRYCOLLECTION(" * 5000 + "'))", "nested too deeply"),
}


@pytest.mark.parametrize(("text", "words"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_rule_past_a_limit_gets_a_short_refusal(text, words):
    error = refusal(text)
    assert words in error.message
    assert len(str(error)) < 600


def test_long_lists_and_chains_are_within_the_limits():
    choices = ", ".join(map(str, range(3000)))
    chain = " OR ".join(f"a.w = {n}" for n in range(2000))
    (member,) = compile_rule(f"EVENT A a WHERE a.v IN ({choices}) AND ({chain})", "r").branches[0].members
    assert [len(test.args) for test in member.tests] == [3001, 2000]


@pytest.mark.parametrize(
    ("trap", "remedy", "words"),
    [
        ("ORDER(A, B)", "WITHIN 1 h", "unbounded"),
        ("ORDER(A a, A b) POLICY RECENT", "WHERE a.k = b.k", "no key"),
        ("A QUIET 1 h", "PER k", "QUIET has no key"),
        ("ORDER(A, B) WITHIN 1 h TODO alert", "POLICY CHRONICLE", "multiply alerts"),
    ],
)
def test_a_trap_gets_a_warning_that_its_remedy_removes(trap, remedy, words):
    (warning,) = compile_rule(f"EVENT {trap}", "r").warnings
    assert words in warning
    assert compile_rule(f"EVENT {trap} {remedy}", "r").warnings == ()


@pytest.mark.parametrize(
    ("trap", "words"),
    [
        ("ORDER(A, !B) WITHIN 1 h POLICY RECENT", "deadline"),
        ("A TODO alert HIDDEN", "calls no actions"),
        ("!A WITHIN 1 h POLICY RECENT", "does not apply"),
        ("CONTAINS(ZONE z, PING p) WITHIN 1 s", "put a zone second"),
    ],
)
def test_a_clause_that_defeats_the_rule_gets_a_warning(trap, words):
    (warning,) = compile_rule(f"EVENT {trap}", "r").warnings
    assert words in warning


def test_a_speed_with_a_unit_gets_a_warning_only_against_an_attribute():
    (warning,) = compile_rule("EVENT (A p) WHERE p.sog > 10 kn", "r").warnings
    assert "p.sog is compared with 5.14" in warning
    assert compile_rule("EVENT ORDER(A p, A q) WHERE SPEED(p, q) > 10 kn AND p.sog > 10 WITHIN 1 h", "r").warnings == ()
