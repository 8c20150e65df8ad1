"""Restoring a dump, running a step of a feed, and comparing the answers to queries with recorded ones."""

import subprocess
from collections import Counter

import psycopg

_MOST_SHOWN = 5


def restore(cluster, dsn, dump):
    command = [cluster.program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file=-", dsn]
    done = subprocess.run(command, input=dump, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


def execute(dsn, sql):
    """Run statements in one transaction."""
    with psycopg.connect(dsn) as db:
        db.execute(sql)


def answers(dsn, queries):
    """Each query under its name, with its rows as PostgreSQL spells them."""
    with psycopg.connect(dsn, options="-c TimeZone=UTC -c DateStyle=ISO") as db:
        return {
            name: {"query": query, "rows": sorted(row for (row,) in db.execute(f"SELECT r::text FROM ({query}) r"))}
            for name, query in queries.items()
        }


def differences(dsn, recorded, amend=lambda name, row: row):
    """For each query whose answer is not the recorded one, a few of the rows that are lost and that are extra.

    `amend` gives a row as it is to be compared, or None if it is not.
    """
    found = answers(dsn, {name: answer["query"] for name, answer in recorded.items()})
    differing = {}
    for name in recorded:
        then, now = (
            Counter(filter(None, (amend(name, row) for row in side[name]["rows"]))) for side in (recorded, found)
        )
        if then != now:
            differing[name] = {"lost": sorted(then - now)[:_MOST_SHOWN], "extra": sorted(now - then)[:_MOST_SHOWN]}
    return differing
