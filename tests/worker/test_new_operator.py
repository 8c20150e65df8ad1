"""An operator that says only how to save and load its state is restored, repaired and forgotten like any other."""

import pytest

from cepdb.engine.operators import KINDS
from cepdb.worker.shard import Shard
from tests.engine.counting import Counting
from tests.sql.queries import change_events, value
from tests.worker.test_forget import GONE, dump

RULE = "EVENT (A a) PER k WHERE a.name IS NOT NULL AND a.shown RETURN PREV(a).n AS n, PREV(a).names AS names"


@pytest.fixture
def counted(idle, monkeypatch):
    """A hundred events, which make several snapshots."""
    monkeypatch.setitem(KINDS, "precede", Counting)
    idle.define(r=RULE)
    for second in range(0, 1000, 10):
        idle.emit("A", second, name=GONE if second == 500 else "kept")
    idle.settle()
    assert value(idle.db, "SELECT count(*) FROM cepdb._snapshots") == 3
    return idle


def state_at(stage, second):
    stage.emit("A", second, name="kept", shown=True)
    stage.settle()
    return stage.listed("attrs -> 'n', attrs -> 'names'")[-1]


def test_it_is_restored_after_a_crash(counted, monkeypatch):
    with monkeypatch.context() as unsaved:
        unsaved.setattr(Shard, "save", lambda *_, **__: None)
        assert state_at(counted, 1000) == (100, ["kept", GONE])
        assert value(counted.db, "SELECT saved_batch < batch FROM cepdb._shards")
    assert state_at(counted, 1010) == (101, ["kept", GONE])


def test_it_is_repaired_from_its_last_snapshot(counted):
    state_at(counted, 1000)
    # A replay that read these would not count them again.
    change_events(counted.db, "type", "'OTHER'", "id <= 64")
    counted.emit("A", 655, name="late")
    counted.settle()
    assert counted.listed("attrs -> 'n', attrs -> 'names', revised_at IS NOT NULL") == [
        (101, ["kept", "late", GONE], True)
    ]
    assert state_at(counted, 1010)[0] == 102


def test_a_new_version_goes_on_counting(counted):
    counted.define(r=f"{RULE}, 2 AS version")
    assert state_at(counted, 1000)[0] == 100
    counted.emit("A", 5, name="late")
    assert state_at(counted, 1010) == (102, ["kept", "late", GONE])


def test_what_it_took_from_a_forgotten_event_is_gone_at_once_and_the_rest_is_rebuilt(cluster, counted):
    query = "SELECT count(*) FROM (SELECT state FROM cepdb._marking UNION ALL SELECT state FROM cepdb._snapshots) s"
    holding_it = f"{query} WHERE position('{GONE}' IN state) > 0"
    assert value(counted.db, holding_it) == 3
    assert counted.call("forget", "name", GONE) == 1
    assert (value(counted.db, holding_it), GONE in dump(cluster, counted.dsn)) == (0, False)
    assert state_at(counted, 1000) == (99, ["kept"])
