"""Features Φ of a Gram matrix K, with ΦΦᵀ = K."""

from typing import NamedTuple

import numpy as np

from fastrad.runtime.blas import few_blas_threads
from fastrad.runtime.cuts import slices

ROUNDING = 1e-6
"""Asymmetry or a negative eigenvalue, relative to the largest, that float32 arithmetic explains."""


def eigenfeatures(grams: np.ndarray) -> np.ndarray:
    """Features with orthogonal columns, for one Gram matrix or a stack."""
    values, vectors = np.linalg.eigh(grams)
    largest = np.abs(values).max(axis=-1, keepdims=True)
    if (values < -ROUNDING * largest).any():
        raise ValueError(
            "kernel gave an indefinite Gram matrix, with the eigenvalue "
            f"{values.min():.3g}; a kernel must be positive semidefinite"
        )
    noise = np.maximum(-values[..., :1], grams.shape[-1] * np.finfo(float).eps * largest)
    return vectors * np.sqrt(np.where(values > noise, values, 0.0))[..., None, :]


class Features(NamedTuple):
    """Φ, and for a Cholesky factor the rows on which it is lower triangular."""

    values: np.ndarray
    pivots: np.ndarray | None

    @classmethod
    def of(cls, gram: np.ndarray) -> "Features":
        """Cholesky's factor stops at the rank, which for a smooth kernel is far below n."""
        from scipy.linalg.lapack import dpotrf, dpstrf

        with few_blas_threads(len(gram) ** 3 / 3):
            # Far from singular there is no need to pivot, and the zeros then stay together.
            factor, failed = dpotrf(gram.T)
            if not failed and np.diagonal(factor).min() ** 2 > 1e-6 * np.diagonal(gram).max():
                return cls(factor.T, np.arange(len(gram)))
            factor, order, rank, _ = dpstrf(gram.T, lower=1)
            order, rest = order - 1, order[rank:] - 1
            values = np.zeros((len(gram), max(rank, 1)))
            values[order, :rank] = np.tril(factor[:, :rank])
            # What is left is zero for a semidefinite matrix. Otherwise the eigenvalues judge.
            slack = 1e-11 * np.diagonal(gram).max()
            for part in slices(len(rest), len(gram), 2e5):
                if np.abs(gram[rest[part]] - values[rest[part]] @ values.T).max() > slack:
                    return cls(eigenfeatures(gram), None)
            return cls(values, order[:rank] if rank else None)

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """The (M, n) α with Kα = Φw, for (M, r) weights."""
        from scipy.linalg import solve_triangular

        if self.pivots is None:
            squares = (self.values**2).sum(axis=0)
            return (weights / np.where(squares > 0, squares, np.inf)) @ self.values.T
        coefficients = np.zeros((len(weights), len(self.values)))
        triangle = self.values[self.pivots]
        coefficients[:, self.pivots] = solve_triangular(triangle, weights.T, "T", lower=True).T
        return coefficients


def nudged_triangle(gram: np.ndarray) -> np.ndarray | None:
    """For a large matrix of high rank, the factor of one whose diagonal is larger by a hair.

    That spares the pivoting, which is several times slower. A sum σᵀKσ is about the trace, and
    moves by 1e-13 of that.
    """
    from scipy.linalg.lapack import dpotrf, dpstrf

    if len(gram) < 600:
        return None
    with few_blas_threads(len(gram) ** 3 / 3):
        some = gram[::4, ::4]
        if dpstrf(some, tol=1e-10 * np.diagonal(gram).max())[2] < len(some):
            return None
        nudged = gram.copy()
        np.fill_diagonal(nudged, np.diagonal(gram) * (1 + 1e-13))
        factor, failed = dpotrf(nudged.T, overwrite_a=True)
    return None if failed else factor.T
