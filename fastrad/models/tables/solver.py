"""Best fits over a table: the least of its columns' losses."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrad.kernels import pointwise, table_fit
from fastrad.kernels.elementary import logarithms
from fastrad.kernels.pointwise import loss_tag
from fastrad.kernels.table_fit import COLUMNS, LANES
from fastrad.kernels.vector import aligned_zeros, weighted
from fastrad.losses import Loss
from fastrad.models.scoring import weighted_sum
from fastrad.models.solver import Enumeration, Solver
from fastrad.models.tables.dense import Dense
from fastrad.models.tables.entries import ALL, BLOCK, Entries, Sparse
from fastrad.models.tables.enumeration import TableEnumeration
from fastrad.models.tables.shortlist import MOST_ROWS, Shortlist
from fastrad.results import Fit
from fastrad.runtime.cancel import check_cancelled
from fastrad.runtime.cuts import spans
from fastrad.validation import columns as as_columns

if TYPE_CHECKING:
    from fastrad.models.finite import Finite
    from fastrad.models.tables.table import Table

MOST_TARGETS = 256
NUMPY_BLOCK = 1 << 15
"""Losses in one call of the user's function: few enough to stay in the cache."""

Totals = Iterator[tuple[slice, np.ndarray, float]]
"""Some columns, a row of summed losses for each, and a factor that the sums still lack."""


class TableSolver(Solver):
    model: "Table | Finite"
    _shortlist: Shortlist | None = None

    def __init__(self, model: "Table | Finite", X: np.ndarray, loss: Loss, entries: Entries):
        super().__init__(model, X, loss)
        self.entries = entries
        n, size = entries.shape
        self.factor = pointwise.loss_factor(loss.kind, loss.parameter)
        if loss.kind is None:
            self.threaded = getattr(loss, "vectorized", True)
            self.step = 5.0 if self.threaded else 500.0
            self.cost = 20 + self.step * n * size
        else:
            self.step = 10.0 if loss.kind == pointwise.KL else 0.15
            work = 4 * entries.matrix.nnz + 40 * n if isinstance(entries, Sparse) else n * size
            self.cost = (
                5 + (0.08 * work + 2 * n) * (3 if loss.kind == pointwise.KL else 1) + 2 * size
            )
            self.batch = MOST_TARGETS if n <= 1 << 13 else 64 if n <= 1 << 16 else LANES

    def sample_cost(self, n: int) -> float:
        return 40 + n * (8 + self.step * max(self.entries.shape[1], 16))

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> Fit:
        loss, index = self._best(targets, as_columns(weights))
        predict = partial(self.model.evaluate, index=index)
        return Fit(
            loss, predict=predict, search="exact", index=index, label=self.model.labels[index]
        )

    def minima(self, targets: np.ndarray, weights: np.ndarray) -> Fit:
        return Fit(self._best(targets, as_columns(weights))[0], search="exact")

    def _best(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = targets.shape[1]
        best, index = np.empty(count), np.empty(count, np.int64)
        for part in spans(count, MOST_TARGETS * max(1, min(32, 256 // max(self.entries.shape)))):
            own = targets[:, part], weights[:, part if weights.shape[1] > 1 else ALL]
            best[part], index[part] = self._best_of_some(*map(np.ascontiguousarray, own))
        if np.isnan(best).any():
            raise ValueError(
                f"the loss is NaN for every function in {self.entries.name}: their predictions "
                "must be values on which the loss is defined"
            )
        return best, index

    def _best_of_some(
        self, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        kind, count = self.loss.kind, targets.shape[1]
        if kind is None:
            return _least(self._numpy_totals(targets, weights), count)
        if found := self._best_of_shortlist(targets, weights):
            return found
        stored = self._background_is_finite(targets)
        if stored or kind == pointwise.KL:  # these totals only rank the columns
            ranking = self._stored_totals if stored else self._logarithmic_totals
            index = _least(ranking(targets, weights), count)[1]
            best = weighted_sum(self.loss(self.entries.floats(ALL, index), targets), weights)
            if stored or np.isfinite(best).all():
                return best, index
        return _least(self._dense_totals(self.entries, kind, targets, weights), count)

    def _has_shortlist(self, count: int) -> bool:
        n, size = self.entries.shape
        suits = self.loss.kind == pointwise.SQUARED and not isinstance(self.entries, Sparse)
        return (
            suits and 8 <= n <= MOST_ROWS and min(count, size / 4) >= 32 and n * size * count > 1e6
        )

    def _best_of_shortlist(
        self, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        count, shortlist = targets.shape[1], self._shortlist
        if weights.shape[1] > 1 or not self._has_shortlist(count):
            return None
        if shortlist is None or not np.array_equal(shortlist.weights, weights[:, 0]):
            shortlist = self._shortlist = Shortlist(self.entries, weights[:, 0].copy())
        if (listed := shortlist.pairs(targets)) is None:
            return None
        found, (own, common) = (np.full(count, np.nan), np.zeros(count, np.int64)), _split(weights)
        tag, factor = loss_tag(pointwise.SQUARED), self.factor * common
        for columns, pairs in zip(shortlist.slabs, listed, strict=True):
            if len(pairs[0]):
                block = self.entries.block(ALL, columns)
                table_fit.lower_listed(
                    tag, block, columns.start, pairs, targets, own, factor, found
                )
        return found

    def _dense_totals(
        self, entries: Entries, kind: int, targets: np.ndarray, weights: np.ndarray
    ) -> Totals:
        (n, size), tag, parameter = entries.shape, loss_tag(kind), self.loss.parameter
        unequal, common = _split(weights)
        height = 256 if self.loss.kind == pointwise.KL else 4096  # logarithms are slow
        add = table_fit.add_single_losses if targets.shape[1] == 1 else table_fit.add_losses
        for columns in spans(size, 256 if targets.shape[1] > 4 else 2048):
            totals = _zeros(columns, targets)
            for rows in spans(n, height):
                check_cancelled()
                block, own = (
                    entries.block(rows, columns),
                    None if unequal is None else unequal[rows],
                )
                if add(tag, parameter, block, targets[rows], own, totals) != 0:
                    entries.refuse()
            yield columns, totals, self.factor * common

    def _background_is_finite(self, targets: np.ndarray) -> bool:
        """Whether the table is sparse, and its columns can be ranked by their stored entries."""
        return isinstance(self.entries, Sparse) and bool(
            np.isfinite(self.loss(self.entries.background[:, None], targets)).all()
        )

    def _stored_totals(self, targets: np.ndarray, weights: np.ndarray) -> Totals:
        entries, loss = self.entries, self.loss
        assert isinstance(entries, Sparse) and loss.kind is not None
        matrix, tag = entries.matrix, loss_tag(loss.kind)
        for columns in entries.column_spans(BLOCK, 1024):
            check_cancelled()
            stored = matrix.indptr[columns.start : columns.stop + 1], matrix.indices, matrix.data
            totals = _zeros(columns, targets)
            table_fit.add_stored_losses(
                tag, loss.parameter, stored, entries.background, targets, weights, totals
            )
            yield columns, totals, 1.0

    @cached_property
    def _logarithms(self) -> tuple[Entries, Entries, bool]:
        """log y and log(1 − y). If all y are inside (0, 1), the first is log(y / (1 − y))."""
        blocks = (self.entries.floats(*tile) for tile in self.entries.tiles())
        inside = all(0 < block.min() <= block.max() < 1 for block in blocks)
        first, second = (
            self.entries.mapped(transform, self.entries.name)
            for transform in (_log_odds if inside else _log, _log_complement)
        )
        return first, second, inside

    def _logarithmic_totals(self, targets: np.ndarray, weights: np.ndarray) -> Totals:
        """KL is linear in the logarithms, up to a term that is the same for every column."""
        (first, second, inside), kind = self._logarithms, pointwise.CORRELATION
        shared = inside and weights.shape[1] == 1  # then one vector of lanes serves all targets
        others = targets[:, : LANES if shared else None]
        others = np.ones(others.shape) if inside else 1 - others
        for (columns, sums, factor), (_, more, _) in zip(
            self._dense_totals(first, kind, targets, weights),
            self._dense_totals(second, kind, others, weights),
            strict=True,
        ):
            sums += more[:, :1] if shared else more
            yield columns, sums, factor

    def _numpy_totals(self, targets: np.ndarray, weights: np.ndarray) -> Totals:
        (n, size), count = self.entries.shape, targets.shape[1]
        for columns in spans(size, max(1, min(256, BLOCK // n))):
            values = self.entries.floats(ALL, columns)
            totals = np.zeros((values.shape[1], count))
            for part in spans(len(totals), max(1, NUMPY_BLOCK // targets.size)):
                for rows in spans(n, NUMPY_BLOCK // count):
                    check_cancelled()
                    losses = self.loss(values[rows, part, None], targets[rows, None])
                    totals[part] += weighted_sum(losses, weights[rows, None])
            yield columns, totals, 1.0

    @cached_property
    def _whole(self) -> np.ndarray | None:
        """The checked table as one array, unless that would mean copying a large one."""
        if self.entries.small:
            return self.entries.floats()
        self.entries.check()
        return None

    def sample_minima(self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Fit:
        (n, count), size, loss = rows.shape, self.entries.shape[1], self.loss
        best, whole, used = np.full(count, np.inf), self._whole, rows
        if whole is None:
            used, places = np.unique(rows, return_inverse=True)
            rows = places.reshape(n, count)
        budget = NUMPY_BLOCK if loss.kind is None else 1e8 / self.step
        width = int(min(budget / rows.size, 4 * BLOCK / len(used) if whole is None else size))
        for columns in spans(size, max(1, width)):
            check_cancelled()
            values = self.entries.floats(used, columns) if whole is None else whole[:, columns]
            if loss.kind is None:
                losses = loss(values[rows], targets[:, :, None])
                best = np.fmin(best, np.fmin.reduce(weighted_sum(losses, weights), 1))
            else:
                tag = loss_tag(loss.kind)
                table_fit.lower_samples(tag, loss.parameter, values, rows, targets, weights, best)
        return Fit(self.factor * best, search="exact")

    def over_signs(
        self, cells: np.ndarray, scale: float, weights: np.ndarray
    ) -> Enumeration | None:
        """A cell's loss takes two values, so it is affine in the cell's sign, whatever the loss."""
        (n, size), count = self.entries.shape, int(cells.max()) + 1
        if count > 48 and self.step * n * size > 1e5:
            return None  # only cells that merge could make it feasible, which is unlikely
        if isinstance(self.entries, Sparse) and n * size > 1 << 26:
            return None
        minus, plus = np.zeros((2, count, size))
        for rows, columns in self.entries.tiles():
            values, order = self.entries.floats(rows, columns), np.argsort(cells[rows])
            present, starts = np.unique(cells[rows][order], return_index=True)
            for sums, target in ((minus, -scale), (plus, scale)):
                with np.errstate(all="ignore"):
                    losses = weighted(weights[rows, None], self.loss(values, target))
                    sums[present, columns] += np.add.reduceat(losses[order], starts)
        if not (np.isfinite(minus).all() and np.isfinite(plus).all()):
            return None
        slopes, bias = minus / 2 - plus / 2, -(minus / 2 + plus / 2).sum(axis=0)
        least = float(np.minimum(minus, plus).sum(axis=0).min())
        return TableEnumeration(Dense(slopes, self.entries.name), bias, False, 1.0, least)


def _split(weights: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The weights as an array, or `None` for ones, times a number."""
    common = float(weights[0, 0])
    equal = common != 0 and weights.shape[1] == 1 and bool((weights == common).all())
    return (None, common) if equal else (weights, 1.0)


def _zeros(columns: slice, targets: np.ndarray) -> np.ndarray:
    width, count = columns.stop - columns.start, targets.shape[1]
    return aligned_zeros((width + -width % COLUMNS, count + -count % LANES))


def _least(totals: Totals, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each target's least total, and the first column that has it."""
    best, index = np.full(count, np.nan), np.zeros(count, np.int64)
    for columns, sums, factor in totals:
        table_fit.lower_best(
            sums[: columns.stop - columns.start], factor, columns.start, best, index
        )
    return best, index


def _log(values: np.ndarray, rows: Any = None) -> np.ndarray:
    """A huge number stands for log 0, so that a target of 0 silences it."""
    return logarithms(values.ravel(), -1e200).reshape(values.shape)


def _log_complement(values: np.ndarray, rows: Any) -> np.ndarray:
    return _log(1 - values)


def _log_odds(values: np.ndarray, rows: Any) -> np.ndarray:
    return _log(values / (1 - values))
