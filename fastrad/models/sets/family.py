"""What a family of sets must do to make a two-valued class."""

import numpy as np

from fastrad.models.solver import Enumeration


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
