"""The solver of a parametric model: it prepares the search, and turns its results into a `Fit`."""

import copy
import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrad.kernels.descent import RUNNING
from fastrad.losses import Loss
from fastrad.models.solver import Solver
from fastrad.results import Fit, join_fits
from fastrad.runtime.cuts import slices
from fastrad.runtime.threads import with_team
from fastrad.search.calls import Calls, Predictor, calls_of
from fastrad.search.cells import cell_points
from fastrad.search.design import Design, layout
from fastrad.search.minimise import Basins, minimise, screen
from fastrad.search.objective import Found, Objective, is_curved
from fastrad.search.points import sobol
from fastrad.search.samples import sample_predictor, screen_samples
from fastrad.search.survey import KINKED, STEPPED, Plan, survey, surveyed_rows

if TYPE_CHECKING:
    from fastrad.models.parametric import Parametric

_SMALL_POOL = 512
_CELL_ROWS = 2048
"""The most rows on which the cells of a stepped model are listed."""
_BRIEF_POINTS = 128
"""A pool may serve only a few samples, and each point of its design may be a call in Python. Along
one stepped parameter, bisection finds the cells between so few points."""
_WORKING_SET = 1 << 22


class Batch(NamedTuple):
    """Targets that are searched for together."""

    objective: Objective
    samples: np.ndarray | None
    """(T, n) the rows of X that each lives on, unless that is all of them."""
    starts: np.ndarray
    """(S, p, T) parameters to try."""


class _Prepared:
    """What is made once, on first use, for every thread and copy of a solver. It is not pickled."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._made: dict[str, Any] = {}

    def get(self, name: str, make: Callable[[], Any]) -> Any:
        with self._lock, np.errstate(all="ignore"):
            if name not in self._made:
                self._made[name] = with_team(make)
            return self._made[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Prepared, ()


class SearchSolver(Solver):
    """A global numerical search of the model's space."""

    model: "Parametric"

    def __init__(self, model: "Parametric", X: np.ndarray, loss: Loss) -> None:
        super().__init__(model, X, loss)
        self.in_python = calls_of(model.predict, model.vectorized) is Calls
        self.threaded = not self.in_python and getattr(loss, "vectorized", True)
        self.searches, self.starts = 0, np.empty((0, len(model.names), 1))
        self.certifier = model.certifier() if loss.kind is not None else None
        self._prepared = _Prepared()

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self._cost(self._plan(), len(self.X))

    @property
    def batch(self) -> int:  # type: ignore[override]
        rows = len(self.X) + 50 * self.in_python
        return int(
            np.clip(
                3e6 / rows / (self.model.space.dimension + 3) ** 2.5, 16 if rows < 4096 else 2, 1024
            )
        )

    def sample_cost(self, n: int) -> float:
        plan = self._plan(pooled=True)
        return 2 * self._cost(plan, n) + 20.0 * n * plan.points * (len(self.X) > _SMALL_POOL)

    def sample_batch(self, n: int) -> int:
        # On a continuum each batch has a pool of its own, whose survey enough samples must share.
        return max(super().sample_batch(n), 1 << max(0, (_CELL_ROWS // n).bit_length() - 1))

    def _cost(self, plan: Plan, n: int) -> float:
        evaluations = (plan.dimension + 1) * (
            (5 if plan.gentle else 3 * plan.starts) + 4 * self.searches + 80 * plan.hops
        )
        loss = 0.2 if self.loss.kind is not None else 10.0 if self.threaded else 500.0
        each = 1e4 * self.in_python + n * (20 + plan.dimension + 3 * loss)
        cells = 0 if self.certifier is None else self.certifier.budget / 4
        return plan.points * (5 + n * loss) + evaluations * each + cells * (each / 4 + 100)

    def starting_from(self, starts: Any) -> "SearchSolver":
        solver = copy.copy(self)
        if np.ndim(starts) == 0:
            solver.searches = max(self.searches, int(starts))
        else:
            more = np.atleast_3d(np.asarray(starts, np.float64))
            self.model.space.check(more.swapaxes(0, 1).reshape(more.shape[1], -1), "starts")
            M = max(more.shape[2], self.starts.shape[2])
            both = (np.broadcast_to(part, (*part.shape[:2], M)) for part in (self.starts, more))
            solver.starts = np.concatenate(list(both))
        return solver

    def _on_cube(self, predictor: Predictor) -> Predictor:
        return lambda points: predictor(self.model.space.from_cube(points.T))

    def _predictor(self) -> Predictor:
        return self._prepared.get("predictor", lambda: self.model.prepare(self.X))

    def _plan(self, pooled: bool = False) -> Plan:
        """The plan for all of X, or for samples from it, which a few of its rows stand for."""
        space, pooled = self.model.space, pooled and len(self.X) > _SMALL_POOL

        def make() -> Plan:
            X = self.X[:: len(self.X) // 64] if pooled else self.X
            some = surveyed_rows(X)
            # All the rows are prepared first, so that an error gives a row's place among them.
            predictor = self.model.prepare(X) if pooled else self._predictor()
            if len(some) < len(X):
                predictor = self.model.prepare(some)
            try:
                return survey(predictor, space.from_cube, space.dimension, len(X), self.loss)
            except Exception as error:
                if len(some) < len(self.X):
                    error.add_note(
                        f"the model was given {len(some)} of the {len(self.X)} rows of X; a "
                        "prediction must depend on its own row only, so put all its data in X"
                    )
                raise

        return self._prepared.get(f"plan {pooled}", make)

    def _design(self, brief: bool) -> tuple[Plan, Design]:
        plan, predict = self._plan(), self._on_cube(self._predictor())
        if brief:
            plan = replace(plan, points=min(plan.points, _BRIEF_POINTS))
        points, neighbours = layout(plan.dimension, plan.points)
        if plan.terrain == STEPPED and len(self.X) <= _CELL_ROWS:
            _, distinct = np.unique(self.X, axis=0, return_index=True)
            points, complete = cell_points(lambda u: predict(u)[distinct], len(distinct), points)
            neighbours = np.empty((0, len(points)), np.uint32)
            plan = replace(plan, starts=1, hops=0) if complete else plan
        design = Design(self._on_band, len(self.X), self.loss, points, neighbours, self.threaded)
        return plan, design.off_plateaus() if plan.terrain == KINKED else design

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> Fit:
        return self._solve(None, targets, weights)

    def sample_minima(self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Fit:
        return self._solve(rows, targets, weights)

    def _solve(self, rows: np.ndarray | None, targets: np.ndarray, weights: np.ndarray) -> Fit:
        (n, M), plan = targets.shape, self._plan(pooled=rows is not None)
        weights = np.broadcast_to(weights.reshape(n, -1), (n, M))
        starts = np.broadcast_to(self.starts, (*self.starts.shape[:2], M))
        searches = plan.starts + 2 * self.searches + len(starts)
        fits = []
        with np.errstate(all="ignore"):
            for part in slices(M, n + 8 * searches * (plan.dimension + 3), _WORKING_SET):
                samples = None if rows is None else rows[:, part].T.copy()
                own = targets[:, part].T.copy(), weights[:, part].T.copy()
                objective = Objective(
                    self.model.space.from_cube, self._predict(samples), self.loss, *own
                )
                fits.append(self._fitted(Batch(objective, samples, starts[..., part])))
        return join_fits(fits)

    def _predict(self, samples: np.ndarray | None) -> Callable[..., np.ndarray]:
        if samples is not None:
            plan = self._plan(pooled=True)
            batch = (plan.dimension + 1) * (2 if plan.gentle else plan.starts // 4)
            return sample_predictor(self.model.prepare, self.X, samples, batch)
        predictor = self._predictor()
        return lambda theta, _: predictor(theta)

    def _fitted(self, batch: Batch) -> Fit:
        space, certifier = self.model.space, self.certifier
        theta, loss, unconverged = self._search(batch)
        if np.isnan(loss).any():
            raise ValueError(
                f"the model {self.model!r} gave NaN or infinite predictions, or predictions whose "
                "loss is NaN, at every parameter tried; check predict, its bounds and X"
            )
        search, gap = "numerical" if space.dimension else "exact", None
        if certifier is not None:
            self._prepared.get("checked", lambda: certifier.check(batch.objective))
            searched = loss.copy()
            floors = certifier.floors(batch.objective, theta, loss, batch.samples is None)
            improved = loss < searched - 1e-6 * np.abs(searched)
            if improved.any():  # the proof met a basin that the search had missed
                polished = self._search(batch._replace(starts=theta[None]))
                for mine, theirs in zip((theta, loss, unconverged), polished, strict=True):
                    np.copyto(mine, theirs, where=improved)
            search, gap = "certified", np.where(floors < loss, loss - floors, 0.0)
        return Fit(
            loss,
            theta.T.copy(),
            space.names,
            functools.partial(self.model.evaluate, theta=theta),
            search,
            on_bound=space.on_bound(space.to_cube(theta)),
            unconverged=unconverged,
            gap=gap,
        )

    def _search(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best (p, T) parameters, their losses, and flags of the searches that ran out."""
        space, (S, p, T) = self.model.space, batch.starts.shape
        given = batch.starts.transpose(1, 2, 0).reshape(p, T * S)
        placed = space.to_cube(given) if S else np.empty((space.dimension, 0))
        found = self._find(batch, placed.T.reshape(T, S, space.dimension))
        theta, loss = np.array(space.from_cube(found.points.T)), found.loss
        if S:  # the trip through the cube rounds, and a start may stand on the very edge of a step
            returned = space.from_cube(placed)
            given = np.where(np.isclose(returned, given, 1e-12, 1e-15).all(axis=0), given, returned)
            losses = batch.objective.at_parameters(given, np.arange(T).repeat(S))
            least = np.argsort(losses.reshape(T, S), axis=1)[:, 0] + S * np.arange(T)
            won = (losses[least] < loss) | np.isnan(loss)
            theta[:, won], loss[won] = given[:, least[won]], losses[least[won]]
        return theta, loss, found.status == RUNNING

    def _find(self, batch: Batch, extra: np.ndarray) -> Found:
        """The search of the cube, which also starts from the (T, E, d) extra points."""
        (objective, samples, _), (T, _, d) = batch, extra.shape
        if self.searches:
            extra = np.hstack([extra, np.tile(sobol(d, self.searches).T, (T, 1, 1))])
        if samples is not None and not self._has_one_design():
            plan = self._harder(self._plan(pooled=True))
            points, basins = screen_samples(objective, plan, self._on_rows, samples)
            return minimise(objective, plan, points, basins, extra)
        brief = samples is not None and self.in_python and d == 1
        brief = brief and self._plan().terrain == STEPPED
        plan, design = self._prepared.get(f"design {brief}", lambda: self._design(brief))
        plan = self._harder(plan)
        rows = np.tile(np.arange(objective.n), (T, 1)) if samples is None else samples
        basins = self._screen(objective, plan, design, rows)
        return minimise(objective, plan, design.points, basins, extra, shared=samples is None)

    def _has_one_design(self) -> bool:
        """Whether samples are screened on one table of the whole pool."""
        stepped = self._plan(pooled=True).terrain == STEPPED
        return len(self.X) <= (_CELL_ROWS if stepped else _SMALL_POOL)

    def _harder(self, plan: Plan) -> Plan:
        """The plan with the number of local searches that was asked for."""
        if not self.searches:
            return plan
        return replace(plan, starts=max(plan.starts, self.searches), optimism=np.inf)

    def _on_rows(self, rows: np.ndarray) -> Predictor:
        return self._on_cube(self.model.prepare(self.X[rows]))

    def _on_band(self, band: slice) -> Predictor:
        X = self.X[band]
        return self._on_cube(self.model.prepare(X) if len(X) < len(self.X) else self._predictor())

    def _screen(self, objective: Objective, plan: Plan, design: Design, rows: np.ndarray) -> Basins:
        """A gentle model has few minima of a convex loss, which a coarser graph is enough for."""
        weights = objective.weights
        easy = (weights.min(axis=1) >= 0) & ((weights > 0).sum(axis=1) >= 4 * plan.dimension)
        easy &= plan.gentle and is_curved(self.loss) and not self.searches
        basins = Basins.none(len(rows), plan)
        for chosen in map(np.flatnonzero, (~easy, easy)):
            if len(chosen):
                if easy[chosen[0]]:
                    design = self._prepared.get("valleys", design.along_valleys)
                found = screen(objective.of(chosen), design, rows[chosen], plan)
                for field, part in zip(basins, found, strict=True):
                    field[chosen] = part
        return basins
