"""A program that follows a release's manual keeps working with this one."""

import pytest

from tests.released.folders import RELEASES, read
from tests.released.surface import READERS, manual
from tests.released.surface.compare import breaks
from tests.released.surface.promises import broken


def broken_since(release, part, surface):
    return broken(part, read(release / "surface.json")[part], surface, set(read(release / "manual.json.gz")))


@pytest.mark.parametrize("part", READERS)
def test_all_that_a_releases_manual_shows_is_still_there(release, dsn, part):
    assert broken_since(release, part, READERS[part](dsn)) == []


def test_an_upgraded_database_offers_the_sql_of_its_release(release, upgraded_dsn):
    assert broken_since(release, "sql", READERS["sql"](upgraded_dsn)) == []


def broken_without(part, *path):
    """What the first release would break if it lost one name."""
    surface = holder = read(RELEASES[0] / "surface.json")[part]
    for name in path[:-1]:
        holder = holder[name]
    del holder[path[-1]]
    return broken_since(RELEASES[0], part, surface)


@pytest.mark.parametrize(
    "path",
    [
        ("sql", "routines", "emit"),
        ("sql", "routines", "watch", "arguments", -1),
        ("sql", "relations", "events", "columns", 1),
        ("sql", "settings", "lateness"),
        ("python", "cepdb", "Event"),
        ("python", "cepdb", "Event", "fields", "positional", -1),
        ("python", "cepdb", "Client", "members", "follow"),
        ("python", "cepdb", "Client", "members", "__enter__"),
        ("python", "cepdb", "Match", "fields", "keywords", "calls"),
        ("python", "cepdb", "detect", "keywords", "until"),
        ("python", "client.browse", "members", "failed_calls"),
        ("python", "cepdb.models", "CompositeEvent", "relationships", "parts"),
        ("python", "alembic.op", "replace_zone"),
        ("commands", "cepdb why"),
        ("commands", "cepdb worker", "flags", "--drain"),
        ("routes", "/"),
    ],
    ids=str,
)
def test_a_name_that_the_manual_shows_must_stay(path):
    assert broken_without(*path)


@pytest.mark.parametrize(
    "path",
    [
        ("sql", "relations", "alembic_version"),
        ("sql", "relations", "events", "columns", -1),
        ("python", "cepdb", "CdlError", "members", "locate"),
        ("python", "cepdb", "Match", "fields", "positional", -1),
        ("python", "cepdb", "detect", "keywords", "batch_size"),
        ("python", "client.browse", "members", "may_write"),
        ("python", "client.browse records"),
        ("python", "cepdb.models", "Base"),
        ("routes", "/api/rule_names"),
    ],
    ids=str,
)
def test_a_name_that_the_manual_never_shows_may_go(path):
    assert broken_without(*path) == []


def test_a_manual_shows_what_it_sets_as_code():
    page = "Run `cepdb ui --no-browser` and get `/api/rules`.\n```python\ncepdb.Event(kind)\n```\nThat is all."
    assert manual.words([page]) == sorted(
        ["cepdb", "ui", "--no-browser", "/api/rules", "python", "Event", "Event(", "kind"]
    )


A, B, C = {"name": "a"}, {"name": "b", "default": "1"}, {"name": "c", "default": "2"}
OLD = {"f": {"arguments": [A, B], "required": ["a"]}}


@pytest.mark.parametrize(
    "new",
    [
        {**OLD, "g": {"arguments": [A], "required": ["a"]}},
        {"f": {"arguments": [A, B, C], "required": ["a"]}},
        {"f": {"arguments": [{**A, "default": "0"}, B], "required": []}},
    ],
    ids=["a new name", "a trailing optional argument", "a new default"],
)
def test_an_addition_is_allowed(new):
    assert list(breaks(OLD, new)) == []


@pytest.mark.parametrize(
    "new",
    [
        {"g": OLD["f"]},
        {"f": {"arguments": [A], "required": ["a"]}},
        {"f": {"arguments": [A, C, B], "required": ["a"]}},
        {"f": {"arguments": [A, {**B, "default": "2"}], "required": ["a"]}},
        {"f": {"arguments": [A, B, {"name": "c"}], "required": ["a", "c"]}},
    ],
    ids=["a rename", "a removal", "a reordering", "another default", "a new required argument"],
)
def test_any_other_change_is_a_break(new):
    assert list(breaks(OLD, new))


def test_a_geometry_column_may_gain_its_srid_and_nothing_else():
    plain, declared = "geom geometry", "geom geometry(Geometry,4326)"
    assert list(breaks(plain, declared)) == []
    assert list(breaks(declared, plain))
    for other in ("geom geometry(Point,4326)", "geom geometry(Geometry,3857)", "shape geometry(Geometry,4326)"):
        assert list(breaks(plain, other))
