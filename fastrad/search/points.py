"""Evenly spread points of the unit cube.

They are Sobol's sequence with a fixed digital shift. SciPy has one, but importing `scipy.stats`
takes longer than most searches do.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

_BITS = 30


def _primitive_polynomials() -> Iterator[int]:
    """The primitive polynomials over GF(2) in order, each as the bits of its coefficients."""
    for polynomial in itertools.count(3, 2):
        degree, power, order = polynomial.bit_length() - 1, 1, 0
        while order == 0 or power != 1:
            power, order = power << 1, order + 1
            power ^= polynomial * (power >> degree)
        if order == 2**degree - 1:
            yield polynomial


@functools.cache
def _directions(dimension: int) -> np.ndarray:
    """Sobol's direction numbers and, in the last column, the shift: (dimension, _BITS + 1)."""
    generator, table = np.random.default_rng(0), [[1] * _BITS]
    for polynomial in itertools.islice(_primitive_polynomials(), max(dimension - 1, 0)):
        degree = polynomial.bit_length() - 1
        odd = [2 * int(generator.integers(1 << bit)) + 1 for bit in range(degree)]
        while len(odd) < _BITS:
            following = odd[-degree]
            for lag in range(1, degree + 1):
                following ^= (polynomial >> (degree - lag) & 1) * odd[-lag] << lag
            odd.append(following)
        table.append(odd)
    directions = np.array(table[:dimension], np.int64).reshape(dimension, _BITS)
    shift = generator.integers(1 << _BITS, size=dimension)
    return np.column_stack([directions << np.arange(_BITS)[::-1], shift])


@functools.lru_cache(maxsize=32)
def _digits(dimension: int, bits: int) -> np.ndarray:
    directions = _directions(dimension)
    digits = directions[:, -1:]
    for bit in range(bits):
        digits = np.hstack([digits, digits ^ directions[:, bit : bit + 1]])
    return digits


def sobol(dimension: int, count: int) -> np.ndarray:
    """The first `count` points, as (dimension, count), strictly inside the cube."""
    return (_digits(dimension, (count - 1).bit_length())[:, :count] + 0.5) / 2**_BITS


def spread(dimension: int, count: int) -> np.ndarray:
    """The centre, some corners, and then Sobol points, a few of them moved out onto the faces.

    More points extend fewer. Optima often lie on a bound, which Sobol points alone never reach.
    """
    corners = np.arange(2 ** min(dimension, 4)) >> (np.arange(dimension) % 4)[:, None] & 1
    margin = 0.05 * (dimension > 1)
    stretched = np.clip(sobol(dimension, count) * (1 + 2 * margin) - margin, 0, 1)
    return np.hstack([np.full((dimension, 1), 0.5), corners, stretched])[:, :count]
