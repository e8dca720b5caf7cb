"""A model on many small samples of a pool of rows."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from fastrad.runtime.cuts import slices
from fastrad.search.calls import Calls, Predictor
from fastrad.search.design import Design, layout
from fastrad.search.minimise import Basins, screen
from fastrad.search.objective import Objective
from fastrad.search.survey import Plan

_CALL = 2000
"""The fixed cost of a call of a vectorised model, in predictions."""


def _union_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of (T, n) samples, and the samples as positions among them."""
    union, positions = np.unique(rows, return_inverse=True)
    return union, positions.reshape(rows.shape)


def screen_samples(
    objective: Objective, plan: Plan, on_rows: Callable[[np.ndarray], Predictor], rows: np.ndarray
) -> tuple[np.ndarray, Basins]:
    """A design's points and each sample's basins, for a pool that is too large for one table.

    `on_rows` gives the model on some rows of the pool, as a function of points of the cube.
    """
    points, neighbours = layout(plan.dimension, plan.points)
    unshared, parts = len(np.unique(rows)) // len(rows) + 1, []
    for part in slices(len(rows), unshared * len(points), 1 << 18):
        union, places = _union_of(rows[part])
        on_band = partial(_on_band, on_rows, union)
        design = Design(on_band, len(union), objective.loss, points, neighbours)
        parts.append(screen(objective.of(part), design, places, plan))
    return points, Basins(*map(np.concatenate, zip(*parts, strict=True)))


def _on_band(
    on_rows: Callable[[np.ndarray], Predictor], rows: np.ndarray, band: slice
) -> Predictor:
    return on_rows(rows[band])


def sample_predictor(
    prepare: Callable[[np.ndarray], Predictor], pool: np.ndarray, rows: np.ndarray, batch: int
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function from (p, B) parameters and their owners to predictions on `rows[owner]`.

    A model that takes one parameter vector at a time is given each one's own rows. A vectorised
    model gives every row for every vector, so it is called on the union of a group of samples.
    The size of a group balances the calls saved against the rows wasted, for about `batch`
    vectors a sample.
    """
    first = prepare(pool[rows[0]])
    if isinstance(first, Calls) and not first.vectorized:
        calls = type(first)(first.predict, pool, first.names)
        return lambda theta, owner: calls.on_samples(theta, rows, owner)
    sizes = [1 << power for power in range((len(rows) - 1).bit_length() + 1)]
    size = min(sizes, key=lambda size: _CALL / size + batch * len(np.unique(rows[:size])))
    groups = [_union_of(rows[start : start + size]) for start in range(0, len(rows), size)]
    predictors = [prepare(pool[union]) for union, _ in groups]
    return partial(_on_groups, predictors, size, np.vstack([places for _, places in groups]))


def _on_groups(
    predictors: list[Predictor],
    size: int,
    places: np.ndarray,
    theta: np.ndarray,
    owner: np.ndarray,
) -> np.ndarray:
    out, group = np.empty((len(owner), places.shape[1])), owner // size
    edges = [0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(owner)]
    for start, stop in pairwise(edges):
        values = predictors[group[start]](theta[:, start:stop])
        out[start:stop] = values[places[owner[start:stop]], np.arange(stop - start)[:, None]]
    return out.T
