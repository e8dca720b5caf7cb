"""The loops around a float32 product that rules out most columns of a squared-loss fit.

`models/tables/shortlist.py` gives the identity, and the bound on its error.
"""

import numpy as np

from fastrad.kernels.compile import kernel
from fastrad.kernels.vector import below, filled, load, load_row, smallest, store, trailing_zeros

LANES = 16


@kernel(fastmath={"contract"})
def narrow(
    block: np.ndarray, rows: np.ndarray, factors: np.ndarray, out: np.ndarray, sums: np.ndarray
) -> None:
    """Write factor·d as float32, where d = (entry − reference)·scale, and add up its columns.

    `rows` is (n, 3): reference, scale and weight. `sums` is (3, ·), for Σ weight·d², Σ |weight|·d²
    and Σ (factor·d)². Both outputs are a multiple of LANES wide, and repeat the last column.
    """
    width = out.shape[1]
    for top in range(0, len(block), 8):
        for k in range(0, width, 8):
            signed, total = load(sums, k, 8), load(sums, width + k, 8)
            squares = load(sums, 2 * width + k, 8)
            for i in range(top, min(top + 8, len(block))):
                d = (load_row(block, i, k, 8) - rows[i, 0]) * rows[i, 1]
                store(out, i * width + k, factors[i] * d)
                d *= d
                signed, total = signed + rows[i, 2] * d, total + abs(rows[i, 2]) * d
                squares += factors[i] * factors[i] * d
            store(sums, k, signed)
            store(sums, width + k, total)
            store(sums, 2 * width + k, squares)


@kernel
def list_pairs(
    floors: np.ndarray,
    size: int,
    errors: np.ndarray,
    targets: np.ndarray,
    ceilings: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Lower each target's ceiling, and list the pairs whose floor is not above it.

    `floors` is float32 (·, K), of which `size` columns count. `targets` is (2, M): the lengths
    of the pulls, and slacks. A score is above its floor by at most twice errors[0] + length·
    errors[1], given for the worst column and then for each. `listed` gets rows (target, column,
    floor), and the result is their number, or −1 if they overflow.
    """
    width, count = floors.shape[1], 0
    for j in range(len(ceilings)):
        least = filled(np.float32(np.inf), LANES)
        for k in range(0, width, LANES):
            least = np.minimum(least, load(floors, j * width + k, LANES))
        lowest = smallest(least)
        bound = lowest + 2 * (errors[0, 0] + targets[0, j] * errors[1, 0]) + targets[1, j]
        bound = min(bound, ceilings[j])
        above = np.float32(bound + abs(bound) * 2.0**-22 + 1e-37)
        for first in range(0, width if lowest < above else 0, LANES):
            low = below(load(floors, j * width + first, LANES), above)
            while low:
                k, low = first + trailing_zeros(low), low & (low - 1)
                if k >= size:
                    break
                if count == len(listed):
                    return -1
                listed[count, 0], listed[count, 1], listed[count, 2] = j, k, floors[j, k]
                error = errors[0, 1 + k] + targets[0, j] * errors[1, 1 + k]
                ceilings[j] = min(ceilings[j], floors[j, k] + 2 * error + targets[1, j])
                count += 1
    return count
