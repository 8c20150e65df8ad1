"""The arrays in which sieves keep keys and windows hold what plain lists would."""

from random import Random

import numpy as np

from cepdb.engine.sieves.keys import KeyCodes
from cepdb.engine.sieves.table import Table


def test_a_key_keeps_its_code_whether_it_comes_in_an_array_or_a_list():
    rng, codes, known = Random(1), KeyCodes(), {}
    for spread in [3, 40, 10**3, 10**17] * 10:
        keys = [rng.randint(-spread, spread) for _ in range(rng.choice([0, 1, 30, 300]))]
        found = codes.of(np.array(keys, np.int64) if rng.random() < 0.7 else keys).tolist()
        assert found == [known.setdefault(key, code) for key, code in zip(keys, found, strict=True)]
    assert sorted(known.values()) == list(range(len(codes)))


def test_a_table_keeps_its_rows_as_it_grows_shrinks_and_meets_wider_values():
    rng, table, expected = Random(2), Table(), []
    for step in range(200):
        new = [rng.randrange(100) for _ in range(rng.choice([0, 1, 20]))]
        new += ["text"] if step == 120 else []
        table.append({"v": np.array(new, object if step == 120 else np.int64)})
        table.drop_first(dropped := rng.randint(0, len(table)) // 2)
        expected = (expected + new)[dropped:]
        assert table["v"].tolist() == expected
