"""What a search minimises: for each of T targets, a weighted loss as a function on the cube."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastrad.kernels import pointwise
from fastrad.kernels.descent import first_least
from fastrad.kernels.expansion import loss_derivatives, weighted_losses
from fastrad.losses import Loss
from fastrad.runtime.cuts import slices

BLOCK = 1 << 16
"""Predictions in one call of the model, so that its temporary arrays stay in cache."""


class Found(NamedTuple):
    """Where S searches ended. Status is one of those in `kernels.descent`."""

    owner: np.ndarray
    points: np.ndarray
    loss: np.ndarray
    status: np.ndarray

    def take(self, which: np.ndarray) -> "Found":
        return Found(*(field[which] for field in self))

    def joined(self, other: "Found") -> "Found":
        return Found(*map(np.concatenate, zip(self, other, strict=True)))

    def leaders(self, count: int = 1) -> "Found":
        """Each target's best searches, in order of target and then of loss, with NaN last."""
        if count == 1:  # no need to sort
            places = np.full(self.owner.max() + 1, -1)
            first_least(self.owner, self.loss, places)
            return self.take(places[places >= 0])
        order = np.lexsort((self.loss, self.owner))
        owner = self.owner[order]
        return self.take(order[np.arange(len(order)) - np.searchsorted(owner, owner) < count])


@dataclass(frozen=True)
class Objective:
    """`targets` and `weights` are (T, n). Point b of a batch is scored for target `owner[b]`."""

    from_cube: Callable[[np.ndarray], np.ndarray]
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From (p, B) parameters and their owners to (n, B) predictions."""
    loss: Loss
    targets: np.ndarray
    weights: np.ndarray

    @property
    def n(self) -> int:
        return self.targets.shape[1]

    def of(self, part: slice | np.ndarray) -> "Objective":
        """Some of the targets, to `score` with. `predict` still goes by the old numbering."""
        return replace(self, targets=self.targets[part], weights=self.weights[part])

    def predictions(self, points: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """The (B, n) predictions at (B, d) points."""
        return as_rows(self.predict(self.from_cube(points.T), owner))

    def at(self, points: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """The (B,) losses at (B, d) points."""
        return self.at_parameters(self.from_cube(points.T), owner)

    def at_parameters(self, theta: np.ndarray, owner: np.ndarray) -> np.ndarray:
        losses = np.empty(len(owner))
        for part in slices(len(owner), self.n, BLOCK):
            predictions = as_rows(self.predict(theta[:, part], owner[part]))
            losses[part] = self.score(predictions, owner[part])
        return losses

    def score(self, predictions: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """The losses of (B, n) predictions. They are NaN outside the model."""
        if self.loss.kind is not None:
            totals = np.empty(len(owner))
            weighted_losses(*self._arguments(predictions, owner), totals)
            return totals
        return self._weighted(predictions, owner).sum(axis=1)

    def derivatives(
        self, predictions: np.ndarray, owner: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `loss_derivatives`, by central differences for the user's own loss."""
        if self.loss.kind is not None:
            slopes, bends = np.empty((2, *predictions.shape))
            loss_derivatives(*self._arguments(predictions, owner), slopes, bends)
            return slopes, bends
        counted = self.weights[owner] != 0
        errors = np.where(counted, np.abs(predictions - self.targets[owner]), 0)
        width = 1e-4 * errors.mean(axis=1, keepdims=True) + 1e-10 * np.abs(predictions) + 1e-150
        width = (predictions + width) - predictions
        below, middle, above = (self._weighted(predictions + k * width, owner) for k in (-1, 0, 1))
        slopes, bends = (above - below) / (2 * width), (above - 2 * middle + below) / width**2
        return np.where(counted, slopes, 0.0), np.where(counted, bends, 0.0)

    def _arguments(self, predictions: np.ndarray, owner: np.ndarray) -> tuple:
        return self.loss.kind, self.loss.parameter, predictions, self.targets, self.weights, owner

    def _weighted(self, predictions: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """The user's loss, which sees only finite predictions on rows that count."""
        weights = self.weights[owner]
        terms = np.where(weights == 0, 0.0, np.nan)
        shown = np.isfinite(predictions) & (weights != 0)
        terms[shown] = weights[shown] * self.loss(predictions[shown], self.targets[owner][shown])
        return terms


class Race(NamedTuple):
    """What the local searches of T targets share."""

    objective: Objective
    spreads: np.ndarray
    """(T,) how much each target's loss varies over the cube."""
    records: np.ndarray
    """(T,) its least loss so far, which the searches keep up to date."""


def as_rows(predictions: np.ndarray) -> np.ndarray:
    """(n, B) predictions as the (B, n) array that kernels take."""
    rows = np.ascontiguousarray(predictions.T, np.float64)
    return rows if rows.flags.writeable else rows.copy()


def is_curved(loss: Loss) -> bool:
    """Whether the loss is known to be smooth, and convex with no straight part."""
    curved = (pointwise.SQUARED, pointwise.SIGN)
    return loss.kind == pointwise.KL or (loss.kind in curved and loss.parameter > 0)


def is_kinked(loss: Loss) -> bool:
    return loss.kind in (pointwise.ABSOLUTE, pointwise.PINBALL)
