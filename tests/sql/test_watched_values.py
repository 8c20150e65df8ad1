"""A watched row's time and attributes mean what they mean in its table, whoever writes it."""

from datetime import datetime

import pytest

from tests.spellings import CLEAR, UNCLEAR
from tests.sql.queries import bad_rows, events


def write_times(db, times):
    db.execute("CREATE TABLE fixes (at text); SELECT cepdb.watch('fixes', time_column => 'at')")
    db.execute("SET DateStyle = 'ISO, DMY'; SET TimeZone = 'Asia/Tokyo'; SET standard_conforming_strings = off")
    db.execute("INSERT INTO fixes SELECT unnest(%s::text[])", [times])
    return dict(zip(times, events(db, "occurred_at"), strict=True))


@pytest.mark.parametrize("plans", ["force_custom_plan", "force_generic_plan"])
def test_a_time_with_one_reading_is_read_so(db, plans):
    db.execute(f"SET plan_cache_mode = {plans}")
    expected = {time: datetime.fromisoformat(f"{utc}Z") for utc, spellings in CLEAR.items() for time in spellings}
    assert (write_times(db, list(expected)), bad_rows(db)) == (expected, 0)


def test_any_other_is_a_bad_row(db):
    start = db.execute("SELECT now()").fetchone()[0]
    end = start.replace(year=start.year + 1, day=1)
    assert [time for time, read in write_times(db, UNCLEAR).items() if not start < read < end] == []
    assert bad_rows(db) == len(UNCLEAR)


@pytest.mark.parametrize("kind", ["timestamp", "text"])
def test_a_time_in_the_repeated_hour_is_counted_once_and_stays_in_its_night(db, kind):
    db.execute(f"""CREATE TABLE fixes (at {kind});
        SELECT cepdb.configure('timezone', 'Europe/Paris'), cepdb.watch('fixes', time_column => 'at');
        INSERT INTO fixes VALUES ('2024-10-27 01:30'), ('2024-10-27 02:30'), ('2024-10-27 03:30')""")
    assert events(db, "to_char(occurred_at AT TIME ZONE 'UTC', 'DD HH24:MI')") == ["26 23:30", "27 01:30", "27 02:30"]
    assert bad_rows(db) == 1


def test_attributes_lose_their_padding_and_do_not_depend_on_the_writer(db):
    db.execute("""CREATE DOMAIN code AS char(5);
        CREATE TABLE reads (state char(10), codes char(4)[], code code, tag bytea, tags bytea[], took interval,
                            metres real, stay daterange, price money, at timestamptz);
        SELECT cepdb.watch('reads')""")
    insert = """INSERT INTO reads VALUES ('open', '{a}', 'b', 'ab', '{ab}', '90 min', 1234567,
                                          '[2024-01-31,2024-02-01)', 5, '2024-01-31 10:00Z')"""
    db.execute(insert)
    db.execute("SET IntervalStyle = iso_8601; SET bytea_output = escape; SET extra_float_digits = -3")
    db.execute("SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; SET quote_all_identifiers = on")
    db.execute(f"{insert}; ALTER TABLE reads RENAME TO renamed; ALTER TABLE renamed ADD extra int")
    db.execute(insert.replace("reads", "renamed"))
    expected = {
        **{"state": "open", "codes": ["a"], "code": "b", "tag": r"\x6162", "tags": [r"\x6162"], "took": 5400},
        **{"metres": 1234567, "stay": "[2024-01-31,2024-02-01)", "price": "$5.00", "at": "2024-01-31T10:00:00+00:00"},
    }
    assert events(db, "attrs - 'extra'") == [expected] * 3
