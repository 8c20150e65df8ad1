"""The attributes of many tokens, in little memory."""

from collections.abc import Collection
from typing import Any


def sharing_keys(names: Collection[str]) -> dict[str, Any]:
    """A dict whose copies are half the usual size, since CPython stores the keys of a class's instances only once."""
    holder = type("Attributes", (), {})
    for _ in range(32):  # The room that it leaves for further keys shrinks with each instance.
        blank: dict[str, Any] = vars(holder())
        for name in names:
            blank[name] = None
    return blank
