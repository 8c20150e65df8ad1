"""The first two releases let some keywords be variables. An upgrade refuses to leave such a rule unreadable."""

import psycopg
import pytest
from psycopg.sql import quote

from cepdb.cdl import CdlError, compile_rule
from cepdb.store.install import schema
from tests.released.database import execute, restore
from tests.released.folders import RELEASES, read
from tests.sql.queries import value

pytestmark = pytest.mark.parametrize("release", RELEASES[:2], ids=lambda folder: folder.name)

UNREADABLE = [
    "EVENT A report",
    "EVENT A shape WHERE shape.v > 1",
    "RULE r EVENT A episode PER k",
    "r = 'A b' Report TODO act(Report.v)",
    "-- It's old.\nEVENT “A’s” -- the type\n report HIDDEN",
    "EVENT B b ∧ Fähre shape WITHIN 1 h",
    "EVENT A report EPISODE GAP 1 h",
    "EVENT ORDER(A for, B b) WITHIN 1 h",
    "EVENT (A if)",
    "EVENT ORDER(A case, B b) WHERE NEAR(case, b, 5 m) WITHIN 1 h",
    "EVENT (A case) SHAPE case",
    "EVENT INSIDE(P p, ZONE exists) RETURN AREA(exists) AS area",
]
READABLE = [
    "EVENT REPORT",
    "EVENT (A report) && (EPISODE shape) WHERE report.v > shape.v WITHIN 1 h",
    "EVENT (CASE case) WHERE case.v > 1",
    "EVENT ORDER(CASE a, FOR b) WITHIN 1 h PER k, case RETURN a.event AS report TODO shape, episode",
    "EVENT A a WHERE a.t = 'x, A report PER' -- , A report PER",
    "EVENT A EPISODE GAP 1 h FOR 1 h REPORT START",
    "EVENT A a WHERE (NOT EXISTS(ZONE z IF INSIDE(a, z))) SHAPE a",
    "EVENT ORDER(A a, !B FOR CASE WHEN a.v > 1 THEN 60 ELSE 30 END)",
]


@pytest.fixture
def old_dsn(release, cluster, empty_dsn):
    restore(cluster, empty_dsn, read(release / "dump.sql.gz"))
    return empty_dsn


def define(dsn, name, text):
    execute(dsn, f"SELECT cepdb.define_rule({quote(name)}, {quote(text)})")


def respell(dsn, name, version):
    """As if the release had compiled this version with the variable `report`."""
    text = "EVENT C c && A report PER k WITHIN 4 h"
    execute(dsn, f"UPDATE cepdb._rule_versions SET source = '{text}' WHERE (name, version) = ('{name}', {version})")


def test_the_installer_names_just_the_rules_that_no_longer_compile(old_dsn):
    for number, text in enumerate(UNREADABLE):
        with pytest.raises(CdlError):
            compile_rule(text, "r")
        define(old_dsn, f"bad {number:02}", text)
    for number, text in enumerate(READABLE):
        compile_rule(text, "r")
        define(old_dsn, f"good {number}", text)
    with pytest.raises(psycopg.errors.RaiseException) as refusal:
        execute(old_dsn, schema.script())
    named = refusal.value.diag.message_primary.partition("in these rules: ")[2]
    assert named == ", ".join(f'"bad {number:02}"' for number in range(len(UNREADABLE)))


def test_a_running_rule_holds_the_upgrade_up_until_it_is_gone(old_dsn, cli):
    def installed():
        with psycopg.connect(old_dsn) as db:
            return value(db, "SELECT cepdb._installed()::text")

    before = installed()
    respell(old_dsn, "revised", 2)
    define(old_dsn, "revised", "EVENT C c && A a PER k WITHIN 4 h")  # Until it is compiled, the other one runs.
    refused = cli("install", "--dsn", old_dsn)
    assert (refused.returncode, installed()) == (1, before)
    assert 'spelled like a keyword in these rules: "revised"' in refused.stderr

    execute(old_dsn, "SELECT cepdb.drop_rule('revised')")
    assert cli("install", "--dsn", old_dsn).returncode == 0


def test_a_version_that_was_replaced_or_failed_holds_nothing_up(old_dsn, cli):
    respell(old_dsn, "revised", 1)
    respell(old_dsn, "mistaken", 1)
    for command in (["install"], ["worker", "--drain"], ["backtest", "revised"]):
        done = cli(*command, "--dsn", old_dsn)
        assert done.returncode == 0, done.stderr
