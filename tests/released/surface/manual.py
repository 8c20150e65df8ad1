"""The words that a manual shows as code. Only a name among them is a promise to users."""

import re

_CODE = re.compile(r"```.*?```|`[^`]+`", re.DOTALL)
_WORD = re.compile(r"(?<![\w-])--?[a-z][\w-]*|(?<![\w./])/[\w./]*|\w+")
"""A flag, a path or a name."""


def words(pages):
    """Of the pages' texts. A class whose constructor is shown is also listed with its bracket, as `Event(`."""
    code = "\n".join(found for page in pages for found in _CODE.findall(page))
    return sorted({*_WORD.findall(code), *re.findall(r"\b[A-Z][a-z]\w+\(", code)})
