"""How hard to search, judged from the model's predictions alone and so alike for every target."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastrad.kernels.descent import TOLERANCE
from fastrad.kernels.zoom import SHARES, zoom_in
from fastrad.losses import Loss
from fastrad.runtime.cuts import slices
from fastrad.search.objective import BLOCK, is_curved, is_kinked
from fastrad.search.points import sobol, spread

SMOOTH, KINKED, JUMPY, STEPPED = range(4)
"""A jumpy model also has slopes, and a stepped one is constant between its jumps."""

MOST_POINTS = 1 << 14
_MOST_PREDICTIONS = 1 << 26
_LONG = 4096
"""Past this many rows, evaluations are dear and noise makes fewer minima."""
_GENTLE_POINTS = (128, 512, 1024, 2048, 512)
_ROUGH_POINTS = (512, 1024, 4096, 16384, 2048)
"""The least sizes of a design, for one to four parameters and for more."""

Sketch = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Plan:
    """The effort and the scales of a search."""

    dimension: int
    terrain: int = SMOOTH
    points: int = 1
    """In the design."""
    starts: int = 1
    """The most basins that are polished."""
    optimism: float = np.inf
    """A search goes on while this multiple of the reduction it expects would win."""
    hops: int = 0
    """The most rounds of fresh starts around the best point."""
    rounding: float = 2e-16
    """The relative error of a prediction."""
    width: float = 1e-8
    """Of a finite difference."""
    iterations: int = 300
    """The most steps of a local search."""
    gentle: bool = False
    """Whether the model is smooth, turns slowly and has one sheet, under a loss that allows
    a small design."""

    @property
    def radius(self) -> float:
        """A search's first step is at most about two spacings of the design."""
        return min(2 * self.points ** (-1 / self.dimension), 0.5)

    @property
    def tolerance(self) -> float:
        """A folded model has long flat valleys, in which a search underrates what is left."""
        return TOLERANCE / 20 if not self.gentle and self.dimension <= 4 else 3 * TOLERANCE


def surveyed_rows(X: np.ndarray) -> np.ndarray:
    """The rows on which the survey calls a model."""
    return X[:: max(len(X) // 128, 1)]


def survey(
    predictor: Callable[[np.ndarray], np.ndarray],
    from_cube: Callable[[np.ndarray], np.ndarray],
    d: int,
    n: int,
    loss: Loss,
) -> Plan:
    """Probe a model of n rows at a few hundred points. `predictor` gives the `surveyed_rows`."""
    if d == 0:
        return Plan(0)
    rows = min(n, 256)

    def sketch(points: np.ndarray) -> np.ndarray:
        """Some rows' predictions, along a new last axis, with NaN for those that are not finite."""
        theta = from_cube(points.reshape(-1, d).T)
        values = np.vstack([predictor(theta[:, k]).T for k in slices(theta.shape[1], rows, BLOCK)])
        values[np.isinf(values)] = np.nan
        return np.ascontiguousarray(values, float).reshape(*points.shape[:-1], -1)

    probes = spread(d, 64 if n <= _LONG else 16).T
    values = sketch(probes)
    magnitude, variation = _magnitude_and_variation(values)
    single = np.array_equal(values, values.astype(np.float32), equal_nan=True)
    rounding = 1e-7 if single else 2e-16
    # A difference must stand clear of the rounding of predictions, and of parameters.
    offset = max(magnitude / variation, np.divide(*_magnitude_and_variation(from_cube(probes.T).T)))
    width = min(float(np.sqrt(rounding * offset)) / 4, 1e-3)
    terrain = _terrain(sketch, d, 8 if n <= _LONG else 2, rounding * magnitude)
    if loss.kind is None and terrain < JUMPY:
        terrain = max(terrain, _terrain_of_loss(sketch, d, loss, values))

    most = int(np.clip(_MOST_PREDICTIONS // n, 128, MOST_POINTS))
    if not getattr(loss, "vectorized", True):  # each entry of the table costs a call in Python
        most = min(most, 2048)
    few = probes[: 32 if d <= 4 and n <= _LONG else 8]
    points = _GENTLE_POINTS[min(d, 5) - 1]
    gentle = (
        terrain == SMOOTH
        and (is_curved(loss) or loss.kind is None or d > 4)
        and _turning(sketch, few, values, points) < 0.7
        and _one_sheet(sketch, probes[: 2 * len(few)], values, width)
    )
    hops = 3 * (terrain != SMOOTH or is_kinked(loss))
    if gentle:
        points = points if n <= _LONG else max(points // 8, 32)
        return Plan(
            d, terrain, points, 24 if d <= 4 else 4, 6.0, hops, rounding, width, gentle=True
        )
    points = min(4096 if terrain == STEPPED else _ROUGH_POINTS[min(d, 5) - 1], most)
    if hops and d <= 2 and terrain != STEPPED:
        points = min(4 * points, most)
    while d <= 4 and points < most and terrain != STEPPED:
        if terrain != JUMPY and _turning(sketch, few, values, points) < 0.3:
            break
        points = min(4 * points, most)
    starts = 16 if d == 1 or d > 10 else 32 if d == 2 and not hops else 64
    if terrain == JUMPY and loss.kind is None and d <= 2:  # its cells are many, small and tied
        points, starts = points * (4 if n <= 256 else 1), 4 * starts
    return Plan(d, terrain, points, starts, 30.0, hops, rounding, width)


def _quantile(values: np.ndarray, share: float) -> float:
    """As `np.quantile`, whose checks alone would take a tenth of a small fit."""
    ordered, place = np.sort(values), share * (len(values) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return float(low + place % 1 * (high - low))


def _magnitude_and_variation(values: np.ndarray) -> tuple[float, float]:
    """The typical size of (P, m) values, and of their change from one row to the next."""
    sizes, changes = np.abs(values), np.abs(values[1:] - values[:-1])
    changes = changes[changes > 0]
    if not changes.size:
        return 1.0, 1.0
    variation = _quantile(changes, 0.5)
    return max(_quantile(sizes[sizes > 0], 0.5), variation), variation


def _turning(sketch: Sketch, probes: np.ndarray, values: np.ndarray, points: int) -> float:
    """The angle by which predictions turn along an axis, over the spacing of a design.

    One probe in ten has a larger one. Where most are outside the model, it is infinite.
    """
    d = probes.shape[1]
    steps = min(points ** (-1 / d), 0.25) * np.eye(d) * np.where(probes < 0.5, 1, -1)[:, None]
    here, ahead = (
        values[: len(probes), None],
        sketch(probes[:, None] + np.stack([steps, 2 * steps])),
    )
    if np.isnan(here).any(axis=2).mean() > 0.75:
        return np.inf
    cosines = np.sum(_unit(ahead[0] - here) * _unit(ahead[1] - ahead[0]), axis=2)
    return _quantile(np.arccos(np.maximum(np.fmin.reduce(cosines, axis=1, initial=1), -1)), 0.9)


def _one_sheet(sketch: Sketch, probes: np.ndarray, values: np.ndarray, width: float) -> bool:
    """Whether the surface of predictions lies over one plane, with no fold and no pinch.

    Rival minima of a convex loss come from those, as where an amplitude passes through zero.
    """
    d = probes.shape[1]
    widths = np.where(probes < 0.5, width, -width)[..., None]
    slopes = (sketch(probes[:, None] + widths * np.eye(d)) - values[: len(probes), None]) / widths
    slopes = _unit(slopes).transpose(0, 2, 1)
    slopes = slopes[np.isfinite(slopes).all(axis=(1, 2))]
    if len(slopes) < 0.95 * len(probes) or slopes.shape[1] <= d:
        return False
    tangents, triangles = np.linalg.qr(slopes)
    sizes = np.diagonal(triangles, axis1=1, axis2=2)
    plane, across = tangents[0], tangents.transpose(0, 2, 1).reshape(-1, slopes.shape[1])
    for _ in range(4):  # toward the mean tangent plane; one large SVD would wake BLAS's threads
        plane = across.T @ (across @ plane)
    shadows = np.linalg.qr(plane)[0].T @ (tangents * np.sign(sizes)[:, None])
    cosines = np.linalg.svd(shadows, compute_uv=False)[:, -1] * (np.abs(sizes).min(axis=1) > 1e-6)
    sides = np.sign(np.linalg.det(shadows))
    cosines *= sides * np.sign(sides.sum())
    return bool(cosines.min() > -0.1 and np.mean(cosines < 0.01) < 0.07)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors / np.abs(vectors).max(axis=-1, keepdims=True)
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]


def _terrain(sketch: Sketch, d: int, segments: int, noise: float) -> int:
    """Zoom in on the sharpest bend of some segments, and see how it shrinks.

    Over a 16-fold zoom a second difference falls 256-fold where the model is smooth, about 16-fold
    at a kink, and not at all at a jump.
    """
    ends = sobol(2 * d, segments).T
    points = ends[:, None, :d] + SHARES[:, None] * (ends[:, None, d:] - ends[:, None, :d])
    points, sharpest = np.ascontiguousarray(points), np.empty((6, segments))
    for bends in sharpest:
        sloped = zoom_in(sketch(points), points, bends)
    ratios = (sharpest[-1] / sharpest[-3])[sharpest[-1] > 100 * noise]
    if np.any(ratios > 0.4):
        return JUMPY if sloped else STEPPED
    return KINKED if np.any(ratios > 1 / 64) else SMOOTH


def _terrain_of_loss(sketch: Sketch, d: int, loss: Loss, values: np.ndarray) -> int:
    """The terrain of the user's own loss, with one member of the model as the target."""
    target = values[np.isnan(values).sum(axis=1).argmin()]

    def losses(points: np.ndarray) -> np.ndarray:
        predictions, targets = np.broadcast_arrays(sketch(points)[..., :16], target[:16])
        shown, terms = ~np.isnan(predictions + targets), np.full(predictions.shape, np.nan)
        terms[shown] = loss(predictions[shown], targets[shown])
        return np.where(np.isfinite(terms), terms, np.nan)

    size, _ = _magnitude_and_variation(losses(spread(d, 8).T))
    return min(_terrain(losses, d, 4, 1e-13 * size), JUMPY)  # its cells differ between targets
