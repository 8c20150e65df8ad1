"""A column of JSON values is decoded as each would be alone."""

import json

import pytest

from cepdb.engine.model.columns import listed
from cepdb.store.detection.attributes import decode_arrays, decode_column


@pytest.mark.parametrize("odd", [0, -7, 10**18 - 1, 2**63, -(2**63) - 1, 10**40, 2.5, None, "12", True, [1, 2]])
def test_one_odd_value_among_many_whole_numbers_stays_as_it_is(odd):
    for values in ([*range(3000), odd], [odd, *range(3000)]):
        each = b"".join(b"\x01" + json.dumps(value).encode() for value in values)
        arrays = [b"\x01" + json.dumps(part).encode() for part in (values[:5], values[5:])]
        assert repr(list(listed(decode_column(each)))) == repr(list(listed(decode_arrays(arrays)))) == repr(values)
