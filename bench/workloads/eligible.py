"""Draws from the eligible sets. Both sides are random, so they agree if their means do."""

import numpy as np

import fastrad as fr
from bench.table import Case, workload


def same_means(ours, peer):
    error = np.hstack([ours, peer]).std(axis=1) * np.sqrt(1 / ours.shape[1] + 1 / peer.shape[1])
    return bool(np.all(np.abs(ours.mean(axis=1) - peer.mean(axis=1)) <= 6 * error + 1e-12))


def dominated(X):
    """The pairs of distinct rows in which the first is at most the second in every column."""
    return np.argwhere((X[:, None] <= X[None]).all(axis=2) & ~np.eye(len(X), dtype=bool))


def plain_coupling(lower, upper, pairs, size, rng):
    """Coupling from the past in NumPy, across draws, until the chains agree to nine digits."""
    order = np.zeros((len(lower),) * 2)
    order[tuple(pairs.T)] = 1
    covers = (order > 0) & (order @ order == 0)
    near = [(np.flatnonzero(covers[:, v]), np.flatnonzero(covers[v])) for v in range(len(lower))]
    seeds = [rng.integers(2**62) for _ in range(32)]
    while True:
        state = np.column_stack([lower, upper])[:, :, None].repeat(size, axis=2)
        for seed in reversed(seeds):
            uniforms = np.random.default_rng(seed).random((len(lower), size))
            for v, (below, above) in enumerate(near):
                low = state[below].max(axis=0, initial=lower[v])
                state[v] = low + uniforms[v] * (state[above].min(axis=0, initial=upper[v]) - low)
        if np.ptp(state, axis=1).max() < 1e-9 * np.ptp(state):
            return state[:, 0]
        seeds += [rng.integers(2**62) for _ in seeds]


COUPLING = "coupling from the past in NumPy, across draws"


@workload("Ordered, 25 lotteries, 4000 draws", peer=COUPLING, shape="lotteries", n=25, size=4000)
@workload("Ordered, 50 points in the plane", peer=COUPLING, shape="plane", n=50, size=500)
@workload("Ordered, capacities on 5 states", peer=COUPLING, shape="capacities", n=32, size=1000)
@workload("Ordered, two chains of 16", peer=COUPLING, shape="ladder", n=32, size=100)
def ordered(shape, n, size):
    rng, lower, upper = np.random.default_rng(0), np.zeros(n), np.ones(n)
    if shape == "lotteries":
        high, low, p = fr.economics.zurich_lotteries().T
        prizes, lower, upper = np.union1d(high, low), low, high
        X = np.outer(p, prizes * 0 + 1) * (high[:, None] >= prizes)
        X[low[:, None] >= prizes] = 1
    elif shape == "plane":
        X = rng.random((n, 2))
    else:
        X = np.indices((2,) * 5 if shape == "capacities" else (2, n // 2)).reshape(-1, n).T
    pairs = dominated(X)
    return Case(
        lambda: fr.eligible.Ordered(lower, upper, pairs).sample(X, size, rng=0),
        lambda: plain_coupling(lower, upper, pairs, size, rng),
        same_means,
    )


@workload("Ordered, a total order of 1000", peer="np.sort of uniforms", n=1000, size=2000)
def total_order(n, size):
    x, rng = np.arange(n), np.random.default_rng(0)
    eligible = fr.eligible.Ordered(0, 1, np.column_stack([x[:-1], x[1:]]))
    return Case(
        lambda: eligible.sample(x, size, rng=0),
        lambda: np.sort(rng.random((size, n))).T,
        same_means,
    )


@workload("Box, 500 points, 4000 draws", peer="Generator.uniform", n=500, size=4000)
def box(n, size):
    x, rng = np.arange(1.0, n + 1), np.random.default_rng(0)
    return Case(
        lambda: fr.eligible.Box(-x, x).sample(x, size, rng=0),
        lambda: rng.uniform(-x[:, None], x[:, None], (n, size)),
        same_means,
    )


@workload("Signs on a grid, 2000 points", peer="np.unique, then random signs", n=2000, size=1000)
def signs(n, size):
    rng = np.random.default_rng(0)
    X = rng.random((n, 2))

    def peer():
        keys = np.ravel_multi_index(tuple(np.floor(X / 0.02).astype(int).T), (51, 51))
        occupied, cells = np.unique(keys, return_inverse=True)
        return rng.integers(2, size=(len(occupied), size), dtype=np.int8)[cells] * 2.0 - 1

    eligible = fr.eligible.Signs(fr.Grid(0, 1, 0.02))
    return Case(lambda: eligible.sample(X, size, rng=0), peer, same_means)


CHOLESKY = "Cholesky factor times normals"


@workload("GaussianProcess, smooth, 1000 points", peer=CHOLESKY, n=1000, m=1, nu=np.inf)
@workload("GaussianProcess, rough, 500 x 3", peer=CHOLESKY, n=500, m=3, nu=0.5)
@workload("GaussianProcess, smooth, 3000 x 2", peer=CHOLESKY, n=3000, m=2, nu=np.inf)
def process(n, m, nu, size=2000):
    from sklearn.gaussian_process.kernels import Matern

    rng, kernel = np.random.default_rng(0), Matern(0.3, nu=nu)
    X = rng.random((n, m))
    return Case(
        lambda: fr.eligible.GaussianProcess(kernel).sample(X, size, rng=0),
        lambda: np.linalg.cholesky(kernel(X) + 1e-9 * np.eye(n)) @ rng.standard_normal((n, size)),
        same_means,
    )


@workload("FromModel, 200 points, 4000 draws", peer="the model on uniform parameters")
def from_model(n=200, size=4000):
    def wave(x, theta):
        return theta[0] * np.sin(x[:, None] * theta[1])

    x, rng = np.linspace(0, 1, n), np.random.default_rng(0)
    eligible = fr.eligible.FromModel(fr.models.Parametric(wave, [(0, 5)] * 2, vectorized=True))
    return Case(
        lambda: eligible.sample(x, size, rng=0),
        lambda: wave(x, rng.uniform(0, 5, (2, size))),
        same_means,
    )
