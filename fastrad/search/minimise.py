"""The global search: screen a design, polish the basins that could win, look around the best."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastrad.kernels.descent import CONVERGED, RUNNING, STALLED, TOLERANCE, VAGUE
from fastrad.kernels.screening import best_basins
from fastrad.runtime.cuts import slices
from fastrad.search.descent import Known, descend, stencils
from fastrad.search.design import Design
from fastrad.search.evolution import evolve
from fastrad.search.objective import BLOCK, Found, Objective, Race
from fastrad.search.points import sobol, spread
from fastrad.search.survey import JUMPY, SMOOTH, STEPPED, Plan

_MOST_SHARED = 1 << 22  # predictions


class Basins(NamedTuple):
    """For T targets, rows of design points padded with −1, and the spread of their losses."""

    points: np.ndarray
    on_faces: np.ndarray
    """Minima within a face of the cube, which count only if a search from them stays on it."""
    spreads: np.ndarray

    @classmethod
    def none(cls, T: int, plan: Plan) -> "Basins":
        return cls(np.full((T, plan.starts), -1), np.full((T, 3), -1), np.zeros(T))


def screen(objective: Objective, design: Design, rows: np.ndarray, plan: Plan) -> Basins:
    """The best basins of targets that live on the (T, n) rows of the design's table."""
    K, ties = len(design.points), plan.terrain >= JUMPY
    basins, unused = Basins.none(len(rows), plan), np.zeros(len(rows))
    scratch = np.empty(K, np.uint32), np.empty(len(design.graph.near), np.int64)
    for part in slices(len(rows), K, 1 << (16 if design.table is not None else 22)):
        losses = design.losses(objective.of(part), rows[part])
        found = basins.points[part], basins.spreads[part]
        best_basins(losses, design.graph, design.lowlands, ties, *found, scratch)
        if design.faces is not None:
            found = basins.on_faces[part], unused
            best_basins(losses, design.faces, True, False, *found, scratch)
    basins.on_faces[basins.on_faces == basins.points[:, :1]] = -1
    return basins


def minimise(
    objective: Objective,
    plan: Plan,
    points: np.ndarray,
    basins: Basins,
    extra: np.ndarray,
    shared: bool = False,
) -> Found:
    """One result for each target, from its basins among the points and its (T, E, d) extra starts.

    `shared` says that every target has the same covariates.
    """
    (T, E, d), spreads = extra.shape, basins.spreads
    race = Race(objective, spreads, np.full(T, np.inf))
    # A target with no basin, whose losses were all NaN, still starts from the first point.
    listed = np.hstack([basins.points, basins.on_faces])
    owner, rank = np.nonzero((listed >= 0) | (np.arange(listed.shape[1]) == 0))
    chosen = np.maximum(listed[owner, rank], 0)
    starts, known = points[chosen], None
    if plan.terrain >= JUMPY and plan.hops:
        starts = _zoomed(objective, plan, starts, owner)
    elif shared and plan.terrain != STEPPED and d:
        known = _first_predictions(objective, plan, points, chosen)
    found = _polish(race, plan, starts, owner, known, rank >= plan.starts)
    if E:
        found = found.joined(_polish(race, plan, extra.reshape(T * E, d), np.arange(T).repeat(E)))
    best = found.leaders()

    vague = np.flatnonzero(best.status == VAGUE)
    if len(vague):
        # Along a valley this flat, noise makes minima that are shallower than the design's error.
        starts, hopeful = spread(d, 8 * d).T, replace(plan, optimism=max(plan.optimism, 30.0))
        again = np.tile(starts, (len(vague), 1)), vague.repeat(len(starts))
        found = found.joined(_polish(race, hopeful, *again))
        best = found.leaders()

    # Kinks and steps leave shallow minima closer together than the design can tell apart.
    hopping = np.flatnonzero(np.isfinite(best.loss) & ((best.status == STALLED) | (plan.hops > 0)))
    rugged = np.isin(np.arange(T), hopping)
    if not len(hopping):
        return best
    nearby = replace(plan, points=plan.points * 4**d)
    for attempt in range(max(plan.hops, 2)):
        starts, owner = _surroundings(objective, best.take(hopping), plan, attempt)
        found = found.joined(_polish(race, nearby, starts, owner))
        before, best = best.loss, found.leaders()
        if attempt or d > 2:
            hopping = np.flatnonzero(best.loss < before - _negligible(before, spreads))
        if not len(hopping):
            break
    return _finish(race, plan, _distinct(found.leaders(8), spreads).leaders(3), rugged).leaders()


def _first_predictions(
    objective: Objective, plan: Plan, points: np.ndarray, chosen: np.ndarray
) -> Known | None:
    """Searches from one point of the design all ask for the same stencil, which is made once."""
    distinct, places = np.unique(chosen, return_inverse=True)
    asked = stencils(points, distinct, plan.width)
    if len(distinct) == len(chosen) or len(asked) * objective.n > _MOST_SHARED:
        return None
    owner, told = np.zeros(len(asked), np.int64), np.empty((len(asked), objective.n))
    for part in slices(len(asked), objective.n, BLOCK):
        told[part] = objective.predictions(asked[part], owner[part])
    by_point = told.reshape(len(distinct), -1, objective.n)
    return lambda which: by_point.take(places[which], axis=0)


def _zoomed(objective: Objective, plan: Plan, starts: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The best of a finer design around each start. No slope leads to the small cell that wins."""
    offsets = plan.radius * (sobol(plan.dimension, 64).T - 0.5)
    offsets[0], zoomed = 0, starts.copy()
    for part in slices(len(starts), offsets.size, BLOCK):
        points = np.clip(starts[part, None] + offsets, 0, 1)
        losses = objective.at(points.reshape(-1, plan.dimension), owner[part].repeat(len(offsets)))
        losses = np.nan_to_num(losses, nan=np.inf).reshape(len(points), -1)
        zoomed[part] = points[np.arange(len(points)), losses.argmin(axis=1)]
    return zoomed


def _polish(
    race: Race,
    plan: Plan,
    starts: np.ndarray,
    owner: np.ndarray,
    known: Known | None = None,
    tied: np.ndarray | None = None,
) -> Found:
    """Local searches from the starts, or just their losses where there is no slope to follow."""
    if plan.terrain != STEPPED and plan.dimension:
        return descend(race, plan, starts, owner, known, tied)
    losses = race.objective.at(starts, owner)
    np.fmin.at(race.records, owner, losses)
    return Found(owner, starts, losses, np.full(len(owner), STALLED if plan.hops else CONVERGED))


def _finish(race: Race, plan: Plan, found: Found, rugged: np.ndarray) -> Found:
    """Go on without derivatives from where the searches of the rugged targets got stuck."""
    stuck = np.isin(found.status, (STALLED, RUNNING))
    if plan.terrain != SMOOTH:  # at a kink, a search may believe that it has converged
        stuck |= found.loss == race.records[found.owner]
    stuck &= np.isfinite(found.loss) & rugged[found.owner]
    for _ in range(3 if plan.dimension <= 8 else 1):
        if not stuck.any():
            break
        before = found.take(stuck)
        after = evolve(
            race, before, plan.radius / (4 if plan.terrain >= JUMPY else 50), plan.rounding
        )
        found = after.joined(found.take(~stuck))
        # A cloud may shrink too soon, so a winner that has gained is tried afresh.
        gained = after.loss < before.loss - 10 * _negligible(before.loss, race.spreads[after.owner])
        stuck = np.zeros(len(found.loss), bool)
        stuck[: len(gained)] = gained & (after.loss == race.records[after.owner])
    return found


def _negligible(losses: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return 10 * TOLERANCE * np.minimum(np.abs(losses), spreads)


def _distinct(found: Found, spreads: np.ndarray) -> Found:
    """Sorted searches, without those that repeat the loss of the one before."""
    same = np.diff(found.loss) <= _negligible(found.loss, spreads[found.owner])[1:]
    return found.take(np.r_[True, ~(same & (np.diff(found.owner) == 0))])


def _surroundings(
    objective: Objective, best: Found, plan: Plan, attempt: int
) -> tuple[np.ndarray, np.ndarray]:
    """Starts, and their owners: the best of a few points at each of several distances."""
    S, d = best.points.shape
    bands, count = 8, 32 if plan.terrain >= JUMPY else 2 * min(d, 4)
    generator = np.random.default_rng(attempt)
    offsets = generator.standard_normal((bands, count // 2, d))
    if plan.terrain >= JUMPY:  # a step is often in one parameter, while the others are right
        offsets[:, ::2] *= generator.integers(d, size=(bands, count // 4, 1)) == np.arange(d)
    offsets /= np.linalg.norm(offsets, axis=2, keepdims=True)
    halvings = np.arange(bands)[:, None] + generator.random((bands, count // 2))
    offsets *= min(4 * plan.radius, 0.5) * 0.5 ** halvings[..., None]
    points = np.clip(best.points[:, None, None] + np.hstack([offsets, -offsets]), 0, 1)
    losses = objective.at(points.reshape(-1, d), best.owner.repeat(bands * count))
    losses = losses.reshape(S, bands, count)
    losses[np.isnan(losses) | (losses == best.loss[:, None, None])] = np.inf
    starts = np.take_along_axis(points, losses.argmin(axis=2)[..., None, None], axis=2)
    return starts.reshape(-1, d), best.owner.repeat(bands)
