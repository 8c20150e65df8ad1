"""The options by which a worker's operator says what actions may do."""

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_HOST = re.compile(r"((\*\.)?[\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]+)?|[0-9a-fA-F:]+")


def action_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--handler` and `--allow-host`, and passes them to the command as `actions`, an ActionSettings."""

    @click.option(
        "--handler",
        "handlers",
        multiple=True,
        callback=_handlers,
        metavar="NAME=module:function",
        help="A function that python actions may call by this name. Repeat it for more.",
    )
    @click.option(
        "--allow-host",
        "hosts",
        multiple=True,
        callback=_hosts,
        metavar="HOST",
        help="A host, host:port or *.domain that webhooks may reach. Repeat it for more. Default: every host.",
    )
    @functools.wraps(command)
    def with_actions(*arguments: Any, handlers: dict[str, str], hosts: tuple[str, ...], **options: Any) -> None:
        from cepdb.worker.actions import ActionSettings

        if handlers:
            sys.path.append(str(Path.cwd()))  # Last, so that a file here cannot stand in for an installed package.
        actions = ActionSettings(handlers, hosts)
        actions.load_handlers()  # A mistake shows now, before any server or process is started.
        command(*arguments, actions=actions, **options)

    return with_actions


def _handlers(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    handlers: dict[str, str] = {}
    for text in given:
        name, _, function = text.partition("=")
        if not name or ":" not in function:
            raise click.BadParameter(f'"{text}" is not NAME=module:function')
        if handlers.setdefault(name, function) != function:
            raise click.BadParameter(f'two handlers are named "{name}"')
    return handlers


def _hosts(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    for host in given:
        if not _HOST.fullmatch(host):
            raise click.BadParameter(f'"{host}" is not a host, host:port or *.domain')
    return given
