"""A PostgreSQL server with PostGIS for this user alone, fetched and started on first use."""

import os
import sys
from pathlib import Path

from cepdb.errors import CepdbError

if sys.platform == "win32":
    raise CepdbError("the embedded server needs Linux or macOS. Name a PostgreSQL server with PostGIS in --dsn.")

import platformdirs
import psycopg

from cepdb.embedded import account, programs
from cepdb.embedded.cluster import Cluster
from cepdb.embedded.locks import exclusive

DATABASE = "cepdb"
SETTINGS = {"shared_buffers": "256MB", "work_mem": "32MB", "maintenance_work_mem": "128MB", "max_wal_size": "2GB"}


def home() -> Path:
    """Where the data lives. Root's is outside /root, which the server's account may not enter."""
    default = "/var/lib/cepdb" if account.is_root() else platformdirs.user_data_dir("cepdb")
    return Path(os.environ.get("CEPDB_HOME") or default).expanduser().resolve()


def cluster() -> Cluster:
    """This user's cluster, whether or not it exists yet."""
    return Cluster(programs.bin_directory(), home() / "server")


def start() -> str:
    """Return the URL of the embedded database, first doing whatever is still needed to make it answer."""
    server = cluster()
    if not server.answers(DATABASE):
        account.make_reachable(home())
        with exclusive(home() / "lock"):
            programs.fetch()
            server.init(SETTINGS)
            server.start()
            if not server.answers(DATABASE):
                _create_database(server)
    return server.url(DATABASE)


def stop() -> bool:
    """Stop the server and keep its data. Return whether it was running."""
    server = cluster()
    if not server.data.exists():
        return False
    with exclusive(home() / "lock"):
        return server.stop()


def _create_database(server: Cluster) -> None:
    # The database gets its name last, so that an interruption cannot leave one without PostGIS.
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS _cepdb_unfinished WITH (FORCE)")
        admin.execute("CREATE DATABASE _cepdb_unfinished")
        with psycopg.connect(server.url("_cepdb_unfinished")) as unfinished:
            unfinished.execute("CREATE EXTENSION IF NOT EXISTS postgis")
        admin.execute(f"ALTER DATABASE _cepdb_unfinished RENAME TO {DATABASE}")
