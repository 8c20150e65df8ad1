"""Short ways to ask a database what it holds."""

import subprocess


def rows(db, query, *parameters):
    return db.execute(query, parameters or None).fetchall()


def column(db, query, *parameters):
    return [row[0] for row in rows(db, query, *parameters)]


def value(db, query, *parameters):
    (only,) = column(db, query, *parameters)
    return only


def events(db, expression):
    """An expression over each event, in the order in which they were stored."""
    found = rows(db, f"SELECT {expression} FROM cepdb.events_between() ORDER BY id")
    return [row[0] if len(row) == 1 else row for row in found]


def change_events(db, name, expression, test, *parameters):
    """Give a column of some stored events another value, without the worker's knowledge."""
    names = ["id", "occurred_at", "late", "backfilled", "type", "geom", "attrs", "op", "dedup_key", "row_key"]
    row = ", ".join(expression if each == name else each for each in names)
    changed = f"SELECT ({row}, NULL, NULL)::cepdb._event FROM cepdb._events_between() WHERE {test}"
    rows(db, f"SELECT cepdb._change_events(ARRAY({changed}))", *parameters)


def remove_events(db, *ids):
    """Without the worker's knowledge."""
    db.execute("SELECT cepdb._remove_events(cepdb._id_set(%s::bigint[]))", [list(ids)])


def queued(db):
    """The ids that wait for the worker."""
    return column(db, "SELECT unnest(ids) FROM cepdb._inbox ORDER BY 1")


def bad_rows(db):
    return value(db, "SELECT cepdb._bad_rows()")


def copy_database(cluster, source, target, *options):
    """Dump one database and restore it into another."""
    dump = subprocess.run([cluster.program("pg_dump"), "--format=custom", source], capture_output=True, check=True)
    restore = [cluster.program("pg_restore"), "--exit-on-error", *options, "--dbname", target]
    restored = subprocess.run(restore, input=dump.stdout, capture_output=True, check=False)
    assert restored.returncode == 0, restored.stderr.decode()


def define_reader(db, lookup, *columns):
    """Define a rule, named after a lookup, that reads these of its columns."""
    tests = (f'LOOKUP("{lookup}", p.k).{name} IS NULL' for name in columns)
    db.execute("SELECT cepdb.define_rule(%s, %s)", [f"of {lookup}", f"EVENT (P p) WHERE {' OR '.join(tests)}"])
