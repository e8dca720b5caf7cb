"""The columns that can have the least squared loss, from a product in float32.

With a reference function subtracted from both, Σ w·(a − t)² is Σ w·a² − 2·Σ w·t·a plus a term
that all columns share. Float32 gets the product to within a known multiple of ‖a‖·‖w·t‖, in any
order of summation, so most columns are proven to lose. The others are summed as they are defined,
and the result is that of summing every column, to the bit.
"""

from typing import NamedTuple

import numpy as np

from fastrad.kernels.shortlist import LANES, list_pairs, narrow
from fastrad.models.tables.entries import ALL, Entries
from fastrad.runtime.cancel import check_cancelled
from fastrad.runtime.cuts import rotated, spans

MOST_ROWS = 1 << 13
_BAND = 1024  # rows of one product, which bounds its rounding
_RANGE = 1e24  # of squares, within which float32 neither overflows nor loses much to underflow
_LONGEST_LIST = 0.02  # as a share of all pairs, past which summing them all is quicker

Pairs = tuple[np.ndarray, np.ndarray]
"""Numbers of targets, and for each a column within a slab."""


class _Slab(NamedTuple):
    features: np.ndarray
    """(n + 2, ·) float32: the columns, Σ w·a² less its error, and minus a unit pull's error."""

    errors: np.ndarray
    """Those two errors, as `list_pairs` takes them."""


class Shortlist:
    """For one table and (n,) weights. It is shared by threads."""

    @np.errstate(all="ignore")
    def __init__(self, entries: Entries, weights: np.ndarray) -> None:
        n, size = entries.shape
        self.entries, self.weights = entries, weights
        self.slabs = spans(size, min(max(2**18 // n, 256), 1024) // LANES * LANES)
        some = entries.floats(ALL, slice(0, size, -(-size // 8)))
        reference = some.mean(axis=1)
        scale = 1 / np.abs(some - reference[:, None]).max()
        scale = scale if 1e-100 < scale < 1e100 else np.nan  # or the deciding sums may overflow
        self.rows = np.column_stack([reference, np.full(n, scale), weights / np.abs(weights).max()])
        self.rounding = 1.01 * (min(n, _BAND) + n // _BAND + 16) * 2.0**-24
        self._kept: dict[int, _Slab | None] = {}
        self._calls = 0

    def _narrowed(self, block: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `narrow` gives, with two rows to spare."""
        width = block.shape[1] + -block.shape[1] % LANES
        out, sums = np.empty((len(block) + 2, width), np.float32), np.zeros((3, width))
        narrow(block, self.rows, factors, out, sums)
        return out, sums

    def _slab(self, columns: slice) -> _Slab | None:
        if columns.start in self._kept:
            return self._kept[columns.start]
        block, slab = self.entries.block(ALL, columns), None
        features, (signed, total, squares) = self._narrowed(block, np.ones(len(block)))
        if squares.max() < _RANGE:  # which NaN is not
            errors = self.rounding * np.array([total, np.sqrt(squares)]) + 1 / _RANGE
            features[-2:] = signed - errors[0], -errors[1]
            slab = _Slab(features, np.column_stack([errors.max(axis=1), errors]))
        if self.entries.small:
            self._kept[columns.start] = slab
        return slab

    def pairs(self, targets: np.ndarray) -> list[Pairs] | None:
        """The contenders in each slab. `None` if they are many, or float32 lacks the range."""
        (n, count), size = targets.shape, self.entries.shape[1]
        pulls, (_, totals, squares) = self._narrowed(targets, -2 * self.rows[:, 2])
        if not squares.max() < _RANGE:
            return None
        # The sums that decide are rounded too, at the scale of the whole loss.
        margins = np.array([np.sqrt(squares) + 1 / _RANGE, n * 2.0**-50 * totals])
        pulls[-2], pulls[-1], ceilings = 1, margins[0], np.full(count, np.inf)
        room, found = np.empty((int((min(_LONGEST_LIST * size, 256) + 8) * count), 3)), {}
        # Threads start at different slabs, and so share the work of narrowing them.
        self._calls += 1
        for columns in rotated(self.slabs, self._calls):
            if (slab := self._slab(columns)) is None:
                return None
            floors, width = _product(pulls, slab.features), columns.stop - columns.start
            if (listed := list_pairs(floors, width, slab.errors, margins, ceilings, room)) < 0:
                return None
            found[columns.start], room = room[:listed], room[listed:]
        return [_still_open(found[columns.start], ceilings) for columns in self.slabs]


def _still_open(listed: np.ndarray, ceilings: np.ndarray) -> Pairs:
    owners, columns = listed[:, :2].T.astype(np.int64)
    kept = listed[:, 2] <= ceilings[owners]
    return owners[kept], columns[kept]


def _product(factors: np.ndarray, features: np.ndarray) -> np.ndarray:
    floors = factors[:_BAND].T @ features[:_BAND]
    for rows in spans(len(factors), _BAND)[1:]:
        check_cancelled()
        floors += factors[rows].T @ features[rows]
    return floors
