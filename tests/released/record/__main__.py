"""`python -m tests.released.record format_N`, from the root of the release's checkout."""

import argparse
import os
import re

from tests.pages import PAGES
from tests.released.folders import HOME, write
from tests.released.record import corpus, runs
from tests.released.surface import READERS, manual
from tests.servers import running_cluster, scratch_database

_OLDEST_POSTGRESQL = "15"
_NOT_THE_MANUAL = {"internals.md", "CHANGELOG.md"}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.released.record", description="Record this release.")
    parser.add_argument("name", help="the folder to write, such as format_3")
    folder = HOME / parser.parse_args().name
    if not re.fullmatch(r"format_\d+", folder.name) or folder.exists():
        parser.error("give a name such as format_3, which no release has yet")
    programs = os.environ.setdefault("CEPDB_TEST_PG_BIN", f"/usr/lib/postgresql/{_OLDEST_POSTGRESQL}/bin")
    if not os.access(f"{programs}/pg_dump", os.X_OK):
        parser.error(f"set CEPDB_TEST_PG_BIN to the programs of PostgreSQL {_OLDEST_POSTGRESQL}")

    with running_cluster() as cluster:
        if (cluster.data / "PG_VERSION").read_text().strip() != _OLDEST_POSTGRESQL:
            parser.error(
                f"CEPDB_TEST_PG_BIN must be PostgreSQL {_OLDEST_POSTGRESQL}: it cannot restore a newer one's dump"
            )
        files = _files(cluster)
    folder.mkdir()
    for name, content in files.items():
        write(folder / name, content)


def _files(cluster):
    with scratch_database(cluster) as dsn:
        outcome = runs.in_order(dsn)
    with scratch_database(cluster) as dsn:
        rest = runs.undisturbed(dsn, outcome)
        surface = {part: reader(dsn) for part, reader in READERS.items()}
    with scratch_database(cluster) as dsn:
        dump, stored = runs.stopped(cluster, dsn)
    with scratch_database(cluster) as dsn:
        kept = runs.resumed(cluster, dsn, dump, rest)
    return {
        "dump.sql.gz": dump,
        "stored.json.gz": stored,
        "rest.json.gz": rest,
        "kept.json.gz": kept,
        "nets.json.gz": corpus.nets(),
        "surface.json": surface,
        "manual.json.gz": manual.words(page.read_text("utf-8") for page in PAGES if page.name not in _NOT_THE_MANUAL),
    }


if __name__ == "__main__":
    main()
