"""The embedded server, and the cluster class beneath it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import sqlalchemy

from cepdb import embedded
from cepdb.embedded import programs
from cepdb.errors import CepdbError
from tests.pages import blocks, read, section
from tests.servers import reachable_directory

only_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root's server runs as another user")


def value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def store_a_row(url):
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS n")


@contextmanager
def embedded_home(name):
    with reachable_directory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CEPDB_HOME", str(directory / name))
        try:
            yield directory / name
        finally:
            embedded.stop()


@pytest.fixture
def home():
    with embedded_home("home") as directory:
        yield directory


@pytest.fixture
def url(cli):
    return cli("db", "url", check=True).stdout.strip()


def test_the_database_has_postgis_with_its_projections(url):
    easting = value(url, "SELECT ST_X(ST_Transform('SRID=4326;POINT(3 0)'::geometry, 32631))")
    assert easting == pytest.approx(500_000)


def test_text_is_unicode_and_commits_are_durable(url):
    assert value(url, "SELECT lower('É')") == "é"
    assert value(url, "SHOW fsync") == value(url, "SHOW synchronous_commit") == "on"


def test_new_databases_start_without_postgis(url):
    assert value(url.replace("/cepdb?", "/template1?"), "SELECT array_agg(extname) FROM pg_extension") == ["plpgsql"]


def test_only_a_private_socket_listens(url):
    assert value(url, "SHOW listen_addresses") == ""
    assert Path(value(url, "SHOW unix_socket_directories")).stat().st_mode & 0o007 == 0


@only_root
def test_other_programs_running_as_nobody_cannot_connect(url):
    psql = [programs.bin_directory() / "psql", url, "-c", "SELECT 1"]
    result = subprocess.run(psql, user="nobody", group=65534, extra_groups=[], capture_output=True, text=True, cwd="/")
    assert "Permission denied" in result.stderr


def test_psql_gets_its_arguments_and_gives_its_exit_code(cli):
    assert cli("db", "psql", "-XAtc", "SELECT current_database()", env={"PGPORT": "1"}).stdout == "cepdb\n"
    assert cli("db", "psql", "-XAtc", "SELECT current_database()", "-d", "postgres").stdout == "postgres\n"
    assert cli("db", "psql", "-X", "-v", "ON_ERROR_STOP=1", input="SELECT 1 / 0;").returncode == 3


def test_the_manuals_commands_run(cli, url):
    [script] = blocks(section(read("docs/installing.md"), "The embedded server"), "sh")
    home = Path(value(url, "SHOW data_directory")).parents[1]
    result = subprocess.run(
        ["bash", "-ec", f'cepdb() {{ "$PYTHON" -m cepdb "$@"; }}\n{script}'],
        env={**os.environ, "PYTHON": sys.executable, "CEPDB_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [url, "POINT(4.4 51.2)"]
    assert "has stopped" in result.stderr


def test_stopping_a_server_that_never_ran_creates_nothing(home):
    assert not embedded.stop()
    assert not home.exists()


def test_a_long_home_with_awkward_characters_keeps_data_across_a_restart():
    with embedded_home("Zoë's files, 100% $HOME " + "x" * 100):
        url = embedded.start()
        store_a_row(url)
        assert embedded.stop()
        assert not embedded.cluster().socket_directory.exists()
        assert embedded.start() == url
        engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        with engine.connect() as connection:
            assert connection.scalar(sqlalchemy.text("SELECT n FROM kept")) == 7
        engine.dispose()


def test_racing_first_uses_after_an_interrupted_initdb_share_one_server(home):
    (home / "server" / "unfinished" / "base").mkdir(parents=True)
    home.chmod(0o711)
    command = [sys.executable, "-c", "from cepdb import embedded; print(embedded.start())"]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [racer.communicate()[0].strip() for racer in racers] == [embedded.start()] * 3
    assert embedded.cluster().log.read_text().count("starting PostgreSQL") == 1


def test_a_download_that_fails_points_to_dsn_and_is_tried_again(monkeypatch):
    with reachable_directory() as directory:
        monkeypatch.setattr(programs, "cache_directory", lambda: directory / "cache")
        monkeypatch.setattr(programs, "CHANNEL", (directory / "no-channel").as_uri())
        programs.bin_directory().mkdir(parents=True)  # What an interrupted download leaves.
        programs.cache_directory().chmod(0o711)
        for _ in range(2):
            with pytest.raises(CepdbError, match=r"(?s)could not fetch.*no-channel.*--dsn"):
                programs.fetch()


@only_root
def test_a_home_that_the_server_may_not_enter_is_refused_and_stays_closed(home):
    home.mkdir(mode=0o700)
    (home / "private").touch()
    with pytest.raises(CepdbError, match=f"may not enter {home}.*CEPDB_HOME"):
        embedded.start()
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_crash_loses_no_commit(own_cluster):
    store_a_row(own_cluster.url())
    own_cluster.stop(signal.SIGQUIT)
    assert not own_cluster.answers()
    own_cluster.start()
    assert value(own_cluster.url(), "SELECT n FROM kept") == 7
    assert "automatic recovery" in own_cluster.log.read_text()


def test_a_killed_server_starts_again(own_cluster):
    store_a_row(own_cluster.url())
    os.kill(own_cluster.pid(), signal.SIGKILL)
    own_cluster.start()
    assert value(own_cluster.url(), "SELECT n FROM kept") == 7


def test_a_stale_pid_file_neither_blocks_a_start_nor_gets_another_program_killed(own_cluster):
    pid_file = own_cluster.data / "postmaster.pid"
    rest = pid_file.read_text().partition("\n")[2]
    own_cluster.stop()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        pid_file.write_text(f"{bystander.pid}\n{rest}")
        assert not own_cluster.stop()
        own_cluster.start()
        assert own_cluster.answers()
    assert bystander.returncode == 0


def test_a_server_that_cannot_start_says_why(own_cluster):
    own_cluster.stop()
    with (own_cluster.data / "postgresql.conf").open("a") as configuration:
        configuration.write("shared_buffers = plenty\n")
    with pytest.raises(CepdbError, match=r"(?s)did not start.*shared_buffers"):
        own_cluster.start()
