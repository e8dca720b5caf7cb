"""Fitting ReLU networks: many starts of projected Adam, of which only the best go on.

A network has too many parameters for a design to cover, and too many kinks for Newton's method to
cross. Its gradient costs about three evaluations, however many parameters there are.
"""

import numpy as np

from fastrad.kernels.network import adam_step, network_gradients, network_predictions
from fastrad.runtime.cuts import slices
from fastrad.search.objective import Objective, is_kinked

STAGES = ((32, 100, 0.3, 0.1, 0.5), (8, 300, 0.15, 0.05, 0.1), (3, 400, 0.1, 1e-3, 0.0))
"""The starts that take part, their steps, the first and last rate, and the clip's leak."""


def train(
    objective: Objective, sizes: np.ndarray, bound: float, X: np.ndarray, more: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each target's (T, p) parameters, and flags of the fits that were still improving.

    X is (1, m, n), or (T, m, n) with each target's own covariates. There are `more` extra starts.
    """
    T, count = len(objective.targets), STAGES[0][0] + more
    theta, scales = (np.broadcast_to(a, (T, *a.shape[1:])) for a in _starts(sizes, bound, X, count))
    losses, earlier = np.zeros((T, count)), np.zeros((T, count))
    for starts, steps, first, last, leak in STAGES:
        kept = np.argsort(losses, axis=1, kind="stable")[:, : starts * count // STAGES[0][0], None]
        theta, scales = (np.take_along_axis(a, kept, axis=1).copy() for a in (theta, scales))
        losses, earlier = np.empty((2, *kept.shape[:2]))
        rates = np.geomspace(first, last, steps)
        for part in slices(T, kept.shape[1] * (objective.n + 3 * theta.shape[2]), 1 << 15):
            owner = np.arange(T)[part].repeat(kept.shape[1])
            best, own = (a[part].reshape(len(owner), -1) for a in (theta, scales))
            found = _adam(objective, (sizes, X, bound), best, own, owner, rates, leak)
            losses[part], earlier[part] = (a.reshape(-1, kept.shape[1]) for a in found)
    winners = np.arange(T), np.argsort(losses, axis=1, kind="stable")[:, 0]
    return theta[winners], (earlier - losses > 1e-3 * np.abs(losses))[winners]


def _starts(
    sizes: np.ndarray, bound: float, X: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Random parameters and their scales, each (len(X), count, p).

    They range from the scale at which units take values near one, up to the bound.
    """
    natural = [np.full(inputs + 1, inputs**-0.5) for inputs in sizes[:-1]]
    scales = np.tile(np.concatenate([*map(np.tile, natural, sizes[1:])]), (len(X), 1))
    extents = np.column_stack([np.abs(X).max(axis=2), np.ones(len(X))])
    scales[:, : sizes[1] * (sizes[0] + 1)] /= np.tile(extents, sizes[1])
    gains = np.clip(bound, 1, 30) ** (np.arange(count) % 4 / 3)
    scales = np.minimum(scales[:, None] * gains[:, None], bound)
    return scales * np.random.default_rng(0).uniform(-1, 1, scales.shape[1:]), scales


def _adam(
    objective: Objective,
    network: tuple[np.ndarray, np.ndarray, float],
    best: np.ndarray,
    scales: np.ndarray,
    owner: np.ndarray,
    rates: np.ndarray,
    leak: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Improve `best` in place. Give its losses, and those before the last quarter of the steps."""
    sizes, X, bound = network
    theta, moments, sample = best.copy(), np.zeros((2, best.size)), owner % len(X)
    least = earlier = np.full(len(owner), np.inf)
    for step, rate in enumerate(rates):
        for part in slices(len(owner), objective.n * theta.shape[1], 1 << 27):
            predictions = network_predictions(sizes, theta[part], X, sample[part])
            losses = objective.score(predictions, owner[part])
            np.copyto(best[part], theta[part], where=(losses < least[part])[:, None])
            np.fmin(least[part], losses, out=least[part])
            slopes, bends = objective.derivatives(predictions, owner[part])
            if is_kinked(objective.loss):
                slopes += bends * np.sign(predictions - objective.targets[owner[part]])
            gradients = network_gradients(sizes, theta[part], X, sample[part], slopes, leak)
            flat = slice(part.start * theta.shape[1], part.stop * theta.shape[1])
            own = moments[0, flat], moments[1, flat], scales[part].ravel()
            adam_step(theta[part].ravel(), gradients.ravel(), *own, rate, bound)
        if step == 3 * len(rates) // 4:
            earlier = least.copy()
    return least, earlier
