"""Best fits of parametric models, beside the SciPy loop that a user would write."""

import numba
import numpy as np
import pandas as pd
from scipy import optimize

import fastrad as fr
from bench.table import Case, workload
from fastrad import economics
from fastrad.models import Parametric

RANGES = {"alpha": (0.05, 1), "gamma": (0.05, 1), "delta": (0.05, 20)}


def certainty_equivalent(X, theta):
    high, low, p = X[:, 0], X[:, 1], X[:, 2]
    alpha, gamma, delta = theta[0], theta[1], theta[2]
    favour = delta * p**gamma
    weight = favour / (favour + (1 - p) ** gamma)
    return (weight * high**alpha + (1 - weight) * low**alpha) ** (1 / alpha)


def certainty_equivalents(X, theta):
    return certainty_equivalent(X[:, :, None], theta)


def no_worse(ours, peer):
    """The peer fits the first few targets, and may stop short of the best fit."""
    return bool(np.all(ours[: len(peer)] <= peer + 1e-6 * np.abs(peer)))


def least_squares(predict, X, target, start, bounds):
    found = optimize.least_squares(lambda theta: predict(X, theta) - target, start, bounds=bounds)
    return 2 * found.cost / len(X)


@workload("target: best fit, cpt()", peer="least_squares loop", target=150, kind="built in")
@workload("target: best fit, vectorised", peer="least_squares loop", target=100, kind="vectorised")
@workload("target: best fit, @njit", peer="least_squares loop", target=50, kind="compiled")
@workload("target: best fit, plain", peer="least_squares loop", target=3, kind="plain", count=1000)
def prospect_theory(kind, count=4000):
    X = np.asarray(economics.zurich_lotteries(), float)
    targets, few = economics.dominance().sample(X, count, rng=0), 40
    model = {
        "built in": economics.cpt(),
        "vectorised": Parametric(certainty_equivalents, RANGES, log=["delta"], vectorized=True),
        "compiled": Parametric(numba.njit(certainty_equivalent), RANGES, log=["delta"]),
        "plain": Parametric(certainty_equivalent, RANGES, log=["delta"]),
    }[kind]
    box = np.transpose(list(RANGES.values()))
    return Case(
        lambda: fr.best_fit(model, X, targets).loss,
        lambda: np.array(
            [least_squares(certainty_equivalent, X, t, [0.5, 0.5, 1], box) for t in targets.T[:few]]
        ),
        no_worse,
        peer_scale=count / few,
    )


def decay(x, theta):
    return theta[0] * np.exp(-np.multiply.outer(x, theta[1]))


def logit(X, theta):
    return 1 / (1 + np.exp(-X @ theta))


@workload("best fit, one target of 25 rows", peer="least_squares loop", n=25, count=1)
@workload("best fit, 65,536 rows", peer="least_squares loop", n=65_536, count=8)
@workload("best fit, 1000 rows in a float32 frame", peer="least_squares loop", n=1000, count=200)
def decays(n, count):
    rng, box = np.random.default_rng(0), [(0.1, 2), (0, 10)]
    x, model = rng.random(n), Parametric(decay, box, vectorized=True)
    targets = model.evaluate(x, model.space.draw(rng, count)) + 0.1 * rng.normal(size=(n, count))
    targets = pd.DataFrame(np.asfortranarray(targets, np.float32))
    few = targets.to_numpy(float).T[:8]
    return Case(
        lambda: fr.best_fit(model, x, targets).loss,
        lambda: np.array([least_squares(decay, x, t, [1, 5], np.transpose(box)) for t in few]),
        no_worse,
        peer_scale=count / len(few),
    )


@workload("best fit, 8 parameters", peer="least_squares loop", m=8, correlation=0.0)
@workload("best fit, 30 correlated parameters", peer="least_squares loop", m=30, correlation=0.9)
def logits(m, correlation, n=200, count=64):
    rng = np.random.default_rng(0)
    X = correlation**0.5 * rng.normal(size=(n, 1)) + (1 - correlation) ** 0.5 * rng.normal(
        size=(n, m)
    )
    X /= m**0.5
    model, targets = Parametric(logit, [(-1, 1)] * m, vectorized=True), rng.random((n, count))
    return Case(
        lambda: fr.best_fit(model, X, targets).loss,
        lambda: np.array([least_squares(logit, X, t, np.zeros(m), (-1, 1)) for t in targets.T[:4]]),
        no_worse,
        peer_scale=count / 4,
    )


def lopsided(prediction, target):
    return np.where(prediction > target, 2, 1) * (prediction - target) ** 2


@workload("best fit, absolute loss", peer="Nelder–Mead loop", loss="absolute")
@workload("best fit, own loss", peer="Nelder–Mead loop", loss=lopsided)
def other_losses(loss, count=128):
    X, box = np.asarray(economics.zurich_lotteries(), float), list(RANGES.values())
    targets, formula = economics.dominance().sample(X, count, rng=0), fr.losses.as_loss(loss)

    def simplex(target):
        def error(theta):
            return formula(certainty_equivalent(X, theta), target).mean()

        return optimize.minimize(error, [0.5, 0.5, 1], method="Nelder-Mead", bounds=box).fun

    return Case(
        lambda: fr.best_fit(economics.cpt(), X, targets, loss=loss).loss,
        lambda: np.array([simplex(target) for target in targets.T[:8]]),
        no_worse,
        peer_scale=count / 8,
    )


def wave(x, theta):
    return np.sin(np.multiply.outer(x, theta[0]) + theta[1])


def halfplane(X, theta):
    return X @ np.array([np.cos(theta[0]), np.sin(theta[0])]) > theta[1]


def screened(table, targets):
    """The mean squared errors of a table's columns, as (M, K)."""
    errors = (table**2).sum(axis=0) - 2 * targets.T @ table + (targets**2).sum(axis=0)[:, None]
    return errors / len(table)


def grid(box, side):
    return np.reshape(np.meshgrid(*(np.linspace(*pair, side) for pair in box)), (len(box), -1))


@workload("best fit, many valleys", peer="a grid, then least_squares")
def valleys(count=500):
    rng, box = np.random.default_rng(0), [(0, 60), (0, 6.3)]
    x, targets = rng.random(25), rng.choice([-1.0, 1.0], (25, count))

    def peer():
        points = grid(box, 64)
        starts = points.T[screened(wave(x, points), targets[:, :50]).argmin(axis=1)]
        pairs = zip(targets.T, starts, strict=False)
        return np.array([least_squares(wave, x, *pair, np.transpose(box)) for pair in pairs])

    model = Parametric(wave, box, vectorized=True)
    return Case(lambda: fr.best_fit(model, x, targets).loss, peer, no_worse, count / 50)


@workload("best fit, binary choices", peer="a dense grid, without repeats")
def steps(count=2000):
    rng, box = np.random.default_rng(0), [(0, 6.3), (-2, 2)]
    X, targets = rng.uniform(-1, 1, (30, 2)), rng.integers(2, size=(30, count)).astype(float)

    def peer():
        table = halfplane(X, grid(box, 1500))
        _, first = np.unique(np.packbits(table.T.copy(), axis=1).view(np.uint32), return_index=True)
        return screened(table[:, first].astype(float), targets).min(axis=1)

    model = Parametric(halfplane, box, vectorized=True)
    return Case(lambda: fr.best_fit(model, X, targets).loss, peer, no_worse)


@workload("best fit, certified to 1e-4", peer="a grid with the same guarantee")
def certified(count=256):
    rng = np.random.default_rng(0)
    x, targets = rng.random(25), rng.choice([-1.0, 1.0], (25, count))
    bounds = {"frequency": (0, 30), "phase": 0}
    model = Parametric(wave, bounds, vectorized=True, lipschitz=1, gap=1e-4)

    def peer():  # the loss has a slope of at most 2
        parts = np.array_split(np.linspace(0, 30, 300_000), 300)
        return np.min([screened(wave(x, (w, 0)), targets).min(axis=1) for w in parts], axis=0)

    return Case(lambda: fr.best_fit(model, x, targets).loss, peer, no_worse)


def near(ours, peer):
    """Two Monte Carlo estimates, of which the peer's rests on few draws."""
    return bool(abs(np.mean(ours) - np.mean(peer)) < 0.25 * abs(np.mean(peer)))


def saturating(x, theta):
    return np.tanh(theta[0] * x + theta[1])


@workload("small samples, @njit model", peer="L-BFGS-B loop", compiled=True)
@workload("small samples, vectorised model", peer="L-BFGS-B loop", compiled=False)
def small_samples(compiled, n=10, draws=256):
    box = [(-3, 3), (-1, 1)]
    predict = numba.njit(saturating) if compiled else lambda x, theta: saturating(x[:, None], theta)
    model = Parametric(predict, box, vectorized=not compiled)

    def peer():
        rng, suprema = np.random.default_rng(0), []
        for x, signs in zip(rng.normal(size=(32, n)), rng.choice([-1, 1], (32, n)), strict=True):
            for side in (signs, -signs):
                found = optimize.minimize(
                    lambda theta, x=x, side=side: side @ saturating(x, theta), [0, 0], bounds=box
                )
                suprema.append(-found.fun / n)
        return np.mean(suprema)

    def population(rng, size):
        return rng.normal(size=size)

    return Case(
        lambda: fr.expected_rademacher(model, population, n, draws=draws, rng=0).value,
        peer,
        near,
        peer_scale=draws / 32,
    )


@workload("best fit, ReLU network", peer="L-BFGS-B from 16 starts, with gradients")
def network(n=50, width=8, count=32):
    rng = np.random.default_rng(0)
    X, targets = rng.uniform(-1, 1, (n, 2)), rng.choice([-1.0, 1.0], (n, count))
    inputs = np.column_stack([X, np.ones(n)])

    def error(theta, target):
        hidden = np.maximum(inputs @ theta[: 3 * width].reshape(3, width), 0)
        output = hidden @ theta[3 * width : -1] + theta[-1]
        residuals = np.clip(output, -1, 1) - target
        slopes = 2 * residuals * (np.abs(output) < 1) / n
        first = inputs.T @ (np.outer(slopes, theta[3 * width : -1]) * (hidden > 0))
        return np.mean(residuals**2), np.concatenate(
            [first.ravel(), slopes @ hidden, [slopes.sum()]]
        )

    def descended(start, target):
        return optimize.minimize(
            error, start, (target,), jac=True, bounds=[(-3, 3)] * len(start)
        ).fun

    starts, model = rng.uniform(-1, 1, (16, 4 * width + 1)), fr.models.ReLUNetwork((width,), 3)
    return Case(
        lambda: fr.best_fit(model, X, targets).loss[:4],
        lambda: [min(descended(start, target) for start in starts) for target in targets.T[:4]],
        lambda ours, peer: np.mean(ours) < 1.05 * np.mean(peer),  # each may miss
        peer_scale=count / 4,
    )
