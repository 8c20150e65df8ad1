"""The results in docs/performance.md. The table there is the only record, and the chart is drawn from it."""

import os
import platform
import re
from pathlib import Path

import psycopg

from benchmarks import chart, rows
from benchmarks.lab import Lab

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
_START, _END = "<!-- results -->\n", "<!-- /results -->"


def write(row: rows.Row, measured_on: str, page: Path = PAGE) -> None:
    """Replace the row of the same measure, or add it at the end."""
    before, _, rest = page.read_text(encoding="utf-8").partition(_START)
    results, _, after = rest.partition(_END)
    lines = [line for line in results.replace(rows.HEADER, "").splitlines() if line.startswith("|")]
    table = {cells[0]: cells for cells in map(rows.cells, lines)} | {row.measure: row.cells()}
    results = "\n".join([rows.HEADER, *map(rows.line, table.values()), "", f"Measured on {measured_on}.", ""])
    page.write_text(before + _START + results + _END + after, encoding="utf-8")
    page.with_suffix(".svg").write_text(chart.draw(table.values()), encoding="utf-8")


def hardware(lab: Lab) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    with psycopg.connect(lab.cluster.url()) as connection:
        server = connection.info.parameter_status("server_version")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()} with "
        f"{gibibytes:.0f} GiB of memory, Linux, PostgreSQL {server} and Python {platform.python_version()}"
    )
