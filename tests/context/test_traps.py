"""Rules with OVER, AMONG or ALONG that are warned of or refused."""

import pytest

from cepdb.cdl import CdlError, compile_rule


@pytest.mark.parametrize(
    ("rule", "warned"),
    [
        ("(C c) AMONG (P q PER id WITHIN 1 h IF q.v > PREV(q).v)", ["PREV"]),
        ("(C c) AMONG (P q PER id WITHIN 1 h IF SUM(q.v) OVER ALL > 1)", ["OVER"]),
        ("(P p) IGNORE (P x IF x.v > PREV(x).v) AMONG (P q PER id WITHIN 1 h)", ["PREV"]),
        ("(P p) AMONG (P q PER id WITHIN 1 h IF q.v > PREV(p).v)", ["PREV"]),
        ("(P p) PER id AMONG (P q PER id WITHIN 1 h IF q.v > PREV(q).v)", []),
        ("(C c) AMONG (P q PER id WITHIN 1 h IF PREV(q PER id).v < SUM(q.v) OVER (ALL PER id))", []),
        ("(C c) AMONG (P q PER id WITHIN 1 h IF q.v > PREV(c).v)", []),
    ],
)
def test_a_look_back_that_mixes_the_keys_of_among_is_warned_of(rule, warned):
    warnings = compile_rule(f"EVENT {rule} RETURN COUNT(q) AS n", "r").warnings
    assert [warning.split()[2] for warning in warnings if "AMONG's key" in warning] == warned


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("GREATEST(TIME(p), 0)", "GREATEST cannot compare"),
        ("LEAST(p.v, 1, TIME(p))", "LEAST cannot compare"),
        ("ALONG(p, POINT(0, 0))", "no line"),
        ("ALONG(p, GEOMETRY('POLYGON((0 0, 1 0, 1 1, 0 0))'))", "no line"),
    ],
)
def test_what_can_only_be_null_is_refused(value, message):
    with pytest.raises(CdlError, match=message):
        compile_rule(f"EVENT (P p) RETURN {value} AS v", "r")
