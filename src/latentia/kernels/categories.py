"""Sums and counts over columns of category codes, where NaN is a missing code.

A few columns at a time are packed into one number, so that one look-up serves them all.
"""

from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, plain
from latentia.kernels.simd import item, store
from latentia.kernels.tiles import Table, cell, table


class Packing(NamedTuple):
    """Each of `d` columns is a digit: its code, or `levels` if missing. `width` make a number."""

    d: int
    levels: int
    width: int

    @classmethod
    def choose(cls, d: int, levels: int, rows: int) -> "Packing":
        """As wide as keeps the tables small beside the rows."""
        most = min(max(rows // 4, 16), 256)
        return cls(d, levels, min(max(int(np.log(most) / np.log(levels + 1) + 1e-9), 1), d))

    @property
    def groups(self) -> int:
        return -(-self.d // self.width)

    def pack(self, X: Array) -> Array:
        """(n, groups). Rows that are already packed stay as they are."""
        if X.dtype == np.uint16:
            return X
        packed = np.zeros((len(X), self.groups), np.uint16)
        _pack(table(X), *self, packed)
        return packed

    def look_up(self, logs: Array, X: Array) -> Array:
        """Each row's sum (..., n, K) of its entries of `logs` (..., K, d, levels)."""
        digits = np.zeros((logs.size // (self.d * self.levels), *self._digit_shape))
        digits[:, : self.d, : self.levels] = logs.reshape(-1, self.d, self.levels)
        out = np.empty((len(digits), len(X)))
        _look_up(plain(self.pack(X)), digits, self._table(), self.width, out)
        return out.reshape(*logs.shape[:-2], -1).mT

    def tally(self, resp: Array, X: Array) -> Array:
        """The weight (..., K, d, levels) of each category, given responsibilities (..., n, K)."""
        shares = plain(resp.mT).reshape(-1, len(X))
        digits = np.zeros((len(shares), *self._digit_shape))
        _count(plain(self.pack(X)), shares, self._table(), self.width, digits)
        return digits[:, : self.d, : self.levels].reshape(*resp.mT.shape[:-1], self.d, self.levels)

    @property
    def _digit_shape(self) -> tuple[int, int]:
        return self.groups * self.width, self.levels + 1

    def _table(self) -> Array:
        return np.empty((self.groups, (self.levels + 1) ** self.width))


@kernel
def _pack(X: Table, d: int, levels: int, width: int, out: Array) -> None:
    for i in range(X.rows):
        for g in range(out.shape[1]):
            number = 0.0
            for j in range(min((g + 1) * width, d) - 1, g * width - 1, -1):
                code = cell(X, i, j)
                number = number * (levels + 1) + (code if code < levels else levels)
            store(out, (i, g), number)


@kernel
def _look_up(packed: Array, digits: Array, sums: Array, width: int, out: Array) -> None:
    (n, groups), base = packed.shape, digits.shape[2]
    for k in range(len(digits)):
        for g in range(groups):  # extend the table by one leading digit at a time
            sums[g, 0], size = 0.0, 1
            for j in range(g * width, (g + 1) * width):
                for digit in range(base - 1, -1, -1):
                    for rest in range(size):
                        entry = item(sums, (g, rest)) + item(digits, (k, j, digit))
                        store(sums, (g, digit * size + rest), entry)
                size *= base
        for i in range(n):
            store(out, (k, i), item(sums, (0, item(packed, (i, 0)))) if groups % 2 else 0.0)
        for g in range(groups % 2, groups, 2):
            for i in range(n):
                pair = item(sums, (g, item(packed, (i, g))))
                pair += item(sums, (g + 1, item(packed, (i, g + 1))))
                store(out, (k, i), item(out, (k, i)) + pair)


@inline
def _tally(counts: Array, packed: Array, i: int, g: int, share: float) -> None:
    at = (g, np.intp(item(packed, (i, g))))
    store(counts, at, item(counts, at) + share)


@kernel
def _count(packed: Array, shares: Array, counts: Array, width: int, digits: Array) -> None:
    (n, groups), base = packed.shape, digits.shape[2]
    for k in range(len(shares)):
        for g in range(groups):
            for number in range(counts.shape[1]):
                store(counts, (g, number), 0.0)
        for i in range(n if groups % 2 else 0):
            _tally(counts, packed, i, 0, item(shares, (k, i)))
        for g in range(groups % 2, groups, 2):
            for i in range(n):
                share = item(shares, (k, i))
                _tally(counts, packed, i, g, share)
                _tally(counts, packed, i, g + 1, share)
        for g in range(groups):  # fold the leading digit away, one at a time
            size = counts.shape[1]
            for j in range((g + 1) * width - 1, g * width - 1, -1):
                size //= base
                for digit in range(base):
                    weight = 0.0
                    for rest in range(size):
                        part = item(counts, (g, digit * size + rest))
                        weight += part
                        if digit:
                            store(counts, (g, rest), item(counts, (g, rest)) + part)
                    store(digits, (k, j, digit), weight)
