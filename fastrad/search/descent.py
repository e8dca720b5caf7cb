"""Local searches that use derivatives, all advanced by the same calls of the model."""

import functools
from collections.abc import Callable

import numpy as np

from fastrad.kernels import descent
from fastrad.kernels.descent import CLOSING, CONVERGED, Memory, Path
from fastrad.kernels.steps import Local, kinked_steps, smooth_steps
from fastrad.runtime.cuts import slices
from fastrad.search.objective import BLOCK, Found, Objective, Race, is_curved, is_kinked
from fastrad.search.survey import SMOOTH, Plan

Known = Callable[[np.ndarray], np.ndarray]

_WORKING_SET = 1 << 22


def stencils(points: np.ndarray, which: np.ndarray, width: float) -> np.ndarray:
    """Each of `points[which]`, followed by its d finite-difference neighbours, as rows."""
    asked = np.empty((points.shape[1], len(which) * (points.shape[1] + 1)))  # as a space takes them
    descent.fill_stencils(points, which, width, asked)
    return asked.T


def descend(
    race: Race,
    plan: Plan,
    starts: np.ndarray,
    owner: np.ndarray,
    known: Known | None = None,
    tied: np.ndarray | None = None,
) -> Found:
    """Polish the (S, d) starts, whose owners are sorted, for as long as each could still win.

    `known` may give the predictions at the stencils of the starts with the given numbers. `tied`
    flags those that are minima only within a face of the cube.
    """
    edges = np.flatnonzero(np.diff(owner, prepend=-1, append=-1))
    each = (
        len(owner) // (len(edges) - 1) * (race.objective.n + plan.dimension) * (plan.dimension + 3)
    )
    tied, parts = np.zeros(len(owner), bool) if tied is None else tied, []
    for targets in slices(len(edges) - 1, each, _WORKING_SET):
        numbers = np.arange(edges[targets.start], edges[targets.stop])
        first = None if known is None else lambda part, numbers=numbers: known(numbers[part])
        parts.append(
            _in_lockstep(race, plan, starts[numbers], owner[numbers], first, tied[numbers])
        )
    return functools.reduce(Found.joined, parts)


def _in_lockstep(
    race: Race,
    plan: Plan,
    starts: np.ndarray,
    owner: np.ndarray,
    known: Known | None,
    tied: np.ndarray,
) -> Found:
    objective, spreads, records = race
    (S, d), n = starts.shape, objective.n
    scalars = np.zeros(S, descent.SCALARS)
    scalars["owner"], scalars["spread"], scalars["radius"] = owner, spreads[owner], plan.radius
    scalars["tied"] = tied
    path = Path(scalars, starts.copy(), np.zeros((S, d)), starts.copy())
    slopes, bends = np.zeros((2, S, n))
    memory = Memory(starts.copy(), slopes, bends, np.zeros((S, d, n)), np.zeros((S, d, d)))
    active, count = np.arange(S), S
    for _ in range(plan.iterations):
        for part in slices(count, (d + 1) * n, BLOCK):
            told = known(active[part]) if known else None
            _iterate(objective, plan, path, memory, active[part], told)
        count, known = descent.drop_hopeless(path, records, plan.optimism, active), None
        if not count:
            break
    loss, status = scalars["loss"].copy(), scalars["status"].copy()
    leading = np.flatnonzero(
        ((status == CLOSING) | (status == CONVERGED)) & (loss <= records[owner])
    )
    closing = leading[status[leading] == CLOSING]
    closed = objective.at(path.trial[closing], owner[closing])
    better = closing[closed < loss[closing]]
    path.best[better], loss[closing] = path.trial[better], np.fmin(closed, loss[closing])
    if is_curved(objective.loss) and d <= 4:
        descent.flag_vague(memory, leading, status, np.empty((d, d)))
    return Found(owner, path.best, loss, status)


def _iterate(
    objective: Objective,
    plan: Plan,
    path: Path,
    memory: Memory,
    active: np.ndarray,
    told: np.ndarray | None,
) -> None:
    """Tell the searches the predictions they asked for, and have each choose its next point."""
    owner, kinked = path.scalars["owner"][active], is_kinked(objective.loss)
    S, d = len(active), plan.dimension
    if told is None:
        told = objective.predictions(stencils(path.trial, active, plan.width), owner.repeat(d + 1))
        told = told.reshape(S, d + 1, -1)
    centres, local = told[:, 0].copy(), Local.empty(S, d)
    losses = objective.score(centres, owner)
    slopes, bends = objective.derivatives(centres, owner)
    descent.reckon(
        path, active, losses, centres, slopes, bends, kinked, plan.rounding, plan.tolerance, local
    )
    descent.linearise(memory, active, told, plan.width, slopes, bends, kinked, local)
    if kinked:
        residuals = centres - objective.targets[owner]
        kinked_steps(local, memory.jacobian[active], residuals, bends, slopes)
        memory.slopes[active] = slopes
    else:
        smooth_steps(local, np.empty((d, d)), np.empty(d), np.empty((2, d), np.int64))
    smooth = plan.terrain == SMOOTH and objective.loss.kind is not None
    descent.advance(path, active, losses, local, 1.5 if smooth else 0.2)
