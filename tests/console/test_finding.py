"""Finding matches and events by attribute, and paging them by time."""

from cepdb.client.browse import Selection
from cepdb.worker import drain
from tests.console.asking import ask
from tests.console.scenes import at, emit


def test_a_value_is_found_however_it_is_stored_in_a_match_or_in_its_events(serve, client, dsn, reader):
    client.define_rule("seen", "EVENT A a RETURN a.n AS n")
    stored = [42, "42", 42.0, "042", 2**70, 2**70 + 1, True, "true", 4.5, 'it\'s "x" \\ %', {"id": 42}]
    for number, value in enumerate(stored):
        emit(client, "A", number, 4, 52, Ship=value, n=number)
    drain(dsn)
    url = serve(reader)

    def found(**attrs):
        matches = ask(url, "latest", chosen={"attrs": attrs})["matches"]
        return sorted(int(dict(match["attrs"])["n"]) for match in matches)

    assert found(Ship="42") == found(SHIP="42") == [0, 1, 2]
    assert found(ship="042") == [3]
    assert found(ship=str(2**70)) == [4]
    assert found(ship="true") == [6, 7]
    assert found(ship="4.5") == [8]
    assert found(ship=stored[9]) == [9]
    assert found(**{"ship.id": "42"}) == [10]
    assert found(ship="42", n="1") == [1]
    assert found(ship="1e999") == found(other="42") == []
    assert len(ask(url, "tracks", attrs={"ship": "42"})) == 3
    assert "042" in ask(url, "values", name="Ship")


def test_pages_by_time_hold_each_match_once_both_ways_though_times_tie(serve, client, dsn):
    client.define_rule("seen", "EVENT A a")
    client.emit_many({"type": "A", "occurred_at": at(number // 7)} for number in range(7, 95))
    drain(dsn)
    client.emit("A", occurred_at=at(0))
    drain(dsn)
    url = serve(dsn)
    pages = [ask(url, "latest", chosen={})]
    while pages[-1]["older"]:
        pages.append(ask(url, "latest", chosen={}, before=pages[-1]["older"]))
    assert [match["id"] for page in pages for match in page["matches"]] == [*range(88, 0, -1), 89]
    assert [ask(url, "latest", chosen={}, before=page["newer"]) for page in pages[1:]] == pages[:-1]


def test_a_long_story_is_thinned_but_keeps_its_rare_types_its_ends_and_its_counts(client):
    events = [("PING", minute) for minute in range(100)] + [("ALARM", 50)]
    client.emit_many({"type": kind, "attrs": {"k": 1}, "occurred_at": at(minute)} for kind, minute in events)
    client.emit("PING", {"k": 2}, occurred_at=at(5))
    story = client.browse.story(Selection(attrs={"k": "1"}), each=10, latest=3)
    assert [moment.id for moment in story] == [1, 11, 21, 31, 41, 51, 101, 61, 71, 81, 91, 98, 99, 100]
    assert {(moment.type, moment.total) for moment in story} == {("PING", 100), ("ALARM", 1)}


def test_the_sample_of_attributes_reaches_past_the_newest_events(client):
    client.emit_many([{"type": "OLD", "attrs": {"a": 1}}] * 10 + [{"type": "NEW"}] * 3000)
    assert [(row.type, row.name) for row in client.browse.attributes()] == [("NEW", None), ("OLD", "a")]
    assert client.browse.start_of_newest(3010) is None
    assert client.browse.start_of_newest(3000) == client.browse.events([10])[0].occurred_at
