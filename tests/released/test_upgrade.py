"""What users stored with a release opens, whole, in this one."""

import re

import psycopg
import pytest

from cepdb.store.install import schema
from tests.released.database import differences, execute, restore
from tests.released.folders import RELEASES, read
from tests.sql.queries import column, rows, value

only_format_1 = pytest.mark.parametrize("release", RELEASES[:1], ids=lambda folder: folder.name)


def as_it_should_be_now(name, row):
    """What CHANGELOG.md says that an upgrade changes."""
    if name == "shards":
        return row if row == "(0)" else None
    # Format 1 did not repair these after the late events from before a pause and a new version.
    if re.match(r'\((\d+,)?paused,(1,"2024-05-02 (05:15|05:20|07:50|10:00)|"2024-05-02 06:15)', row):
        return None
    if row.startswith("(revised,") and "{320,343}" in row:
        return "revised"
    # An alarm that a late event moves is revised. It keeps its acknowledgement, and the call that it made at first.
    if name == "calls that stand":
        row = re.sub(r"^(\(act,(entered|stay),[\d-]+)T[^,]+", r"\1", row)
    elif re.match(r'\((2969,spell|3569,tally),"', row):
        return None
    elif re.match(r"\((spell|tally),.*\{(345,369|296,382)\}", row):
        row = re.sub(r',"[^"]+","seen: \w+ ✓",', ",,,", row)
    # A report that waits for its late events is called with its final figures, and not with those that are revised.
    return re.sub(r"^(\(act,shift,.*),\[\d+\]", r"\1", row)


def test_an_upgrade_keeps_all_that_was_stored(release, upgraded_dsn):
    assert differences(upgraded_dsn, read(release / "stored.json.gz"), as_it_should_be_now) == {}


@pytest.mark.parametrize("options", [[], ["--processes", 2]], ids=["one process", "two processes"])
def test_a_feed_that_was_stopped_for_an_upgrade_ends_as_if_undisturbed(release, upgraded_dsn, cli, options):
    for number, step in enumerate(read(release / "rest.json.gz")):
        execute(upgraded_dsn, step["sql"])
        done = cli("worker", "--drain", "--dsn", upgraded_dsn, *options)
        assert done.returncode == 0, done.stderr
        assert differences(upgraded_dsn, step["then"], as_it_should_be_now) == {}, f"after step {number}"
    assert differences(upgraded_dsn, read(release / "kept.json.gz"), as_it_should_be_now) == {}


@only_format_1
def test_a_call_from_before_there_were_uuids_keeps_its_webhook_id(upgraded_dsn):
    with psycopg.connect(upgraded_dsn) as db:
        assert value(db, "SELECT bool_and(webhook_id = id::text) FROM cepdb.action_calls")


def test_watches_get_todays_triggers(upgraded_dsn):
    with psycopg.connect(upgraded_dsn) as db:
        assert rows(db, "SELECT DISTINCT stale, problem FROM cepdb.watches") == [(False, None)]
        db.execute("""CREATE TABLE whole (LIKE positions) PARTITION BY RANGE (n);
                      ALTER TABLE whole ATTACH PARTITION positions DEFAULT; INSERT INTO whole VALUES (999999, 'new')""")
        assert value(db, "SELECT count(*) FROM cepdb.events WHERE attrs ->> 'k' = 'new'") == 1


def test_a_watch_that_the_installer_may_not_renew_goes_on_and_says_so(release, cluster, empty_dsn, caplog):
    with psycopg.connect(empty_dsn, autocommit=True) as db:
        role = f"owner_{db.info.dbname}"
        db.execute(f"CREATE ROLE {role}; GRANT ALL ON DATABASE {db.info.dbname} TO {role}")
        db.execute(f"GRANT ALL ON SCHEMA public TO {role}")
        as_role = psycopg.conninfo.make_conninfo(empty_dsn, options=f"-c role={role}")
        of_postgis = r"(?m)^(COMMENT ON EXTENSION.*|COPY public.spatial_ref_sys.*\n\\\.)$"
        restore(cluster, as_role, re.sub(of_postgis, "", read(release / "dump.sql.gz")))
        db.execute("ALTER TABLE positions OWNER TO CURRENT_USER")
        schema.install(as_role)
        assert "the watch on public.positions keeps its former triggers" in caplog.text
        assert column(db, "SELECT source::text FROM cepdb.watches WHERE problem ~ 'earlier release'") == ["positions"]
        db.execute("INSERT INTO positions VALUES (999998, 'new'); ALTER TABLE positions ADD extra int")
        db.execute("INSERT INTO positions VALUES (999999, 'new')")
        assert value(db, "SELECT count(*) FROM cepdb.events WHERE attrs ->> 'k' = 'new'") == 2
