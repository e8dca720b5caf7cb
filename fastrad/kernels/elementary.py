"""exp and log without branches or calls, so that a loop over them vectorises on any CPU.

NumPy has vector forms of the float64 functions only on AVX-512, and Numba has none.

With x = k·log 2 + r and |r| ≤ log(2)/2, exp x = 2^k·exp r. With x = 2^k·m and m within a factor
√2 of one, log x = k·log 2 + 2·atanh((m − 1)/(m + 1)). Each series is cut where its next term is
under 2^-55 of the sum, so both are right to a few units in the last place.
"""

import numpy as np

from fastrad.kernels.compile import kernel

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k times the first is exact
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the biased exponent of 2^k in the low bits
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of √½
_ONE = 0x3FF0000000000000


@kernel(fastmath={"contract"})
def exp_in_place(values: np.ndarray, less: float) -> None:
    """Replace each x of a 1-D array by exp(x) − less: `less=1.0` is an accurate expm1.

    exp(x) is 0 below about −708, and stays at exp(709) above 709. x may be infinite, not NaN.
    """
    for i in range(len(values)):
        x = values[i]
        x = x if x > -709.0 else -709.0
        x = x if x < 709.0 else 709.0
        rounded = x * 1.4426950408889634 + _ROUNDER
        k = rounded - _ROUNDER
        r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
        r2 = r * r
        r4 = r2 * r2
        low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
        middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
        high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
        power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
        values[i] = power * (r + r2 * (low + r4 * (middle + r4 * high))) + (power - less)


@kernel(inline="always")
def _log(total: float, excess: float) -> float:
    """log(total), given also total − 1, which keeps more digits near one."""
    bits = np.float64(total).view(np.int64) + (_ONE - _ROOT_HALF)
    biased = np.int64((bits >> 52) & 0x7FF | 0x4330000000000000).view(np.float64)
    k = biased - (2.0**52 + 1023)
    m = np.int64((bits & 0xFFFFFFFFFFFFF) + _ROOT_HALF).view(np.float64)
    f = excess if k == 0.0 else m - 1.0
    s = f / (2.0 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    series = low + z4 * (middle + z4 * (2 / 19 + z * (2 / 21)))
    return k * 0.6931471805599453 + s * (2.0 + z * series)


@kernel(fastmath={"contract"})
def log_ratio_in_place(values: np.ndarray, offsets: np.ndarray, divisors: np.ndarray) -> None:
    """Replace each x by log(1 + offset + x)/divisor, accurately near both log 1 and log 0.

    The arrays are 1-D and of one length. 1 + offset + x is non-negative, and log 0 is about −709.
    """
    for i in range(len(values)):
        values[i] = _log(values[i] + (1.0 + offsets[i]), values[i] + offsets[i]) / divisors[i]


@kernel(fastmath={"contract"})
def logarithms(values: np.ndarray, otherwise: float) -> np.ndarray:
    """The logarithms of finite 1-D values, and `otherwise` for those that are not positive."""
    logs = np.empty(len(values))
    for i in range(len(values)):
        subnormal = values[i] < 2.0**-1022
        x = values[i] * (2.0**64 if subnormal else 1.0)
        log = _log(x, x - 1.0) - (64 * 0.6931471805599453 if subnormal else 0.0)
        logs[i] = log if x > 0 else otherwise
    return logs
