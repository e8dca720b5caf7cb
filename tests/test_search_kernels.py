"""The search's small kernels, each beside its definition in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrad.kernels import descent, pointwise, screening, zoom
from fastrad.kernels.elementary import logarithms
from fastrad.losses import Absolute, Huber, SignLoss, Squared
from fastrad.models.spaces import BoxSpace
from fastrad.search import design
from fastrad.search.descent import stencils
from fastrad.search.objective import Found
from tests.naive import search as naive

seeds = st.integers(0, 999)


@pytest.mark.parametrize("loss", [Squared(3), Absolute(0.5), Huber(0.4), SignLoss(0.2)])
@pytest.mark.parametrize("n", [1, 64, 150])
def test_the_screen_sums_the_losses(loss, n):
    rng = np.random.default_rng(n)
    table, rows = rng.normal(size=(30, 40)), rng.integers(30, size=(5, n))
    targets, weights = rng.normal(size=(5, n)), rng.normal(size=(5, n)) * (rows != 3)
    table[3], found = np.nan, np.empty((5, 32))
    form = pointwise.loss_tag(loss.kind), loss.parameter
    factor = pointwise.loss_factor(loss.kind, loss.parameter)
    screening.screen(*form, factor, table, rows, targets, weights, found)
    for t in range(5):
        own = table[rows[t], :32], targets[t, :, None], weights[t, :, None]
        assert found[t] == pytest.approx(naive.losses(*own, loss))


@given(seeds)
def test_points_that_predict_alike_are_neighbours(seed):
    rng = np.random.default_rng(seed)
    points, values, losses = rng.random((150, 2)), rng.random((150, 7)), rng.random(150)
    near, neighbours = design.graph(points, 20), design.graph(points, 2)
    unknown = np.full((4, 150), screening.UNKNOWN, np.uint32)
    graph = design._plain(neighbours)._replace(near=near, values=values, alike=unknown)
    found, scratch = np.full((1, 40), -1), (np.empty(150, np.uint32), np.empty(20, np.int64))
    screening.best_basins(losses[None], graph, False, False, found, np.zeros(1), scratch)
    order = ((values[near] - values) ** 2).sum(axis=2).argsort(axis=0)[:4]
    alike = np.take_along_axis(near, order, axis=0)
    assert found[found >= 0].tolist() == naive.basins(losses, np.vstack([neighbours, alike]))


@given(seeds)
def test_zooming_finds_the_sharpest_bend(seed):
    rng = np.random.default_rng(seed)
    values, points = rng.integers(3, size=(4, 9, 2)) * 1.0, rng.random((4, 9, 3))
    values[rng.random(values.shape) < 0.1] = np.nan
    changes = np.nan_to_num(np.diff(values, axis=1))
    bends, each = np.abs(np.diff(changes, axis=1)).max(axis=2), np.arange(4)
    start, stop = (points[each, bends.argmax(axis=1) + k] for k in (0, 2))
    sharpest = np.empty(4)
    assert zoom.zoom_in(values, points, sharpest) == np.all(changes != 0, axis=1).any()
    assert np.array_equal(sharpest, bends.max(axis=1))
    assert points == pytest.approx(np.linspace(start, stop, 9, axis=1))


@given(seeds, st.integers(1, 4))
def test_a_vague_fit_has_less_information_than_noise(seed, d):
    rng = np.random.default_rng(seed)
    slopes, bends = rng.normal(size=(30, 8)), rng.random((30, 8))
    J, status = rng.normal(size=(30, d, 8)) * rng.random((30, 1, 1)) * 2, np.zeros(30, np.int64)
    memory = descent.Memory(np.zeros((30, d)), slopes, bends, J, np.zeros((30, d, d)))
    descent.flag_vague(memory, np.arange(30), status, np.empty((d, d)))
    least = np.linalg.eigvalsh((J * bends[:, None]) @ J.transpose(0, 2, 1))[:, 0]
    assert np.array_equal(status == descent.VAGUE, least < 0.55 * (slopes**2).sum(1) / bends.sum(1))


@given(seeds)
def test_the_leader_is_the_first_of_the_best(seed):
    rng = np.random.default_rng(seed)
    losses = rng.choice([0.0, 1.0, np.inf, np.nan], 20)
    found = Found(rng.integers(9, size=20), rng.random((20, 2)), losses, np.arange(20))
    ranked = found.leaders(20)
    firsts = np.unique(ranked.owner, return_index=True)[1]
    assert found.leaders().status.tolist() == ranked.status[firsts].tolist()


def test_stencils_stay_in_the_cube_and_map_into_the_box():
    asked = stencils(np.array([[9.0, 9.0], [0.0, 1.0]]), np.array([1]), 0.25)
    assert asked.tolist() == [[0, 1], [0.25, 1], [0, 0.75]]
    theta = BoxSpace({"a": (1, 3), "b": 7, "c": (0.1, 1000)}, log=["c"]).from_cube(asked.T)
    assert theta.T.tolist() == [[1, 7, 1000], [1.5, 7, 1000], [1, 7, pytest.approx(100)]]


def test_logarithms_over_all_of_float64():
    x = np.concatenate([np.geomspace(5e-324, 1e308, 2000), 1 + np.linspace(-1e-9, 1e-9, 21)])
    assert logarithms(x, 0.0) == pytest.approx(np.log(x), rel=1e-15, abs=0)
    assert logarithms(np.array([0.0, -0.0, -2.0]), -7.0).tolist() == [-7.0] * 3
