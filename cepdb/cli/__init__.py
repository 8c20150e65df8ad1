"""The `cepdb` command. Each subcommand is the function of its own name, in the module of its own name."""

import importlib
import logging
import os
import pkgutil
import sys

import click

import cepdb
from cepdb.cli._interpreter import collect_seldom
from cepdb.errors import CepdbError, printable


class _Commands(click.Group):
    """Imports only the subcommand that runs, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cepdb")
def cli() -> None:
    """Detect composite events in PostgreSQL and PostGIS. Try `cepdb demo`."""


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    click.echo(printable(message), err=True)


def main() -> None:
    """Run the command line, turning a user's mistake into one message."""
    if switch := os.environ.get("CEPDB_SIEVES"):  # For tests: see docs/internals.md#sieves.
        importlib.import_module("cepdb.engine.run.sifting").forced = switch  # type: ignore[attr-defined]
    collect_seldom()
    import psycopg  # Only now, since its import would set off many collections.

    logging.getLogger("psycopg").addHandler(logging.NullHandler())  # It logs the errors that follow from the first.
    try:
        cli(prog_name="cepdb")
    except ValueError as error:
        if not isinstance(error, cepdb.CdlError):  # Naming it imports the compiler, which not every command needs.
            raise
        sys.exit(str(error))
    except (CepdbError, OSError) as error:
        sys.exit(f"cepdb: {error}")
    except psycopg.Error as error:
        lines = [error.diag.message_primary or str(error), error.diag.message_detail, error.diag.message_hint]
        sys.exit("cepdb: " + "\n".join(filter(None, lines)))
