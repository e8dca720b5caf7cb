"""Chunks of an index range on a thread pool that lives for one call.

A pool kept between calls would hang after a fork, and Numba's `prange` would lose exceptions,
ignore Ctrl-C and change the last digits with the thread count.
"""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing
from contextvars import Context, ContextVar
from itertools import islice
from typing import Any, TypeVar

import numba

from fastrad.runtime.cancel import cancellable, check_cancelled
from fastrad.runtime.cuts import Range, ranges
from fastrad.validation import as_count

Result = TypeVar("Result")


_allowed: ContextVar[int | None] = ContextVar("workers", default=None)
_team: ContextVar[int | None] = ContextVar("team", default=None)


def as_workers(workers: Any) -> int:
    """The number of threads: by default `NUMBA_NUM_THREADS`, or else the CPUs available.

    Within a chunk the default is what its run has to spare.
    """
    if workers is not None:
        return as_count(workers, "workers")
    default = os.environ.get("NUMBA_NUM_THREADS", numba.config.NUMBA_NUM_THREADS)
    return _allowed.get() or int(default)


def with_workers(workers: int | None, function: Callable[..., Result], *args: Any) -> Result:
    """Call `function`, in which `as_workers` defaults to `workers` if that is given."""
    token = _allowed.set(workers or _allowed.get())
    try:
        return function(*args)
    finally:
        _allowed.reset(token)


def with_team(function: Callable[[], Result]) -> Result:
    """Call what the run's other threads all wait for. It may use as many threads as they are."""
    return with_workers(_team.get(), function)


def _as_member(team: int | None, function: Callable[..., Result], *args: Any) -> Result:
    _team.set(team)
    return with_workers(1, function, *args)


def inline(
    function: Callable[[int, int], Result], chunks: Iterable[Range], workers: int | None
) -> Generator[Result, None, None]:
    """One chunk at a time, each of which may use the `workers` itself."""
    for chunk in chunks:
        check_cancelled()
        yield with_workers(workers, function, *chunk)


def on_pool(
    function: Callable[[int, int], Result],
    chunks: Iterable[Range],
    pool: Executor,
    window: int,
    team: int | None = None,
) -> Generator[Result, None, None]:
    """Results in order from a pool of threads, with at most `window` chunks in flight.

    With a `team` of so many threads, this one is among them, and runs chunks instead of waiting.
    Closing the generator stops the chunks, and returns once none is running.
    """
    stopped, chunks = threading.Event(), iter(chunks)

    def task(start: int, stop: int) -> Result:
        return Context().run(cancellable, stopped, _as_member, team, function, start, stop)

    pending: dict[Range, Future[Result]] = {}
    try:
        while True:
            for chunk in islice(chunks, window - len(pending)):
                pending[chunk] = pool.submit(task, *chunk)
            if not pending:
                return
            first = next(iter(pending))
            for chunk, future in pending.items() if team else ():
                if pending[first].done():
                    break
                if future.cancel():  # no other thread has started it
                    pending[chunk] = _outcome(task, chunk)
            yield pending[first].result()
            del pending[first]
    finally:
        stopped.set()
        wait([future for future in pending.values() if not future.cancel()])


def _outcome(task: Callable[[int, int], Result], chunk: Range) -> Future[Result]:
    """The chunk, run here. An error waits its turn, so that the same one is raised on any run."""
    future: Future[Result] = Future()
    try:
        future.set_result(task(*chunk))
    except Exception as error:
        future.set_exception(error)
    return future


def on_threads(
    function: Callable[[int, int], Result], chunks: Iterable[Range], workers: int
) -> Generator[Result, None, None]:
    """This thread is one of the workers, since waking it for each result would stall the others."""
    with ThreadPoolExecutor(workers - 1, thread_name_prefix="fastrad") as pool:
        yield from on_pool(function, chunks, pool, 4 * workers, workers)


def map_ranges(
    function: Callable[[int, int], Result], size: int, chunk: int, workers: int | None = None
) -> list[Result]:
    """`function(start, stop)` for each chunk of 0 … size − 1. One chunk runs inline."""
    workers = as_workers(workers)
    if workers == 1 or size <= chunk:
        return list(inline(function, ranges(0, size, chunk), workers))
    with closing(on_threads(function, ranges(0, size, chunk), workers)) as results:
        return list(results)
