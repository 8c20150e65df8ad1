"""An operation that autogenerate found to be needed, with the one that undoes it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from alembic.autogenerate import renderers
from alembic.autogenerate.api import AutogenContext
from alembic.operations import MigrateOperation, Operations


@dataclass(eq=False)
class Step(MigrateOperation):
    operation: str | None
    """The name of an `op.` function. None does nothing."""
    arguments: tuple[str, ...] = ()
    undo: Step | None = None

    def reverse(self) -> Step:
        return replace(self.undo or Step(None), undo=self)

    def to_diff_tuple(self) -> tuple[str | None, ...]:
        return (self.operation, *self.arguments[:1])


@Operations.implementation_for(Step)
def _invoke(operations: Operations, step: Step) -> None:
    if step.operation:
        getattr(operations, step.operation)(*step.arguments)


@renderers.dispatch_for(Step)
def _render(context: AutogenContext, step: Step) -> list[str]:
    if step.operation is None:
        return []
    context.imports.add("import cepdb.alembic  # noqa: F401")
    function = f"{context.opts.get('alembic_module_prefix') or ''}{step.operation}"
    if len(step.arguments) < 2:
        return [f"{function}({', '.join(map(repr, step.arguments))})"]
    # A literal for each line: Alembic indents what it is given and strips line ends, inside triple quotes too.
    name, cdl = step.arguments
    lines = "\n    ".join(map(repr, cdl.splitlines(keepends=True)))
    return [f"{function}(\n    {name!r},\n    {lines},\n)"]
