"""Structure in a table that saves work: equal rows, equal columns and a common unit.

Rows and columns are compared by 64-bit keys, so two that differ are merged with a probability of
about 2⁻⁶³.
"""

from typing import NamedTuple

import numpy as np

from fastrad.models.tables.entries import BLOCK, Entries, Sparse
from fastrad.runtime.cuts import spans

MOST_BITS = 60
"""Past 2⁶⁰ cases an enumeration is hopeless, and its size is not worked out."""


def _mixed(bits: np.ndarray) -> np.ndarray:
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(multiplier)
    return bits


def entry_keys(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A key for each value at its place. Zero has the key 0, and −value has minus its key."""
    salts = _mixed(places.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
    bits = np.abs(values).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= salts
    return _mixed(bits).view(np.int64) * np.sign(values).astype(np.int8)


def distinct_columns(values: np.ndarray) -> np.ndarray:
    """The number of one column from each set of equal ones."""
    places = np.arange(len(values))[:, None]
    parts = spans(values.shape[1], BLOCK // (len(values) + 1))
    keys = np.concatenate([entry_keys(values[:, part], places).sum(axis=0) for part in parts])
    return np.sort(np.unique(keys, return_index=True)[1])


class RowGroups(NamedTuple):
    """One row from each group of nonzero rows that are equal up to sign, and its size."""

    rows: np.ndarray
    sizes: np.ndarray

    @property
    def bits(self) -> float:
        """The base-2 logarithm of the number of cases that the groups' sums of signs make."""
        return float(np.log2(self.sizes + 1).sum())


def _grouped(keys: np.ndarray) -> RowGroups:
    distinct, rows, sizes = np.unique(np.abs(keys), return_index=True, return_counts=True)
    order = np.argsort(rows)
    order = order[distinct[order] != 0]
    return RowGroups(rows[order], sizes[order])


def _block_keys(entries: Entries, reference: int | None, rows: slice, columns: slice) -> np.ndarray:
    block = entries.floats(rows, columns)
    if reference is not None:
        block = entries.centred(block, entries.floats(rows, slice(reference, reference + 1)))
    return entry_keys(block, np.arange(*columns.indices(entries.shape[1]))).sum(axis=1)


def _sparse_keys(entries: Sparse, reference: int | None) -> np.ndarray:
    matrix, (n, size) = entries.matrix, entries.shape
    keys = np.zeros(n, np.int64)
    if reference is None:
        keys += entry_keys(entries.background, np.array([size]))
    for part in spans(matrix.nnz, BLOCK):
        rows = matrix.indices[part]
        columns = np.searchsorted(matrix.indptr, np.arange(part.start, part.stop), side="right") - 1
        np.add.at(keys, rows, entry_keys(matrix.data[part] - entries.background[rows], columns))
    return keys


def row_groups(entries: Entries, reference: int | None) -> RowGroups | None:
    """The groups of the table less its reference column, or `None` if they are hopelessly many."""
    n, size = entries.shape
    # Rows that differ in some columns differ, so a thin sample of the table usually settles it.
    for side in (64, 256, 1024):
        rows, columns = slice(0, n, max(1, n // (2 * side))), slice(0, size, max(1, size // side))
        groups = _grouped(_block_keys(entries, reference, rows, columns))
        if groups.bits > MOST_BITS:
            return None
        if len(groups.rows) == n or rows.step == columns.step == 1:
            return groups
    if isinstance(entries, Sparse) and size > 64:
        keys = _sparse_keys(entries, reference)
    else:
        keys = np.zeros(n, np.int64)
        for rows, columns in entries.tiles():
            keys[rows] += _block_keys(entries, reference, rows, columns)
    groups = _grouped(keys)
    return groups if groups.bits <= MOST_BITS else None


def common_unit(values: np.ndarray) -> float | None:
    """A unit of which every value is exactly a multiple below 2³⁰, if one is easy to see."""
    magnitudes = np.abs(values[values != 0])
    if magnitudes.size == 0:
        return 1.0
    least, most = float(magnitudes.min()), float(magnitudes.max())
    for unit in (least, 1.0):
        if most < unit * 2**30 and all(
            np.array_equal(np.rint(part / unit) * unit, part)
            for part in (magnitudes[:8], magnitudes)
        ):
            return unit
    return None
