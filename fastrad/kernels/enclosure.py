"""The least loss that predictions within a given distance of known ones can have.

Every built-in loss is convex in the prediction. Over an interval it is therefore least at the point
nearest to its minimiser and, as matters under a negative weight, greatest at an end.
"""

import numpy as np

from fastrad.kernels.compile import kernel
from fastrad.kernels.pointwise import CORRELATION, KL, SIGN, pointwise_loss


@kernel
def enclose(
    kind: int,
    parameter: float,
    predictions: np.ndarray,
    reach: float,
    cell: np.ndarray,
    owner: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """(2, pairs): the loss of `predictions[cell]` for target `owner`, and a lower bound on it
    when each prediction may move by `reach`. Targets and weights are (T, n)."""
    found = np.empty((2, len(cell)))
    for pair in range(len(cell)):
        t, loss, floor = owner[pair], 0.0, 0.0
        for i in range(targets.shape[1]):
            y, v, weight = predictions[cell[pair], i], targets[t, i], weights[t, i]
            if weight == 0:
                continue
            loss += weight * pointwise_loss(kind, parameter, y, v)
            low, high = y - reach, y + reach
            if kind == KL:
                if high < 0 or low > 1:  # no probability, so the cell is outside the model
                    floor = np.inf
                    break
                low, high = max(low, 0.0), min(high, 1.0)
            if weight < 0:
                ends = pointwise_loss(kind, parameter, low, v)
                floor += weight * max(ends, pointwise_loss(kind, parameter, high, v))
                continue
            nearest = v
            if kind == SIGN and parameter > 0:
                nearest = v / (2 * parameter)
            elif kind == SIGN or kind == CORRELATION:  # noqa: SIM109
                nearest = high if v > 0 else low
            floor += weight * pointwise_loss(kind, parameter, min(max(nearest, low), high), v)
        found[0, pair], found[1, pair] = loss, floor
    return found
