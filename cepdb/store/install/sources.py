"""The files that define the schema: tables in migrations/, everything else in sql/."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parents[2]
_ROOT = _PACKAGE / "_schema" if (_PACKAGE / "_schema").is_dir() else _PACKAGE.parent  # a wheel, else a checkout
MIGRATIONS = _ROOT / "migrations"


class Version(NamedTuple):
    """What `cepdb._installed()` gives."""

    revision: str
    release: str
    digest: str


def current() -> Version:
    return Version(revisions()[-1], release(), digest())


def release() -> str:
    return version("cepdb")


def revisions() -> list[str]:
    """The ids of the revisions, oldest first. File names begin with them, which spares importing Alembic."""
    return [path.name.partition("_")[0] for path in sorted((MIGRATIONS / "versions").glob("[0-9]*.py"))]


def definitions() -> list[str]:
    """The text of each file of functions, views and triggers, in the order in which they are applied."""
    return [path.read_text(encoding="utf-8") for path in sorted((_ROOT / "sql").glob("*.sql"))]


def digest() -> str:
    """Changes whenever the definitions do."""
    return hashlib.sha256("".join(definitions()).encode()).hexdigest()[:16]


def template(name: str) -> str:
    """One of the installer's own scripts."""
    return Path(__file__).with_name(f"{name}.sql").read_text(encoding="utf-8")
