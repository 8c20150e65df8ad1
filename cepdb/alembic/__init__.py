"""Importing this adds cepdb's operations to `alembic.op`, and its rules to `alembic revision --autogenerate`."""

from cepdb.alembic import _autogenerate, _operations  # noqa: F401

__all__: list[str] = []
