"""One customer's matches can be found and erased, from Python and from the command line."""

import csv

import pytest

import cepdb
from cepdb.worker import drain
from tests.sql.queries import column
from tests.worker.stage import at


@pytest.fixture
def client(dsn):
    with cepdb.connect(dsn) as client:
        client.configure("clock", "events")
        client.define_rule("seen", "EVENT (PING p) PER van RETURN p.paid AS paid, p.org AS org")
        for second, van in enumerate([7, "7", 17, "o'%s\\", 7]):
            client.emit("PING", {"van": van, "paid": second < 2, "org": {"id": second % 2}}, occurred_at=at(second))
        drain(dsn)
        yield client


def test_matches_are_filtered_by_attribute_through_an_index(client, db):
    def found(**attrs):
        return [match.event_ids[0] for match in client.composite_events(attrs=attrs)]

    assert found(van=7) == found(VAN="7") == [1, 2, 5]
    assert found(van=7, paid=True) == [1, 2]
    assert (found(van="o'%s\\"), found(**{"org.id": 1}), found(other=7)) == ([4], [2, 4], [])
    db.execute("SET enable_seqscan = off")
    plan = column(db, """EXPLAIN SELECT * FROM cepdb.composite_events WHERE attrs @> '{"van": 7}'""")
    assert "matches_attrs" in " ".join(plan)


def test_the_commands_list_and_erase(client, cli, dsn):
    listed = cli("matches", "seen", "--where", "van=7", "--from", at(1), "--format", "csv", "--dsn", dsn)
    assert [row["paid"] for row in csv.DictReader(listed.stdout.splitlines())] == ["true", "false"]
    assert "seen" in cli("matches", "sen", "--dsn", dsn).stderr

    assert cli("forget", "van", "7", "--dsn", dsn, input="n\n").returncode == 1
    assert cli("forget", "van", "7", "--yes", "--dsn", dsn).stdout == "Erased 3 events.\n"
    assert client.forget("paid", False) == 2
    assert client.composite_events() == []


def test_what_is_set_aside_can_be_listed_and_retried(client, dsn):
    client.configure("max_rule_matches", 1)
    client.define_rule("pairs", "EVENT ORDER(PING a, PING b)", since=at(0))
    client.emit("PING", occurred_at=at(9))
    drain(dsn)
    [stopped] = client.set_aside()
    assert (stopped.kind, stopped.rule, client.status().set_aside) == ("rule", "pairs", 1)
    client.configure("max_rule_matches", 100)
    assert client.retry_set_aside(stopped.id) == 1
    drain(dsn)
    assert (client.set_aside(), len(client.composite_events("pairs"))) == ([], 15)
