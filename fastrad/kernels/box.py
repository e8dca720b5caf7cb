"""The map from the unit cube onto a box of parameters."""

import math

import numpy as np

from fastrad.kernels.compile import kernel


@kernel
def into_box(u: np.ndarray, axes: np.ndarray, theta: np.ndarray) -> None:
    """Fill (p, B) `theta` from the (d, B) points `u` of the cube.

    A row of `axes` holds a parameter's bounds, the origin and extent of the scale that is searched,
    and whether that is logarithmic. Equal bounds fix the parameter. Rounding must neither leave
    the box nor fall short of its edges.
    """
    free = 0
    for j in range(len(theta)):
        low, high, origin, extent = axes[j, 0], axes[j, 1], axes[j, 2], axes[j, 3]
        if low == high:
            for b in range(theta.shape[1]):
                theta[j, b] = low
            continue
        for b in range(theta.shape[1]):
            theta[j, b] = origin + u[free, b] * extent
        if axes[j, 4]:
            last, power = np.nan, 0.0
            for b in range(theta.shape[1]):
                if theta[j, b] != last:  # a stencil repeats each value
                    last, power = theta[j, b], math.exp(theta[j, b])
                theta[j, b] = power
        for b in range(theta.shape[1]):
            value, place = theta[j, b], u[free, b]
            value = low if (value < low) | (place == 0) else value
            theta[j, b] = high if (value > high) | (place == 1) else value
        free += 1
