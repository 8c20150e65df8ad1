"""Kinds of option that several commands have."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds all these options, in this order."""

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def pairs_option(*names: str, metavar: str, value: str, help: str) -> Callable[[Command], Command]:
    """An option NAME=VALUE that may be repeated, and gives a dictionary. `value` is a regular expression."""

    def read(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        values: dict[str, str] = {}
        for text in given:
            if not (pair := re.fullmatch(f"([^=]+)=({value})", text, re.DOTALL)):
                raise click.BadParameter(f"{text!r} is not {metavar}.")
            if values.setdefault(pair[1], pair[2]) != pair[2]:
                raise click.BadParameter(f"{pair[1]} cannot have two values at once.")
        return values

    return click.option(*names, metavar=metavar, multiple=True, callback=read, help=help)


def new_file_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """A file to write. One that could not be written is refused before the work, rather than after it."""

    def check(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {str(path.parent)!r}.")
        return path

    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(*names, type=kind, callback=check, **settings)
