"""Python handlers, and the calls that the user's own program claims."""

import pickle
import sys
import threading

import psycopg
import pytest

from cepdb.worker.actions import ActionSettings
from tests.actions.scene import until
from tests.sql.queries import column, value


def test_a_handler_that_fails_in_any_way_fails_only_its_call(scene, caplog):
    caplog.set_level("CRITICAL")  # pytest-xdist cannot pass on a log that holds a lone surrogate.
    never = threading.Event()
    seen = []

    async def later(call):
        seen.append(call["arguments"])

    def handle(call):
        match call["arguments"]:
            case [1]:
                raise ValueError("bad \0 \ud800 text")
            case [2]:
                sys.exit(3)
            case [3]:
                never.wait()
        return later(call)

    scene.define("python", "handle", retries=0, timeout=1)
    scene.ping(4)
    scene.drain(ActionSettings({"handle": handle}))
    assert scene.calls("last_error") == ["ValueError: bad  \\ud800 text", "SystemExit: 3", "timed out after 1 s", None]
    assert seen == [[4]]


def test_a_row_can_name_only_a_registered_handler(scene):
    scene.define("python", "builtins:repr", retries=0)
    scene.ping()
    scene.drain(ActionSettings({"show": "builtins:repr"}))
    assert scene.calls("status, last_error ~ 'no handler named'") == [("failed", True)]


def test_settings_travel_to_another_process():
    assert pickle.loads(pickle.dumps(ActionSettings({"show": "builtins:repr"}))).load_handlers() == {"show": repr}


def test_the_command_line_registers_handlers_and_refuses_mistakes(scene, cli, tmp_path):
    (tmp_path / "crew.py").write_text("def page(call):\n    print('paged', call['arguments'])\n")
    scene.define("python", "page")
    scene.ping()
    command = ["worker", "--drain", "--dsn", scene.dsn]
    for option, given, cause in [
        ("--handler", "crew:page", "NAME=module:function"),
        ("--handler", "page=crew:missing", "cannot load"),
        ("--allow-host", "http://127.0.0.1/", "not a host"),
    ]:
        refused = cli(*command, option, given, cwd=tmp_path)
        assert refused.returncode and cause in refused.stderr and "Traceback" not in refused.stderr
    assert cli(*command, "--handler", "page=crew:page", cwd=tmp_path).stdout == "paged [1]\n"


def test_stopping_leaves_an_unfinished_call_to_the_next_worker(scene, dispatch):
    never = threading.Event()
    scene.leave_calls()
    scene.define("python", "handle", retries=0)
    dispatcher = dispatch(ActionSettings({"handle": lambda call: never.wait()}))
    until(lambda: scene.calls() == ["running"])
    dispatcher.stop()
    assert scene.calls("status, due_at <= now()") == [("pending", True)]


def test_calls_without_a_definition_wait_to_be_claimed(scene):
    def claim(n):
        return column(scene.db, "SELECT id FROM cepdb.claim_calls('Alert', %s) WHERE call->>'rule' = 'Pinged'", n)

    def finish(call, error=None):
        return value(scene.db, "SELECT cepdb.finish_call(%s, %s)", call, error)

    scene.leave_calls(3)
    first, second, third = scene.calls("id")
    with pytest.raises(psycopg.Error, match="not been claimed"):
        finish(first)
    assert (claim(2), claim(2), claim(2)) == ([first, second], [third], [])
    assert (finish(first), finish(first, "late"), finish(second, "busy")) == (True, False, True)
    assert scene.calls("status, last_error") == [("done", None), ("pending", "busy"), ("running", None)]

    scene.skip_waits()
    assert claim(5) == [second, third]
    assert scene.calls("attempts") == [1, 2, 2]
    with pytest.raises(psycopg.Error, match="no call"):
        finish(0)
    scene.define("sql", "record")
    with pytest.raises(psycopg.Error, match="is defined"):
        claim(1)
