"""Small numbers for keys, so that NumPy can group events by them. A dict gives them, so no two keys ever share one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice

import numpy as np

from cepdb.engine.model.values import Key
from cepdb.space.arrays import Indices


class KeyCodes:
    def __init__(self) -> None:
        self._codes: dict[Key, int] = defaultdict(count().__next__)
        self._keys: list[Key] = []

    def __len__(self) -> int:
        return len(self._codes)

    def of(self, keys: Sequence[Key]) -> Indices:
        return np.fromiter(map(self._codes.__getitem__, keys), np.intp, len(keys))

    def has(self, key: Key) -> bool:
        return key in self._codes

    def keys(self, codes: Indices) -> list[Key]:
        self._keys += reversed(list(islice(reversed(self._codes), len(self._codes) - len(self._keys))))
        return list(map(self._keys.__getitem__, codes.tolist()))

    def keep_only(self, codes: Indices) -> Indices:
        """Forget all other keys. Returns what these codes have become."""
        kept, renumbered = np.unique(codes, return_inverse=True)
        self._keys = self.keys(kept)
        self._codes = defaultdict(count(len(kept)).__next__, zip(self._keys, count(), strict=False))
        return renumbered


def grouped(codes: Indices) -> Indices:
    """The order that brings equal codes together, and keeps each one's rows in their order."""
    # Sorting plain numbers is several times as fast as a stable argsort.
    return np.sort(codes << 32 | np.arange(len(codes))) & 0xFFFFFFFF
