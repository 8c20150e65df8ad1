"""PostgreSQL and PostGIS from conda-forge, fetched once and shared by every CEPDB_HOME of a user."""

import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from cepdb.embedded import account
from cepdb.embedded.locks import exclusive
from cepdb.errors import CepdbError

CHANNEL = "conda-forge"
# A data directory belongs to one major version of PostgreSQL; patch releases read each other's.
POSTGRESQL = "18"
POSTGIS = "3.6"


def cache_directory() -> Path:
    """Where programs are kept. Root's is outside /root, which the server's account may not enter."""
    return Path("/var/cache/cepdb" if account.is_root() else platformdirs.user_cache_dir("cepdb"))


def bin_directory() -> Path:
    """Where `postgres`, `psql` and the rest are, once fetched."""
    return cache_directory() / f"postgresql-{POSTGRESQL}-postgis-{POSTGIS}" / "bin"


def fetch() -> Path:
    """Download the programs unless they are here already, and return their directory."""
    # A conda environment cannot be moved, so it is built in its final place and marked when it is whole.
    prefix = bin_directory().parent
    done = prefix / ".complete"
    if not done.exists():
        account.make_reachable(cache_directory())
        with exclusive(cache_directory() / "lock") as lock:
            if not done.exists():
                _build(prefix, lock)
                done.touch()
    return bin_directory()


def _build(prefix: Path, lock: int) -> None:
    print(f"Fetching PostgreSQL {POSTGRESQL} and PostGIS {POSTGIS} into {prefix} (first use only)", file=sys.stderr)
    downloads = cache_directory() / "downloads"  # Outlives a failure, so that the next try resumes.
    shutil.rmtree(prefix, ignore_errors=True)
    command = [sys.executable, "-P", str(Path(__file__).with_name("download.py")), str(prefix), str(downloads), CHANNEL]
    download = subprocess.run(
        [*command, f"postgresql {POSTGRESQL}.*", f"postgis {POSTGIS}.*"],
        stdout=subprocess.PIPE,
        text=True,
        check=False,
        umask=0o022,  # The server's account must be able to read what root installs.
        pass_fds=[lock],  # If we are killed, the next try waits for this download instead of working over it.
    )
    if download.returncode:
        cause = download.stdout.strip() or f"the download ended with status {download.returncode}"
        raise CepdbError(
            f"could not fetch PostgreSQL and PostGIS from {CHANNEL}: {cause}\n"
            "Try again, or use a server of your own that has PostGIS: pass --dsn postgresql://USER@HOST/DATABASE"
        )
    shutil.rmtree(downloads, ignore_errors=True)
