import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastrad.eligible import Ordered, coupling, ordered
from fastrad.eligible.ideals import IdealWalk
from fastrad.eligible.poset import simplify
from tests.naive.eligible import by_rejection, dominance

CASES = {
    "diamond": ([0] * 4, [1] * 4, [(0, 1), (0, 2), (1, 3), (2, 3), (0, 3)]),
    "sorted": ([0] * 5, [2] * 5, [(3, 1), (1, 0), (2, 4)]),
    "staggered": ([0, 0.2, 0, 0.5], [0.6, 0.7, 2, 1.5], [(0, 1), (1, 2), (2, 3)]),
    "fence": ([0, 0.3, -1, 0, 0.1], [1, 1, 0.8, 0.5, 3], [(0, 1), (2, 1), (2, 3), (4, 3)]),
    "pinned": ([0, 0.4, 0, 0, 0], [1, 0.4, 1, 1, 2], [(0, 1), (1, 2), (0, 3), (3, 4), (2, 4)]),
}


def chain(n):
    return np.column_stack([np.arange(n - 1), np.arange(1, n)])


def assert_same_law(ours, theirs):
    """Compare each coordinate and some mixtures, which see the dependence between them."""
    mixtures = np.vstack([np.eye(len(ours)), np.random.default_rng(0).normal(size=(4, len(ours)))])
    for weights in mixtures:
        assert stats.ks_2samp(weights @ ours, weights @ theirs, method="asymp").pvalue > 1e-4


@pytest.fixture(params=["coupling", "short blocks", "ideals"])
def sampler(request, monkeypatch):
    if request.param == "ideals":
        monkeypatch.setattr(ordered, "_TALL", 1)
    if request.param == "short blocks":  # most draws then look far back, where a bias would show
        monkeypatch.setattr(coupling.Coupling, "_block_length", lambda self: 3)


@pytest.mark.parametrize("case", CASES)
def test_the_law_is_that_of_rejection(case, sampler):
    lower, upper, pairs = CASES[case]
    draws = Ordered(lower, upper, pairs).sample(np.arange(len(lower)), 30_000, rng=1)
    assert_same_law(draws, by_rejection(lower, upper, pairs, 30_000, np.random.default_rng(2)))
    assert abs(np.corrcoef(draws[0, 1:], draws[0, :-1])[0, 1]) < 0.025


@pytest.mark.parametrize("tall", [1, 24])
@given(st.integers(0, 999), st.integers(1, 14), st.sampled_from([1e-100, 1, 1e100]))
def test_draws_respect_any_feasible_order_and_extend(tall, seed, n, scale):
    rng = np.random.default_rng(seed)
    X = rng.integers(n, size=n)
    truth = rng.integers(4, size=n)[X]
    lower, upper = (
        (truth - rng.integers(4, size=n)) * scale,
        (truth + rng.integers(4, size=n)) * scale,
    )
    pairs = dominance(truth[:, None])
    pairs = pairs[rng.random(len(pairs)) < 0.4]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordered, "_TALL", tall)
        draws = Ordered(lower, upper, pairs).sample(X, 40, rng=seed)
        assert np.array_equal(Ordered(lower, upper, pairs).sample(X, 7, rng=seed), draws[:, :7])
    assert (lower[:, None] <= draws).all() and (draws <= upper[:, None]).all()
    for i, j in np.vstack([pairs, np.argwhere(X[:, None] == X)]):
        assert (draws[i] <= draws[j]).all()


def test_only_covering_pairs_are_kept():
    X = np.random.default_rng(0).random((80, 3))
    variables, poset = simplify(np.arange(80), np.zeros(80), np.ones(80), dominance(X))
    below = (X[:, None] < X[None]).all(axis=2)
    covers = variables[np.argwhere(below & ~(below @ below))]
    assert np.column_stack([poset.tails, poset.heads]).tolist() == sorted(covers.tolist())


@given(
    st.integers(0, 999),
    st.integers(3, 8),
    st.sampled_from(["none", "revisit", "equal rows", "lower", "upper", "constant"]),
)
def test_a_chain_draws_alike_however_its_pairs_are_listed(seed, n, flaw):
    X, lower, upper = np.arange(n), np.zeros(n), np.ones(n) * (flaw != "constant")
    path = np.random.default_rng(seed).permutation(n)
    if flaw == "revisit":
        path[-1] = path[0]
    X[0] += flaw == "equal rows"
    lower[1] += 0.5 * (flaw == "lower")
    upper[1] -= 0.5 * (flaw == "upper")
    pairs = path[chain(n)]
    listed, repeated = (Ordered(lower, upper, p) for p in (pairs, np.vstack([pairs, pairs])))
    assert np.array_equal(listed.sample(X, 5, rng=seed), repeated.sample(X, 5, rng=seed))


def test_a_cycle_is_one_variable():
    draws = Ordered(0, 1, [(0, 1), (1, 0), (1, 2)]).sample([0, 1, 2], 5000, rng=0)
    assert np.array_equal(draws[0], draws[1])
    assert stats.kstest(draws[0], stats.beta(1, 2).cdf).pvalue > 1e-3


def test_the_two_samplers_agree_where_rejection_is_hopeless(monkeypatch):
    X = np.column_stack([np.repeat([1.0, 2.0], 25), np.tile(np.linspace(0.5, 1, 25), 2)])
    eligible = Ordered(lambda X: X[:, 1] / 2, lambda X: X[:, 0], dominance)
    assert isinstance(eligible.on(X).samplers[0][1], IdealWalk)
    walked = eligible.sample(X, 3000, rng=0)
    monkeypatch.setattr(ordered, "_TALL", math.inf)
    assert_same_law(walked, eligible.sample(X, 3000, rng=0))


def test_a_long_chain_with_slack_bounds_gives_order_statistics():
    # The bounds differ, so this is no sort, but they are far from where the values lie.
    n = 300
    upper = np.minimum(np.arange(n) / n + 0.4, 1)
    draws = Ordered(0, upper, chain(n)).sample(np.arange(n), 2000, rng=0)
    for i in (0, 50, 150, 299):
        assert stats.kstest(draws[i], stats.beta(i + 1, n - i).cdf).pvalue > 1e-3


def test_a_long_band_is_symmetric_about_its_middle():
    x = np.arange(-1500.0, 1501)
    draws = Ordered(x - 15, x + 15, chain(len(x))).sample(x, 600, rng=0)
    assert (np.diff(draws, axis=0) >= 0).all() and (np.abs(draws - x[:, None]) <= 15).all()
    assert_same_law(draws[::300, :300], -draws[::-300, 300:])


def test_capacities_are_symmetric_under_complement():
    sets = np.arange(32)[:, None] >> np.arange(5) & 1
    draws = Ordered(sets.all(axis=1), sets.any(axis=1), dominance).sample(sets, 4000, rng=0)
    assert (draws[0] == 0).all() and (draws[-1] == 1).all()
    assert_same_law(draws[1:-1, :2000], 1 - draws[-2:0:-1, 2000:])


def test_restriction_keeps_the_order_through_dropped_rows():
    part = Ordered(0, [1, 2, 3, 4, 5], chain(4)).restricted(np.array([3, 0, 4]))
    assert part.pairs.tolist() == [[1, 0]] and part.upper.tolist() == [4, 1, 5]


@pytest.mark.parametrize("pairs", [[], np.empty((0, 2)), lambda X: iter(()), {(0, 0)}])
def test_no_pairs_is_the_box(pairs):
    draws = Ordered(1, 3, pairs).sample([0, 1], 3000, rng=0)
    assert stats.kstest(draws.ravel(), stats.uniform(1, 2).cdf).pvalue > 1e-3


def test_the_cap_on_looking_back_raises(monkeypatch):
    monkeypatch.setattr(coupling.Coupling, "_block_length", lambda self: 1)
    monkeypatch.setattr(coupling, "MAX_BLOCKS", 2)
    with pytest.raises(RuntimeError, match="did not meet"):
        Ordered(*CASES["diamond"]).sample(range(4), 100, rng=0)


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        ([0, 1, 2], ([2, 0, 0], [3, 3, 1], chain(3)), "row 0 is at least 2 and row 2 is at most 1"),
        ([5, 5], ([0, 2], [1, 3], []), "row 1 .* row 0 .* equal rows"),
        ([0, 1], (0, 1, [(0, 2)]), "row 2 in pair 0"),
        ([0, 1], (0, 1, [(0, 1), (-1, 0)]), "-1 in pair 1"),
        ([0, 1], (0, 1, [(0, 0.5)]), "integers"),
        ([0, 1], (0, 1, [0, 1]), r"shape \(P, 2\)"),
        ([0, 1], (0, 1, lambda X: np.eye(2, dtype=bool)), "argwhere"),
        (range(9000), (0, np.arange(9000) + 1, chain(9000)), "past the limit"),
    ],
)
def test_bad_input(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        Ordered(*arguments).sample(X, 1)
