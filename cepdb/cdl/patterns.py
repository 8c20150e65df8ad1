"""The patterns of MATCHES. RE2 reads them, because it never backtracks."""

import re
from functools import lru_cache
from typing import Any

_PIECE = re.compile(
    r"\\Q.*?(?:\\E|$)|\\[pPx]\{\w*\}|\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]])*+\]" r"|([*+?}]\?|\(\?[a-z]*U)", re.S
)
"""Its group is a lazy quantifier. The rest passes over what only looks like one."""


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """Raises ValueError, with the reason, for what is no pattern."""
    import re2

    options = re2.Options()
    # As in PostgreSQL, the longest match wins. But under that option, RE2 would take `*?` for `*`.
    options.dot_nl, options.longest_match = True, not any(_PIECE.findall(pattern))
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
