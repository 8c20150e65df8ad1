"""`feeding.py` for an engine that counts nothing: `python uncounted.py RULE FEED BATCH`."""

import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from cepdb.engine.expressions import closures
from cepdb.engine.expressions.counts import Count
from cepdb.engine.model.tokens import Binding
from cepdb.engine.run.counting import Counting


def all_of(counted: Sequence[tuple[closures.Value, Any]]) -> closures.Value:
    tests = [test for test, _ in counted]

    def passes_all(binding: Binding) -> bool:
        for test in tests:  # noqa: SIM110 - all() would be slower than the closure that counts
            if test(binding) is not True:
                return False
        return True

    return passes_all if tests[1:] else tests[0]


if __name__ == "__main__":
    with (
        patch.multiple(closures, all_of=all_of, counting_nulls=lambda value, count: value),
        patch.object(Count, "add_batch", lambda *_: None),
        patch.object(Counting, "note", lambda *_: None),
    ):
        runpy.run_path(str(Path(__file__).with_name("feeding.py")), run_name="__main__")
