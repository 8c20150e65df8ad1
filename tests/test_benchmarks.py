"""The benchmarks still run, and their sides still agree. Nothing here depends on speed."""

import shutil
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import context, frames, page, patterns, rows, saving, tables, triggers
from benchmarks.lab import Lab, Run
from benchmarks.workload import Workload, transactions, write
from cepdb.errors import CepdbError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


@pytest.fixture(scope="module")
def lab(cluster, cepdb_template):
    return Lab(cluster, scale=0.01, template=cepdb_template)


@pytest.mark.parametrize("name", triggers.FOUND)
def test_cepdb_and_the_triggers_find_the_same_matches(lab, name):
    ours, *theirs = triggers.all_sides(lab, name)
    assert [(run.events, run.matches) for run in theirs] == [(ours.events, ours.matches)] * (
        2 if name == "proximity" else 3
    )
    assert ours.matches[0] > 0


def test_frames_are_timed_in_a_process_of_their_own(lab):
    rule = Workload.read("geofence").rule
    ours, _ = frames.both_sides(replace(lab, other=lab), rule, *frames.as_frames(lab, "geofence"))
    assert ours.matches[0] == triggers.all_sides(lab, "geofence")[0].matches[0] > 0


def test_a_table_in_place_and_its_frame_find_the_same_matches(lab):
    with lab.database() as database:
        tables.fill(database, 5000)
        table, frame = (tables.ask(lab, database, way, 5000) for way in ("table", "frame"))
    assert table.matches == frame.matches > (0, 0)


def test_a_save_is_waited_for_and_holds_the_changed_keys(lab):
    cpu, wal = saving.saving(replace(lab, scale=0.002, other=lab))
    assert min(cpu.ours, cpu.theirs, wal.ours, wal.theirs) > 0


def test_a_bounded_pattern_finds_what_a_regular_expression_does(lab):
    (memory,) = patterns.bounded_patterns(replace(lab, scale=0.005))
    assert min(memory.ours, memory.theirs) > 0


def test_a_feed_is_cut_into_transactions_without_losing_or_reordering_a_row(lab):
    with Workload.read("fleet").prepared(lab) as database:
        statements = transactions(database, size=300)
        assert [write(database, [statement]) for statement in statements] == [300] * 6 + [200]
        assert database.execute("TABLE source").fetchall() == database.execute("TABLE feed ORDER BY at").fetchall()


def test_sides_that_find_as_many_matches_but_other_ones_fail(lab):
    with lab.database() as database:
        one, other = database.checksum("VALUES (1), (2)"), database.checksum("VALUES (1), (3)")
    with pytest.raises(CepdbError, match="different matches"):
        lab.interleave(lambda: Run(1, 10, one), lambda: Run(1, 10, other))


@pytest.fixture
def checkout(tmp_path):
    for name in (page.MANUAL, page.RESULTS, page.CHART):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(page.ROOT / name, tmp_path / name)
    return tmp_path


def changed_lines(checkout, name):
    before, after = ((root / name).read_text(encoding="utf-8").splitlines() for root in (page.ROOT, checkout))
    return [new for old, new in zip(before, after, strict=True) if new != old]


def test_a_new_measure_is_added_once_to_the_benchmarks_page_and_its_chart(checkout):
    for measure, ours in [("a & b", 100), ("other", 100), ("a & b", 600)]:
        page.write(rows.Row(measure, "events/s", ours, 200, rows.Target("≥", 3)), f"machine {ours}", checkout)

    text = (checkout / page.RESULTS).read_text(encoding="utf-8")
    assert (
        "| a & b | 600 events/s | 200 events/s | 3.00× | ≥ 3× | met |\n"
        "| other | 100 events/s | 200 events/s | 0.50× | ≥ 3× | missed |\n\nMeasured on machine 600.\n"
    ) in text
    assert text.count("a & b") == text.count("\nMeasured on") == text.count("## Method") == 1
    labels = set(ElementTree.parse(checkout / page.CHART).getroot().itertext())
    assert {"a & b", "3.00×", "0.50×, missed"} <= labels
    assert changed_lines(checkout, page.MANUAL) == []


@pytest.mark.parametrize(
    ("shown_in", "other", "target"), [(page.MANUAL, page.RESULTS, ""), (page.RESULTS, page.MANUAL, " ≥ 3× | met |")]
)
def test_a_row_is_replaced_where_it_stands_and_has_no_target_in_the_manual(checkout, shown_in, other, target):
    _, measure, *_ = page.table(checkout / shown_in)
    page.write(rows.Row(measure, "events/s", 600, 200, rows.Target("≥", 3)), "a machine", checkout)

    row = f"| {measure} | 600 events/s | 200 events/s | 3.00× |{target}"
    assert changed_lines(checkout, shown_in) == [row, "Measured on a machine."]
    assert changed_lines(checkout, other) == []


def test_no_row_stands_in_both_pages():
    assert page.table(page.ROOT / page.MANUAL).keys() & page.table(page.ROOT / page.RESULTS).keys() == set()


@pytest.mark.parametrize("measure", [context.occupancy, context.neighbours])
def test_groups_are_those_that_postgis_finds(lab, measure):
    [row] = measure(replace(lab, scale=0.03))
    assert min(row.ours, row.theirs) > 0
