"""Screening targets against a design, and picking the basins worth a local search.

A model's predictions do not depend on the target, so one table of them serves every target. A
design point that none of its neighbours beats stands for a basin of that target's loss.
"""

from typing import NamedTuple

import numpy as np

from fastrad.kernels.compile import inner_kernel, kernel
from fastrad.kernels.pointwise import Tag, unscaled_loss
from fastrad.kernels.vector import filled, load, store, trailing_zeros

STRIP = 16
"""The design points whose losses are summed together, in registers."""

UNKNOWN = 2**32 - 1
_BAND = 64  # rows of a strip, which stay in the first cache for all targets


@kernel(fastmath={"contract"})
def screen(
    tag: Tag,
    parameter: float,
    factor: float,
    table: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Fill (T, K) with the losses of a table's first K columns, a multiple of STRIP.

    `rows`, `targets` and `weights` are (T, n).
    """
    (T, n), size, stride = targets.shape, losses.shape[1], table.shape[1]
    kept, starts, terms = (
        np.empty(T, np.int64),
        np.empty((T, _BAND), np.int64),
        np.empty((T, _BAND, 2)),
    )
    for first in range(0, n, _BAND):
        for t in range(T):
            count = 0
            for i in range(first, first + _BAND if first + _BAND < n else n):
                starts[t, count] = rows[t, i] * stride
                terms[t, count, 0], terms[t, count, 1] = targets[t, i], factor * weights[t, i]
                count += weights[t, i] != 0
            kept[t] = count
        for k in range(0, size, STRIP):
            for t in range(T):
                sums = load(losses, t * size + k, STRIP) if first else filled(0.0, STRIP)
                for i in range(kept[t]):
                    values, target = load(table, starts[t, i] + k, STRIP), terms[t, i, 0]
                    loss = unscaled_loss(tag, parameter, values, filled(target, STRIP))
                    sums += terms[t, i, 1] * loss
                store(losses, t * size + k, sums)


class Graph(NamedTuple):
    """Which of a design's K points may stand for a basin, and whom they must not lose to."""

    members: np.ndarray
    """uint32 numbers of points."""

    neighbours: np.ndarray
    """(count, K) uint32."""

    near: np.ndarray
    """(·, K) uint32. Those of them that predict most like a point are its neighbours too."""

    values: np.ndarray
    """(K, ·) the predictions that this goes by."""

    alike: np.ndarray
    """(·, K) uint32 for those neighbours, UNKNOWN until they are needed. Threads that race write
    the same numbers. It may have no rows."""


@inner_kernel(fastmath={"reassoc", "contract"})
def _find_alike(graph: Graph, point: int, keys: np.ndarray) -> None:
    """A key is a distance's bits with its place in the lowest, so ranks are distinct counts."""
    near, values, alike = graph.near, graph.values, graph.alike
    for j in range(len(near)):
        other, distance = near[j, point], 0.0
        for i in range(values.shape[1]):
            distance += (values[other, i] - values[point, i]) ** 2
        keys[j] = np.float64(distance).view(np.int64) & 0x7FFFFFFFFFFFFF00 | j
    for j in range(len(near)):
        rank = 0
        for other in range(len(near)):
            rank += keys[other] < keys[j]
        if rank < len(alike):
            alike[rank, point] = near[j, point]


@inner_kernel(inline="always")
def _keep(points: np.ndarray, first: int, mask: int, kept: np.ndarray, count: int) -> int:
    """Append the points from `first` on whose bits are set.

    A branch on each test would be a toss-up, and a store whose place it decided would hold up the
    loads of the next.
    """
    while mask:
        kept[np.uint64(count)] = points[np.uint64(first + trailing_zeros(mask))]
        mask, count = mask & (mask - 1), count + 1
    return count


@kernel(_nrt=False)
def best_basins(
    losses: np.ndarray,
    graph: Graph,
    lowlands: bool,
    ties: bool,
    basins: np.ndarray,
    spreads: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> None:
    """Fill (T, count) with the best local minima of (T, ·) losses, and add up their (T,) spreads.

    Minima come best first, and unused places are left as they are. NaN is never one. Equal minima
    are mostly one plateau or mirror images, so without `ties` the first stands for all. With
    `lowlands`, only about the best fifth of the members are looked at. `scratch` holds a uint32 for
    each member, and an int64 for each row of `graph.near`.
    """
    (members, neighbours, _, _, alike), (alive, keys) = graph, scratch
    size, count = len(members), basins.shape[1]
    for t in range(len(basins)):
        ceiling = -np.inf if lowlands else np.inf
        for group in range(4):
            least = np.inf
            for k in range(group * size // 4, (group + 1) * size // 4, size // 32 + 1):
                least = losses[t, members[k]] if losses[t, members[k]] < least else least
            ceiling = least if least > ceiling else ceiling
        left = 0
        for first in range(0, size, 64):
            mask = 0
            for k in range(min(64, size - first)):
                mask |= int(losses[t, members[np.uint64(first + k)]] <= ceiling) << k
            left = _keep(members, first, mask, alive, left)
        for j in range(len(neighbours) + len(alike)):
            others = neighbours[j] if j < len(neighbours) else alike[j - len(neighbours)]
            kept = 0
            for first in range(0, left, 64):
                mask = 0
                for k in range(min(64, left - first)):
                    point = alive[np.uint64(first + k)]
                    if others[point] == UNKNOWN:
                        _find_alike(graph, point, keys)
                    mask |= int(not losses[t, others[point]] < losses[t, point]) << k
                kept = _keep(alive, first, mask, alive, kept)
            left = kept
        found = 0
        for place in range(np.int64(left)):
            point = alive[place]
            loss = losses[t, point]
            if found == count and loss >= losses[t, basins[t, count - 1]]:
                continue
            rank = found
            while rank > 0 and loss < losses[t, basins[t, rank - 1]]:
                rank -= 1
            if rank == 0 or ties or loss != losses[t, basins[t, rank - 1]]:
                found += found < count
                for j in range(found - 1, rank, -1):
                    basins[t, j] = basins[t, j - 1]
                basins[t, rank] = point
        for k in range(0, size if found else 0, size // 32 + 1):
            if losses[t, members[k]] - losses[t, basins[t, 0]] < np.inf:
                spreads[t] += (losses[t, members[k]] - losses[t, basins[t, 0]]) / 32
