from zoneinfo import ZoneInfo

import pytest

from cepdb.errors import CepdbError


def times(read, *cells, **options):
    text = "time,v\n" + "".join(f'"{cell}",1\n' for cell in cells)
    return [event.time.removesuffix("+00:00") for event in read("a.csv", text, **options)]


@pytest.mark.parametrize(
    "spelling",
    [
        "2020-06-30T14:05:00Z",
        "2020-06-30 16:05:00.000+02",
        "2020-06-30 10:05:00 -0400",
        "2020-06-30 14:05:00 UTC",
        "2020/6/30 14:05",
        "20200630T140500Z",
        "20200630140500",
        "30/06/2020 14:05",
        "6/30/20 2:05 PM",
        "30-Jun-2020 14:05:00",
        "June 30, 2020 2:05pm",
        "Tue, 30 Jun 2020 14:05:00 GMT",
        "1593525900",
        "1593525900.0",
        "1593525900000",
        "1593525900000000",
        "1593525900000000000",
    ],
)
def test_usual_spellings_of_a_time_are_read(read, spelling):
    assert times(read, spelling) == ["2020-06-30T14:05:00"]


def test_midnight_as_24_00_is_the_next_day(read):
    assert times(read, "2020-06-30 24:00:00") == ["2020-07-01T00:00:00"]


def test_a_date_far_down_the_file_settles_the_day_order(read):
    assert times(read, *["01/02/2024"] * 3000, "13/02/2024")[0] == "2024-02-01T00:00:00"
    assert times(read, "01/02/2024", "01/13/2024")[0] == "2024-01-02T00:00:00"


def test_an_unsettled_day_order_is_refused_until_given(read):
    with pytest.raises(CepdbError, match=r"line 3: '01/02/2024'.*--day-first"):
        times(read, "01/01/2024", "01/02/2024")
    assert times(read, "01/02/2024", day_first=True) == ["2024-02-01T00:00:00"]
    assert times(read, "01/02/2024", day_first=False) == ["2024-01-02T00:00:00"]


@pytest.mark.parametrize("cell", ["02/13/2024", "2024-02-30", "14:05", "2024-01-01 10:00 EST", "0001-01-01T00:00+05"])
def test_a_time_that_would_need_a_guess_is_refused(read, cell):
    with pytest.raises(CepdbError, match=r"line 3: .* is not a time"):
        times(read, "13/02/2024", cell)


def test_spreadsheet_day_numbers_are_refused_until_named(read):
    with pytest.raises(CepdbError, match="--time-unit excel"):
        times(read, "44012.5")
    assert times(read, "44012.5", time_unit="excel") == ["2020-06-30T12:00:00"]


def test_the_timezone_applies_only_to_times_without_an_offset(read):
    cells = "2024-07-01 12:00", "2024-07-01 12:00Z", "1719835200"
    found = times(read, *cells, timezone=ZoneInfo("America/New_York"))
    assert found == ["2024-07-01T16:00:00", "2024-07-01T12:00:00", "2024-07-01T12:00:00"]


def test_skipped_and_repeated_wall_times_are_read_as_postgresql_reads_them(read, db):
    cells = ["2024-03-10 02:30", "2024-11-03 01:30"]
    query = "SELECT (%s::timestamp AT TIME ZONE 'America/New_York') AT TIME ZONE 'UTC'"
    expected = [db.execute(query, [cell]).fetchone()[0].isoformat() for cell in cells]
    assert times(read, *cells, timezone=ZoneInfo("America/New_York")) == expected


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("Date,Time", "2024-03-13,10:00", {}),
        ("Fecha,Hora,Fecha UTC,Hora UTC", "2024-03-13,04:00,2024-03-13,10:00", {"timezone": ZoneInfo("Asia/Tokyo")}),
        ("a,b", "13/03/2024,10:00:00", {"time_column": "a,b"}),
        ("time,recorded_timestamp", "12.5,2024-03-13 10:00", {}),
        ("id,created_at", "7,2024-03-13 10:00", {}),
    ],
)
def test_the_time_is_found_in_one_column_or_two(read, header, row, options):
    assert read("a.csv", f"{header}\n{row}\n", **options)[0].time == "2024-03-13T10:00:00+00:00"
