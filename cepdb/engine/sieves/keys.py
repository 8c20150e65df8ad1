"""Numbers for keys, so that NumPy can group events by them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np

from cepdb.engine.model.columns import Column, listed
from cepdb.engine.model.values import Key
from cepdb.space.arrays import Indices

HASH_BITS = 31
_SCATTERING = np.uint64(0x9E3779B97F4A7C15)


class KeyCodes:
    """They count from 0, and no two keys ever share one."""

    def __init__(self) -> None:
        self._codes: dict[Key, int] = defaultdict(count().__next__)
        self._recent = np.zeros((2, 0), np.int64)
        """A cache for whole numbers, several times as quick as the dict: a key, and one more than its code."""

    def __len__(self) -> int:
        return len(self._codes)

    def of(self, keys: Column) -> Indices:
        if not isinstance(keys, np.ndarray):
            return self._looked_up(keys)
        if self._recent.shape[1] <= 4 * len(self):
            self._recent = np.zeros((2, 16 * max(len(self), len(keys)) + 1), np.int64)
        (known, codes_after), slots = self._recent, keys % self._recent.shape[1]
        codes: Indices = codes_after[slots] - 1
        missed = np.flatnonzero((codes < 0) | (known[slots] != keys))
        codes[missed] = self._looked_up(keys[missed])
        filled, first = np.unique(slots[missed], return_index=True)
        known[filled], codes_after[filled] = keys[missed[first]], codes[missed[first]] + 1
        return codes

    def known(self, keys: Iterable[Key]) -> Indices:
        """Those of the keys that have one."""
        return np.array([self._codes[key] for key in keys if key in self._codes], np.intp)

    def _looked_up(self, keys: Column) -> Indices:
        values = listed(keys)
        return np.fromiter(map(self._codes.__getitem__, values), np.intp, len(values))


def hashes(keys: Column) -> Indices:
    """Equal keys have the same, of HASH_BITS bits, but so may others. They need no memory of earlier keys."""
    values = listed(keys)
    whole = np.fromiter(map(hash, values), np.int64, len(values)).view(np.uint64)
    return (whole * _SCATTERING >> np.uint64(64 - HASH_BITS)).view(np.int64)


def grouped(codes: Indices) -> Indices:
    """The order that brings equal codes together, and keeps each one's rows in their order."""
    # Sorting plain numbers is several times as fast as a stable argsort.
    return np.sort(codes << 32 | np.arange(len(codes))) & 0xFFFFFFFF
