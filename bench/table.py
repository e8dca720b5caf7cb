"""The table of workloads: each is our call through the public API beside its peer."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench import workloads
from bench.versions import fingerprint

TARGET = "target: "
"""How the name of a workload with a headline target starts."""


def close(ours: Any, peer: Any) -> bool:
    return bool(np.allclose(np.asarray(ours, float), np.asarray(peer, float), rtol=1e-9, atol=0))


@dataclass(frozen=True)
class Case:
    """Two calls on inputs already built, and the check that their answers agree.

    A slow peer may do a fraction of the work: its time is multiplied by `peer_scale`.
    """

    ours: Callable[[], Any]
    peer: Callable[[], Any]
    agree: Callable[[Any, Any], bool] = close
    peer_scale: float = 1.0


@dataclass(frozen=True)
class Workload:
    name: str
    peer: str
    target: float
    build: Callable[..., Case]
    arguments: dict[str, Any]

    def case(self) -> Case:
        return self.build(**self.arguments)

    @property
    def identifier(self) -> str:
        """The name as asv and pytest show and select it."""
        spelled = self.name.replace("+", " plus ").replace("±", " pm ").lower()
        return "_".join(re.findall(r"[a-z0-9]+", spelled))

    @property
    def version(self) -> str:
        """Changes when the work does, so that asv never compares unlike timings."""
        return fingerprint(self.build, self.arguments)


_TABLE: dict[str, Workload] = {}


def workload(name: str, *, peer: str, target: float = 1.0, **arguments: Any) -> Callable:
    """Add `build(**arguments) -> Case` to the table. Stack it for several sizes or shapes.

    `target` is the least acceptable ratio of the peer's time to ours.
    """

    def register(build: Callable[..., Case]) -> Callable[..., Case]:
        added = Workload(name, peer, target, build, arguments)
        if added.identifier in _TABLE:
            raise ValueError(f"{name!r} is too like the name {_TABLE[added.identifier].name!r}")
        _TABLE[added.identifier] = added
        return build

    return register


def table(*words: str) -> dict[str, Workload]:
    """The workloads by name: all, or those with every one of `words` in their name."""
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"{workloads.__name__}.{module.name}")
    return {w.name: w for w in _TABLE.values() if all(word in w.name for word in words)}


def peer_of(build: Callable[..., Case], arguments: dict[str, Any]) -> str:
    """The peer of the workload with this builder that has the most of these arguments.

    Words, such as the name of a loss, count before numbers.
    """

    def shared(entry: Workload) -> tuple[int, int]:
        same = [value for name, value in arguments.items() if entry.arguments.get(name) == value]
        return sum(isinstance(value, str) for value in same), len(same)

    return max((entry for entry in _TABLE.values() if entry.build is build), key=shared).peer
