"""What the worker's operator lets actions do. Nothing in the database can widen it."""

import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cepdb.errors import CepdbError

Handler = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class ActionSettings:
    """The Python handlers, each a function or `module:function`, and the hosts that webhooks may reach.

    A host is `name`, `name:port` or `*.domain`. With none, every host is allowed.
    """

    handlers: Mapping[str, str | Handler] = field(default_factory=dict)
    allowed_hosts: Sequence[str] = ()

    def load_handlers(self) -> dict[str, Handler]:
        """Import the handlers that were given by name."""
        return {name: _load(name, handler) for name, handler in self.handlers.items()}

    def allows(self, host: str, port: int) -> bool:
        """Whether a webhook may go to this host, as its URL spells it."""
        spellings = {host, f"[{host}]:{port}", f"[{host}]"} if ":" in host else {host, f"{host}:{port}"}
        return not self.allowed_hosts or any(
            spelling == allowed or (allowed.startswith("*.") and spelling.endswith(allowed[1:]))
            for allowed in map(str.lower, self.allowed_hosts)
            for spelling in spellings
        )


def secret_variable(name: str, role: str) -> str:
    """The value of a variable of the worker's that actions may read."""
    # define_action checks the prefix too, but an admin can write to the table directly.
    if not name.startswith("CEPDB_SECRET_"):
        raise CepdbError(f"{role} must start with CEPDB_SECRET_")
    if not (value := os.environ.get(name, "").strip()):
        raise CepdbError(f"the worker's environment has no {name}")
    return value


def _load(name: str, given: str | Handler) -> Handler:
    try:
        handler: Handler = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except Exception as error:  # Importing runs the operator's code, which can raise anything.
        raise CepdbError(f'cannot load the handler "{name}" from {given}: {type(error).__name__}: {error}') from error
    if not callable(handler):
        raise CepdbError(f'the handler "{name}" must be a function, given as module:function, and {given} is not')
    return handler
