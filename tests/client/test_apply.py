"""`cepdb apply`."""

from datetime import UTC, datetime

from cepdb.worker import drain


def test_apply_defines_in_dependency_order_and_says_what_changed(cli, dsn, client, tmp_path):
    (tmp_path / "a.cdl").write_text("EVENT ORDER(B x, B y)")
    (tmp_path / "b.cdl").write_text("EVENT (PING p)")
    first = cli("apply", tmp_path, "--dsn", dsn)
    assert first.stdout == "b: created (version 1)\na: created (version 1)\n"
    assert first.stderr.startswith("a: warning: with no time clause")

    (tmp_path / "a.cdl").write_text("EVENT ORDER(B x, B y) WITHIN 1 h")
    assert cli("apply", tmp_path, "--dsn", dsn).stdout == "b: unchanged (version 1)\na: replaced (version 2)\n"
    assert client.rules()[0].source == "EVENT ORDER(B x, B y) WITHIN 1 h"


def test_apply_defines_none_if_one_makes_a_cycle_with_the_database(cli, dsn, client, tmp_path):
    client.define_rule("stored", "EVENT (LOOP x)")
    (tmp_path / "rules.cdl").write_text("RULE fine EVENT (PING p)\nRULE loop EVENT (STORED x)")
    result = cli("apply", tmp_path / "rules.cdl", "--dsn", dsn)
    assert (result.returncode, result.stdout) == (1, "")
    assert "cycle" in result.stderr
    assert "Traceback" not in result.stderr
    assert [rule.name for rule in client.rules()] == ["stored"]


def test_only_with_since_does_a_rule_read_the_events_stored_before_it(cli, dsn, client, tmp_path):
    _, second = (client.emit("PING", occurred_at=datetime(2024, 5, day, tzinfo=UTC)) for day in (1, 3))
    (tmp_path / "plain.cdl").write_text("EVENT (PING p)")
    assert "only the events stored from now on" in cli("apply", tmp_path, "--dsn", dsn).stderr
    (tmp_path / "back.cdl").write_text("EVENT (PING p)")
    done = cli("apply", tmp_path, "--since", "2024-05-02", "--dsn", dsn)
    assert done.stderr.startswith("plain: warning: --since does nothing")
    drain(dsn)
    assert [(match.rule, match.event_ids) for match in client.composite_events()] == [("back", [second])]


def test_a_dry_run_does_not_lock_the_table_of_a_lookup(cli, dsn, db, tmp_path):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, top int); SELECT cepdb.watch_lookup('t', 't')")
    (tmp_path / "r.cdl").write_text("EVENT (PING p) WHERE p.v > LOOKUP('t', p.k).top")
    command, hasty = ["apply", tmp_path, "--dsn", dsn], {"PGOPTIONS": "-c lock_timeout=300"}
    with db.transaction():
        db.execute("INSERT INTO t VALUES (1, 1)")
        assert cli(*command, "--dry-run", env=hasty).stdout == "r: would be created (version 1)\n"
        assert "gave way to other transactions" in cli(*command, env=hasty).stderr


def test_prune_drops_the_other_rules_users_first_and_a_dry_run_only_says_so(cli, dsn, client, tmp_path):
    client.define_rule("base", "EVENT (PING p)")
    client.define_rule("user", "EVENT (BASE b)")
    (tmp_path / "new.cdl").write_text("EVENT (BASE b)")
    assert 'uses the rule "base", which is not in' in cli("apply", tmp_path, "--prune", "--dsn", dsn).stderr
    (tmp_path / "new.cdl").write_text("EVENT (PING p)")
    tried = cli("apply", tmp_path, "--prune", "--dry-run", "--dsn", dsn)
    assert tried.stdout == "new: would be created (version 1)\nuser: would be dropped\nbase: would be dropped\n"
    assert [rule.name for rule in client.rules()] == ["base", "user"]
    assert cli("apply", tmp_path, "--prune", "--dsn", dsn).stdout == tried.stdout.replace("would be ", "")
    assert [rule.name for rule in client.rules()] == ["new"]
