"""What the runtime needs to know of a piece of work: its cost, and what identifies it."""

import math
from typing import NamedTuple

import numpy as np

CHUNK_COST = 4e6
_MANY_CHUNKS = 16


class Work:
    """Work that is done for a range of items, such as targets. It must pickle.

    Its attributes depend on the problem alone, never on a clock or the number of workers.
    """

    cost: float = 1e5
    """An operation count for one item, scaled to about a nanosecond of one core each."""

    batch: int = 1
    """The fewest items that are worth a call. Keep such a call under half a second, or have it
    call `check_cancelled`."""

    grain: int = 256
    """A power of two of items that are made together, so that a cut among them wastes work."""

    threaded: bool = True
    """Whether calls may, and usefully can, run on several threads at once."""


def chunk_size(work: Work, size: int) -> int:
    """How many of `size` items make a chunk: a few milliseconds' worth, and about the `batch`.

    Many chunks hold a power of two of items each. A few would then leave threads idle at the end,
    so there it is their number that is a power of two.
    """
    chunk = 1 << (max(work.batch, math.ceil(CHUNK_COST / work.cost), 1) - 1).bit_length()
    if size >= _MANY_CHUNKS * chunk or not work.threaded:
        return chunk
    count = 1 << max(0, round(math.log2(size / chunk)))
    if count == 1 and size >= 2 * work.batch and size * work.cost >= CHUNK_COST:
        count = 2
    grain = min(chunk, work.grain)
    return -(-size // (count * grain)) * grain


class Probe(NamedTuple):
    """Computed values that identify a problem to a checkpoint. They are compared up to rounding."""

    values: np.ndarray
