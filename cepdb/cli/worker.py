"""`cepdb worker`."""

import gc
import logging
import signal

import click

from cepdb.cli._actions import action_options
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.worker import Worker
from cepdb.worker.actions import ActionSettings


@click.command()
@dsn_option
@click.option("--drain", is_flag=True, help="Detect what is stored now, make the calls that are due, and exit.")
@action_options
def worker(dsn: str | None, drain: bool, actions: ActionSettings) -> None:
    """Detect composite events and call actions."""
    logging.basicConfig(level=logging.WARNING if drain else logging.INFO)
    gc.set_threshold(200_000, 20, 100)  # Tokens are many and hold no cycles, so most collections would find nothing.
    running = Worker(resolve(dsn), actions)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: running.stop())
    running.run(drain)
