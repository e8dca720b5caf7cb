"""Small pieces that the standard classes and the wrappers share."""

from typing import Any

import numpy as np

from fastrad.kernels.vector import weighted
from fastrad.losses import Loss
from fastrad.models.solver import Solver
from fastrad.runtime.work import Work
from fastrad.validation import as_covariates, columns


def weighted_sum(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ over axis 0 of weights·values, in which a row of weight zero counts for nothing."""
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
    with np.errstate(all="ignore"):
        sums = np.einsum("i...,i...->...", values, weights)
        return weighted(weights, values).sum(axis=0) if np.isnan(sums).any() else sums


def total_loss(loss: Loss, predictions: Any, targets: np.ndarray, weights: np.ndarray) -> Any:
    """Σ_i weights·loss(predictions, targets) for each of the M targets."""
    return weighted_sum(loss(predictions, targets), weights)


def with_width(X: np.ndarray, width: int | None, model: object) -> np.ndarray:
    """X as (n, m), refused unless m is `width`. `None` allows any."""
    X = columns(X)
    if width is not None and X.shape[1] != width:
        wanted = "1 column" if width == 1 else f"{width} columns"
        raise ValueError(f"{type(model).__name__} needs X with {wanted}, but X has {X.shape[1]}")
    return X


def new_covariates(X: Any, width: int) -> np.ndarray:
    """The argument of `Fit.predict`, as (n, width)."""
    X = columns(as_covariates(X))
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns, but the model was fitted on {width}")
    return X


def numbered(stem: str, count: int) -> tuple[str, ...]:
    """Names for a parameter at each point. Past 10,000 they would cost more than the fit."""
    return tuple(f"{stem}{k}" for k in range(count)) if count <= 10_000 else ()


def adopt_pace(wrapper: Work, inner: Work, extra_cost: float = 0.0) -> None:
    """Have a wrapper scheduled like the work that it wraps."""
    wrapper.cost = inner.cost + extra_cost
    wrapper.batch, wrapper.threaded = inner.batch, inner.threaded
    if isinstance(wrapper, Solver) and isinstance(inner, Solver):
        wrapper.merges_rows, wrapper.signed_factor = inner.merges_rows, inner.signed_factor


def unbounded(model: object, remedy: str) -> ValueError:
    return ValueError(f"the supremum over {model!r} is unbounded (infinite): {remedy}")
