"""The compile policy of every kernel: lazy, nopython, without the GIL, and cached on disk."""

import contextlib
import functools
import hashlib
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_KERNEL_IMPORT = re.compile(r"^from fastrad\.kernels\.([\w.]+) import", re.MULTILINE)


@functools.cache
def _source_digest(path: Path) -> str:
    """A digest of a kernel file and, recursively, of the kernel files that it imports."""
    source = path.read_text(encoding="utf-8")
    imported = (
        _source_digest(Path(__file__).parent / f"{module.replace('.', '/')}.py")
        for module in _KERNEL_IMPORT.findall(source)
    )
    return hashlib.sha256((source + "".join(imported)).encode()).hexdigest()


class _SourceKeyedCache(FunctionCache):
    """Numba's cache, which alone would stay valid when a callee in another file changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba numbers its files, so two processes that compile different signatures at once can
        # take one number, and a later process then loads the wrong code.
        stem = self._impl.filename_base
        self._cache_file._data_name = lambda number: f"{stem}.{uuid.uuid4().hex[:12]}.nbc"

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        source = _source_digest(Path(self._py_func.__code__.co_filename))
        return super()._index_key(signature, codegen), source


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use. Use as `@kernel` or `@kernel(inline="always")`.

    Division by zero gives inf or NaN, as in NumPy. Give `fastmath` a set of flags, never `True`,
    which breaks `isnan`. It is switched off explicitly so that a callee does not inherit it.
    """
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(**{**_OPTIONS, **options})(function)
    # Numba raises when no cache folder is writable. Such an install compiles in each process.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _SourceKeyedCache(function)
    return dispatcher


inner_kernel = functools.partial(kernel, _nrt=False, no_cpython_wrapper=True)
"""For a kernel that allocates nothing and that only kernels call. It compiles faster, and counts
no references, which threads would fight over."""
