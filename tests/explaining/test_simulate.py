import pytest
from click.testing import CliRunner

from cepdb.cli.simulate import simulate
from cepdb.errors import CepdbError


def run(*arguments):
    return CliRunner().invoke(simulate, list(map(str, arguments)))


def test_a_seed_gives_the_same_events():
    first, again, other = (run("--print", "--count", 50, "--start", "2024-05-01", "--seed", n) for n in (1, 1, 2))
    assert first.stdout == again.stdout != other.stdout


def test_what_it_prints_is_a_file_of_events(cli, dsn, db, tmp_path):
    (tmp_path / "feed.csv").write_text(run("--print", "--count", 200, "--rate", 4, "--box", "1,2,3,4").stdout)
    cli("load", tmp_path / "feed.csv", "--dsn", dsn, check=True)
    assert db.execute(
        "SELECT count(*), count(DISTINCT type), extract(epoch FROM max(occurred_at) - min(occurred_at))::float,"
        " bool_and(ST_Covers(ST_MakeEnvelope(1, 2, 3, 4, 4326), geom)) FROM cepdb.events_between()"
    ).fetchone() == (200, 11, 49.75, True)


def test_each_event_is_stored_when_its_time_has_come(client, dsn, db):
    client.configure("space", "plane")
    assert run("--count", 25, "--rate", 200, "--dsn", dsn).exit_code == 0
    query = "SELECT count(*), max(occurred_at) <= clock_timestamp(), min(ST_X(geom)) >= 0 FROM cepdb.events_between()"
    assert db.execute(query).fetchone() == (25, True, True)


def test_it_says_why_nothing_will_match(client, dsn):
    client.define_rule("ships", "EVENT PING")
    assert "No rule uses the types E0 to E10" in run("--count", 1, "--dsn", dsn).stderr
    client.define_rule("simulated", "EVENT e10")
    assert run("--count", 1, "--dsn", dsn).stderr.startswith("No worker is running")


@pytest.mark.parametrize(
    "mistake", [("--box", "1,2,3"), ("--box", "3,2,1,4"), ("--box", "0,0,inf,1"), ("--rate", 0), ("--rate", "nan")]
)
def test_a_bad_option_is_named(mistake):
    done = run("--print", "--count", 1, *mistake)
    assert done.exit_code == 2
    assert mistake[0] in done.stderr


def test_a_box_off_the_globe_stores_nothing(dsn, db):
    assert isinstance(run("--count", 1, "--box", "0,0,200,1", "--dsn", dsn).exception, CepdbError)
    assert db.execute("SELECT count(*) FROM cepdb.events_between()").fetchone() == (0,)
