"""Each file of `passes/` holds blocks of a rule, `=>`, and its simplified form."""

from pathlib import Path

import pytest

from cepdb.cdl import compile_rule, show_rule

CASES = [
    pytest.param(*block.split("\n=>\n"), id=f"{file.stem}-{number}")
    for file in sorted(Path(__file__).with_name("passes").glob("*.txt"))
    for number, block in enumerate(file.read_text(encoding="utf-8").strip().split("\n\n"), 1)
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_a_rule_simplifies_to_the_expected_form(text, expected):
    assert show_rule(compile_rule(text, "r")) == expected


def test_order_holds_every_pair_and_variables_leave_out_the_negated():
    rule = compile_rule("EVENT ORDER(A a, !(N n), B, C c)", "r")
    assert rule.branches[0].order == {("a", "#1"), ("a", "c"), ("#1", "c")}
    assert rule.variables == ("a", "#1", "c")


def test_keys_do_not_depend_on_how_the_rule_is_written():
    one = compile_rule("EVENT (A a) && (B b) WHERE a.p = b.y AND a.q = b.x", "r")
    other = compile_rule("EVENT (B m) && (A n) WHERE m.x = n.q AND m.y = n.p", "r")
    assert one.equal_key == other.equal_key == {"A": (("p",), ("q",)), "B": (("y",), ("x",))}
    assert compile_rule("EVENT A PER b, a.c, b", "r").per == (("a", "c"), ("b",))
