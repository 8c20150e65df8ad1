"""`cepdb load -`."""

import gzip
import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from itertools import takewhile

import psycopg
import pytest

from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.pipe import Pipe
from cepdb.store.public import loading

T = "2024-01-01T00:00:00Z"


def line(v, time=T):
    return json.dumps({"time": time, "v": v}) + "\n"


def piped(data, size, **options):
    """The values of `v`, and the reports, when the bytes come so many at a time."""
    blocks, reports = (data[start : start + size] for start in range(0, len(data), size)), []
    pipe = Pipe(lambda: next(blocks, b""), ReadOptions(**options), reports.append)
    values = [json.loads(attrs)["v"] for *_, attrs in pipe.events()]
    return values, [report.split(": ")[0][-6:] for report in reports if report.startswith("skipped")]


@pytest.mark.parametrize("size", [1, 2**16])
def test_a_bad_line_harms_only_itself(size):
    objects = 'e": 1}\n' + line("é") + '{"time":\n3\n' + line(2, "soon") + "\n{}\n" + line(3).strip()
    assert piped(objects.encode(), size) == (["é", 3], ["line 1", "line 3", "line 4", "line 5", "line 7"])
    rows = f'\ufeffFleet\r\ntime;v\r\n{T};1,5\r\n{T};"open\r\n{T};1;2\r\ntime;v\r\n{T};?\r\n{T};2\r\n'
    values, reports = piped(rows.encode().replace(b"?", b"\xe9"), size)
    assert (values, sorted(reports)) == ([1.5, 2], ["line 4", "line 5", "line 7"])


def test_ids_keep_their_spelling_when_rows_come_one_by_one():
    rows = "time,v\n" + "".join(f"{T},{cell}\n" for cell in ("400e12", "3c65a1", "40e013", "471234"))
    assert piped(rows.encode("utf-16"), 1, encoding="utf-16")[0] == ["400e12", "3c65a1", "40e013", "471234"]


@pytest.mark.parametrize("text", [b'{"v": 1}\n{"v": 2, "time": 5}\n', b"v,w\n1,a\n2,b\n"])
def test_lines_can_be_timed_as_they_come(text):
    start, blocks = datetime.now(UTC), iter([text, b""])
    events = list(Pipe(blocks.__next__, ReadOptions(time_on_arrival=True), print).events())
    assert [json.loads(attrs)["v"] for *_, attrs in events] == [1, 2]
    assert start <= events[0][1] <= events[1][1] <= datetime.now(UTC)


def test_a_columns_dates_follow_the_order_of_the_time():
    assert piped(b"time,v\n30/06/2024 09:00,01/07/2024\n", 1) == (["2024-07-01"], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_document_is_read_as_a_file_is(encoding):
    rows = [{"time": T, "v": day} for day in ("01/02/2024", "13/02/2024")]
    data = json.dumps(rows, indent=1).replace("\n", "\r\n").encode(encoding)
    assert piped(data, 1, encoding=encoding) == (["2024-02-01", "2024-02-13"], [])


def test_lines_that_are_neither_json_nor_under_a_header_are_refused():
    with pytest.raises(CepdbError, match="expected JSON Lines, or CSV under a header"):
        piped(f"{T},1\n".encode() * 200, 10)


def test_a_file_with_an_event_that_the_database_refuses_is_named_with_it(cli, dsn, db, tmp_path):
    db.execute("SELECT cepdb.configure('max_event_bytes', '2000')")
    (tmp_path / "big.csv").write_text(f"time,note\n2024-06-15,x\n2024-07-15 12:00,{'x' * 3000}\n")
    refused = cli("load", tmp_path / "big.csv", "--dsn", dsn)
    assert "big.csv: an event of" in refused.stderr
    assert "its time 2024-07-1" in refused.stderr
    assert db.execute("SELECT count(*) FROM cepdb.events_between()").fetchone() == (0,)


def test_lines_are_committed_as_they_come_across_a_lost_connection(dsn, db):
    db.execute("SELECT cepdb.configure('max_event_bytes', '2000')")
    command = [sys.executable, "-m", "cepdb", "load", "-", "--type", "PING", "--dsn", dsn]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, bufsize=1) as process:

        def send(text):
            """The values stored. Once a bad line is reported, what came in earlier reads has been committed."""
            for piece in (text + "bad\n", "bad\n"):
                process.stdin.write(piece)
                reports.extend(takewhile(lambda report: "invalid JSON" not in report, process.stderr))
            return [v for (v,) in db.execute("SELECT attrs->'v' FROM cepdb.events_between() ORDER BY id")]

        reports = []
        assert send(line(1) + line("x" * 3000) + line(2)) == [1, 2]
        others = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'cepdb'"
        db.execute(f"SELECT pg_terminate_backend(pid, 10000) {others}")
        assert send(line(3)) == [1, 2, 3]
        process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == ("standard input: 3 stored, 5 skipped\n", 0)
    assert reports[0].startswith("standard input: type PING; time from 'time'; no positions")
    assert "line 2: an event of" in reports[1]
    assert "out of reach" in reports[2]


def test_a_lost_commit_is_told_from_a_lost_transaction(dsn, db):
    with psycopg.connect(dsn) as other:
        for end, expected in ((other.commit, True), (other.rollback, False)):
            transaction = loading.transaction_id(other)
            end()
            assert loading.was_committed(db, transaction) is expected
    assert not loading.was_committed(db, str(int(transaction) + 10**6))


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (gzip.compress(line(1).encode(), mtime=0), "gzip"),
        (b'<?xml version="1.0"?>\n<TrainingCenterDatabase><Time>2024</Time>', "TCX"),
        (b'<log xes.version="1.0">\n<trace><event><date key="time:timestamp"/>', "XES"),
        (b"\n# Made on deck\n!AIVDM,1,1,,A,100000000000000000000000000,0*5C\n", "raw AIS"),
        (b"\xef\xbb\xbf<gpx>\r\n<trk/></gpx>", "XML"),
    ],
)
def test_a_format_that_is_not_read_is_named_in_a_pipe_and_in_a_file(read, data, name):
    for attempt in (lambda: piped(data, 2**16), lambda: read("a.log", data), lambda: read("a.xml", data)):
        with pytest.raises(CepdbError, match=f"this is {name}"):
            attempt()


def test_a_type_and_a_place_that_the_first_line_lacks_are_taken_and_announced():
    rows = [{"type": None, "where": None}, {"type": "A", "where": None}, {"type": "A", "where": "geo:52,4"}]
    blocks, reports = iter([*(json.dumps({"time": T, **row}).encode() + b"\n" for row in rows), b""]), []
    events = list(Pipe(blocks.__next__, ReadOptions(), reports.append).events())
    assert [(kind, bool(geom)) for kind, _, geom, _ in events] == [("stdin", False), ("A", False), ("A", True)]
    assert [("type from" in it, "geometry from" in it) for it in reports[:3]] == [(0, 0), (1, 0), (1, 1)]


def test_a_snapshot_that_is_empty_gives_no_event_though_it_comes_first():
    snapshots = [{"time": T, "vans": vans} for vans in ([], [{"v": 1, "lon": 4, "lat": 52}])]
    assert piped("".join(json.dumps(each) + "\n" for each in snapshots).encode(), 2**16) == ([1], [])
