"""Zooming in on the sharpest bend of a model along segments of the cube.

A bend is a second difference of one row's predictions. A change next to a NaN counts as none.
"""

import numpy as np

from fastrad.kernels.compile import kernel

SHARES = np.linspace(0, 1, 9)
"""How far along a segment its points lie."""


@kernel
def zoom_in(values: np.ndarray, points: np.ndarray, sharpest: np.ndarray) -> bool:
    """Write each segment's sharpest bend, and move its (9, d) points to the quarter around that.

    `values` is (segments, 9, rows). The result is whether some row changed at every step.
    """
    sloped = False
    for s in range(len(points)):
        worst, sharpest[s] = 0, 0.0
        for i in range(values.shape[2]):
            before, steep = 0.0, True
            for k in range(len(SHARES) - 1):
                change = values[s, k + 1, i] - values[s, k, i]
                change = change if change == change else 0.0
                bend = abs(change - before)
                if k and (bend > sharpest[s] or (bend == sharpest[s] and k <= worst)):
                    worst, sharpest[s] = k - 1, bend
                before, steep = change, steep and change != 0
            sloped |= steep
        for j in range(points.shape[2]):
            start, stop = points[s, worst, j], points[s, worst + 2, j]
            for k in range(len(SHARES)):
                points[s, k, j] = start + SHARES[k] * (stop - start)
    return sloped
