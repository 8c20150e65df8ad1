"""Installing, checking and removing the schema. Every way of installing runs the one `script`."""

import logging
import re
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from cepdb.errors import CepdbError
from cepdb.store import session
from cepdb.store.install import sources
from cepdb.store.link import message_of

logger = logging.getLogger("cepdb.install")


def script(as_extension: bool = False) -> str:
    """One SQL statement that creates or upgrades the schema, and does nothing if it is current.

    Send it to the driver without parameters: it holds colons and percent signs.
    """
    from cepdb.store.install.revisions import upgrades

    rendered = dict(upgrades())
    values = {
        "as_extension": str(as_extension).lower(),
        "revisions": ", ".join(f"'{revision}'" for revision in rendered),
        "release": sources.release(),
        "digest": sources.digest(),
        "upgrades": ",\n".join(map(_quoted, rendered.values())),
        "definitions": ",\n".join(map(_quoted, sources.definitions())),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], sources.template("install"))


def uninstall_script() -> str:
    """One SQL statement that removes the schema and its triggers, unless a user's object depends on them."""
    return sources.template("uninstall")


def install(dsn: str) -> None:
    """Create or upgrade the schema, in one transaction."""
    _run(dsn, script())


def uninstall(dsn: str) -> None:
    """Remove the schema, with all its data, and the triggers on watched tables."""
    _run(dsn, uninstall_script())


def is_current(connection: psycopg.Connection[Any]) -> bool:
    """Whether installing would change nothing."""
    return _installed(connection) == sources.current()


def require(connection: psycopg.Connection[Any]) -> None:
    """Refuse a database whose schema is missing, or is not the one that this package was written for."""
    found = _installed(connection)
    if found is None:
        raise CepdbError(f'cepdb is not installed in the database "{connection.info.dbname}". Run: cepdb install')
    known, release = sources.revisions(), sources.release()
    schema = f"the database's cepdb schema ({found.release}, revision {found.revision})"
    package = f"this package ({release}, revision {known[-1]})"
    if found.revision not in known or _numbers(found.release) > _numbers(release):
        raise CepdbError(f"{schema} is newer than {package}. Upgrade the cepdb package.")
    if found.revision != known[-1] or _numbers(found.release) < _numbers(release):
        raise CepdbError(f"{schema} is older than {package}. Run: cepdb install")


def _installed(connection: psycopg.Connection[Any]) -> sources.Version | None:
    if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
        raise CepdbError(
            "cepdb does not run in a SQL_ASCII database, which does not say what its bytes beyond ASCII mean\n"
            "Use a database with another encoding, such as UTF8."
        )
    # Asks the catalog first, because an error would abort the caller's transaction.
    with connection.cursor(row_factory=tuple_row) as cursor:
        allowed = cursor.execute(
            """
            SELECT pg_catalog.has_schema_privilege(n.oid, 'USAGE')
               AND pg_catalog.has_function_privilege(p.oid, 'EXECUTE')
            FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
            WHERE n.nspname = 'cepdb' AND p.proname = '_installed'
            """
        ).fetchone()
        if allowed is None:
            return None
        if not allowed[0]:
            raise CepdbError(
                f'the role "{connection.info.user}" has no access to cepdb. Its owner gives it with cepdb.grant_access.'
            )
        row = cursor.execute("SELECT revision, release, digest FROM cepdb._installed()").fetchone()
    return sources.Version(*row) if row and row[0] else None


def _run(dsn: str, statement: str) -> None:
    # It is READ COMMITTED: after waiting for another installer, it must see what that one did.
    with session.connect(dsn) as connection:
        connection.add_notice_handler(_pass_on_warning)
        try:
            with connection.transaction():
                connection.execute(statement.encode())
        except (psycopg.errors.RaiseException, psycopg.errors.InsufficientPrivilege) as error:
            raise CepdbError(message_of(error.diag)) from error


def _pass_on_warning(notice: psycopg.errors.Diagnostic) -> None:
    if notice.sqlstate == "01000":  # One of the installer's own.
        logger.warning("%s", message_of(notice))


def _quoted(sql: str) -> str:
    return f"$cepdb_part$\n{sql.strip()}\n$cepdb_part$"


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
