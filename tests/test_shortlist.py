"""A squared-loss fit that rules columns out in float32 equals one that sums them all."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrad as fr
from fastrad.models.tables.dense import Dense
from fastrad.models.tables.shortlist import Shortlist
from fastrad.models.tables.totals import ColumnTotals


def both_ways(table, targets, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ColumnTotals, "_has_shortlist", lambda *_: True)
        fit = fr.best_fit(table, None, targets, **options)
        patch.setattr(ColumnTotals, "_has_shortlist", lambda *_: False)
        full = fr.best_fit(table, None, targets, **options)
    assert np.array_equal(fit.index, full.index) and np.array_equal(fit.loss, full.loss)
    return fit


@given(
    st.integers(0, 999),
    st.sampled_from([(40, 1100), (300, 203), (2100, 130)]),
    st.sampled_from([0.0, 1e6]),
    st.sampled_from([1.0, 1e-100, 1e90, 1e-160]),
    st.sampled_from(["equal", "positive", "signed"]),
    st.sampled_from([1.0, 1e-7, 1e5]),
)
def test_the_same_bits_as_every_sum(seed, shape, shift, scale, weighting, noise):
    rng, (n, size) = np.random.default_rng(seed), shape
    table = rng.normal(size=shape)
    # Pairs of columns that float32 cannot tell apart, and some that are equal.
    table[:, 1::2] = table[:, : size - 1 : 2] + 1e-9 * rng.normal(size=(n, size // 2))
    table[:, -20:] = table[:, :20]
    targets = table[:, rng.integers(size, size=50)] + noise * rng.normal(size=(n, 50))
    weights = {"equal": None, "positive": rng.random(n), "signed": rng.integers(-1, 3, n)}[
        weighting
    ]
    both_ways(scale * (table + shift), scale * (targets + shift), weights=weights)


def test_about_one_column_a_target_is_left_and_it_is_the_best():
    rng = np.random.default_rng(0)
    table, targets = rng.random((200, 3000)), rng.random((200, 64))
    shortlist = Shortlist(Dense(table, "table"), np.full(200, 1 / 200))
    listed = [
        (target, slab.start + column)
        for slab, pairs in zip(shortlist.slabs, shortlist.pairs(targets), strict=True)
        for target, column in zip(*pairs, strict=True)
    ]
    best = [((table - target[:, None]) ** 2).sum(axis=0).argmin() for target in targets.T]
    assert set(enumerate(best)) <= set(listed) and len(listed) < 80


@pytest.mark.parametrize("form", [np.float32, np.bool_, np.int8, np.asfortranarray])
def test_every_form_of_table(form):
    rng = np.random.default_rng(0)
    table = form(rng.integers(2, size=(50, 700)) * 1.0)
    fit = both_ways(table, table[:, 100:300] * 1.0, loss=fr.losses.Squared(3))
    assert not fit.loss.any() and fit.index.tolist() == list(range(100, 300))


def test_ties_everywhere_and_a_huge_column():
    rng = np.random.default_rng(0)
    table, targets = np.repeat(rng.random((50, 2)), 400, axis=1), rng.random((50, 200))
    assert set(both_ways(table, targets).index) <= {0, 400}
    table = rng.random((50, 800))
    table[:, 333] *= 1e30
    both_ways(table, targets)


def test_a_missing_entry_is_refused_by_its_place():
    table = np.random.default_rng(0).random((50, 800))
    table[7, 333] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*row 7, column 333"):
        fr.best_fit(table, None, np.ones((50, 200)))


@pytest.mark.parametrize(("loss", "count"), [("squared", 1), ("absolute", 9), ("kl", 9)])
def test_a_lone_chunk_shares_its_columns_among_threads(loss, count):
    rng = np.random.default_rng(0)
    table, targets = np.tile(rng.random((900, 800)), 3), rng.random((900, count))
    losses = np.array(
        [fr.losses.as_loss(loss)(table[:, :800], t[:, None]).mean(0) for t in targets.T]
    )
    one, three = (fr.best_fit(table, None, targets, loss=loss, workers=k) for k in (1, 3))
    assert one.index.tolist() == three.index.tolist() == losses.argmin(axis=1).tolist()
    assert np.array_equal(one.loss, three.loss) and one.loss == pytest.approx(losses.min(axis=1))
    one, three = (fr.empirical_rademacher(table, draws=50, rng=0, workers=k) for k in (1, 3))
    assert np.array_equal(one.samples, three.samples)
