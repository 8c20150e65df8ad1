import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "cepdb"
MAY_IMPORT = {
    "cdl": set(),
    "space": set(),
    "net": {"cdl"},
    "engine": {"net", "space"},
    "store": {"net", "engine", "space", "errors"},
    "worker": {"cdl", "net", "engine", "space", "store", "errors"},
}


def imported(folder):
    names = set()
    for path in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    own = {name.split(".")[1] for name in imported(folder) if name.startswith("cepdb.")}
    assert own - {folder} <= MAY_IMPORT[folder]


def test_the_engine_has_no_database_and_no_wall_clock():
    assert not {name.split(".")[0] for name in imported("engine")} & {"psycopg", "time", "os", "socket"}
