"""PostgreSQL and PostGIS from conda-forge, fetched once and shared by every CEPDB_HOME of a user."""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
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
        with exclusive(cache_directory() / "lock"):
            if not done.exists():
                _build(prefix)
                done.touch()
    return bin_directory()


def _build(prefix: Path) -> None:
    print(f"Fetching PostgreSQL {POSTGRESQL} and PostGIS {POSTGIS} into {prefix} (first use only)", file=sys.stderr)
    downloads = cache_directory() / "downloads"  # Outlives a failure, so that the next try resumes.
    shutil.rmtree(prefix, ignore_errors=True)
    umask = os.umask(0o022)  # The server's account must be able to read what root installs.
    try:
        # On a thread of its own, because the caller's may be running an event loop, as a notebook's is.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(prefix, downloads)).result()
    except Exception as error:  # rattler's errors share no narrower base class.
        raise CepdbError(
            f"could not fetch PostgreSQL and PostGIS from {CHANNEL}: {str(error).strip()}\n"
            "Try again, or use a server of your own that has PostGIS: pass --dsn postgresql://USER@HOST/DATABASE"
        ) from error
    finally:
        os.umask(umask)
    shutil.rmtree(downloads, ignore_errors=True)


async def _install(prefix: Path, downloads: Path) -> None:
    import rattler  # Slow to import, and needed only once.

    records = await rattler.solve(
        [CHANNEL],
        [f"postgresql {POSTGRESQL}.*", f"postgis {POSTGIS}.*"],
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
