import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.lookups import LookupFile
from cepdb.files.zones import read_zones
from tests.spellings import CLEAR, UNCLEAR

BERLIN = ZoneInfo("Europe/Berlin")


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
        "２０２０-０６-３０ １４:０５",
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


@pytest.mark.parametrize(("utc", "spelling"), [(utc, one) for utc, spellings in CLEAR.items() for one in spellings])
def test_what_a_watched_table_reads_a_file_reads_alike_in_any_column(read, utc, spelling):
    [event] = read("a.jsonl", json.dumps({"time": spelling, "job": {"due": spelling}}))
    assert datetime.fromisoformat(event.time) == datetime.fromisoformat(f"{utc}Z")
    if not spelling.lstrip("-").replace(".", "").replace("e", "").isdigit():
        due = datetime.fromisoformat(event.attrs["job"]["due"])
        assert due == datetime.fromisoformat(f"{utc}Z" if due.tzinfo else utc[:10])


# A file reads a lone short year as the last, and says so.
@pytest.mark.parametrize("spelling", sorted(set(UNCLEAR) - {"24/03/09", "30/06/24"}))
def test_what_a_watched_table_finds_unclear_a_file_refuses(read, spelling):
    with pytest.raises(CepdbError, match="line 2"):
        times(read, spelling)


def test_other_columns_are_read_in_the_same_zone_and_order(read):
    text = "time;due;until;made_utc;version;code\n"
    text += "30.06.2024 09:00;2024-06-30 09:30;01.02.2025;2024-06-30 07:00;1.2.24;20-30-40\n"
    first, second = read("a.csv", text + "30.06.2024 09:05;never;;;1.2.25;20-30-41\n", timezone=BERLIN)
    assert list(first.attrs.values()) == [
        *("2024-06-30T09:00:00+02:00", "2024-06-30T09:30:00+02:00", "2025-02-01", "2024-06-30T07:00:00+00:00"),
        *("1.2.24", "20-30-40"),
    ]
    assert second.attrs["due"] == "never"


def test_times_in_lists_are_read_as_those_in_any_column(read):
    lists = {"calls": [["30.06.2024 09:30"], []], "stops": [{"due": "01.07.2024", "name": "13.05.2024"}], "n": [1, "a"]}
    text = json.dumps({"time": "30.06.2024 09:00", **lists})
    assert read("a.jsonl", text, timezone=BERLIN)[0].attrs == {
        "time": "2024-06-30T09:00:00+02:00",
        "calls": [["2024-06-30T09:30:00+02:00"], []],
        "stops": [{"due": "2024-07-01", "name": "13.05.2024"}],
        "n": [1, "a"],
    }
    kept = read("a.jsonl", column_types=(("calls", "text"), ("stops.due", "text")))[0].attrs
    assert (kept["calls"], kept["stops"]) == (lists["calls"], lists["stops"])
    with pytest.raises(CepdbError, match=r"line 2: in column 'calls\.\*', '01/02/2025'.*--day-first"):
        read("a.jsonl", '{"time": 1719756300}\n{"time": 1719756300, "calls": ["01/02/2025"]}')


def test_another_columns_unsettled_dates_are_refused_until_told(read):
    with pytest.raises(CepdbError, match=r"line 2: in column 'until', '01/02/2025'.*--day-first"):
        read("a.csv", "time,until\n2024-06-30 09:00,01/02/2025\n")
    assert read("a.csv", day_first=False)[0].attrs["until"] == "2025-01-02"
    assert read("a.csv", column_types=(("until", "text"),))[0].attrs["until"] == "01/02/2025"


def test_a_column_of_numbers_is_of_times_once_it_is_named(read):
    text, due = "time,due\n2024-06-30 09:00,{}\n2024-06-30 09:00,\n", (("due", "time"),)
    for cell, unit in (("1593518400000", None), ("44012.5", "excel")):
        events = read("a.csv", text.format(cell), column_types=due, time_unit=unit)
        assert [event.attrs.get("due") for event in events] == ["2020-06-30T12:00:00+00:00", None]
    with pytest.raises(CepdbError, match="line 2: in column 'due', 'soon' is not a time"):
        read("a.csv", text.format("soon"), column_types=due)


@pytest.mark.parametrize(
    ("name", "cell", "unit"),
    [
        ("due", "1593518400", None),
        ("due", "1593518400000", None),
        ("due", "20200630120000", None),
        ("due", "44012.5", "excel"),
        ("due_date", "44012.5", None),
    ],
)
def test_numbers_that_could_be_times_are_reported_until_their_type_is_named(read, name, cell, unit):
    text = f"time,{name},price\n2024-06-30 09:00,{cell},12\n2024-06-30 09:00,0,44012\n"
    notes = read("a.csv", text, time_unit=unit).notes
    assert (f"use --column-type {name}=time" in notes, "price" in notes) == (True, False)
    assert "=time" not in read("a.csv", time_unit=unit, column_types=((name, "number"),)).notes


def test_the_time_itself_and_a_column_with_one_large_number_are_not_reported(read):
    assert "=time" not in read("a.csv", "time,n\n1719756300,1719756300\n1719756360,5\n").notes


def test_a_lookups_numbers_are_reported_and_can_be_named_as_times(cli, tmp_path):
    (tmp_path / "e.csv").write_text("time,job\n1719756300,a\n")
    (tmp_path / "jobs.csv").write_text("job,due\na,1719756000\n")
    (tmp_path / "r.cdl").write_text("EVENT (PING p) WHERE TIME(p) > LOOKUP('jobs', p.job).due")
    command = "detect", "r.cdl", "e.csv", "--lookup", "jobs=jobs.csv"
    assert "use --column-type due=time" in cli(*command, cwd=tmp_path, check=True).stderr
    assert "r: 1 match\n" in cli(*command, "--column-type", "due=time", cwd=tmp_path, check=True).stderr


def test_zones_and_lookups_read_their_times_as_events_do(tmp_path):
    (path := tmp_path / "a.csv").write_text("name,until,lon,lat\nQuay,01/02/2025 08:00,4,52\n")
    options = ReadOptions(timezone=BERLIN, day_first=True)
    [zone], [(_, row, _)] = read_zones([path], options, []), LookupFile("a", path, None, options)
    assert json.loads(zone.attrs)["until"] == row["until"] == "2025-02-01T08:00:00+01:00"


def test_midnight_as_24_00_is_the_next_day(read):
    assert times(read, "2020-06-30 24:00:00") == ["2020-07-01T00:00:00"]


def test_a_date_far_down_the_file_settles_the_day_order(read):
    assert times(read, *["01/02/2024"] * 3000, "13/02/2024")[0] == "2024-02-01T00:00:00"
    assert times(read, "01/02/2024", "01/13/2024")[0] == "2024-01-02T00:00:00"


def test_an_unsettled_day_order_is_refused_until_given(read):
    with pytest.raises(CepdbError, match=r"line 3: .*'01/02/2024'.*--day-first"):
        times(read, "01/01/2024", "01/02/2024")
    assert times(read, "01/02/2024", day_first=True) == ["2024-02-01T00:00:00"]
    assert times(read, "01/02/2024", day_first=False) == ["2024-01-02T00:00:00"]


@pytest.mark.parametrize("cell", ["02/13/2024", "2024-02-30", "14:05", "2024-01-01 10:00 IST", "0001-01-01T00:00+05"])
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


def test_a_short_year_is_settled_by_the_dates_or_refused_or_reported(read):
    assert times(read, "99/03/09") == ["1999-03-09T00:00:00"]
    assert times(read, "13/03/24", "14/03/24")[0] == "2024-03-13T00:00:00"
    assert "--year-first" not in read("a.csv").notes
    assert times(read, "13/03/24") == ["2024-03-13T00:00:00"]
    assert "--year-first" in read("a.csv").notes
    with pytest.raises(CepdbError, match=r"line 2: .*--year-first"):
        times(read, "24/03/09 23:58", "24/03/10 00:02")
    assert read("a.csv", year_first=True)[1].time == "2024-03-10T00:02:00+00:00"
    assert read("a.csv", day_first=True)[1].time == "2010-03-24T00:02:00+00:00"


@pytest.mark.parametrize("cells", [("1719756300000", "1719756330"), ("1719756300", "1719756330000000")])
def test_mixed_units_are_each_read_in_their_own_and_reported(read, cells):
    assert times(read, *cells) == ["2024-06-30T14:05:00", "2024-06-30T14:05:30"]
    assert "more than one unit" in read("a.csv").notes


def test_times_that_run_through_1970_keep_their_unit(read):
    assert times(read, "-315619200000", "1728000000") == ["1960-01-01T00:00:00", "1970-01-21T00:00:00"]
    assert times(read, "0", "1719756300000")[1] == "2024-06-30T14:05:00"
    assert "since 1970" in read("a.csv").notes


@pytest.mark.parametrize(
    ("clocks", "minutes"),
    [
        ("01:50 02:10 02:30 02:50 02:10 02:30 02:50 03:10", [50, 70, 90, 110, 130, 150, 170, 190]),
        ("03:30 03:10 02:50 02:10 02:50 02:10 01:50", [210, 190, 170, 130, 110, 70, 50]),
        ("00:00 01:00 02:00 02:00 03:00", [-60, 0, 60, 120, 180]),
        ("01:59 02:30 02:59 02:00 02:58 03:00", [59, 90, 119, 120, 118, 180]),
        ("01:50 02:40 02:10 03:00 01:50 02:40 02:10", [50, 100, 130, 180, 50, 100, 130]),
    ],
    ids=["forward", "newest first", "hourly", "a little out of order", "one track after another"],
)
def test_the_repeated_hour_follows_the_rows_and_is_reported(read, clocks, minutes):
    found = times(read, *(f"2024-10-27 {clock}" for clock in clocks.split()), timezone=BERLIN)
    assert found == [(datetime(2024, 10, 26, 23) + timedelta(minutes=n)).isoformat() for n in minutes]
    assert read("a.csv", timezone=BERLIN).notes.count("--repeated-hour") == 1


def test_the_repeated_hour_can_be_chosen(read):
    assert times(read, "2024-10-27 02:10", timezone=BERLIN, repeated_hour="earlier") == ["2024-10-27T00:10:00"]
    assert read("a.csv", timezone=BERLIN, repeated_hour="later")[0].time == "2024-10-27T01:10:00+00:00"


@pytest.mark.parametrize(
    ("header", "day", "clocks", "first"),
    [
        ("Date,Time", "2024-06-30", ["140500"], "14:05:00"),
        ("acq_date,acq_time", "2024-06-30", ["5", "1405"], "00:05:00"),
        ("Date,Time", "30/06/2024", ["1405", "140500"], "00:14:05"),
        ("date,time_utc", "20240630", ["090507.50"], "09:05:07.500000"),
        ("Date,Time", "2024-06-30 00:00:00", ["0930"], "09:30:00"),
    ],
)
def test_a_clock_without_colons_joins_its_date(read, header, day, clocks, first):
    events = read("a.csv", header + "".join(f"\n{day},{clock}" for clock in clocks))
    assert events[0].time == f"2024-06-30T{first}+00:00"
    assert "are read as HHMM" in events.notes


def test_a_length_of_time_is_not_the_clock(read):
    assert read("a.csv", "date,travel_time\n2024-06-30,1405\n")[0].time == "2024-06-30T00:00:00+00:00"
    with pytest.raises(CepdbError, match=r"line 2: .*14:75.* is not a time"):
        read("a.csv", "date,time\n2024-06-30,1475\n")


@pytest.mark.parametrize("clock", ["12:00", "1200", "0.5"])
def test_a_spreadsheets_day_number_beside_a_clock_is_refused_until_named(read, clock):
    with pytest.raises(CepdbError, match="--time-unit excel"):
        read("a.csv", f"Date,Time\n44012,{clock}\n")
    assert read("a.csv", time_unit="excel")[0].time == "2020-06-30T12:00:00+00:00"


@pytest.mark.parametrize("code", ["30-12-14", "01-02-03", "22.04.03", "2024.2.1", "2024-05-12_02"])
def test_a_code_that_could_be_read_as_a_date_keeps_its_spelling(read, code):
    assert read("a.csv", f"time,lot\n2024-06-30 09:00,{code}\n")[0].attrs["lot"] == code


def test_a_short_date_is_one_by_its_columns_name_or_by_the_spelling_of_the_time(read):
    assert read("a.csv", "time,due_date\n2024-06-30 09:00,13.05.24\n")[0].attrs["due_date"] == "2024-05-13"
    assert read("a.csv", "time,due\n30.06.24 09:00,13.05.24\n")[0].attrs["due"] == "2024-05-13"


@pytest.mark.parametrize("name", ["01/02/2024", "2024-06-30 11:00:00"])
def test_a_track_that_is_named_after_its_start_keeps_its_name(read, name):
    point = '<trkpt lon="4" lat="52"><time>2024-06-30T09:00:00Z</time></trkpt>'
    assert read("a.gpx", f"<gpx><trk><name>{name}</name><trkseg>{point}</trkseg></trk></gpx>")[0].attrs["track"] == name


def test_what_only_has_the_form_of_a_time_stays_as_it_is_written(read):
    events = read("a.csv", "time,due\n2024-06-30,2024-07-01 10:00:00\n2024-06-30,0000-00-00 00:00:00\n")
    assert [event.attrs["due"] for event in events] == ["2024-07-01T10:00:00+00:00", "0000-00-00 00:00:00"]
