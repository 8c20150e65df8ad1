"""Rules that are given on the command line: as a file, as text or by name."""

import os.path
import re
from collections.abc import Iterable
from pathlib import Path

from cepdb.cdl import Rule, compile_file
from cepdb.cli import say
from cepdb.errors import CepdbError
from cepdb.rulefile import read_rules

_LOOKS_LIKE_CDL = re.compile(r"[(=\n]|^\s*(EVENT|RULE)\s", re.IGNORECASE)


def written_rules(argument: str, timezone: str = "UTC") -> list[Rule] | None:
    """The rules in a file, a folder or CDL text. None if the argument can only be a rule's name."""
    # Unlike Path's, this test takes text that is too long for a file's name.
    if os.path.exists(argument) or re.fullmatch(r"[^(\n]*\.cdl", argument, re.IGNORECASE):  # noqa: PTH110
        return rules_in(argument, timezone)
    if _LOOKS_LIKE_CDL.search(argument):
        return _at_least_one(compile_file(argument, "rule", timezone), argument)
    return None


def rules_in(path: Path | str, timezone: str = "UTC") -> list[Rule]:
    return _at_least_one(read_rules(path, timezone), path)


def say_warnings(rules: Iterable[Rule]) -> None:
    for rule in rules:
        for warning in rule.warnings:
            say(f"{rule.name}: warning: {warning}")


def _at_least_one(rules: list[Rule], source: Path | str) -> list[Rule]:
    if not rules:
        raise CepdbError(f"there are no rules in {source}")
    return rules
