"""The points of the cube that every target is screened against, and the model's values there."""

import copy
import functools
from collections.abc import Callable
from itertools import product

import numpy as np

from fastrad.kernels import pointwise
from fastrad.kernels.screening import STRIP, UNKNOWN, Graph, screen
from fastrad.kernels.vector import aligned_zeros
from fastrad.losses import Loss
from fastrad.runtime.cuts import slices, spans
from fastrad.runtime.threads import map_ranges
from fastrad.search.calls import Predictor
from fastrad.search.objective import BLOCK, Objective
from fastrad.search.points import spread

MOST_STORED = 1 << 24
"""Predictions in a table. A larger one is computed again, block by block, for each use."""

_BAND = 4096
"""Rows in one call of the model. On a long table, a call for one point would run out of cache."""


def graph(points: np.ndarray, count: int) -> np.ndarray:
    """The nearest neighbours of (K, d) points, as (count, K)."""
    from scipy.spatial import KDTree

    found = KDTree(points).query(points, range(2, count + 2))[1]
    return np.minimum(found.T, len(points) - 1).astype(np.uint32, order="C")  # K stands for none


@functools.lru_cache(maxsize=16)
def layout(dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A design's (K, d) points and their graph, which depend on no model."""
    points = spread(dimension, count).T.copy()
    if dimension == 0:
        return points, np.empty((0, count), np.uint32)
    if dimension == 1:  # the nearest two may both lie on one side
        order = np.argsort(points[:, 0])
        neighbours = np.empty((2, count), np.uint32)
        neighbours[:, order] = np.r_[order[0], order[:-1]], np.r_[order[1:], order[-1]]
        return points, neighbours
    return points, graph(points, min(2 * dimension, 10))


@functools.lru_cache(maxsize=16)
def _surrounding(dimension: int, count: int) -> np.ndarray:
    return graph(layout(dimension, count)[0], min(48 * (dimension - 1), 96))


@functools.lru_cache(maxsize=16)
def _along_faces(dimension: int, count: int) -> Graph:
    """The points on faces, and a graph of them in which neighbours share a face."""
    points, near = layout(dimension, count)[0], _surrounding(dimension, count)
    shared = np.any(((points == 0) | (points == 1)) & (points[near] == points), axis=2)
    near = np.where(shared, near, np.arange(count))
    near = np.take_along_axis(near, np.argsort(~shared, axis=0, kind="stable")[:12], axis=0)
    members = np.flatnonzero(np.any((points == 0) | (points == 1), axis=1))
    return _plain(near.astype(np.uint32, order="C"))._replace(members=members.astype(np.uint32))


def _plain(neighbours: np.ndarray) -> Graph:
    """The graph of all the points, with no regard to their predictions."""
    none = np.empty((0, 0), np.uint32)
    members = np.arange(neighbours.shape[1], dtype=np.uint32)
    return Graph(members, neighbours, none, np.empty((0, 0)), none)


class Design:
    """A model's predictions on N rows at (K, d) points. It is shared by threads."""

    lowlands = False
    """Whether basins are looked for only among the best points."""

    faces: Graph | None = None
    """A second graph, within the faces of the cube. A minimum on a face may have so small a basin
    that the first graph hides it."""

    def __init__(
        self,
        on_rows: Callable[[slice], Predictor],
        N: int,
        loss: Loss,
        points: np.ndarray,
        neighbours: np.ndarray,
        threaded: bool = False,
    ) -> None:
        """`on_rows` gives the model on a band of rows, as a function of (B, d) points."""
        self.N, self.loss, self.threaded = N, loss, threaded
        self.bands = [(band, on_rows(band)) for band in slices(N, 1, _BAND)]
        self.points, self.graph = points, _plain(neighbours)
        self.parts = list(slices(len(points), N, MOST_STORED))
        self.table = self._table(points) if len(self.parts) == 1 else None

    def _table(self, points: np.ndarray) -> np.ndarray:
        """Rows are padded to whole strips and a cache line, lest all share a few cache sets."""
        table = aligned_zeros((self.N, _in_strips(len(points)) + 8))
        lines = BLOCK // min(self.N, _BAND) // 8 * 8  # whole cache lines
        tiles = list(product(self.bands, spans(len(points), lines)))

        def fill(number: int, _: int) -> None:
            (band, predict), part = tiles[number]
            with np.errstate(all="ignore"):
                table[band, part] = values = predict(points[part])
            if (infinite := np.isinf(values)).any():  # such a prediction is outside the model
                table[band, part][infinite] = np.nan

        map_ranges(fill, len(tiles), 1, None if self.threaded else 1)
        if self.loss.kind == pointwise.KL:
            table[(table < 0) | (table > 1)] = np.nan
            return np.vstack([np.log(table), np.log1p(-table)])
        return table

    def losses(self, objective: Objective, rows: np.ndarray) -> np.ndarray:
        """The losses of targets that live on the (T, n) rows, up to a constant for each.

        They are the first K of each row.
        """
        if self.table is not None:
            return self._screen(self.table, len(self.points), objective, rows)
        losses = np.empty((len(rows), len(self.points)))
        for part in self.parts:
            table, count = self._table(self.points[part]), part.stop - part.start
            losses[:, part] = self._screen(table, count, objective, rows)[:, :count]
        return losses

    def _screen(
        self, table: np.ndarray, K: int, objective: Objective, rows: np.ndarray
    ) -> np.ndarray:
        kind, parameter = self.loss.kind, self.loss.parameter
        targets, weights = objective.targets, objective.weights
        if kind == pointwise.KL:  # it is linear in the table of logarithms
            kind, rows = pointwise.SIGN, np.hstack([rows, rows + self.N])
            weights = np.hstack([weights * targets, weights * (1 - targets)])
            targets = np.ones_like(weights)
        losses = np.empty((len(rows), _in_strips(K)))
        if kind is None:
            for t in range(len(rows)):
                for part in slices(K, objective.n, BLOCK):
                    predictions = table[rows[t], part].T
                    losses[t, part] = objective.score(predictions, np.full(len(predictions), t))
            return losses
        form = pointwise.loss_tag(kind), parameter, pointwise.loss_factor(kind, parameter)
        for part in slices(len(rows), objective.n * K, 1 << 26):
            screen(*form, table, rows[part], targets[part], weights[part], losses[part])
        return losses

    def along_valleys(self) -> "Design":
        """The design with a graph that joins points which predict alike, of those fairly near.

        A long narrow valley shows many minima on the graph of the cube, and one on this.
        """
        K, d = self.points.shape
        if self.table is None or not 1 < d <= 4:
            return self
        design = copy.copy(self)
        design.lowlands, design.faces = True, _along_faces(d, K)
        design.graph = self.graph._replace(
            near=_surrounding(d, K),
            values=self.table[: self.N : max(self.N // 32, 1), :K].T.copy(),
            alike=np.full((5 * d + 1, K), UNKNOWN, np.uint32),
        )
        return design

    def off_plateaus(self) -> "Design":
        """The design with a graph in which no point on a plateau hides its neighbours.

        A plateau has no slope to follow, and a basin may hug its edge.
        """
        if self.table is None:
            return self
        selves, neighbours = self.graph.members, self.graph.neighbours
        some = self.table[:: max(self.N // 64, 1), : len(selves)]
        some = np.nan_to_num(some, posinf=0, neginf=0)
        marks = np.einsum("i,ik->k", np.sqrt(2.0 + np.arange(len(some))), some)
        flat, design = np.any(marks[neighbours] == marks, axis=0), copy.copy(self)
        design.graph = _plain(np.where(flat[neighbours], selves, neighbours))
        return design


def _in_strips(count: int) -> int:
    return count + -count % STRIP
