"""`cepdb worker`."""

import re
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._interpreter import tune_interpreter
from cepdb.cli._options import pairs_option
from cepdb.engine import BUCKETS
from cepdb.observe import logs
from cepdb.worker import Worker, layout
from cepdb.worker.actions import ActionSettings
from cepdb.worker.dask import DaskTasks
from cepdb.worker.processes import Processes

_HOST = re.compile(r"((\*\.)?[\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]+)?|[0-9a-fA-F:]+")


def _host(text: str) -> str:
    if not _HOST.fullmatch(text):
        raise click.BadParameter(f'"{text}" is not a host, host:port or *.domain')
    return text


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
@pairs_option(
    "--handler",
    metavar="NAME=module:function",
    value=".*:.*",
    help="A function that python actions may call by this name. Repeat it for more.",
)
@click.option(
    "--allow-host",
    type=_host,
    multiple=True,
    metavar="HOST",
    help="A host, host:port or *.domain that webhooks may reach. Repeat it for more. Default: every host.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The form of the log on standard error.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    help="The least that is logged. Default: info, or warning with --drain.",
)
@click.option("--metrics-port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve Prometheus metrics.")
@click.option(
    "--metrics-host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="The address to serve them on. They need no login.",
)
def worker(
    dsn: str | None,
    drain: bool,
    processes: int | None,
    dask: str | None,
    handler: dict[str, str],
    allow_host: tuple[str, ...],
    log_format: str,
    log_level: str | None,
    metrics_port: int | None,
    metrics_host: str,
) -> None:
    """Detect composite events and call actions."""
    if handler:
        sys.path.append(str(Path.cwd()))  # Last, so that a file here cannot stand in for an installed package.
    actions = ActionSettings(handler, allow_host)
    actions.load_handlers()  # A mistake shows now, before any server or process is started.
    prepare = partial(_prepare_process, log_format, log_level or ("warning" if drain else "info"))
    prepare()
    dsn = resolve(dsn)
    serve_metrics = partial(_serve_metrics, dsn, metrics_host, metrics_port)
    if processes and not dask:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            layout.resize(dsn, processes)
        except KeyboardInterrupt:  # The shards stay as they were.
            return
    if dask or (processes and processes > 1):
        team = DaskTasks(dsn, actions, processes, dask) if dask else Processes(dsn, actions, processes or 1, prepare)
        _stop_on_signals(team.stop)
        team.run(drain, on_started=serve_metrics)
    else:
        alone = Worker(dsn, actions)
        _stop_on_signals(alone.stop)
        serve_metrics()
        alone.run(drain)


def _serve_metrics(dsn: str, host: str, port: int | None) -> None:
    """Serve in the background until the process ends, if a port was chosen. One process does for all."""
    if port is not None:
        from cepdb.observe import metrics

        metrics.serve(dsn, host, port)


def _prepare_process(log_format: str, log_level: str) -> None:
    logs.start(log_format, log_level)
    tune_interpreter()


def _stop_on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
