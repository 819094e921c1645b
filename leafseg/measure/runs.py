"""A mask as runs of equal pixels, on which work grows with outlines and not with areas."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_STRIP = 1 << 20


@dataclass(frozen=True)
class Runs:
    """Stretches of a row with one value, in reading order. Each ends just before its ``stop``."""

    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    value: np.ndarray
    width: int

    @classmethod
    def of(cls, mask: np.ndarray) -> "Runs":
        width = mask.shape[1]
        step, firsts = max(1, _STRIP // width), []
        for top in range(0, len(mask), step):
            strip = mask[top : top + step]
            begins = np.ones(strip.shape, bool)
            np.not_equal(strip[:, 1:], strip[:, :-1], out=begins[:, 1:])
            firsts.append(np.flatnonzero(begins) + top * width)
        first = np.concatenate(firsts)
        row, start = np.divmod(first, width)
        return cls(row, start, start + np.diff(first, append=mask.size), mask[row, start], width)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray) -> "Runs":
        row, start, stop, value = (a[chosen] for a in (self.row, self.start, self.stop, self.value))
        return Runs(row, start, stop, value, self.width)

    @property
    def length(self) -> np.ndarray:
        return self.stop - self.start

    def among(self, values: list[int]) -> "Runs":
        return self[np.isin(self.value, values)]

    def merged(self) -> "Runs":
        """As if all had the same value."""
        apart = self._place(self.start)[1:] != self._place(self.stop)[:-1]
        first, last = (np.insert(apart, at, True)[: len(self)] for at in (0, len(apart)))
        start = self.start[first]
        return Runs(self.row[first], start, self.stop[last], np.zeros_like(start), self.width)

    def holding(self, inner: "Runs") -> np.ndarray:
        """For each of some runs that lie within these, the index of the one that it lies in."""
        return np.searchsorted(self._place(self.start), inner._place(inner.start), "right") - 1

    def fill(self, mask: np.ndarray, value: int) -> None:
        mask[np.repeat(self.row, self.length), _ranges(self.start, self.length)] = value

    def _place(self, column: np.ndarray, down: int = 0) -> np.ndarray:
        """Positions that sort in reading order, with a gap between rows."""
        return (self.row + down) * (self.width + 1) + column

    @cached_property
    def _touching(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of an upper and a lower run of one value that meet at a side or a corner."""
        first = np.searchsorted(self._place(self.stop), self._place(self.start, 1))
        count = np.searchsorted(self._place(self.start), self._place(self.stop, 1), "right") - first
        upper, lower = np.repeat(np.arange(len(self)), count), _ranges(first, count)
        same = self.value[upper] == self.value[lower]
        return upper[same], lower[same]

    @cached_property
    def piece(self) -> np.ndarray:
        """For each run, the number of the connected piece that it is in, from the top down."""
        root = np.arange(len(self))
        a, b = self._touching
        while len(a):
            np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
            while ((above := root[root]) != root).any():
                root = above
            a, b = root[a], root[b]
            a, b = a[a != b], b[a != b]
        return (np.cumsum(root == np.arange(len(self))) - 1)[root]

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each piece, the sum of a figure over its runs."""
        return np.bincount(self.piece, values)

    def least(self, values: np.ndarray) -> np.ndarray:
        least = np.full(self.piece.max(initial=-1) + 1, np.inf)
        np.minimum.at(least, self.piece, values.astype(float))
        return least

    def perimeters(self) -> np.ndarray:
        """Crofton's estimate, from how often lines in four directions enter each piece."""
        upper, lower = self._touching

        def entries(shift: int) -> np.ndarray:
            left = np.maximum(self.start[upper] + shift, self.start[lower])
            right = np.minimum(self.stop[upper] + shift, self.stop[lower])
            return self.length - np.bincount(lower, (right - left).clip(0), len(self))

        return self.total(math.pi / 4 * (1 + entries(0) + (entries(1) + entries(-1)) / 2**0.5))


def _ranges(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """``range(first, first + count)`` for each pair, joined."""
    return np.arange(count.sum()) + np.repeat(first - np.cumsum(count) + count, count)
