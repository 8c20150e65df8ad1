"""The story's four runs: in order, undisturbed, stopped for a dump, and resumed from that dump."""

import os
import re
import signal
import socket
import subprocess
import sys

import psycopg

from tests.released.database import answers, differences, execute, restore
from tests.released.record import queries, story

_CEPDB = [sys.executable, "-m", "cepdb"]
_WORKER = [*_CEPDB, "worker", "--log-level", "error"]
_SHARDED = ["--processes", str(story.SHARDS)]
_MUST_BE_IN_THE_DUMP = {
    "a backlog": "SELECT FROM cepdb.status WHERE backlog > 0",
    "a pending rule": "SELECT FROM cepdb.rules WHERE status = 'pending'",
    "a deadline": "SELECT FROM cepdb.deadlines",
    "a retraction": "SELECT FROM cepdb.retractions",
    "a note": "SELECT FROM cepdb.composite_events WHERE note IS NOT NULL",
    "a pending call": "SELECT FROM cepdb.action_calls WHERE status = 'pending' AND action = 'act'",
    "an open episode": "SELECT FROM cepdb.episodes WHERE rule = 'inherited' AND started_at < '2024-05-02Z'",
    "a revision": "SELECT FROM cepdb.changes WHERE change = 'revision'",
    "each kind of thing set aside": "SELECT FROM cepdb.set_aside HAVING count(DISTINCT kind) = 3 AND count(*) = 3",
    "several shards": "SELECT FROM cepdb.shards WHERE shard > 0",
    "a match past the saved marking": """
        SELECT FROM cepdb.composite_events WHERE event_ids[1] > (SELECT max(event_id) FROM cepdb.tokens)""",
}


def in_order(dsn):
    """The outcome when no event is late."""
    _install(dsn)
    for sql in [*story.SAVED, *story.UNSAVED, story.BACKLOG, story.RESUMED, *story.ENDING]:
        _play(dsn, story.in_order(sql))
    return answers(dsn, queries.IN_ANY_ORDER)


def undisturbed(dsn, outcome):
    """The steps that follow the dump, each with the answers that it leads to."""
    _install(dsn)
    for sql in [*story.SAVED, *story.UNSAVED, story.BACKLOG]:
        _play(dsn, sql)
    rest = []
    for sql, asked in [
        ("-- Only the backlog is detected.", queries.RESUMED),
        (story.RESUMED, queries.RESUMED),
        *((sql, queries.EPISODES) for sql in story.ENDING[:-1]),
        (story.ENDING[-1], queries.ENDED),
    ]:
        _play(dsn, sql)
        rest.append({"sql": sql, "then": answers(dsn, asked)})
    differing = differences(dsn, outcome)
    assert not differing, f"the release does not repair late events as if they had come in order: {differing}"
    return rest


def stopped(cluster, dsn):
    """A dump taken after the workers were killed in mid-feed, and the answers that it holds."""
    _install(dsn)
    for sql in story.SAVED:
        _play(dsn, sql, *_SHARDED)
    with psycopg.connect(dsn) as blocker:
        blocker.execute("LOCK effects IN EXCLUSIVE MODE")  # So calls stay pending.
        _play_and_kill(dsn, story.UNSAVED)
        execute(dsn, story.BACKLOG)
        missing = [name for name, answer in answers(dsn, _MUST_BE_IN_THE_DUMP).items() if not answer["rows"]]
        assert not missing, f"the dump would lack {missing}"
        return _dump(cluster, dsn), answers(dsn, queries.STORED)


def resumed(cluster, dsn, dump, rest):
    """What becomes of the dump's matches and calls when the release itself goes on from it."""
    restore(cluster, dsn, dump)
    with psycopg.connect(dsn) as db:
        last_ids = db.execute("""
            SELECT (SELECT max(id) FROM cepdb.composite_events), (SELECT max(id) FROM cepdb.action_calls)""").fetchone()
    for step in rest:
        _play(dsn, step["sql"])
        differing = differences(dsn, step["then"])
        assert not differing, f"the release does not go on from its own dump as if undisturbed: {differing}"
    return answers(dsn, queries.kept(*last_ids))


def _install(dsn):
    subprocess.run([*_CEPDB, "install", "--dsn", dsn], check=True)


def _play(dsn, sql, *options):
    execute(dsn, sql)
    subprocess.run([*_WORKER, "--drain", "--dsn", dsn, *options], check=True)


def _play_and_kill(dsn, steps):
    """A worker first saves some seconds after it starts, which these steps do not take."""
    with subprocess.Popen([*_WORKER, "--dsn", dsn, *_SHARDED], start_new_session=True) as worker:
        try:
            for sql in steps:
                execute(dsn, sql)
                execute(dsn, "CALL cepdb.wait()")
        finally:
            os.killpg(worker.pid, signal.SIGKILL)  # Shards whose parent alone is killed would save.


def _dump(cluster, dsn):
    text = subprocess.check_output([cluster.program("pg_dump"), "--no-owner", "--no-acl", dsn], encoding="utf-8")
    text = re.sub(r"^\\(un)?restrict .*\n", "", text, flags=re.MULTILINE)  # Older patch releases of psql lack these.
    return re.sub(rf"\b{re.escape(socket.gethostname())}(?=:\d+:)", "host", text)  # In the dead worker's name.
