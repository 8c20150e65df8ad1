"""Write a result into the page that shows it.

Each row stands in one of two pages, which are the only record. docs/performance.md has the few that users need, without
their targets. benchmarks/README.md has all the others, and the chart is drawn from those. To show a row in the manual,
move it there and drop its last two cells.
"""

import os
import platform
import re
from pathlib import Path

import psycopg

from benchmarks import chart, rows
from benchmarks.lab import Lab

ROOT = Path(__file__).parent.parent
MANUAL = Path("docs/performance.md")
RESULTS = Path("benchmarks/README.md")
CHART = Path("benchmarks/results.svg")
_START, _END = "<!-- results -->\n", "<!-- /results -->"


def write(row: rows.Row, measured_on: str, root: Path = ROOT) -> None:
    """Replace the row of the same measure where it stands. A new one goes at the end of the benchmarks' own table."""
    if row.measure in table(root / MANUAL):
        _put(root / MANUAL, row.cells()[: rows.COLUMNS.index("Target")], measured_on)
    else:
        _put(root / RESULTS, row.cells(), measured_on)
        (root / CHART).write_text(chart.draw(table(root / RESULTS).values()), encoding="utf-8")


def table(page: Path) -> dict[str, list[str]]:
    """The cells of each result on a page, by its measure."""
    _, results, _ = _split(page)
    _header, _rule, *lines = (line for line in results.splitlines() if line.startswith("|"))
    return {cells[0]: cells for cells in map(rows.cells, lines)}


def _put(page: Path, cells: list[str], measured_on: str) -> None:
    before, results, after = _split(page)
    header = results.splitlines()[:2]
    lines = map(rows.line, (table(page) | {cells[0]: cells}).values())
    results = "\n".join([*header, *lines, "", f"Measured on {measured_on}.", ""])
    page.write_text(before + _START + results + _END + after, encoding="utf-8")


def _split(page: Path) -> tuple[str, str, str]:
    """A page's text before its results, the results, and its text after them."""
    before, _, rest = page.read_text(encoding="utf-8").partition(_START)
    results, _, after = rest.partition(_END)
    return before, results, after


def hardware(lab: Lab) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    with psycopg.connect(lab.cluster.url()) as connection:
        server = connection.info.parameter_status("server_version")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()} with "
        f"{gibibytes:.0f} GiB of memory, Linux, PostgreSQL {server} and Python {platform.python_version()}"
    )
