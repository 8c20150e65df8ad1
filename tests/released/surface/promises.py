"""A surface, cut down to the names that a release's manual shows.

A name counts wherever the manual shows it, so an undocumented `zone` is held because another `zone` is documented.
"""

from tests.released.surface.compare import breaks


def broken(part, old, new, shown):
    """A sentence for each promise of the `old` surface that the `new` one does not keep."""
    promised, kept = _CUTS[part](old, shown), _CUTS[part](new, shown)
    if part == "python":
        # A class that is only ever returned, such as the client's, may lose its name. Until then its members are held.
        for name in promised["cepdb"].keys() - shown - kept["cepdb"].keys():
            del promised["cepdb"][name]
        # The manuals list the fields of this class, and `id` is not among them.
        promised["cepdb"].get("BacktestMatch", {}).get("members", {}).pop("id", None)
    return list(breaks(promised, kept))


def _only(named, shown, cut=lambda value, _: value):
    return {name: cut(value, shown) for name, value in named.items() if name in shown}


def _passable(parameters, names, required, shown):
    """Those up to the last that is shown or required: an earlier one cannot go without moving it."""
    held = [count for count, name in enumerate(names, start=1) if name in shown or name in required]
    return parameters[: max(held, default=0)]


def _sql(surface, shown):
    overloads = {}
    for name, routine in surface["routines"].items():
        overloads.setdefault(name.partition(",")[0], []).append(routine)
    return {
        "routines": _only(overloads, shown, _overloads),
        "relations": _only(surface["relations"], shown, _relation),
        "settings": _only(surface["settings"], shown),
    }


def _overloads(routines, shown):
    """In order of their types, since a restore creates them in another order than an install."""
    routines = sorted(routines, key=lambda routine: [argument["type"] for argument in routine["arguments"]])
    return [_routine(routine, shown) for routine in routines]


def _routine(routine, shown):
    names = [argument.get("name") for argument in routine["arguments"]]
    return {
        **routine,
        "arguments": _passable(routine["arguments"], names, routine["required"], shown),
        "columns": [column for column in routine["columns"] if column["name"] in shown],
    }


def _relation(relation, shown):
    return {**relation, "columns": [column for column in relation["columns"] if column.split()[0] in shown]}


def _python(surface, shown):
    return {
        "cepdb": {
            name: _value(value, shown, is_constructed=f"{name}(" in shown)
            for name, value in surface["cepdb"].items()
            if name in shown or "members" in value
        },
        "client.browse": _value(surface["client.browse"], shown),
        **{part: _only(surface[part], shown, _value) for part in ("cepdb.models", "cepdb.alembic")},
        "alembic.op": surface["alembic.op"],  # Autogenerate writes all of these into users' own migrations.
    }


def _value(value, shown, is_constructed=False):
    if "keywords" in value:
        positional = _passable(value["positional"], value["positional"], value["required"], shown)
        return {**value, "positional": positional, "keywords": _only(value["keywords"], shown)}
    if "members" not in value:
        return value
    # A reader cannot tell a field from a property.
    fields = {name: {} for name in [*value.get("fields", {}).get("keywords", ()), *value.get("attributes", ())]}
    protocols = {name for name in value["members"] if name.startswith("__")}
    return {
        "members": _only(fields | value["members"], shown | protocols, _value),
        "constructor": _value(value.get("fields", {}), shown) if is_constructed else {},
        "table": value.get("table"),
        **{part: _only(value.get(part, {}), shown) for part in ("caught as", "columns", "relationships")},
    }


def _commands(surface, shown):
    return {name: _command(command, shown) for name, command in surface.items() if shown.issuperset(name.split())}


def _command(command, shown):
    """An argument is given by its position, so its name does not matter."""
    positions = {argument["name"]: f"argument {n}" for n, argument in enumerate(command["arguments"], start=1)}
    return {
        "arguments": [{**argument, "name": None} for argument in command["arguments"]],
        "flags": _only(command["flags"], shown),
        "required": [positions.get(name, name) for name in command["required"]],
    }


_CUTS = {"sql": _sql, "python": _python, "commands": _commands, "routes": _only}
