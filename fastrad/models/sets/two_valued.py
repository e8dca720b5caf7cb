"""Classes that take one value on a set of points and another elsewhere.

Under any loss and weights, a best fit is the cheapest set (see `kernels/gains.py`). A class adds
only its search for that set.
"""

import copy
from functools import partial
from typing import Any

import numpy as np

from fastrad.kernels.gains import point_costs
from fastrad.kernels.sign_walks import SIGN_LANES, sign_steps, sign_totals
from fastrad.kernels.vector import weighted
from fastrad.kernels.walks import summed_at
from fastrad.losses import Loss
from fastrad.models.base import Model, SolvedModel
from fastrad.models.loss_class import LossClass
from fastrad.models.scoring import new_covariates, unbounded, with_width
from fastrad.models.signs import SignEnumeration, SignSolver
from fastrad.models.solver import Enumeration, Solver
from fastrad.results import Fit, join_fits
from fastrad.validation import as_floats, as_number, check_lengths, columns


class Sets:
    """A family of sets on the rows of an (n, m) X, prepared lazily."""

    cost: float
    """Of one target in `cheapest`."""

    sign_share: float = 0.04
    """The cost of one sign vector in `extremes`, as a share of that."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = X

    def cheapest(self, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (n, M) costs, the least sum over a set, and the (M, p) parameters of that set."""
        raise NotImplementedError

    def sample_cheapest(self, rows: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The least sums when column j of the costs lives on `X[rows[:, j]]`."""
        raise NotImplementedError

    def sample_extremes(self, rows: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least sums, as in `sample_cheapest`, and the greatest."""
        return self.sample_cheapest(rows, costs), -self.sample_cheapest(rows, -costs)

    def sample_cost(self, n: int) -> float:
        return min(8 + 0.4 * n, 60) * n * self.X.shape[1]

    def shared_cost(self, count: int) -> float:
        """Of preparing on X, which is about that of one sample, and of `count` targets there."""
        return self.sample_cost(len(self.X)) + count * self.cost

    def extremes(self, steps: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest sums over a set of signs from `sign_steps`, with these totals."""
        raise NotImplementedError

    def closed_form(self, scale: float, constant: float) -> Enumeration | None:
        """A shortcut to constant − scale·E[the greatest sum of signs over a set]."""
        return None

    @property
    def within_limit(self) -> bool:
        """Whether all of X is small enough to solve at once. Its samples may be, even if not."""
        return True

    @property
    def sum_type(self) -> type[np.signedinteger]:
        """The narrowest integer that holds any sum of signs."""
        return np.int16 if len(self.X) < 2**15 else np.int32


class TwoValued(SolvedModel):
    """The functions that are `values[1]` on a set of the family, and `values[0]` off it."""

    family: type[Sets]
    width: int | None
    names: tuple[str, ...]

    def __init__(self, values: Any = (-1, 1)) -> None:
        pair = as_floats(values, "values", dims=(0, 1, 2))
        if pair.shape != (2,):
            raise ValueError(f"values must be a pair (outside, inside), not {values!r:.60}")
        self.values = float(pair[0]), float(pair[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(values=({self.values[0]:g}, {self.values[1]:g}))"

    def inside(self, X: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Whether each of the n points is in each of the M sets."""
        raise NotImplementedError

    def spread(self, X: np.ndarray) -> np.ndarray:
        """The parameters of some sets that differ on X."""
        raise NotImplementedError

    def reported(self, parameters: np.ndarray) -> np.ndarray:
        """The parameters as a fit shows them, under `names`."""
        return parameters

    def sets(self, X: np.ndarray) -> Sets:
        return self.family(with_width(X, self.width, self))

    def solver(self, X: np.ndarray, loss: Loss) -> "SetSolver":
        return SetSolver(self, X, loss)

    def sign_solver(self, X: np.ndarray, offset: float, absolute: bool) -> SignSolver:
        values = np.array(self.values)[:, None]
        if CountedSigns.suits(values, offset, absolute):
            return CountedSigns(self, self.sets(X), values, offset, absolute)
        return super().sign_solver(X, offset, absolute)

    def members(self, X: np.ndarray) -> np.ndarray:
        X = with_width(X, self.width, self)
        return self._predict(X.shape[1], self.spread(X), X)

    def settings(self) -> tuple[Any, ...]:
        return self.values

    def rescaled(self, scale: float = 1.0, shift: float = 0.0) -> Model:
        scale, shift = as_number(scale, "scale"), as_number(shift, "shift")
        other = copy.copy(self)
        TwoValued.__init__(other, [scale * value + shift for value in self.values])
        return other

    def losses(self, y: Any, loss: Any = "squared") -> Model:
        return TwoValuedLosses(self, y, loss)

    def _predict(self, width: int, parameters: np.ndarray, X: Any) -> np.ndarray:
        return np.where(self.inside(new_covariates(X, width), parameters), *self.values[::-1])


class SetSolver(Solver):
    """Best fits of a two-valued class, under any loss and weights."""

    model: TwoValued
    batch = 8

    def __init__(self, model: TwoValued, X: np.ndarray, loss: Loss) -> None:
        super().__init__(model, X, loss)
        self.sets = model.sets(X)
        self._pointwise_cost = 4.0 if loss.kind is not None else 30.0
        self.cost = self.sets.cost + self._pointwise_cost * len(X)

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> Fit:
        costs = _Costs(self.model, self.loss, targets, weights)
        least, parameters = self.sets.cheapest(costs.costs)
        predict = partial(self.model._predict, self.sets.X.shape[1], parameters)
        return Fit(
            costs.loss(least), self.model.reported(parameters), self.model.names, predict, "exact"
        )

    def sample_minima(self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Fit:
        costs = _Costs(self.model, self.loss, targets, weights)
        if self._pools(len(rows)):
            least = self.sets.cheapest(summed_at(rows, costs.costs, len(self.X)))[0]
        else:
            least = self.sets.sample_cheapest(rows, costs.costs)
        return Fit(costs.loss(least), search="exact")

    def sample_pairs(self, rows: np.ndarray, signs: np.ndarray, absolute: bool) -> Fit | None:
        (outside, inside), offset, n = self.model.values, self.loss.parameter, len(rows)
        if self._pools(n) or (offset and outside != -inside):
            return None
        sums = (inside - outside) / n * np.array(self.sets.sample_extremes(rows, signs))
        if absolute:
            return Fit(-np.abs(outside * signs.mean(axis=0) + sums).max(axis=0), search="exact")
        penalty = offset * inside**2 if offset else 0.0
        return Fit(penalty - np.abs(sums[1] - sums[0]) / 2, search="exact")

    def sample_cost(self, n: int) -> float:
        searching = self.sets.cost + 5 * n if self._pools(n) else self.sets.sample_cost(n)
        return searching + self._pointwise_cost * n

    def shared_cost(self, count: int) -> float:
        return 2e5 + self.sets.shared_cost(count) + count * self._pointwise_cost * len(self.X)

    def _pools(self, n: int) -> bool:
        """Whether to solve samples on all of X, prepared once, with no cost at the other rows."""
        return len(self.X) <= 3 * n and self.sets.within_limit


class _Costs:
    """What each point adds to the loss by joining the set."""

    def __init__(
        self, model: TwoValued, loss: Loss, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        self.model, self.ceiling = model, np.inf
        if loss.kind is not None:
            self.costs, form = np.empty(targets.shape), (loss.kind, loss.parameter, model.values)
            self.sums = point_costs(form, targets, columns(weights), self.costs)
            if np.isfinite(self.sums).all():
                return
        both = np.array(
            [weighted(columns(weights), loss(value, targets)) for value in model.values]
        )
        finite = np.isfinite(both)
        if not finite.all():
            if np.isneginf(both).any():
                raise unbounded(model, "the loss is infinite at one of its values")
            # A value with no finite loss gets a price that no saving elsewhere makes up for.
            self.ceiling = 2 * np.abs(both).sum(axis=(0, 1), where=finite) + np.finfo(float).tiny
            both = np.where(finite, both, 2 * self.ceiling)
        self.costs = both[1] - both[0]
        terms = both.min(axis=0), np.minimum(self.costs, 0), np.abs(self.costs)
        self.sums = np.sum(terms, axis=1)

    def loss(self, least: np.ndarray) -> np.ndarray:
        floor, ideal, size = self.sums
        # The two sums are taken in different orders, and a perfect fit must come out as one.
        rounding = np.finfo(float).eps * np.sqrt(len(self.costs)) * size
        losses = floor + np.where(least - ideal > rounding, least - ideal, 0.0)
        if (losses > self.ceiling).any():
            raise ValueError(
                f"no function of {self.model!r} has a finite loss on a target; choose values "
                "where the loss is defined"
            )
        return losses


class CountedSigns(SignSolver):
    """The suprema of f_i = middle ± jumps_i/2, where all the jumps have one size.

    With s = σ·sign(jumps), Σσf = middle·Σσ + |jump|·(Σ over the set of s − Σs/2).
    """

    batch = SIGN_LANES

    def __init__(
        self, model: Model, sets: Sets, values: np.ndarray, offset: float, absolute: bool
    ) -> None:
        self.model, self.sets, self.absolute = model, sets, absolute
        jumps, self.middle = values[1] - values[0], float(values[0, 0] + values[1, 0]) / 2
        self.n, self.jump = len(sets.X), abs(float(jumps[0]))
        self.penalty = offset * (self.jump / 2) ** 2 if offset else 0.0
        falling = np.zeros(-(-self.n // 64) * 64, bool)
        falling[: self.n] = jumps < 0
        self.flips = np.packbits(falling, bitorder="little").view(np.uint64)
        self.cost = 20 + sets.sign_share * sets.cost + 0.1 * self.n

    @staticmethod
    def suits(values: np.ndarray, offset: float, absolute: bool) -> bool:
        """Whether the (2, n or 1) values outside and inside a set leave only signs to count."""
        if values.shape[1] > 1 and (
            not np.isfinite(values).all() or np.ptp(np.abs(values[1] - values[0])) > 0
        ):
            return False
        sums = values[0] + values[1]
        return not (offset > 0 and sums.any()) and not (absolute and np.ptp(sums) > 0)

    def pairs(self, packed: np.ndarray) -> Fit:
        # Unpacked signs are read in a scattered order, so few enough are made to stay in the cache.
        step = SIGN_LANES * max(1, 2**13 // self.n)
        return join_fits(
            [self._pairs(packed[at : at + step]) for at in range(0, len(packed), step)]
        )

    def _pairs(self, packed: np.ndarray) -> Fit:
        draws, flipped = len(packed), packed ^ self.flips
        steps, totals = sign_steps(flipped, self.n), sign_totals(flipped, self.n)
        low, high = (sums[:draws] for sums in self.sets.extremes(steps, totals))
        if not self.absolute:
            ranges = np.subtract(high, low, dtype=float)
            return Fit(self.penalty - self.jump / (2 * self.n) * ranges, search="exact")
        low, high = low.astype(float), high.astype(float)
        empty = (self.middle * sign_totals(packed, self.n) - self.jump / 2 * totals)[:draws]
        suprema = np.maximum(empty + self.jump * high, -empty - self.jump * low)
        return Fit(-suprema / self.n, search="exact")

    def enumeration(self) -> Enumeration:
        closed = None if self.absolute else self.sets.closed_form(self.jump / self.n, self.penalty)
        return closed or SignEnumeration(self, self.model.row_groups(self.sets.X))


class TwoValuedLosses(LossClass):
    """The loss class of a two-valued model, which is two-valued on each row."""

    model: TwoValued

    def sign_solver(self, X: np.ndarray, offset: float, absolute: bool) -> SignSolver:
        check_lengths(X=X, y=self.y)
        values = np.array([self.loss(value, self.y) for value in self.model.values])
        if CountedSigns.suits(values, offset, absolute):
            return CountedSigns(self, self.model.sets(X), values, offset, absolute)
        return super().sign_solver(X, offset, absolute)
