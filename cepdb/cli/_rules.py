"""Rules that are given on the command line: as a file, as text or by name."""

import os.path
import re

from cepdb.cdl import Rule, compile_file
from cepdb.errors import CepdbError
from cepdb.rulefile import read_rules

_LOOKS_LIKE_CDL = re.compile(r"[(=\n]|^\s*(EVENT|RULE)\s", re.IGNORECASE)


def written_rules(argument: str, timezone: str = "UTC") -> list[Rule] | None:
    """The rules in a file, a folder or CDL text. None if the argument can only be a rule's name."""
    # Unlike Path's, this test takes text that is too long for a file's name.
    if os.path.exists(argument) or re.fullmatch(r"[^(\n]*\.cdl", argument, re.IGNORECASE):  # noqa: PTH110
        rules = read_rules(argument, timezone)
    elif _LOOKS_LIKE_CDL.search(argument):
        rules = compile_file(argument, "rule", timezone)
    else:
        return None
    if not rules:
        raise CepdbError(f"there are no rules in {argument}")
    return rules
