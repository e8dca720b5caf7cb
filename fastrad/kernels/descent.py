"""Trust-region searches in lockstep: each asks for points, and is told their predictions.

With Jacobian J, the Hessian of Σ_i ℓ_i(f_i(u)) is J'·diag(ℓ'')·J + Σ_i ℓ'_i·∇²f_i. The first term
is Gauss–Newton's, and is computed. The second is learnt from how J changes between points, by
symmetric rank-one updates. It is all the curvature there is under a linear loss, and neither term
needs to be positive, so weights may be negative.

`active` lists the searches in a call, and arrays outside `Path` and `Memory` have one row for each.
"""

from typing import NamedTuple

import numpy as np

from fastrad.kernels.compile import kernel
from fastrad.kernels.steps import Local

RUNNING, CLOSING, CONVERGED, STALLED, DROPPED, VAGUE = range(6)
"""CLOSING has converged, with one last step to try. STALLED met a kink, a step or a plateau.
VAGUE converged where the data say little about some parameter."""

TOLERANCE = 1e-8
"""The reduction of the loss, relative to it, that is not worth another step."""

SCALARS = np.dtype(
    [
        ("owner", np.int64),  # the target; its searches are adjacent
        ("status", np.int64),
        ("tied", np.int64),  # whether it started from a minimum within a face of the cube
        ("failures", np.int64),  # trial points since the last that was better
        ("loss", np.float64),  # at `best`
        ("spread", np.float64),  # of the target's losses over the design
        ("tolerance", np.float64),
        ("radius", np.float64),
        ("promised", np.float64),  # the reduction expected from `move`
        ("hope", np.float64),  # the same, allowing for a radius that holds it back
        ("trouble", np.float64),  # a fading count of short steps that failed
    ]
)


class Path(NamedTuple):
    """Where S searches in d dimensions stand."""

    scalars: np.ndarray  # (S,) of SCALARS
    best: np.ndarray  # (S, d)
    move: np.ndarray  # (S, d) the step from `best` that is being tried
    trial: np.ndarray  # (S, d) the point asked for


class Memory(NamedTuple):
    """What they keep of the point before."""

    point: np.ndarray  # (S, d)
    slopes: np.ndarray  # (S, n)
    bends: np.ndarray  # (S, n)
    jacobian: np.ndarray  # (S, d, n)
    learnt: np.ndarray  # (S, d, d) the Hessian's second term


@kernel
def fill_stencils(points: np.ndarray, which: np.ndarray, width: float, asked: np.ndarray) -> None:
    """Each of `points[which]` and its d neighbours for differences, in the cube, as columns."""
    d = points.shape[1]
    for j in range(d):
        for a in range(len(which)):
            place = points[which[a], j]
            for k in range(d + 1):
                asked[j, a * (d + 1) + k] = place
            asked[j, a * (d + 1) + j + 1] += width if place < 0.5 else -width


@kernel(fastmath={"reassoc", "contract"})
def linearise(
    memory: Memory,
    active: np.ndarray,
    told: np.ndarray,
    width: float,
    slopes: np.ndarray,
    bends: np.ndarray,
    kinked: bool,
    local: Local,
) -> None:
    """Fill the gradients and Hessians, from the (S, d + 1, n) predictions at the points' stencils.

    A kinked loss has its true slopes only once the step is known, so it learns with the last ones.
    """
    last, last_slopes, last_bends, J, learnt = memory
    points, gradients, hessians = local.points, local.gradients, local.hessians
    S, d, n = len(active), told.shape[1] - 1, told.shape[2]
    for a in range(S):
        s = active[a]
        overlap = norm = along = across = length = 0.0
        for i in range(n):
            overlap += slopes[a, i] * last_slopes[s, i]
            norm += last_slopes[s, i] * last_slopes[s, i]
        # Where residuals shrink, so does the curvature that they cause.
        sizing = overlap / norm if abs(overlap) < norm and not kinked else 1.0
        for j in range(d):
            scale = (1 if points[a, j] < 0.5 else -1) / width
            gradient = surprise = 0.0
            for i in range(n):
                derivative = (told[a, j + 1, i] - told[a, 0, i]) * scale
                derivative = derivative if abs(derivative) < np.inf else 0.0
                gradient += derivative * slopes[a, i]
                surprise += (derivative - J[s, j, i]) * (
                    last_slopes[s, i] if kinked else slopes[a, i]
                )
                J[s, j, i] = derivative
            for k in range(d):
                learnt[s, j, k] *= sizing
                surprise -= learnt[s, j, k] * (points[a, k] - last[s, k])
            gradients[a, j], hessians[a, j, j] = gradient, surprise  # kept there until it is used
            moved = points[a, j] - last[s, j]
            along += surprise * moved
            across = abs(surprise) if abs(surprise) > across else across
            length = abs(moved) if abs(moved) > length else length
        gain = 1 / along if 1e-2 * across * length < abs(along) < np.inf and norm < np.inf else 0.0
        for j in range(d - 1, -1, -1):
            last[s, j] = points[a, j]
            for k in range(j + 1):
                if gain != 0:
                    learnt[s, j, k] += hessians[a, j, j] * gain * hessians[a, k, k]
                entry = learnt[s, k, j] = learnt[s, j, k]
                for i in range(0 if kinked else n):
                    entry += bends[a, i] * J[s, j, i] * J[s, k, i]
                hessians[a, j, k] = hessians[a, k, j] = entry
        for i in range(n):
            last_slopes[s, i], last_bends[s, i] = slopes[a, i], bends[a, i]


@kernel(fastmath={"reassoc", "contract"})
def reckon(
    path: Path,
    active: np.ndarray,
    losses: np.ndarray,
    predictions: np.ndarray,
    slopes: np.ndarray,
    bends: np.ndarray,
    kinked: bool,
    rounding: float,
    tolerance: float,
    local: Local,
) -> None:
    """Set each search's tolerance, and its radius by how well its promise was kept.

    `rounding` is the relative error of a prediction. `local` gets its points, radii and zeros.
    """
    for a in range(len(active)):
        state = path.scalars[active[a]]
        noise, concave, length = 0.0, False, 0.0
        for i in range(slopes.shape[1]):
            error, bend = rounding * abs(predictions[a, i]), abs(bends[a, i])
            error = error if error < np.inf else 0.0
            noise += error * (abs(slopes[a, i]) + (bend if kinked else 1e4 * error * bend))
            concave |= bends[a, i] < 0
        if abs(losses[a]) < np.inf:
            size = abs(losses[a]) if abs(losses[a]) < state.spread else state.spread
            # Near a saddle, a search underrates what is left.
            state.tolerance = tolerance * size / (20 if concave else 1)
            state.tolerance += 16 * ((noise if noise < np.inf else 0.0) + 2e-16 * abs(losses[a]))
        for j in range(path.move.shape[1]):
            length += path.move[active[a], j] * path.move[active[a], j]
            local.points[a, j], local.steps[a, j] = path.trial[active[a], j], 0.0
        if state.promised > 0:
            achieved, length = (state.loss - losses[a]) / state.promised, np.sqrt(length)
            if not achieved > 0.25:
                state.radius = 0.5 * length
            elif achieved > 0.7 and 3 * length > state.radius:
                state.radius = 3 * length
        local.radii[a], local.promised[a], local.held[a] = state.radius, 0.0, False


@kernel
def advance(
    path: Path, active: np.ndarray, losses: np.ndarray, local: Local, patience: float
) -> None:
    """Choose each search's next trial point, given the step from its present one, or end it.

    One that ends with more trouble than `patience` has stalled.
    """
    scalars, best, move, trial = path
    _, _, gradients, _, steps, promised, held = local
    S, d = steps.shape
    for a in range(S):
        s = active[a]
        state, flat = scalars[s], True
        onward, share = False, 1.0
        if losses[a] < state.loss or state.promised == 0:
            state.loss, state.promised, state.failures = losses[a], promised[a], 0
            state.hope = promised[a] * (2.0 + 0.1 / state.radius if held[a] else 1.0)
            state.trouble *= 0.7
            for j in range(d):
                best[s, j], move[s, j] = trial[s, j], steps[a, j]
                flat &= gradients[a, j] == 0 and steps[a, j] == 0
            if not (state.hope > state.tolerance and np.isfinite(losses[a])):
                state.status = CLOSING if promised[a] > 1e-3 * state.tolerance else CONVERGED
                if state.trouble > patience or np.isnan(promised[a]) or (flat and losses[a] != 0):
                    state.status = STALLED
        else:
            state.failures += 1
            state.trouble += state.radius < 1e-3  # a smooth loss is kind to so short a step
            if state.failures == 1 and losses[a] - promised[a] < state.loss - 0.3 * state.promised:
                # A step along a curved valley climbs its wall, and the next comes down again.
                onward = True
            else:
                share = 0.3 if state.failures < 4 else 0.1
                state.promised *= share
                if state.promised <= state.tolerance:
                    state.status = STALLED if state.trouble > 2 else CONVERGED
        for j in range(d):
            move[s, j] *= share
            position = trial[s, j] + steps[a, j] if onward else best[s, j] + move[s, j]
            trial[s, j] = position if 1e-15 < position < 1 - 1e-15 else 1.0 * (position > 0.5)


@kernel
def drop_hopeless(path: Path, records: np.ndarray, optimism: float, active: np.ndarray) -> int:
    """End the searches that cannot win, or that head for a better one. List and count the rest.

    A tied search is dropped sooner, and at once if it leaves the faces while another is better.
    `records` holds each target's least loss, and is kept up to date.
    """
    scalars, move, trial = path.scalars, path.move, path.trial
    first = 0
    for s in range(len(scalars)):
        if scalars[s].loss < records[scalars[s].owner]:
            records[scalars[s].owner] = scalars[s].loss
    for s in range(len(scalars)):
        state = scalars[s]
        if state.owner != scalars[first].owner:
            first = s
        if state.status != RUNNING:
            continue
        if state.loss - optimism * state.hope > records[state.owner]:
            state.status = DROPPED
        other = first
        while state.status == RUNNING and other < len(scalars) and optimism < np.inf:
            rival = scalars[other]
            if rival.owner != state.owner:
                break
            if rival.loss < state.loss and rival.status != DROPPED:
                closeness = 0.0
                for j in range(trial.shape[1]):
                    closeness += 0.04 * move[s, j] ** 2 - (trial[s, j] - trial[other, j]) ** 2
                if closeness > 0:
                    state.status = DROPPED
            other += 1
    count = 0
    for s in range(len(scalars)):
        state = scalars[s]
        if state.status == RUNNING and state.tied and state.loss > records[state.owner]:
            inside = True
            for j in range(trial.shape[1]):
                inside &= 0 < trial[s, j] < 1
            if inside or state.loss - 2 * state.hope > records[state.owner]:
                state.status = DROPPED
        active[count] = s
        count += state.status == RUNNING
    return count


@kernel(fastmath={"reassoc", "contract"})
def flag_vague(memory: Memory, leading: np.ndarray, status: np.ndarray, matrix: np.ndarray) -> None:
    """Flag the fits whose standard error, in some direction, is longer than the cube.

    `matrix` is (d, d) scratch space.
    """
    _, slopes, bends, J, _ = memory
    d, n = J.shape[1:]
    for s in leading:
        squares = curvature = 0.0
        for i in range(n):
            squares, curvature = squares + slopes[s, i] * slopes[s, i], curvature + bends[s, i]
        for j in range(d):  # the information less the noise is positive definite, by elimination
            for k in range(j + 1):
                entry = -0.55 * squares / curvature if j == k else 0.0
                for i in range(n):
                    entry += bends[s, i] * J[s, j, i] * J[s, k, i]
                for i in range(k):
                    entry -= matrix[j, i] * matrix[k, i] / matrix[i, i]
                matrix[j, k] = entry
            if not matrix[j, j] > 0:
                status[s] = VAGUE


@kernel
def first_least(owner: np.ndarray, losses: np.ndarray, places: np.ndarray) -> None:
    """Point each target's place, which starts at −1, to its first search of least loss."""
    for s in range(len(owner)):
        held = places[owner[s]]
        if held < 0 or (losses[s] == losses[s] and not losses[held] <= losses[s]):  # NaN is last
            places[owner[s]] = s
