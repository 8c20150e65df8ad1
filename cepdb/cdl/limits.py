"""How large a rule may be. Each limit is checked before the work that it bounds."""

CHARACTERS = 200_000
"""In one rule."""

NESTING = 100
"""Brackets, or operators, inside one another. It keeps every walk of a tree clear of Python's recursion limit."""

BRANCHES = 256
"""After every `||` is expanded, those of negations included."""

EVENTS = 32
"""In one branch."""

TERMS = 250_000
"""The terms of the conditions, times the branches that each get a copy of them."""

DIGITS = 400
"""In one number."""

YEARS = 1000
"""In one duration."""

REPEATS = 1_000_000
"""The bounds of `{n,m}`."""

ROW_TERMS = 1000
"""The labels, groups and repetitions of one PATTERN."""

PERMUTED = 6
"""The members of one PERMUTE."""

ORDERS = 5000
"""Those of a PERMUTE, times those of the ones inside it."""

STEPS_BACK = 50
"""In `PREV(x, n)`, which is short for so many PREVs inside one another."""
