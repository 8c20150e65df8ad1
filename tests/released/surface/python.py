"""`cepdb.__all__`, `client.browse`, `cepdb.models`, and the operations that `cepdb.alembic` adds.

Annotations are left out, since they name the private modules where classes live.
"""

import dataclasses
import inspect
import subprocess
import sys

import sqlalchemy
from alembic.operations import Operations

import cepdb
import cepdb.alembic
import cepdb.models

# In a new process, because this one has imported cepdb.alembic already.
_LIST_OPERATIONS = """
from alembic.operations import Operations
before = set(dir(Operations))
import cepdb.alembic
print(*sorted(set(dir(Operations)) - before))
"""
_PROTOCOLS = {"__enter__", "__exit__", "__iter__", "__len__", "__getitem__", "__call__"}


def surface(dsn):
    with cepdb.connect(dsn) as client:
        browse = type(client.browse)
    operations = subprocess.check_output([sys.executable, "-c", _LIST_OPERATIONS], text=True).split()
    return {
        "cepdb": _exported(cepdb),
        "client.browse": _class(browse),
        "cepdb.models": _exported(cepdb.models),
        "cepdb.alembic": _exported(cepdb.alembic),
        "alembic.op": {name: _signature(getattr(Operations, name)) for name in operations},
    }


def _exported(module):
    return {name: _described(getattr(module, name)) for name in module.__all__}


def _described(value):
    if inspect.isclass(value):
        return _class(value)
    return _signature(value) if inspect.isroutine(value) else {}


def _class(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("cepdb")]
    names = {name for base in own for name in vars(base) if not name.startswith("_") or name in _PROTOCOLS}
    shown = {"members": {name: _described(inspect.getattr_static(cls, name)) for name in sorted(names)}}
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        shown["fields"] = _signature(cls)
    elif issubclass(cls, Exception):
        shown["caught as"] = {base.__name__: {} for base in cls.__mro__}
        shown["attributes"] = {name: {} for name in vars(cls("message")) if not name.startswith("_")}
    elif mapper := sqlalchemy.inspect(cls, raiseerr=False):
        shown["table"] = mapper.local_table.fullname
        shown["columns"] = {name: type(column.type).__name__ for name, column in mapper.columns.items()}
        shown["relationships"] = {name: link.mapper.class_.__name__ for name, link in mapper.relationships.items()}
    return shown


def _signature(function):
    function = getattr(function, "__func__", function)
    shown = {"positional": [], "keywords": {}, "required": []}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("self", "cls") or name.startswith("_"):
            continue
        default = {} if parameter.default is parameter.empty else {"default": repr(parameter.default)}
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            shown[parameter.kind.description] = {}
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            shown["positional"].append(name)
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            shown["keywords"][name] = default
        if not default:
            shown["required"].append(name)
    return shown
