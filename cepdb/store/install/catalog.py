"""What a user's Alembic project needs to know about the database that it migrates."""

from cepdb.store.install import sources
from cepdb.store.link import Link

# The geocoder of PostGIS loads its data into tables that inherit from its own.
_FOREIGN_TABLES = """
WITH RECURSIVE of_extensions (oid) AS (
    SELECT objid FROM pg_catalog.pg_depend WHERE classid = 'pg_catalog.pg_class'::regclass AND deptype = 'e'
    UNION SELECT i.inhrelid FROM pg_catalog.pg_inherits i JOIN of_extensions parent ON parent.oid = i.inhparent
), topologies (namespace) AS (
    SELECT c.relnamespace FROM pg_catalog.pg_trigger t
    JOIN pg_catalog.pg_class c ON c.oid = t.tgrelid JOIN pg_catalog.pg_proc p ON p.oid = t.tgfoid
    WHERE p.proname = 'relationtrigger' AND p.pronamespace = pg_catalog.to_regnamespace('topology')
)
SELECT n.nspname::text, c.relname::text, pg_catalog.pg_table_is_visible(c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND (n.nspname = 'cepdb' OR c.oid IN (TABLE of_extensions)
    OR (n.oid IN (TABLE topologies) AND c.relname IN ('edge_data', 'face', 'node', 'relation')))
"""


def is_installed(link: Link) -> bool:
    return link.send("SELECT pg_catalog.to_regprocedure('cepdb._installed()') IS NOT NULL").rows == [(True,)]


def is_current(link: Link) -> bool:
    """Whether the installed schema is this package's."""
    return link.send("SELECT revision, release, digest FROM cepdb._installed()").rows == [sources.current()]


def installed_tables(link: Link) -> set[tuple[str | None, str]]:
    """The schema and name of cepdb's and every extension's tables. One on the search path is listed with None too."""
    rows = link.send(_FOREIGN_TABLES).rows
    return {(schema, name) for schema, name, _ in rows} | {(None, name) for _, name, visible in rows if visible}


def default_schema(link: Link) -> str | None:
    """Where a table goes that is created without a schema."""
    name: str | None = link.send("SELECT pg_catalog.current_schema()::text").rows[0][0]
    return name
