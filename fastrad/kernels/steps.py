"""The step that minimises a local model of the loss, within the cube and a trust radius.

For a smooth loss the model is g·s + s'Hs/2. For a kinked one it also has Σ_i c_i·|r_i + J_i·s|,
whose kinks are kept exactly. H may be singular or indefinite: a multiple of the identity is added
until it is not.
"""

from typing import NamedTuple

import numpy as np

from fastrad.kernels.compile import inner_kernel, kernel
from fastrad.kernels.vector import filled, largest, load


class Local(NamedTuple):
    """The local models of S searches, and their steps. The last three arrays start as zeros."""

    points: np.ndarray  # (S, d)
    radii: np.ndarray  # (S,)
    gradients: np.ndarray  # (S, d)
    hessians: np.ndarray  # (S, d, d)
    steps: np.ndarray  # (S, d)
    promised: np.ndarray  # (S,) the reduction of the local model
    held: np.ndarray  # (S,) whether the radius, or the added multiple, held the step back

    @classmethod
    def empty(cls, S: int, d: int) -> "Local":
        (points, gradients, steps), (radii, promised) = np.empty((3, S, d)), np.empty((2, S))
        return cls(
            points, radii, gradients, np.empty((S, d, d)), steps, promised, np.empty(S, bool)
        )


@inner_kernel
def _solve(matrix: np.ndarray, vector: np.ndarray, size: int) -> bool:
    """Solve in place by LDL' of the lower triangle. False if it is not positive definite."""
    for j in range(size):
        for k in range(j):
            entry = matrix[j, k]
            for i in range(k):
                entry -= matrix[i, j] * matrix[k, i]
            matrix[k, j] = entry  # the upper triangle keeps DL'
            matrix[j, k] = entry / matrix[k, k]
            matrix[j, j] -= entry * matrix[j, k]
            vector[j] -= matrix[j, k] * vector[k]
        if not matrix[j, j] > 0:
            return False
    for j in range(size - 1, -1, -1):
        vector[j] /= matrix[j, j]
        for k in range(j + 1, size):
            vector[j] -= matrix[k, j] * vector[k]
    return True


@kernel
def smooth_steps(local: Local, matrix: np.ndarray, move: np.ndarray, marks: np.ndarray) -> None:
    """Levenberg–Marquardt steps, with an active set for the faces of the cube.

    The last three arguments are scratch space: (d, d), (d,) and (2, d) integers.
    """
    points, radii, gradients, hessians, steps, promised, held = local
    S, d = points.shape
    free, pinned = marks[0], marks[1]  # pinned is −1 on the lower face and 1 on the upper
    for s in range(S):
        steepest, fresh = 0.0, True
        for j in range(d):
            if points[s, j] != (gradients[s, j] < 0) and abs(gradients[s, j]) > steepest:
                steepest = abs(gradients[s, j])
        damping = 1e-6 * steepest / radii[s]
        for _ in range(60 + 8 * d if steepest > 0 else 0):
            size = np.int64(0)  # a literal would compile `_solve` twice
            for j in range(d):
                if fresh:
                    downhill = gradients[s, j] < 0
                    steps[s, j], pinned[j] = 0.0, (2 * downhill - 1) * (points[s, j] == downhill)
                if pinned[j] == 0:
                    free[size], size = j, size + 1
            for j in range(size):
                move[j] = -gradients[s, free[j]] - damping * steps[s, free[j]]
                for k in range(d):
                    move[j] -= hessians[s, free[j], k] * steps[s, k]
                for k in range(j + 1):
                    matrix[j, k] = hessians[s, free[j], free[k]]
                matrix[j, j] += damping + 1e-14 * abs(matrix[j, j])
            fresh = not _solve(matrix, move, size)
            if fresh:
                damping, held[s] = 4 * damping, True
                continue
            share, blocker = 1.0, -1
            for j in range(size):
                room = (move[j] > 0) - points[s, free[j]] - steps[s, free[j]]
                if abs(room) < share * abs(move[j]):
                    share, blocker = abs(room / move[j]), j
            for j in range(size):
                steps[s, free[j]] += share * move[j]
            if blocker >= 0:
                j, upward = free[blocker], move[blocker] > 0
                steps[s, j], pinned[j] = upward - points[s, j], 2 * upward - 1
                continue
            length, descent, pull, released = 0.0, 0.0, 1e-12 * steepest, -1
            for j in range(d):
                length += steps[s, j] ** 2
                descent -= gradients[s, j] * steps[s, j]
                slope = gradients[s, j] + damping * steps[s, j]
                for k in range(d):
                    slope += hessians[s, j, k] * steps[s, k]
                if pinned[j] * slope > pull:
                    pull, released = pinned[j] * slope, j
            excess = np.sqrt(length) / radii[s]
            if excess > 1.2:
                damping += (excess - 1) * descent / length + 0.2 * damping
                fresh, held[s] = True, True
            elif released >= 0:
                pinned[released] = 0
            else:
                break
        for j in range(d):
            promised[s] -= gradients[s, j] * steps[s, j]
            for k in range(d):
                promised[s] -= 0.5 * steps[s, j] * hessians[s, j, k] * steps[s, k]


@kernel(fastmath={"reassoc", "contract"})
def kinked_steps(
    local: Local,
    jacobians: np.ndarray,
    residuals: np.ndarray,
    kinks: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Steps by a primal-dual interior-point method, which ties and repeated rows do not disturb.

    Residual i is split as over − under, and its multiplier is c_i·z_i with |z_i| < 1. The
    multipliers are added to `slopes`. The trust region is a box.
    """
    S, d, n = jacobians.shape
    points, radii, gradients, hessians, steps, promised, held = local
    matrix, move = np.zeros((d, d)), np.zeros(d)
    room, force, push = np.zeros((2, d)), np.zeros((2, d)), np.zeros((2, d))  # below and above
    over, under, z, stiffness = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    shift, pull, grow, shrink = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    top, bottom, losing = np.zeros(n), np.zeros(n), np.zeros(n + 8)
    for s in range(S):
        J, c, r = jacobians[s], kinks[s], residuals[s]
        reach, total = 0.0, 0.0
        for j in range(d):
            reach += abs(gradients[s, j]) * radii[s]
            for i in range(n):
                reach += c[i] * abs(J[j, i]) * radii[s]
        for i in range(n):
            total += c[i]
        if not reach > 0:
            continue
        unit = total if total > 0 else 1.0
        barrier, damping = reach / unit, 0.0  # in units of a residual; row i's is c_i times this
        for j in range(d):
            below, above = min(points[s, j], radii[s]), min(1 - points[s, j], radii[s])
            steps[s, j] = (above - below) / 2
            for side in range(2):
                room[side, j] = (above + below) / 2
                force[side, j] = reach / d / room[side, j]
        for i in range(n):
            residual = r[i] if c[i] > 0 else 0.0
            for j in range(d):
                residual += J[j, i] * steps[s, j]
            over[i], under[i], z[i] = max(residual, 0.0) + barrier, max(-residual, 0.0) + barrier, 0
        share = 1.0
        for _ in range(80):
            gap = 0.0
            for i in range(n):
                gap += c[i] * (over[i] * (1 - z[i]) + under[i] * (1 + z[i]))
            for j in range(d):
                gap += room[0, j] * force[0, j] + room[1, j] * force[1, j]
            if gap < 1e-11 * reach:
                break
            barrier = (0.03 + 0.5 * (1 - share) ** 2) * gap / (4 * unit)
            wall = barrier * unit / d
            for i in range(n):
                both = 1 / ((1 - z[i]) * (1 + z[i]))
                top[i], bottom[i] = (1 + z[i]) * both, (1 - z[i]) * both
            for i in range(n):  # short loops, or there are too many arrays for them to vectorise
                stiffness[i] = 1 / (over[i] * top[i] + under[i] * bottom[i])
                shift[i] = over[i] - under[i] - barrier * (top[i] - bottom[i])
            for i in range(n):
                pull[i] = c[i] * (z[i] + stiffness[i] * shift[i])
            for j in range(d):
                entry = gradients[s, j] + damping * steps[s, j]
                for i in range(n):
                    entry += J[j, i] * pull[i]
                for k in range(d):
                    entry += hessians[s, j, k] * steps[s, k]
                move[j] = wall / room[0, j] - wall / room[1, j] - entry
                for k in range(j + 1):
                    entry = hessians[s, j, k]
                    for i in range(n):
                        entry += c[i] * stiffness[i] * J[j, i] * J[k, i]
                    matrix[j, k] = entry
                matrix[j, j] += damping + force[0, j] / room[0, j] + force[1, j] / room[1, j]
                matrix[j, j] += 1e-14 * abs(matrix[j, j])
            if not _solve(matrix, move, d):
                damping = 4 * damping + gap / radii[s] ** 2
                continue
            for j in range(d):
                for i in range(n):
                    shift[i] += J[j, i] * move[j]
            for i in range(n):
                shift[i] *= stiffness[i]
                grow[i] = (barrier + over[i] * shift[i]) * top[i] - over[i]
            for i in range(n):
                shrink[i] = (barrier - under[i] * shift[i]) * bottom[i] - under[i]
            for i in range(n):
                own = max(shift[i] * top[i], -shift[i] * bottom[i])
                losing[i] = max(own, -grow[i] / over[i], -shrink[i] / under[i])
            most = filled(0.995, 8)
            for i in range(0, n, 8):
                most = np.maximum(load(losing, i, 8), most)
            fastest = largest(most)  # the largest share of itself that a positive variable loses
            for j in range(d):
                for side in range(2):
                    closing = (2 * side - 1) * move[j] / room[side, j]
                    push[side, j] = wall / room[side, j] + force[side, j] * (closing - 1)
                    fastest = max(fastest, closing, -push[side, j] / force[side, j])
            share = 0.995 / fastest
            for i in range(n):
                over[i] += share * grow[i]
                under[i] += share * shrink[i]
                z[i] += share * shift[i]
            for j in range(d):
                steps[s, j] += share * move[j]
                for side in range(2):
                    room[side, j] -= share * (2 * side - 1) * move[j]
                    force[side, j] += share * push[side, j]
        for j in range(d):
            for side in range(2):
                if room[side, j] < 1e-8 * radii[s] and abs(side - points[s, j]) <= radii[s]:
                    steps[s, j] = side - points[s, j]
            held[s] |= abs(steps[s, j]) > 0.99 * radii[s]
        for j in range(d):
            promised[s] -= gradients[s, j] * steps[s, j]
            for k in range(d):
                promised[s] -= 0.5 * steps[s, j] * hessians[s, j, k] * steps[s, k]
        for i in range(n):
            if c[i] > 0:
                residual = r[i]
                for j in range(d):
                    residual += J[j, i] * steps[s, j]
                promised[s] += c[i] * (abs(r[i]) - abs(residual))
                slopes[s, i] += c[i] * z[i]
