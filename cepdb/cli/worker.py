"""`cepdb worker`."""

import gc
import signal
from collections.abc import Callable
from functools import partial

import click

from cepdb.cli._actions import action_options
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._operations import operation_options
from cepdb.engine import BUCKETS
from cepdb.observe import Operations
from cepdb.worker import Worker, layout
from cepdb.worker.actions import ActionSettings
from cepdb.worker.dask import DaskTasks
from cepdb.worker.processes import Processes


@click.command()
@dsn_option
@click.option("--drain", is_flag=True, help="Detect what is stored now, make the calls that are due, and exit.")
@click.option(
    "--processes",
    type=click.IntRange(1, BUCKETS),
    metavar="N",
    help="Split the detection into N shards, with a process for each. With --dask the default is one per Dask worker.",
)
@click.option("--dask", metavar="ADDRESS", help="Run the shards on the Dask cluster that has this scheduler.")
@action_options
@operation_options
def worker(
    dsn: str | None,
    drain: bool,
    processes: int | None,
    dask: str | None,
    actions: ActionSettings,
    operations: Operations,
) -> None:
    """Detect composite events and call actions."""
    prepare = partial(_prepare_process, operations, drain)
    prepare()
    dsn = resolve(dsn)
    serve_metrics = partial(operations.serve_metrics, dsn)
    if processes and not dask:
        layout.resize(dsn, processes)
    if dask or (processes and processes > 1):
        team = DaskTasks(dsn, actions, processes, dask) if dask else Processes(dsn, actions, processes or 1, prepare)
        _stop_on_signals(team.stop)
        team.run(drain, on_started=serve_metrics)
    else:
        alone = Worker(dsn, actions)
        _stop_on_signals(alone.stop)
        serve_metrics()
        alone.run(drain)


def _prepare_process(operations: Operations, drain: bool) -> None:
    operations.start_logging(quiet=drain)
    gc.set_threshold(200_000, 20, 100)  # Tokens are many and hold no cycles, so most collections would find nothing.


def _stop_on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
