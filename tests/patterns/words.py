"""Rows that are spelled as letters, a second apart."""

import re

import cepdb
from tests.worker.stage import at


def rule(pattern, clauses=""):
    """The labels a to d take the rows of their letter, and any other label takes every row."""
    labels = sorted({*re.findall(r"\b[a-d]\b", pattern)})
    definitions = ", ".join(f"{label} AS t.v = '{label}'" for label in labels)
    return f"EVENT (T t) PER k PATTERN ({pattern}) DEFINE {definitions} {clauses}"


def events(word, key=1):
    return [("T", at(second), {"k": key, "v": letter}) for second, letter in enumerate(word)]


def spans(cdl, word):
    """Each match's first row, and the one after its last, counting from 0."""
    found = cepdb.detect(cdl, events(word), until=at(10 * 86_400))
    return [(match.event_ids[0] - 1, match.event_ids[-1]) for match in found]


def emit(stage, word, start=0, **attrs):
    """A space leaves its second out."""
    return [stage.emit("T", second, v=letter, **attrs) for second, letter in enumerate(word, start) if letter != " "]
