"""Checks at the edge. Each error names the argument, what is wrong with it, and where."""

import math
import numbers
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np


def position(index: Any) -> str:
    """An index into a 1-D or 2-D input, in words."""
    if len(index) > 2:
        return f"index {tuple(int(i) for i in index)}"
    return ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), index, strict=False))


def _first(mask: np.ndarray) -> tuple[Any, ...]:
    return np.unravel_index(np.argmax(mask), mask.shape)


def _at(index: tuple[Any, ...]) -> str:
    return f" at {position(index)}" if index else ""


def as_numeric(value: Any, name: str, *, dims: Collection[int] = (1, 2)) -> np.ndarray:
    """A non-empty array of bools, integers or floats. It is not copied, nor checked for NaN."""
    if type(value) is not np.ndarray:
        if isinstance(value, (list, tuple)) and value and hasattr(value[0], "_mask"):
            value = np.ma.stack(value)  # NumPy would drop the rows' masks
        if hasattr(value, "_mask") and np.ma.is_masked(value):
            raise ValueError(f"{name} has a masked entry{_at(_first(value.mask))}; fill or drop it")
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is ragged: its rows must have equal lengths") from error
    if value.dtype.kind not in "biuf":
        value = _from_objects(value, name)
    if value.ndim not in dims:
        wanted = " or ".join(str(count) for count in dims)
        raise ValueError(f"{name} must have {wanted} dimensions, but has shape {value.shape}")
    if value.size == 0:
        raise ValueError(f"{name} is empty: it has shape {value.shape}")
    return value


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex; its entries must be real numbers")
    if array.dtype.kind != "O":
        raise TypeError(f"{name} is non-numeric (dtype {array.dtype}); it must hold real numbers")
    real = (numbers.Real, np.bool_, Decimal)
    if not all(issubclass(kind, real) for kind in set(map(type, array.flat))):
        index, entry = next(item for item in np.ndenumerate(array) if not isinstance(item[1], real))
        raise TypeError(f"{name} has the missing or non-numeric entry {entry!r:.60}{_at(index)}")
    return array.astype(np.float64)


def not_finite(name: str, value: float, index: tuple[Any, ...]) -> ValueError:
    cause = "NaN (a missing value)" if np.isnan(value) else "an infinite value"
    return ValueError(f"{name} has {cause}{_at(index)}; every entry must be finite")


def check_finite(array: np.ndarray, name: str) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        index = _first(~finite)
        raise not_finite(name, array[index], index)


def as_floats(value: Any, name: str, *, dims: Collection[int] = (1, 2)) -> np.ndarray:
    """A finite, writable, C-ordered float64 array, which may be the user's own: never write it."""
    array = np.asarray(as_numeric(value, name, dims=dims), dtype=np.float64, order="C")
    check_finite(array, name)
    return array if array.flags.writeable and array.flags.aligned else array.copy()


def as_covariates(value: Any, name: str = "X") -> np.ndarray:
    """Our own float64 copy of (n,) or (n, m) covariates, safe to show to a user's function."""
    array = np.array(as_numeric(value, name), dtype=np.float64, order="C")
    check_finite(array, name)
    return array


def columns(array: np.ndarray) -> np.ndarray:
    """The array as (n, m): a 1-D array is one column."""
    return array.reshape(len(array), -1)


def as_values(value: Any, X: np.ndarray, name: str) -> np.ndarray:
    """One value for each row of X, from a number, an array or a function of X."""
    if callable(value):
        value, name = value(X.copy()), f"{name}(X)"
    values = as_floats(value, name, dims=(0, 1, 2))
    if values.ndim == 0:
        return np.full(len(X), values)
    if values.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(
            f"{name} must give one value for each of the {len(X)} rows, "
            f"but has shape {values.shape}"
        )
    return values.reshape(-1)


def as_number(
    value: Any,
    name: str,
    *,
    at_least: float = -math.inf,
    above: float | None = None,
    at_most: float = math.inf,
    below: float | None = None,
    infinite: bool = False,
) -> float:
    """A real number within the given limits, finite unless `infinite` allows otherwise."""
    if type(value) is not float:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a real number, not {value!r:.60}")
        value = float(value)
    if math.isnan(value) or (math.isinf(value) and not infinite):
        raise ValueError(f"{name} must be finite, not {'NaN' if math.isnan(value) else value}")
    if value < at_least:
        wanted = "non-negative" if at_least == 0 else f"at least {at_least:g}"
    elif above is not None and value <= above:
        wanted = "positive" if above == 0 else f"above {above:g}"
    elif value > at_most:
        wanted = f"at most {at_most:g}"
    elif below is not None and value >= below:
        wanted = f"below {below:g}"
    else:
        return value
    raise ValueError(f"{name} must be {wanted}, not {value:g}")


def as_count(value: Any, name: str, *, at_least: int = 1, at_most: float = math.inf) -> int:
    """An integer within the given limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r:.60}")
    if value < at_least:
        raise ValueError(f"{name} must be at least {at_least}, not {value}")
    if int(value) > at_most:
        raise ValueError(f"{name} is {value:,}, past the limit of {at_most:,}")
    return int(value)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


def as_range(value: Any, name: str) -> tuple[float, float]:
    """A finite pair (lower, upper) with lower ≤ upper."""
    pair = as_floats(value, name, dims=(0, 1, 2))
    if pair.shape != (2,):
        raise ValueError(f"{name} must be a pair (lower, upper), not {value!r:.60}")
    lower, upper = pair.tolist()
    if lower > upper:
        raise ValueError(f"{name} is reversed: the lower bound {lower:g} is above {upper:g}")
    return lower, upper


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r:.60}; choose {', '.join(map(repr, choices))}")


def check_lengths(**arrays: Any) -> None:
    """Refuse arrays with different numbers of rows. `None` is passed over."""
    (first, rows), *others = ((name, len(a)) for name, a in arrays.items() if a is not None)
    for name, count in others:
        if count != rows:
            raise ValueError(
                f"{name} has {count} rows but {first} has {rows}; their lengths must match"
            )


def check_indexes(**inputs: Any) -> None:
    """Refuse pandas inputs whose indexes differ. Pass the inputs as the user gave them."""
    indexed = [(name, value.index) for name, value in inputs.items() if hasattr(value, "iloc")]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {name} have different pandas indexes, and rows align by "
                "position; reindex one, or pass arrays"
            )


def as_labels(value: Any, name: str) -> tuple[list[Any], np.ndarray]:
    """The distinct labels in order of first appearance, and each row's number among them.

    A label of several columns, such as a subject and a session, is a tuple.
    """
    if hasattr(value, "_mask") and np.ma.is_masked(value):
        raise ValueError(f"{name} has a masked label{_at(_first(value.mask))}")
    array = np.asarray(value, dtype=object)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} must hold one label for each row, but has shape {array.shape}")
    labels = map(tuple, array) if array.size > len(array) else array.reshape(-1)
    numbering: dict[Any, int] = {}
    codes = np.array([numbering.setdefault(label, len(numbering)) for label in labels], np.int64)
    for label, code in numbering.items():
        if _is_missing(label):
            raise ValueError(f"{name} has a missing label{_at(_first(codes == code))}")
    return list(numbering), codes


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    # NaN and NaT differ from themselves, and pandas' NA does not even compare.
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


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
