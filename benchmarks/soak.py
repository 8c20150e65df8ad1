"""Kill competing workers at random instants, then compare the matches and their effects with an undisturbed run.

Updates and deletes of the watched table, odd shapes and values, DDL, a publication, future dates and a runaway rule are
thrown in. No write may fail.

Run from the repository's root: `python -m benchmarks.soak`.
"""

import random
import sys
import time

import click
import psycopg
from rich.console import Console
from rich.progress import track

from cepdb.store.install.schema import install
from tests import packing
from tests.servers import create_database, running_cluster
from tests.sql.queries import value
from tests.worker.crew import Crew, kill_at_random
from tests.worker.mischief import Mischief, of_healthy_rules
from tests.worker.workload import NO_DIFFERENCES, Workload, calls_are_made, differences, outcome


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True, type=click.IntRange(1))
@click.option("--seed", default=1, show_default=True)
@click.option("--mean-life", default=0.4, show_default=True, help="The mean time from a write to a kill, in seconds.")
def soak(kills: int, seed: int, mean_life: float) -> None:
    workload = Mischief(kills, seed)
    with running_cluster() as cluster:
        calm, stormy = create_database(cluster, "calm"), create_database(cluster, "stormy")
        install(calm)
        install(stormy)
        if packing.IS_FORCED:
            packing.force(stormy)
        expected = Workload(kills, seed).undisturbed(calm)
        with psycopg.connect(stormy, autocommit=True) as db, Crew(stormy) as crew:
            workload.prepare(db)
            killing = kill_at_random(crew, db, workload, random.Random(seed), mean_life)
            busy = sum(track(killing, "Killing workers", total=kills, console=Console(stderr=True)))
            workload.finish(db)
            while not calls_are_made(db) and crew.all_alive():
                time.sleep(0.1)
            found, harm = differences(of_healthy_rules(outcome(db)), expected), workload.harm(db)
            events, late = (value(db, f"SELECT count(*) FROM cepdb.events WHERE {test}") for test in ("true", "late"))
            corrected, retracted = (
                value(db, f"SELECT count(*) FROM cepdb.{v}") for v in ("corrections", "retractions")
            )
    click.echo(f"{kills} kills, {busy} with work undone; {events} events, {late} late")
    click.echo(f"{corrected} corrections, {retracted} retractions")
    click.echo(
        f"{expected.total()} matches, each with a sql action: {len(found['lost'])} lost, {len(found['extra'])} extra"
    )
    for kind, matches in found.items():
        for match in matches[:20]:
            click.echo(f"{kind}: {match}")
    for line in harm:
        click.echo(line)
    sys.exit(found != NO_DIFFERENCES or bool(harm))


if __name__ == "__main__":
    soak()
