import re
import threading
from pathlib import Path

import pytest

from cepdb.worker import Worker

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/rules.md"])
def test_the_sql_example_gives_the_row_that_it_shows(page, db, dsn):
    (example,) = re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    worker = Worker(dsn)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        *_, last = (db.execute(line) for line in example.splitlines() if line)
    finally:
        worker.stop()
        thread.join()
    shown = [f"{rule} | {attrs}".replace("'", '"') for rule, attrs in last]
    assert shown == [example.split("-- ")[-1].strip()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
