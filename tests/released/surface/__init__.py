"""The public surface as JSON. Each reader takes the URL of a database with cepdb installed."""

from tests.released.surface import commands, python, routes, sql

READERS = {
    "sql": sql.surface,
    "python": python.surface,
    "commands": lambda _: commands.surface(),
    "routes": routes.surface,
}
