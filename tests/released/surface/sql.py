"""The routines, tables, views and settings whose names have no leading underscore."""

from collections import Counter

import psycopg

_ROUTINES = """
    SELECT p.proname, p.prokind = 'p', p.proretset, format_type(p.prorettype, NULL), (
        SELECT coalesce(jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'name', p.proargnames[n], 'type', format_type(type, NULL), 'mode', coalesce(p.proargmodes[n], 'i'),
            'default', pg_get_function_arg_default(p.oid, n::integer))) ORDER BY n), '[]')
        FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[])) WITH ORDINALITY argument (type, n))
    FROM pg_proc p WHERE p.pronamespace = 'cepdb'::regnamespace AND p.proname !~ '^_'
    ORDER BY p.proname, p.pronargs, p.oid"""
_RELATIONS = """
    SELECT c.relname, array_agg(a.attname || ' ' || format_type(a.atttypid, a.atttypmod) ORDER BY a.attnum),
           array_agg(a.attname::text ORDER BY a.attnum)
               FILTER (WHERE a.attnotnull AND NOT a.atthasdef AND a.attidentity = '')
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relnamespace = 'cepdb'::regnamespace AND c.relkind IN ('r', 'p', 'v', 'm') AND c.relname !~ '^_'
    GROUP BY c.relname ORDER BY c.relname"""


def surface(dsn):
    with psycopg.connect(dsn) as db:
        return {
            "routines": dict(_routines(db)),
            "relations": {
                name: {"columns": columns, "required": required or []}
                for name, columns, required in db.execute(_RELATIONS)
            },
            "settings": {name: {} for (name,) in db.execute("SELECT name FROM cepdb.settings ORDER BY name")},
        }


def _routines(db):
    overloads = Counter()
    for name, is_procedure, is_set, result, arguments in db.execute(_ROUTINES):
        overloads[name] += 1
        inputs = [argument for argument in arguments if argument["mode"] not in "ot"]
        routine = {
            "result": "procedure" if is_procedure else "SETOF " * is_set + result,
            "arguments": inputs,
            "columns": [argument for argument in arguments if argument not in inputs],
            "required": [argument.get("name") for argument in inputs if "default" not in argument],
        }
        yield name if overloads[name] == 1 else f"{name}, overload {overloads[name]}", routine
