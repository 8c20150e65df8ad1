"""What an operator sees: status, logs and metrics."""

import json
import signal
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psycopg
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from psycopg.conninfo import make_conninfo

from cepdb.cli import cli as command
from cepdb.worker import drain
from tests.actions.scene import until
from tests.operations.test_manual import PAGE
from tests.worker.stage import Stage


def ask(dsn, *options):
    result = CliRunner().invoke(command, ["status", "--dsn", dsn, "--json", *options], catch_exceptions=False)
    answer = json.loads(result.stdout)
    assert result.exit_code == (0 if answer["healthy"] else 1)
    return answer


def scrape(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_status_is_unhealthy_without_a_worker_or_past_a_limit(feed):
    feed.call("define_rule", "broken", "EVENT (")
    feed.drain()
    feed.emit("A", 0)
    assert ask(feed.dsn)["problems"] == ["no worker is running"]
    assert ask(feed.dsn, "--min-workers=0", "--max-backlog=1")["healthy"]
    strict = ask(feed.dsn, "--min-workers=0", "--max-lag=0", "--max-backlog=0", "--max-failed-rules=0")
    assert sorted(problem.split()[0] for problem in strict["problems"]) == ["backlog", "failed_rules", "lag"]
    shown = " ".join(CliRunner().invoke(command, ["status", "--dsn", feed.dsn]).stdout.split())
    assert "backlog 1" in shown
    assert "shard 0 no worker" in shown


@pytest.mark.parametrize(
    "work",
    [
        "SELECT cepdb.define_rule('new', 'EVENT B b')",
        "SELECT cepdb.advance('2021-01-01Z')",
        "SELECT cepdb.rewind()",
        "UPDATE cepdb._shards SET repaired_batch = 0",
        "UPDATE cepdb._settings SET value = 'live' WHERE name = 'clock'",
    ],
    ids=["a rule", "an advance", "a rewind", "a repair", "a deadline"],
)
def test_any_work_that_is_left_undone_counts_as_lag(feed, work):
    feed.call("define_rule", "unanswered", "EVENT ORDER(A a, !(B b)) WITHIN 1 h")
    feed.emit("A", 0)
    feed.drain()
    assert ask(feed.dsn, "--min-workers=0", "--max-lag=0")["healthy"]
    feed.db.execute(work)
    assert not ask(feed.dsn, "--min-workers=0", "--max-lag=0")["healthy"]


def test_a_fault_that_stops_each_worker_is_unhealthy_at_once_and_until_one_gets_past_it(feed):
    feed.call("define_rule", "any", "EVENT ORDER(A a, B b) WITHIN 1 h")
    feed.db.execute("ALTER TABLE cepdb._marking ADD CONSTRAINT broken CHECK (false)")
    feed.emit("A", 0)
    with pytest.raises(psycopg.errors.CheckViolation):
        drain(feed.dsn)
    (problem,) = ask(feed.dsn, "--min-workers=0")["problems"]
    assert problem.startswith("detection is stalled: shard 0 failed: CheckViolation")
    feed.db.execute("ALTER TABLE cepdb._marking DROP CONSTRAINT broken")
    feed.drain()
    assert ask(feed.dsn, "--min-workers=0")["healthy"]


def test_a_worker_that_waits_for_someones_lock_is_unhealthy(feed):
    feed.call("define_rule", "any", "EVENT A a")
    with Stage(feed.db, feed.dsn).worker(), psycopg.connect(feed.dsn) as holder:
        holder.execute("LOCK cepdb._matches IN SHARE MODE")
        feed.emit("A", 0)
        until(lambda: feed.one("SELECT stalled FROM cepdb.status"))
        assert f"process {holder.info.backend_pid} holds" in ask(feed.dsn)["problems"][0]


def test_warnings_leave_the_exit_code_alone(feed):
    feed.call("define_action", "page", "python", "missing")
    feed.call("define_rule", "any", "EVENT A a TODO page")
    feed.db.execute("SELECT cepdb.emit('A', occurred_at => now() + interval '1 h')")
    feed.drain()
    feed.db.execute("UPDATE cepdb._calls SET due_at = now()")
    feed.drain()
    answer = ask(feed.dsn, "--min-workers=0")
    clock, calls = answer["warnings"]
    assert answer["healthy"]
    assert clock.startswith("the clock is ahead") and calls.startswith("calls to page keep failing")
    assert f"warning       {calls}" in CliRunner().invoke(command, ["status", "--dsn", feed.dsn]).stdout


@pytest.mark.parametrize("level", ["read", "emit"])
def test_a_role_that_reads_or_emits_may_wait(feed, level):
    role = f"{level}_{feed.db.info.dbname}"
    feed.db.execute(f"CREATE ROLE {role}")
    feed.call("grant_access", role, level)
    feed.emit("A", 0)
    feed.db.execute(f"SET ROLE {role}")
    with pytest.raises(psycopg.errors.RaiseException, match="no worker is running"):
        feed.db.execute("CALL cepdb.wait('10 ms')")


def test_a_reader_may_ask_for_the_status(feed):
    role = f"reader_{feed.db.info.dbname}"
    feed.db.execute(f"CREATE ROLE {role}")
    feed.call("grant_access", role, "read")
    feed.drain()
    assert ask(make_conninfo(feed.dsn, options=f"-c role={role}"), "--min-workers=0")["healthy"]


def test_a_running_worker_is_healthy_serves_metrics_and_logs_json_without_the_password(feed):
    dsn = make_conninfo(feed.dsn, password="hunter2")
    options = ["--dsn", dsn, "--log-format=json", "--log-level=debug", "--metrics-port=0"]
    feed.call("define_rule", "any", "EVENT A a")
    feed.emit("A", 0)
    with subprocess.Popen([sys.executable, "-m", "cepdb", "worker", *options], stderr=subprocess.PIPE) as worker:
        try:
            lines = [json.loads(worker.stderr.readline())]
            while lines[-1]["message"] != "serving metrics":
                lines.append(json.loads(worker.stderr.readline()))
            serving = lines[-1]
            feed.db.execute("CALL cepdb.wait('60 s')")
            answer, metrics = ask(feed.dsn), scrape(serving["port"])
        finally:
            worker.send_signal(signal.SIGTERM)
        lines += map(json.loads, worker.stderr)
    assert answer["healthy"]
    assert serving["host"] == "127.0.0.1"
    assert metrics["cepdb_shard_owned", answer["shards"][0]["owner"], "0"] == 1
    assert metrics["cepdb_rules", "active"] == metrics["cepdb_matches_total",] == metrics["cepdb_events_total",] == 1
    assert [(line["level"], line["rule"]) for line in lines if line["message"] == "rule active"] == [("INFO", "any")]
    assert "hunter2" not in str(lines)
    assert all(name in PAGE for name, *_ in metrics)


def test_a_text_log_shows_fields_on_one_line(feed, cli):
    feed.call("define_rule", "broken", "EVENT (")
    (line,) = cli("worker", "--drain", "--dsn", feed.dsn).stderr.splitlines()
    assert 'WARNING rule failed rule="broken" error="' in line


def test_a_metrics_port_in_use_is_one_message(dsn, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("worker", "--dsn", dsn, "--metrics-port", taken.getsockname()[1], timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith("cepdb: cannot serve metrics on 127.0.0.1:")
