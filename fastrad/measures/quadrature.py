"""Averaging an experiment over its population, and bounding the error of a continuum's nodes.

Finitely many nodes bias a minimum downward (Lemma 4) and a maximum upward, and every draw shares
their noise, so no standard error sees either. A pilot therefore takes a few targets to several
independent sets of nodes, four times as many at each level. With an error that falls like
size^−order, what is left after a change c between two levels is at most c / (4^order − 1). That,
and three standard deviations between the sets of one level, is the reported `bias`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrad.measures.averaging import DEFAULT_DRAWS, average, drawn, enumerated, exact_plan
from fastrad.measures.experiment import Experiment
from fastrad.measures.moments import amended, standard_error
from fastrad.measures.setting import Setting
from fastrad.populations import Nodes
from fastrad.results import Estimate
from fastrad.runtime.run import Run
from fastrad.runtime.streams import Stream
from fastrad.validation import as_count

MAX_POINTS = 2**16
_FIRST_POINTS = 64
_WORK_LIMIT = 5 * 10**9  # operations of a default run, past which nodes do not grow unasked
_NODE_SETS = 4
_PILOT_DRAWS = 32
_SHARE_OF_ERROR = 0.2  # the bias aimed at, as a share of a default run's standard error
_RELATIVE_BIAS = 1e-4  # or of the value, where that is more

Error = Callable[[np.ndarray], float]


def on_samples(
    setting: Setting, kind: type[Experiment], n: int, run: Run, error: Error | None = None
) -> list[Estimate]:
    """The averages of an experiment that needs no loss on the whole population."""
    run.recognise(setting.identity)
    return [
        amended(found, n=n) for found in average([kind(setting, setting.nodes(), n)], run, error)
    ]


def on_population(
    setting: Setting,
    build: Callable[[Nodes], Experiment],
    run: Run,
    max_points: Any = None,
    error: Error | None = None,
    along: int | None = None,
) -> list[Estimate]:
    """The averages of `build(nodes)`. `along` names a column to condition on the others."""
    cap = None if max_points is None else as_count(max_points, "max_points", at_least=256)
    law = setting.law
    setting.check_whole_population()
    run.recognise(lambda: [setting.identity(), cap, along])
    if nodes := setting.nodes():
        return average([build(nodes)], run, error)

    def experiment(size: int, number: int) -> Experiment:
        generator = Stream(run.seed, f"nodes/{size}").generator(number)
        return build(
            law.nodes(size, generator) if along is None else law.nodes_along(along, size, generator)
        )

    size, biases = run.decide(lambda: _refine(experiment, run, cap))
    found = average([experiment(size, 0)], run, error)
    return [amended(f, bias=bias, seed=run.seed) for f, bias in zip(found, biases, strict=True)]


def _refine(
    experiment: Callable[[int, int], Experiment], run: Run, cap: int | None
) -> tuple[int, list[float]]:
    """The number of nodes to use, and the bias that it leaves in each loss."""
    pilot = Run(run.measure, {"rng": run.seed, "draws": _PILOT_DRAWS, "workers": run.workers})
    pilot.executor, pilot.progress = run.executor, run.progress and None
    size, sets = _FIRST_POINTS, [experiment(_FIRST_POINTS, k) for k in range(_NODE_SETS)]
    plan = exact_plan(sets[:1], Run(run.measure, {"method": run.method}))
    listed = plan is not None and plan[0].size <= 4 * _PILOT_DRAWS
    cases = _NODE_SETS * plan[0].size if plan and listed else DEFAULT_DRAWS
    values, _ = _pilot(sets, pilot, listed)
    while True:
        size, previous, last_cost = 4 * size, values, sets[0].cost
        sets = [experiment(size, k) for k in range(_NODE_SETS)]
        values, errors = _pilot(sets, pilot, listed)
        assert sets[0].nodes is not None
        biases = _biases(values, previous, size, sets[0].nodes.order)
        growth = max(4.0, sets[0].cost / last_cost)  # some fits grow faster than the nodes
        costly = cap is None and growth * sets[0].cost * cases > _WORK_LIMIT
        small = (biases <= _aims(values, errors, run.tolerance)).all()
        if small or costly or 4 * size > (cap or MAX_POINTS):
            return size, biases.tolist()


def _pilot(sets: list[Experiment], run: Run, listed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The (sets, losses) averages on a few targets, and the first set's standard errors."""
    found = [_pilot_average(one, run, listed) for one in sets]
    values = np.array([[estimate.value for estimate in row] for row in found])
    return values, np.array([estimate.standard_error for estimate in found[0]])


def _biases(values: np.ndarray, previous: np.ndarray, size: int, order: float) -> np.ndarray:
    """What `size` nodes leave in each loss, from the pilots on them and on a quarter as many."""
    means = values.mean(axis=0)
    noise = math.sqrt(_NODE_SETS) * np.array([standard_error(v) for v in values.T])
    biases = np.abs(means - previous.mean(axis=0)) / (4**order - 1) + 3 * noise
    # A feature narrower than this share of the population can hide from every set.
    return np.maximum(biases, np.abs(means) / (2 * size))


def _aims(values: np.ndarray, errors: np.ndarray, tolerance: float | None) -> np.ndarray:
    """The biases that are small enough."""
    if tolerance:
        return np.full_like(errors, _SHARE_OF_ERROR * tolerance)
    aims = _SHARE_OF_ERROR * errors * math.sqrt(_PILOT_DRAWS / DEFAULT_DRAWS)
    return np.maximum(aims, _RELATIVE_BIAS * np.abs(values.mean(axis=0)).max())


def _pilot_average(experiment: Experiment, pilot: Run, listed: bool) -> list[Estimate]:
    enumeration = experiment.enumeration() if listed else None
    if enumeration is not None and enumeration.size <= 4 * _PILOT_DRAWS:
        return enumerated(enumeration, pilot)
    return drawn([experiment], pilot)
