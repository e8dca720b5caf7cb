"""Populations on a continuum: SciPy distributions, samplers and conditional laws."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastrad.populations.base import Law, Nodes, inside
from fastrad.populations.finite import Population
from fastrad.runtime.cancel import check_cancelled
from fastrad.runtime.streams import Stream
from fastrad.validation import as_covariates, as_numeric, check_finite, columns

_MOST_ATOMS = 10**6  # of a discrete distribution that is held as a finite population


def as_population(value: Any, name: str = "population") -> Law:
    """A `Law` from an array, a frozen SciPy distribution, a list of them, or a sampler."""
    if isinstance(value, Law):
        return value
    if isinstance(value, (list, tuple)) and value and all(hasattr(v, "ppf") for v in value):
        return Independent(value)
    if hasattr(value, "icdf"):
        return Independent([_RandomVariable(value)])
    if hasattr(value, "ppf"):
        return _from_univariate(value)
    if type(value).__name__ == "multivariate_normal_frozen":
        return Normal(value.mean, value.cov)
    if hasattr(value, "rvs"):
        return Sampler(partial(_variates, value), name)
    if callable(value):
        return Sampler(value, name)
    return Population(value, name=name)


class _RandomVariable:
    """One of SciPy's newer distributions, such as `stats.Normal()`, under the older names."""

    def __init__(self, variable: Any) -> None:
        if np.ndim(variable.support()[0]):
            raise ValueError("population must be a random variable with scalar parameters")
        self.ppf, self.sample = variable.icdf, variable.sample

    def rvs(self, size: int, random_state: Any) -> np.ndarray:
        return self.sample(size, rng=random_state)


def _variates(distribution: Any, generator: Any, size: int) -> np.ndarray:
    return distribution.rvs(size=size, random_state=generator)


def _from_univariate(distribution: Any) -> Law:
    lower, upper = distribution.support()
    if np.isnan(lower).any():
        raise ValueError("population is a distribution with invalid parameters")
    if np.ndim(lower):  # parameters that are arrays give independent columns
        count, family = len(lower), distribution.dist
        arguments = [np.broadcast_to(value, count) for value in distribution.args]
        keywords = {key: np.broadcast_to(value, count) for key, value in distribution.kwds.items()}
        return Independent(
            [
                family(*(a[i] for a in arguments), **{k: v[i] for k, v in keywords.items()})
                for i in range(count)
            ]
        )
    if hasattr(distribution, "xk"):
        return Population(distribution.xk, distribution.pk)
    listed = hasattr(getattr(distribution, "dist", None), "xk")
    if hasattr(distribution, "pmf") and not listed and upper - lower < _MOST_ATOMS:
        atoms = lower + np.arange(round(upper - lower) + 1)
        return Population(atoms, distribution.pmf(atoms))
    return Independent([distribution])


class Sampler(Law):
    """The law of a function `(rng, size) -> (size,) or (size, m)`."""

    def __init__(self, function: Callable[[Any, int], Any], name: str) -> None:
        self.function, self.name = function, f"{name}(rng, size)"

    def tile(self, generator: "np.random.Generator", size: int) -> np.ndarray:
        check_cancelled()
        points = as_numeric(self.function(generator, size), self.name)
        if len(points) != size:
            raise ValueError(f"{self.name} gave {len(points)} rows for size={size}")
        return points

    def sample(self, generator: "np.random.Generator", size: int) -> np.ndarray:
        return as_covariates(self.tile(generator, size), self.name)

    def samples(
        self, stream: Stream, n: int, start: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray]:
        pool, rows = super().samples(stream, n, start, stop)
        check_finite(pool, self.name)
        return pool, rows


class _Structured(Law):
    """A law that knows the distribution of each column given the others."""

    def given_others(self, column: int) -> "Conditional":
        raise NotImplementedError

    def nodes_along(self, column: int, size: int, generator: "np.random.Generator") -> Nodes:
        if self.dimension == 1:
            return self.nodes(size, generator)
        nodes = self.given_others(column).nested(size, generator)
        points = np.insert(nodes.points[:, :-1], column, nodes.points[:, -1], axis=1)
        return nodes._replace(points=points)


def _one_or_many(points: np.ndarray) -> np.ndarray:
    """Valid covariates, as (size,) if there is one column."""
    return as_covariates(points[:, 0] if points.shape[1] == 1 else points, "population")


class Independent(_Structured):
    """Independent columns, each from a univariate SciPy distribution."""

    def __init__(self, marginals: Sequence[Any]) -> None:
        self.marginals, self.dimension = list(marginals), len(marginals)

    def sample(self, generator: "np.random.Generator", size: int) -> np.ndarray:
        return _one_or_many(
            np.column_stack([_variates(m, generator, size) for m in self.marginals])
        )

    def from_cube(self, uniforms: np.ndarray) -> np.ndarray:
        quantiles = [m.ppf(u) for m, u in zip(self.marginals, uniforms.T, strict=True)]
        return _one_or_many(np.column_stack(quantiles))

    def given_others(self, column: int) -> "Conditional":
        others = self.marginals[:column] + self.marginals[column + 1 :]
        z = _from_univariate(others[0]) if len(others) == 1 else Independent(others)
        return Conditional(z, self.marginals[column])


class Normal(_Structured):
    """A multivariate normal distribution."""

    def __init__(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        self.mean, self.covariance, self.dimension = mean, covariance, len(mean)
        variances, axes = np.linalg.eigh(covariance)
        # The widest axis comes first, where Sobol points are the most even.
        self._root = (axes * np.sqrt(np.maximum(variances, 0)))[:, ::-1].T

    def sample(self, generator: "np.random.Generator", size: int) -> np.ndarray:
        normals = generator.standard_normal((size, len(self.mean)))
        return _one_or_many(self.mean + normals @ self._root)

    def from_cube(self, uniforms: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return _one_or_many(self.mean + ndtri(uniforms) @ self._root)

    def given_others(self, column: int) -> "Conditional":
        from scipy.stats import norm

        others = np.arange(len(self.mean)) != column
        among, between = self.covariance[others][:, others], self.covariance[others, column]
        slopes = np.linalg.lstsq(among, between, rcond=None)[0]
        deviation = np.sqrt(max(self.covariance[column, column] - slopes @ between, 1e-300))
        return Conditional(
            Normal(self.mean[others], among),
            lambda z: norm(
                self.mean[column] + (columns(z) - self.mean[others]) @ slopes, deviation
            ),
        )


class Conditional(Law):
    """Rows (Z, T). See `Population.conditional`."""

    def __init__(self, z: Law, t_given_z: Any) -> None:
        self.z, self.t_given_z = z, t_given_z
        self._independent = hasattr(t_given_z, "ppf")
        self._sampled = not self._independent and _required_arguments(t_given_z) == 2
        if z.dimension is not None and not self._sampled:
            self.dimension = z.dimension + 1

    def _quantiles(self, z: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        distribution = self.t_given_z if self._independent else self.t_given_z(z.copy())
        if not hasattr(distribution, "ppf"):
            raise TypeError(
                f"t_given_z(z) must return a frozen SciPy distribution, not {distribution!r:.60}; "
                "a function that draws T itself takes (rng, z)"
            )
        if np.shape(distribution.support()[0]) == (len(z), 1):
            uniforms = uniforms[:, None]
        return distribution.ppf(inside(uniforms))

    def _rows(self, z: np.ndarray, uniforms: np.ndarray, generator: Any) -> np.ndarray:
        check_cancelled()
        t = self.t_given_z(generator, z.copy()) if self._sampled else self._quantiles(z, uniforms)
        t = as_covariates(t, "t_given_z")
        if t.size != len(z):
            raise ValueError(
                f"t_given_z gave shape {t.shape} for {len(z)} rows; it must give one T each"
            )
        return np.column_stack([z, t])

    def sample(self, generator: "np.random.Generator", size: int) -> np.ndarray:
        return self._rows(self.z.sample(generator, size), generator.random(size), generator)

    def from_cube(self, uniforms: np.ndarray) -> np.ndarray:
        return self._rows(self.z.from_cube(uniforms[:, :-1]), uniforms[:, -1], None)

    def nodes(self, size: int, generator: "np.random.Generator") -> Nodes:
        if isinstance(self.z, Population) and 4 * len(self.z.points) <= size:
            return self.nested(size, generator)
        return super().nodes(size, generator)

    def nodes_along(self, column: int, size: int, generator: "np.random.Generator") -> Nodes:
        is_t = column == self.sample(generator, 2).shape[1] - 1
        return self.nested(size, generator) if is_t else self.nodes(size, generator)

    def nested(self, size: int, generator: "np.random.Generator") -> Nodes:
        """Nodes of Z, each with its own stratified values of T."""
        if isinstance(self.z, Population) and 4 * len(self.z.points) <= size:
            z, order = self.z.nodes(), 0.5
        else:
            z = Law.nodes(self.z, 1 << (size.bit_length() // 2), generator)
            order = 0.5 if self.dimension else 0.25
        each = max(2, size // len(z.points))
        strata = (np.arange(each) + generator.random((len(z.points), each))) / each
        points = self._rows(np.repeat(z.points, each, axis=0), strata.ravel(), generator)
        return Nodes(points, np.repeat(z.weights / each, each), order)


def _required_arguments(function: Any) -> int:
    parameters = inspect.signature(function).parameters.values() if callable(function) else ()
    count = sum(p.default is p.empty for p in parameters)
    if count not in (1, 2):
        raise TypeError(
            "t_given_z must be a function (rng, z) -> t, a function z -> frozen SciPy "
            f"distribution, or such a distribution, not {function!r:.60}"
        )
    return count
