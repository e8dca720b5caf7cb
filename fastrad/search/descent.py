"""Local searches that use derivatives, all advanced by the same calls of the model."""

import functools
from collections.abc import Callable

import numpy as np

from fastrad.kernels import descent
from fastrad.kernels.descent import CLOSING, CONVERGED, DROPPED, RUNNING, VAGUE, Memory, Path
from fastrad.kernels.steps import Local, kinked_steps, smooth_steps
from fastrad.runtime.cuts import slices
from fastrad.search.objective import BLOCK, Found, Objective, Race, is_curved, is_kinked
from fastrad.search.points import stencils
from fastrad.search.survey import SMOOTH, Plan

Known = Callable[[np.ndarray], np.ndarray]

_WORKING_SET = 1 << 22


def descend(
    race: Race,
    plan: Plan,
    starts: np.ndarray,
    owner: np.ndarray,
    known: Known | None = None,
    tied: np.ndarray | None = None,
) -> Found:
    """Polish the (S, d) starts, whose owners are sorted, for as long as each could still win.

    `known` may give the predictions at the stencils of the starts with the given numbers. A search
    flagged as `tied` is dropped sooner, and at once if it leaves the faces while another is better.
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
    path = Path(scalars, starts.copy(), np.zeros((S, d)), starts.copy())
    memory = Memory(starts.copy(), np.zeros((S, n)), np.zeros((S, d, n)), np.zeros((S, d, d)))
    active, bends = np.arange(S), np.empty((S, n))
    for _ in range(plan.iterations):
        for part in slices(len(active), (d + 1) * n, BLOCK):
            told = known(active[part]) if known else None
            bends[active[part]] = _iterate(objective, plan, path, memory, active[part], told)
        descent.drop_hopeless(path, records, plan.optimism)
        watched = active[tied[active] & (scalars["loss"][active] > records[owner[active]])]
        behind = scalars["loss"][watched] - 2 * scalars["hope"][watched] > records[owner[watched]]
        inside = (np.abs(path.trial[watched] - 0.5) < 0.5).all(axis=1)
        scalars["status"][watched[behind | inside]] = DROPPED
        active, known = np.flatnonzero(scalars["status"] == RUNNING), None
        if not len(active):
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
        vague = _weakly_identified(memory.jacobian[leading], memory.slopes[leading], bends[leading])
        status[leading[vague]] = VAGUE
    return Found(owner, path.best, loss, status)


def _iterate(
    objective: Objective,
    plan: Plan,
    path: Path,
    memory: Memory,
    active: np.ndarray,
    told: np.ndarray | None,
) -> np.ndarray:
    """Tell the searches the predictions they asked for. The loss's bends there are returned."""
    points, owner = path.trial.take(active, axis=0), path.scalars["owner"][active]
    (S, d), kinked = points.shape, is_kinked(objective.loss)
    if told is None:
        told = objective.predictions(stencils(points, plan.width), owner.repeat(d + 1))
        told = told.reshape(S, d + 1, -1)
    centres = told[:, 0].copy()
    losses = objective.score(centres, owner)
    slopes, bends = objective.derivatives(centres, owner)
    descent.reckon(
        path, active, losses, centres, slopes, bends, kinked, plan.rounding, plan.tolerance
    )
    gradients, hessians = np.empty((S, d)), np.empty((S, d, d))
    descent.linearise(
        memory, active, points, told, plan.width, slopes, bends, kinked, gradients, hessians
    )
    results = np.zeros((S, d)), np.zeros(S), np.zeros(S, bool)
    local = Local(points, path.scalars["radius"][active], gradients, hessians, *results)
    if kinked:
        residuals = centres - objective.targets[owner]
        kinked_steps(local, memory.jacobian[active], residuals, bends, slopes)
    else:
        smooth_steps(local, np.empty((d, d)), np.empty(d), np.empty((2, d), np.int64))
    memory.slopes[active] = slopes
    smooth = plan.terrain == SMOOTH and objective.loss.kind is not None
    descent.advance(path, active, losses, local, 1.5 if smooth else 0.2)
    return bends


def _weakly_identified(jacobians: np.ndarray, slopes: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """Flags of the fits whose standard error, in some direction, is longer than the cube."""
    information = np.einsum("sji,ski->sjk", jacobians * bends[:, None], jacobians)
    noise = np.einsum("si,si->s", slopes, slopes) / bends.sum(axis=1)
    information -= 0.55 * noise[:, None, None] * np.eye(jacobians.shape[1])
    firm = np.ones(len(noise), bool)
    for j in range(jacobians.shape[1]):  # positive definite, by elimination
        firm &= information[:, j, j] > 0
        information -= information[:, :, j, None] * (
            information[:, None, j] / information[:, j, j, None, None]
        )
    return ~firm
