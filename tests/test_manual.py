"""The manual's links, and its examples that need a database."""

import re
import time

import pytest

from tests.pages import PAGES, ROOT, read, section
from tests.worker.stage import Stage

STATEMENT = re.compile(r"(.*?;)((?:\s+-- [^\n]*)*)\n", re.DOTALL)
"""With the rows that it gives, as comments after it."""


def rows_of(db, statement):
    result = db.execute(statement).pgresult
    return [
        " | ".join(result.get_value(row, column).decode() for column in range(result.nfields))
        for row in range(result.ntuples)
    ]


def assert_gives(db, statement, shown):
    """The views of the marking are a few seconds behind."""
    deadline = time.monotonic() + 30 * bool(re.search(r"FROM cepdb\.(tokens|episodes)", statement))
    while (found := rows_of(db, statement)) != shown and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == shown, statement


WITH_A_WORKER = [
    "concepts",
    "rules",
    "episodes",
    "late-events",
    "corrections",
    "clock",
    "limits",
    "retention",
    "lookups",
    "packed",
]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in WITH_A_WORKER)])
def test_the_examples_run_in_order_and_give_the_rows_that_they_show(page, db, dsn):
    assert_examples_run(read(page), db, dsn)


def test_the_cookbooks_recipes_for_alarms_run(db, dsn):
    assert_examples_run(section(read("docs/cookbook.md"), "Alarms and people"), db, dsn)


def assert_examples_run(text, db, dsn):
    compared = 0
    with Stage(db, dsn).worker():
        for language, example in re.findall(r"```(sql|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(example, {"dsn": dsn})
                continue
            for statement, comments in STATEMENT.findall(example):
                if shown := re.findall(r"-- (.*)", comments):
                    assert_gives(db, statement, shown)
                    compared += 1
                else:
                    db.execute(statement)
    assert compared


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "benchmarks/README.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    def is_there(name, anchor):
        target = page.parent / (name or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    assert [link for link in links if not is_there(*link)] == []
