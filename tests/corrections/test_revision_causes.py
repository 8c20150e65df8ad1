"""A revision records its cause, as a retraction does."""

import psycopg
from psycopg.types.json import Jsonb

from tests.actions.scene import until
from tests.sql.queries import rows

HOT = "EVENT (T t) PER k WHERE t.c > 8 EPISODE UNTIL (T u IF u.c <= 8) RETURN MAX(t.c) AS top"


def causes(stage, change="revision"):
    return rows(stage.db, "SELECT cause, cause_event_ids FROM cepdb.changes WHERE change = %s ORDER BY id", change)


def hot_spell(stage):
    stage.define(r=HOT)
    ids = [stage.emit("T", second, c=c) for second, c in [(10, 20), (20, 25), (30, 20), (40, 4)]]
    stage.settle(until=100)
    return ids


def test_a_late_event_that_the_match_does_not_list_is_named_and_one_of_another_key_is_not(stage):
    hot_spell(stage)
    late, _ = stage.emit("T", 15, c=30), stage.emit("T", 16, c=30, k=2)
    stage.settle()
    assert (causes(stage), causes(stage, "match")) == ([("late", [late])], [(None, [])])


def test_an_event_that_the_match_gains_or_loses_is_named_alone(stage):
    hot_spell(stage)
    first, _ = stage.emit("T", 5, c=20), stage.emit("T", 15, c=20)
    stage.settle()
    assert causes(stage) == [("late", [first])]
    stage.call("withdraw", first)
    stage.settle()
    assert causes(stage) == [("correction", [first])]


def test_a_repair_that_changes_nothing_leaves_the_cause(stage):
    _, peak, *_ = hot_spell(stage)
    stage.call("amend", peak, Jsonb({"k": 1, "c": 22}))
    stage.settle()
    stage.emit("T", 15, c=9)
    stage.settle()
    assert (stage.listed("attrs -> 'top'"), causes(stage)) == ([22], [("correction", [peak])])


def test_a_recompute_is_named(stage):
    hot_spell(stage)
    stage.define(r=HOT.replace("MAX", "MIN"))
    stage.call("recompute", "r")
    stage.settle()
    assert (stage.listed("attrs -> 'top'"), causes(stage)) == ([20], [("recompute", [])])


def test_a_revision_that_waits_for_a_users_transaction_keeps_its_cause(stage, dsn):
    hot_spell(stage)
    with psycopg.connect(dsn) as user:
        user.execute("UPDATE cepdb.composite_events SET note = 'mine'")
        late = stage.emit("T", 15, c=30)
        stage.settle()
        stage.emit("T", 25, c=9)
        stage.settle()
        assert causes(stage) == []
    stage.settle()
    until(lambda: causes(stage))
    assert causes(stage) == [("late", [late])]


def test_a_retraction_has_its_cause_among_the_changes_too(stage):
    stage.define(r="EVENT (T t)")
    wrong = stage.emit("T", 10)
    stage.settle()
    stage.call("withdraw", wrong)
    stage.settle()
    assert causes(stage, "retraction") == [("correction", [wrong])]
