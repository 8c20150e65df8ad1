"""The patterns of MATCHES. RE2 reads them, because it never backtracks."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """Raises ValueError, with the reason, for what is no pattern."""
    import re2

    options = re2.Options()
    options.dot_nl = options.longest_match = True  # As in PostgreSQL.
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
