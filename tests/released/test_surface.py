"""A program written against a release keeps working with this one."""

import pytest

from tests.released.folders import read
from tests.released.surface import READERS
from tests.released.surface.compare import breaks


@pytest.mark.parametrize("part", READERS)
def test_all_that_a_release_offered_is_still_there(release, dsn, part):
    assert list(breaks(read(release / "surface.json")[part], READERS[part](dsn))) == []


def test_an_upgraded_database_offers_the_sql_of_its_release(release, upgraded_dsn):
    assert list(breaks(read(release / "surface.json")["sql"], READERS["sql"](upgraded_dsn))) == []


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
