import gzip
from zoneinfo import ZoneInfo

import pytest
import shapely

from cepdb.errors import CepdbError
from cepdb.files import source
from cepdb.files.layout import Layout
from cepdb.files.times import TimeReader

PLAIN = 'time,lon,lat,name,speed\n2024-03-13 10:00:00,-4.25,51.5,"Ann, Lee",1.5\n2024-03-14 11:30:00,-4.5,51.25,Bo,\n'
SEMICOLONS = "time;lon;lat;name;speed\n13.03.2024 10:00;-4,25;51,5;Ann, Lee;1,5\n14.03.2024 11:30;-4,5;51,25;Bo;\n"
T = "2024-01-01T00:00:00Z"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n,,,,\n  \n"),
        PLAIN.replace("time,lon,lat", "# TimeStamp, Longitude, LAT"),
        PLAIN.replace("time,lon,lat", "BaseDateTime,location-long,location-lat"),
        PLAIN.replace(",", "\t").replace("\t Lee", ", Lee"),
        PLAIN.replace(",", "|").replace("| Lee", ", Lee"),
        'Fleet report,,,,\n"Made on 1 May, by timestamp"\nDate,2024-05-01\n\n' + PLAIN,
        PLAIN + PLAIN.splitlines()[0] + "\n# end\n",
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
    ],
)
def test_the_way_a_table_was_saved_changes_nothing(read, text):
    events = read("a.csv", text)
    assert [(e.time, e.wkt, e.attrs["name"], e.attrs.get("speed")) for e in events] == [
        ("2024-03-13T10:00:00+00:00", "POINT (-4.25 51.5)", "Ann, Lee", 1.5),
        ("2024-03-14T11:30:00+00:00", "POINT (-4.5 51.25)", "Bo", None),
    ]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("42", 42),
        ("-0.5", -0.5),
        ("1e3", 1000.0),
        ("−7", -7),
        ("042", "042"),
        ("+4712345678", "+4712345678"),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        ("9007199254740993.0", 9007199254740993),
        ('"1,234.5"', 1234.5),
        ("1;2", "1;2"),
        ("1_000", "1_000"),
        ("4e1234", "4e1234"),
        ("Infinity", "Infinity"),
        ("a\0b\0\0", "a\ufffdb"),
        (" ", None),
    ],
)
def test_a_cell_is_a_number_only_if_it_spells_one(read, cell, value):
    [event] = read("a.csv", f"time,v\n{T},{cell}\n")
    assert (event.attrs.get("v"), type(event.attrs.get("v"))) == (value, type(value))


def test_na_is_missing_among_numbers_and_text_among_words(read):
    events = read("a.csv", f"time,age,country\n{T},NA,NA\n{T},3,DE\n")
    assert [e.attrs for e in events] == [{"time": T, "country": "NA"}, {"time": T, "age": 3, "country": "DE"}]


def test_a_comma_that_may_mark_thousands_is_kept_as_text_and_reported(read):
    events = read("a.csv", f'time,v,w\n{T},"1,234",5\n')
    assert events[0].attrs["v"] == "1,234"
    assert "'1,234' are not plain numbers" in events.notes


@pytest.mark.parametrize(
    "text",
    [
        'time,kg,v\n{T},"1,200",0.5\n{T},"1,234,567",1.25\n{T},30,2\n',
        "time;kg;v\n{T};1.200;0,5\n{T};1.234.567;1,25\n{T};30;2\n",
    ],
)
def test_the_mark_that_is_not_a_files_decimal_one_marks_thousands(read, text):
    events = read("a.csv", text.format(T=T))
    assert [(e.attrs["kg"], e.attrs["v"]) for e in events] == [(1200, 0.5), (1_234_567, 1.25), (30, 2)]
    assert "200' is read as 1200" in events.notes


def test_a_column_with_decimal_points_of_its_own_keeps_them_among_decimal_commas(read):
    events = read("a.csv", f"time;a;b;v;ip\n{T};0,5;0,5;1.200;192.168.100.200\n{T};0,5;0,5;1.25;\n")
    assert ([e.attrs["v"] for e in events], events[0].attrs["ip"]) == ([1.2, 1.25], "192.168.100.200")


def test_a_repeated_column_name_loses_no_value(read):
    assert read("a.csv", f"time,v,v\n{T},1,2\n")[0].attrs == {"time": T, "v": 1, "v_3": 2}


def test_the_type_comes_from_the_option_then_a_column_then_the_file_name(read):
    text = f"time,Type,kind\n{T},A,B\n"
    assert read("a.csv", text, type="C", type_column="kind")[0].type == "C"
    assert read("a.csv", text, type_column="KIND")[0].type == "B"
    assert read("a.csv", text)[0].type == "A"
    unnamed = read("pings.csv.gz", gzip.compress(f"time\n{T}\n".encode()))
    assert unnamed[0].type == "pings"
    assert "type pings (after the file" in unnamed.notes


def test_x_and_y_are_a_position_only_when_named(read):
    text = f"time,x,y\n{T},500,20\n"
    assert read("a.csv", text)[0].wkt is None
    assert read("a.csv", text, lon_column="x", lat_column="y", plane=True)[0].wkt == "POINT (500 20)"


def test_a_row_with_impossible_coordinates_loads_without_geometry_and_is_reported(read):
    events = read("a.csv", f"time,lon,lat\n{T},1,2\n{T},181,91\n{T},,\n{T},inf,2\n{T},1,\n")
    assert [e.wkt for e in events] == ["POINT (1 2)", None, None, None, None]
    assert "3 rows have impossible coordinates and no geometry, first at line 3" in events.notes


def test_a_point_that_rounding_has_left_past_the_antimeridian_is_on_it(read):
    events = read("a.csv", f"time,lon,lat\n{T},180.00000000000006,2\n{T},-180.00000000000006,2\n{T},180.00001,2\n")
    assert [e.wkt for e in events] == ["POINT (180 2)", "POINT (-180 2)", None]


def test_a_wkt_column_is_the_geometry(read):
    assert read("a.csv", f'time,WKT\n{T},"LINESTRING Z (0 0 5, 1 1 5)"\n')[0].wkt == "LINESTRING (0 0, 1 1)"


def test_other_encodings_are_refused_by_line_until_named(read):
    content = ("time,name\n" + f"{T},plain\n" * 2000 + f"{T},São\n").encode("latin-1")
    with pytest.raises(CepdbError, match=r"line 2002: .*--encoding"):
        read("a.csv", content)
    assert read("a.csv", content, encoding="latin-1")[-1].attrs["name"] == "São"


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "", {}, "empty"),
        ("a.csv", f'Title\ntime,v\n{T},"two\nlines"\nsoon,2\n', {}, "line 5: 'soon' is not a time"),
        ("a.csv", f"time,v\n{T},1\n,2\n", {}, "line 3: the time is missing"),
        ("a.csv", f"time,v\n{T},1\n{T},1,2\n", {}, "line 3: the row has 3 cells, but the header has 2"),
        ("a.csv", f"time,v,w\n{T},1,2\n{T},1", {}, "line 3: the row has 2 cells"),
        ("a.csv", f'time,v\n{T},"open\n{T},2\n', {}, "line 2: a quoted cell is not closed"),
        ("a.csv", "when,v\n1,2\n", {}, "among 'when', 'v'.*--time-column"),
        ("a.csv", f"time,seen\n{T},{T}\n", {"time_column": "sen"}, "Did you mean 'seen'"),
        ("a.csv", f"time,x,y\n{T},1,2\n", {"lon_column": "x", "lat_column": "z"}, "no column 'z'"),
        ("a.csv", f"time,type\n{T},A\n{T},\n", {}, "line 3: the type is missing"),
        ("a.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-12], {}, "cannot be unzipped"),
        ("a.xlsx", b"PK", {}, "Save the sheet as CSV"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, name, content, options, message):
    with pytest.raises(CepdbError, match=message):
        read(name, content, **options)


def column(read, *cells, **options):
    text = "time,v\n" + "".join(f"{T},{cell}\n" for cell in cells)
    return [event.attrs.get("v") for event in read("a.csv", text, **options)]


@pytest.mark.parametrize(
    "cells",
    [
        ["3c65a1", "400e12", "40e013", "471234"],
        ["400e12", "40e013"],
        ["14", "X2", "1e3", "86A"],
        ["00501", "10001"],
        ["1.10", "1.1", "2a", "3b"],
        [*map(str, range(100_000, 100_050)), "3c6f4a"],
    ],
)
def test_a_column_of_ids_is_all_text(read, cells):
    assert column(read, *cells) == cells


def test_an_id_far_down_a_column_of_integers_keeps_its_spelling(read):
    assert column(read, *range(3000), "400e12", "40e013")[-3:] == [2999, "400e12", "40e013"]


def test_a_column_that_starts_empty_is_judged_by_its_first_cells(read):
    assert column(read, *[""] * 1500, "3c65a1", "471234")[-2:] == ["3c65a1", "471234"]


@pytest.mark.parametrize(("stray", "value"), [("n/a", None), ("error", "error"), ("12kn", "12kn")])
def test_numbers_with_a_stray_stay_numbers(read, stray, value):
    assert column(read, "1.5", stray, "2.5", "100e-2") == [1.5, value, 2.5, 1]


def test_an_option_names_a_columns_type(read):
    assert column(read, "1.10", "NA", "1e3", column_types=(("V", "text"),)) == ["1.10", "NA", "1e3"]
    assert column(read, "090", "+5", "NA", "100e3", column_types=(("v", "number"),)) == [90, 5, None, 100_000]
    assert read("a.jsonl", f'{{"time": "{T}", "v": 7}}', column_types=(("v", "text"),))[0].attrs["v"] == "7"
    with pytest.raises(CepdbError, match="line 3: in column 'v', 'fast' is not a number"):
        column(read, "1", "fast", column_types=(("v", "number"),))
    with pytest.raises(CepdbError, match=r"no column 'w' \(--column-type\)"):
        column(read, "1", column_types=(("w", "text"),))


def test_dates_and_addresses_are_not_called_bad_numbers(read):
    assert "kept as text" not in read("a.csv", "Date,Time,ip\n24.11.2023,12:00,10.0.0.1\n").notes


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Latitude,LatitudeDir,Longitude,LongitudeDir", "33.5,S,70.25,W"),
        ("lat,lon,N/S,E/W", "33.5,70.25,south,West"),
        ("GPSLatitudeRef,GPSLatitude,GPSLongitudeRef,GPSLongitude", "S,33.5,W,70.25"),
        ("lat,a,lon,b", "33.5,S,70.25,W"),
        ("lat,lat_hem,lon,lon_hem", "-33.5,S,-70.25,W"),
        ("lat (°S),lon (°W)", "33.5,70.25"),
        ("lat,lon", "33.5S,W 70.25"),
        ("lat,lon", "33°30′S,70° 15′ 0″ W"),
        ("lat,lon,wind", "-33.5,-70.25,E"),
    ],
)
def test_hemispheres_give_coordinates_their_signs(read, header, row):
    assert read("a.csv", f"time,{header}\n{T},{row}\n")[0].wkt == "POINT (-70.25 -33.5)"


def test_a_unit_in_a_coordinates_name_is_honoured(read):
    assert read("a.csv", f"time,latitudeE7,longitudeE7\n{T},525000000,-42500000\n")[0].wkt == "POINT (-4.25 52.5)"
    options = {"lon_column": "x (ft)", "lat_column": "y_mm", "plane": True}
    assert read("a.csv", f"time,x (ft),y_mm\n{T},100,2500\n", **options)[0].wkt == "POINT (30.48 2.5)"


def test_a_wind_is_no_hemisphere_and_an_unknown_letter_is_reported(read):
    assert read("a.csv", f"time,lat,lon,wind\n{T},1,2,W\n")[0].wkt == "POINT (2 1)"
    events = read("a.csv", f"time,lat,lat_dir,lon,lon_dir\n{T},1,N,2,O\n")
    assert (events[0].wkt, "longitude '2 O'" in events.notes) == (None, True)


@pytest.mark.parametrize(
    "cell",
    [
        '{"type": "Point", "coordinates": [3, 0]}',
        '{"type": "Point", "crs": {"properties": {"name": "EPSG:32631"}}, "coordinates": [500000, 0]}',
        "SRID=32631;POINT(500000 0)",
        "srid=4326; POINT(3 0)",
        shapely.to_wkb(shapely.set_srid(shapely.Point(500000, 0), 32631), hex=True, include_srid=True),
        "\\x" + shapely.Point(3, 0).wkb_hex.lower(),
    ],
)
def test_a_geometry_cell_is_read_in_the_system_that_it_names(read, cell):
    [event] = read("a.csv", f"time\tplace\n{T}\t{cell}\n", geometry_column="place")
    assert shapely.from_wkt(event.wkt).distance(shapely.Point(3, 0)) < 1e-9


def test_a_geometry_in_an_unknown_system_is_reported(read):
    events = read("a.csv", f"time,geom\n{T},SRID=999999;POINT(3 0)\n")
    assert (events[0].wkt, "'EPSG:999999' cannot be turned" in events.notes) == (None, True)


def test_a_geometry_that_is_nested_too_deeply_is_reported(read):
    events = read("a.csv", f"time,wkt\n{T},{'GEOMETRYCOLLECTION(' * 200_000}POINT(1 2){')' * 200_000}\n")
    assert (events[0].wkt, "is not a geometry" in events.notes) == (None, True)


def test_a_column_that_is_mostly_numbers_and_is_taken_for_ids_is_reported(read):
    assert column(read, "12", "15", "9kn") == ["12", "15", "9kn"]
    assert "--column-type v=text or v=number" in read("a.csv").notes


@pytest.mark.parametrize("options", [{}, {"timezone": ZoneInfo("Europe/Oslo")}, {"type": "X"}, {"plane": True}])
@pytest.mark.parametrize(
    "odd",
    [
        "2024-03-13 10:00:00,1.5,2.5,A,x",
        "2024-03-13T10:00:00.1234567+02:00,1.5,2.5,A,x",
        "2024-03-13 24:00:00,1.5,2.5,A,x",
        "2024-03-13 10:00:00,181.5,2.5,A,x",
        "2024-03-13 10:00:00,,,A,x",
        "2024-03-13 10:00:00,1,2.5,7,x",
        '2024-03-13 10:00:00,1.5,2.5,"A\tB",x\x00y',
    ],
)
@pytest.mark.parametrize("offset", ["", "-0330"])
def test_rows_read_a_column_at_a_time_are_as_those_read_one_by_one(read, monkeypatch, offset, odd, options):
    rows = [f"2024-03-{10 + n} 10:00:0{n}{offset},{n}.25,-{n}.5,{'AB'[n % 2]},x{n}" for n in range(8)]
    text = "\n".join(["time,lon,lat,type,name", *rows[:5], odd, *rows[5:]])
    monkeypatch.setattr(source, "BATCH_ROWS", 3)
    in_bulk = read("a.csv", text, **options)
    monkeypatch.setattr(Layout, "all_fields", lambda layout, *columns: list(map(layout.fields, *columns)))
    monkeypatch.setattr(Layout, "all_ewkb", lambda *_: None)
    monkeypatch.setattr(TimeReader, "all_in_iso", lambda *_: None)
    one_by_one = read("a.csv", text, **options)
    assert len(in_bulk) == 9
    assert (in_bulk, in_bulk.notes) == (one_by_one, one_by_one.notes)


def test_blank_lines_do_not_change_what_a_column_is_taken_for(read):
    lines = ["time,code", *(f"{T},{code}" for code in [*range(100, 700), *(f"0{n}" for n in range(600, 1000))])]
    clean, spaced = ([e.attrs["code"] for e in read("a.csv", ending.join(lines))] for ending in ("\n", "\n\n"))
    assert (spaced, clean[0]) == (clean, "100")


def test_full_width_digits_are_numbers(read):
    assert read("a.csv", "time,kg\n2024-06-30 09:00,－１２．５\n")[0].attrs["kg"] == -12.5
