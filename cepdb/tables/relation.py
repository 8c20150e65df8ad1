"""What a user names: a table or a query in some database."""

from dataclasses import dataclass, field
from typing import Literal

IfExists = Literal["fail", "replace", "append"]


@dataclass(frozen=True)
class Table:
    """A table or a view in the database at `dsn`. Its name is as in SQL, such as `fleet."Positions"`."""

    dsn: str = field(repr=False)
    name: str


@dataclass(frozen=True)
class Query:
    """The rows of one SELECT in the database at `dsn`."""

    dsn: str = field(repr=False)
    sql: str


Relation = Table | Query
