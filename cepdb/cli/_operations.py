"""The options by which a worker's operator chooses logs and metrics."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from cepdb.observe import Operations


def operation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them to the command as `operations`."""

    @click.option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default=Operations.log_format,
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
        default=Operations.metrics_host,
        show_default=True,
        metavar="ADDRESS",
        help="The address to serve them on. They need no login.",
    )
    @functools.wraps(command)
    def with_operations(*arguments: Any, **options: Any) -> None:
        operations = Operations(**{field.name: options.pop(field.name) for field in fields(Operations)})
        command(*arguments, operations=operations, **options)

    return with_operations
