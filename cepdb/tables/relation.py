"""What a user names: a table or a query in some database."""

from dataclasses import dataclass, field
from typing import Literal

from cepdb.errors import CepdbError

IfExists = Literal["fail", "replace", "append"]


@dataclass(frozen=True)
class Table:
    """A table or a view in the database at `dsn`. Its name is as in SQL, such as `fleet."Positions"`."""

    dsn: str = field(repr=False)
    name: str

    def __post_init__(self) -> None:
        _check_texts(self)


@dataclass(frozen=True)
class Query:
    """The rows of one SELECT in the database at `dsn`."""

    dsn: str = field(repr=False)
    sql: str

    def __post_init__(self) -> None:
        _check_texts(self)


Relation = Table | Query


def _check_texts(relation: Relation) -> None:
    """A connection or an ORM's object would otherwise fail deep in the driver."""
    for name, value in vars(relation).items():
        if not isinstance(value, str):
            raise CepdbError(f"the {name} of a {type(relation).__name__} is text, and not a {type(value).__name__}")
