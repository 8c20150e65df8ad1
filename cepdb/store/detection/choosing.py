"""Leaving out the events that are surely of other types or keys, which saves time. The engine has the last word."""

import re
from collections.abc import Sequence
from hashlib import md5
from itertools import filterfalse, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cepdb.engine import BUCKETS, Events, Share
from cepdb.engine.model.columns import coded, comparable, listed
from cepdb.engine.model.values import Key, Time, exact_key, loose_key
from cepdb.engine.repair.stores import EVERY_KEY, KeyedBy
from cepdb.net import ANY_TYPE, canonical_name
from cepdb.store.public.values import as_text

_WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,4000}")
_MOST_KEYS = 20_000
"""Looking a key up among many more takes longer than hashing it again."""
_MD5 = md5(usedforsecurity=False)
"""The hash of `cepdb._bucket`. Copying it takes half as long as making another."""


def key_text(key: Key) -> str:
    """As `cepdb._key_text` spells it."""
    return str(key[0] if type(key) is tuple and key else key)


def wanted(keyed_by: KeyedBy, key_test: str | None) -> tuple[str, dict[str, Any]]:
    """A test of events `e`, and its parameters. Their reader must be asked for the attribute `%(sought)s`."""
    tests: list[str] = []
    parameters: dict[str, Any] = {"sought": None}
    for k, (attribute, names) in enumerate(_types_by_key(keyed_by, key_test is not None).items()):
        parameters[f"types{k}"], test = as_text([name for name in names if name.isascii()]), "true"
        if key_test and attribute:
            value = f'coalesce(e.attrs -> %(name{k})s::text, e.attrs -> upper(%(name{k})s::text COLLATE "C"))'
            if parameters["sought"] is None:
                value, parameters["sought"] = "e.sought", attribute
            test = f"({key_test.format(key=f'cepdb._key_text({value})')}) IS NOT FALSE"
            parameters[f"name{k}"] = attribute
        if ANY_TYPE in names:  # It is then the only one.
            return test, parameters
        names_sql = f"ANY (%(types{k})s::text[])"
        canonical = """translate(upper(e.type COLLATE "C"), '_ ', '--')"""
        tests.append(f"WHEN e.type = {names_sql} OR {canonical} = {names_sql} THEN {test}")
    # Only Python knows how it folds other scripts, and what it folds them to may not be in the database's encoding.
    is_other_script = "octet_length(convert_to(e.type, 'UTF8')) <> length(e.type)"
    return f"CASE {' '.join(tests)} ELSE {is_other_script} END" if tests else is_other_script, parameters


class OwnKeys:
    """A shard's test of `wanted`, for events that were read whole. It remembers the keys that it has hashed."""

    def __init__(self, keyed_by: KeyedBy, share: Share) -> None:
        self._types = _types_by_key(keyed_by, share.shards > 1)
        self._is_own = [share.has(bucket) for bucket in range(BUCKETS)]
        self._known: dict[Any, bool] = {}

    def among(self, events: Events, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Those of some positions whose events may be the shard's."""
        for attribute, names in self._types.items():
            values = listed(events.column(attribute)) if attribute else ()
            if _are_hashed_as_spelled(values):
                may_be_own, types = self._judge(values), events.each_type()
                is_keyed = {kind: ANY_TYPE in names or canonical_name(kind) in names for kind in set(types)}
                if not all(is_keyed.values()):
                    may_be_own |= ~np.fromiter(map(is_keyed.__getitem__, types), bool, len(types))
                rows = rows[may_be_own[rows]]
        return rows

    def _judge(self, values: Sequence[int | str | None]) -> NDArray[np.bool_]:
        known, is_own = self._known, self._is_own
        if len(known) > _MOST_KEYS:
            known.clear()
        for value in filterfalse(known.__contains__, values):
            hashed = _MD5.copy()
            hashed.update(str(value).encode())
            known[value] = is_own[hashed.digest()[0]] or not _is_own_spelling(value)
        return np.frombuffer(bytearray(map(known.__getitem__, values)), bool)


class KeyedPeriods:
    """The events that some keys have in some periods each, for those that are in memory. EVERY_KEY stands alone."""

    def __init__(self, keyed_by: KeyedBy, periods: Sequence[tuple[Key, int, int]]) -> None:
        keys, starts, ends = zip(*periods, strict=True)
        attributes = _types_by_key(keyed_by, EVERY_KEY not in keys).keys()
        self._attribute = next(iter(attributes)) if len(attributes) == 1 else None
        self._codes: dict[Any, int] = {text: code for code, text in enumerate({*map(key_text, keys)}, 2)}
        """A key that is not wanted has 0. One that only the engine can name has 1, and with it every period."""
        self._codes |= {int(text): code for text, code in self._codes.items() if _WHOLE_NUMBER.fullmatch(text)}
        self._codes[None] = 1
        self._bounds = np.unique([*starts, *ends])
        codes = np.array([[self._codes[key_text(key)] for key in keys], [1] * len(keys)])
        self._starts, self._ends = (np.sort(self._ranks(codes, times), axis=None) for times in (starts, ends))

    def may_have(self, events: Events) -> bool:
        return bool(events.times[0] < self._bounds[-1] and events.times[-1] >= self._bounds[0])

    def among(self, events: Events, known: dict[str | None, Any]) -> NDArray[np.intp]:
        """The positions at which more of a key's periods have started than have ended.

        `known` is for what it learns of these events' keys, which the next repair will need again.
        """
        if self._attribute not in known:
            known[self._attribute] = _keys_of(events, self._attribute)
        values, rows = known[self._attribute]
        codes = np.fromiter(map(self._codes.get, values, repeat(0)), np.intp, len(values))[rows]
        wanted = np.flatnonzero(codes)
        ranks = self._ranks(codes[wanted], events.times[wanted])
        return wanted[np.searchsorted(self._starts, ranks, "right") > np.searchsorted(self._ends, ranks, "right")]

    def _ranks(self, codes: Any, times: Any) -> NDArray[np.intp]:
        """Numbers that sort by key and then by time."""
        ranks: NDArray[np.intp] = codes * (len(self._bounds) + 1) + np.searchsorted(self._bounds, times, "right")
        return ranks


def _keys_of(events: Events, attribute: str | None) -> tuple[list[int | str | None], NDArray[Any]]:
    """The distinct keys, with None for those that only the engine can name, and each event's position among them."""
    values = listed(events.column(attribute)) if attribute else ()
    if not _are_hashed_as_spelled(values):
        return [None], np.zeros(len(events), np.intp)
    if (numbers := comparable(values)).dtype == np.int64:
        distinct, positions = np.unique(numbers, return_inverse=True)
        return distinct.tolist(), positions
    column = coded(values)
    return [value if _is_own_spelling(value) else None for value in column.values], column.codes


def _are_hashed_as_spelled(values: Sequence[Any]) -> bool:
    """A dict takes True and 1.0 for 1."""
    return bool(values) and set(map(type, values)) <= {int, str, type(None)}


def _types_by_key(keyed_by: KeyedBy, tests_keys: bool) -> dict[str | None, list[str]]:
    """The types whose keys all begin with one attribute, by that attribute. The others are under None."""
    types: dict[str | None, list[str]] = {}
    for name, attributes in keyed_by.items():
        types.setdefault(next(iter(attributes)) if tests_keys and len(attributes) == 1 else None, []).append(name)
    return types


def _is_own_spelling(value: int | str | None) -> bool:
    """Whether every rule's key for a value has the value's text. Text may spell a number, a time or a boolean."""
    if type(value) is not str:
        return value is not None
    if value >= ":":
        return value.lower() not in ("true", "false")
    return value[4:5] != "-" and type(key := exact_key(value)) in (int, str) and key == loose_key(value, Time)
