"""Imports point one way, those for type checking too."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "cepdb"
MAY_IMPORT = {
    "cdl": {"timezones"},
    "space": set(),
    "engine": {"cdl", "net", "space", "errors", "timezones"},
    "net": {"cdl", "errors"},
    "store": {"net", "engine", "space", "errors"},
    "worker": {"cdl", "net", "engine", "space", "store", "warnings", "errors", "extras"},
}
ENGINE = ["model", "expressions", "state", "operator", "operators", "sieves", "run", "repair"]
"""Each imports only those before it."""
MODULES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


def imported(folder):
    return {name for module in MODULES if f"{module}.".startswith(f"cepdb.{folder}.") for name in imports_of(module)}


def module_of(name):
    """The file that an imported name comes from."""
    options = (name, f"{name}.__init__", name.rpartition(".")[0], f"{name.rpartition('.')[0]}.__init__")
    return next((option for option in options if option in MODULES), name)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    own = {name.split(".")[1] for name in imported(folder) if name.startswith("cepdb.")}
    assert own - {folder} <= MAY_IMPORT[folder]


@pytest.mark.parametrize("layer", ENGINE)
def test_imports_point_one_way_inside_the_engine(layer):
    own = {name.split(".")[2] for name in imported(f"engine.{layer}") if name.startswith("cepdb.engine.")}
    assert own <= set(ENGINE[: ENGINE.index(layer) + 1])
    assert {module.split(".")[2] for module in MODULES if module.startswith("cepdb.engine.")} == {*ENGINE, "__init__"}


def test_no_files_import_each_other_in_a_circle():
    inner = [module for module in MODULES if module.split(".")[1] in MAY_IMPORT]
    TopologicalSorter({module: set(map(module_of, imports_of(module))) for module in inner}).prepare()


def test_running_and_repairing_name_no_kind_of_operator():
    """Only the places of event types, where events come in, and the arcs out of them."""
    running = [module for module in MODULES if re.match(r"cepdb\.(engine\.run|engine\.repair|worker)", module)]
    named = {module_of(name) for module in running for name in imports_of(module)}
    kinds = {name.removeprefix("cepdb.engine.operators.") for name in named if ".operators." in name}
    assert kinds == {"__init__", "source", "arcs"}


def test_the_engine_has_no_database_and_no_wall_clock():
    assert not {name.split(".")[0] for name in imported("engine")} & {"psycopg", "time", "os", "socket"}
