"""The manual's examples do what their pages say."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg

from tests.sql.queries import rows

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_actions_page_saves_an_alert(scene):
    for _, example in examples("actions.md"):
        scene.db.execute(example)
    scene.ping()
    scene.drain()
    assert rows(scene.db, "SELECT rule, arguments FROM alerts") == [("Pinged", [1])]


def test_the_tutorial_leads_from_a_table_to_a_verified_webhook_and_takes_it_back(empty_dsn):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "CEPDB_DSN": empty_dsn, "PATH": path}
    shown, listed = "", []
    with ExitStack() as stack:
        db = stack.enter_context(psycopg.connect(empty_dsn, autocommit=True))
        for language, example in examples("tutorial.md"):
            example = example.replace("8000", port)
            if language == "sql":
                result = db.execute(example)
                listed += [result.fetchall()] if re.search(r"\bFROM cepdb", example) else []
            elif language == "sh":
                script = f'{example}echo; echo "$CEPDB_SECRET_ARRIVALS"'
                printed = subprocess.check_output(["sh", "-ec", script], env=environment, text=True, timeout=120)
                environment["CEPDB_SECRET_ARRIVALS"] = printed.splitlines()[-1]
            elif language == "python":
                command = [sys.executable, "-c", example]
                receiver = stack.enter_context(
                    subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
                )
                stack.callback(receiver.kill)
                assert receiver.stdout.readline() == "listening\n"
            else:
                shown += example
        receiver.kill()
        assert receiver.stdout.read() == shown
        calls, runs = listed
        assert [(rule, *rest) for rule, _, *rest in calls] == [("arrival", "done", 1, None)]
        assert runs == [({"ship": "Aurora", "positions": 3},)]
        assert rows(db, "SELECT note FROM cepdb.retractions") == [("Pilot is on the way",)]
