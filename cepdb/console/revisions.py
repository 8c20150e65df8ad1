"""The endpoint that writes a rule as an Alembic revision."""

import re
import uuid
from datetime import datetime

from cepdb import CepdbError, Client

_REVISION = '''"""{title}"""

{imports}import cepdb.alembic  # noqa: F401
from alembic import op

revision = {revision!r}
down_revision = {parent!r}


def upgrade() -> None:
    {upgrade}


def downgrade() -> None:
    {downgrade}
'''


def revision(client: Client, name: str, cdl: str, parent: str = "", since: datetime | None = None) -> object:
    """The text of a revision that makes the change, and can undo it."""
    if not name.strip():
        raise CepdbError("a rule needs a name")
    client.explain(name, cdl=cdl)
    # The draft may have been saved already. What it replaced is then the version before that.
    working = (v for v in client.browse.versions(name) if v.status not in ("dropped", "failed"))
    earlier = next((v for v in working if v.source != cdl), None)
    return _REVISION.format(
        title=f"Replace a cepdb rule. The downgrade restores the text of version {earlier.version}."
        if earlier
        else "Create a cepdb rule.",
        imports="from datetime import datetime\n\n" if since else "",
        revision=uuid.uuid4().hex[:12],
        parent=_parent(parent) if parent else None,
        upgrade=_operation("replace_rule" if earlier else "create_rule", name, cdl, since),
        downgrade=_operation("replace_rule", earlier.name, earlier.source) if earlier else f"op.drop_rule({name!r})",
    )


def _parent(printed: str) -> str | tuple[str, ...] | None:
    """From what `alembic heads` prints. Several heads are merged."""
    match re.sub(r"\(.*?\)|,", " ", printed).split():
        case []:
            raise CepdbError("give the revision that this one follows, or `base` if it is the project's first")
        case [head]:
            return None if head == "base" else head
        case heads:
            return tuple(heads)


def _operation(function: str, name: str, cdl: str, since: datetime | None = None) -> str:
    arguments = [repr(name), "\n        ".join(map(repr, cdl.splitlines(keepends=True)))]
    if since:
        arguments.append(f"since=datetime.fromisoformat({since.isoformat()!r})")
    return f"op.{function}(\n" + "".join(f"        {argument},\n" for argument in arguments) + "    )"
