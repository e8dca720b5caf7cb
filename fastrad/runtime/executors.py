"""Chunks in other processes: on any `concurrent.futures.Executor`, or on a Dask `Client`.

The job is pickled once, by value, so a model written in a notebook travels too. A task runs
several whole chunks, so the results are those of a local run.
"""

import itertools
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Executor
from typing import Any

from fastrad.runtime.cuts import Range
from fastrad.runtime.threads import as_workers, inline

_TASK_COST = 2e8  # long enough to hide a round trip, short enough to stop promptly
_SENDING_COST = 50  # of a byte sent with every task: sending stays a small part of the work
_RESCATTERS = 3

_loaded = threading.local()  # a copy for each thread, since a user's model may keep state


def _run_task(token: str, payload: bytes, chunks: list[Range]) -> bytes:
    if getattr(_loaded, "token", None) != token:
        _loaded.function, _loaded.token = pickle.loads(payload), token
    return _by_value(list(inline(_loaded.function, chunks, 1)))


def _by_value(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value)


def is_client(executor: Any) -> bool:
    return hasattr(executor, "scatter") and hasattr(executor, "nthreads")


class _OnExecutor:
    def __init__(self, executor: Executor, payload: bytes) -> None:
        self.executor, self.payload, self.token = executor, payload, uuid.uuid4().hex
        self.task_cost = max(_TASK_COST, _SENDING_COST * len(payload))

    def slots(self) -> int:
        # The Executor interface has no size. The standard pools and loky have this attribute.
        return getattr(self.executor, "_max_workers", as_workers(None))

    def submit(self, chunks: list[Range]) -> Any:
        return self.executor.submit(_run_task, self.token, self.payload, chunks)

    def result(self, future: Any, chunks: list[Range]) -> bytes:
        return future.result()


class _OnClient:
    task_cost = _TASK_COST

    def __init__(self, client: Any, payload: bytes) -> None:
        self.client, self.payload, self.token = client, payload, uuid.uuid4().hex
        self._scatter()

    def _scatter(self) -> None:
        self.scattered = self.client.scatter(self.payload, broadcast=True, hash=False)

    def slots(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def submit(self, chunks: list[Range]) -> Any:
        return self.client.submit(_run_task, self.token, self.scattered, chunks, pure=False)

    def result(self, future: Any, chunks: list[Range]) -> bytes:
        # Dask reruns a dead worker's tasks, but cancels them if the scattered job died with it.
        for _ in range(_RESCATTERS):
            try:
                return future.result()
            except CancelledError:
                if self.scattered.status != "finished":
                    self._scatter()
                future = self.submit(chunks)
        return future.result()


def on_executor(
    function: Callable[[int, int], Any],
    chunks: Iterator[Range],
    count: int,
    chunk_cost: float,
    executor: Any,
    workers: int | None,
) -> Generator[Any, None, None]:
    """The results of `count` chunks in order, with two tasks in flight for each worker."""
    place = (_OnClient if is_client(executor) else _OnExecutor)(executor, _by_value(function))
    window = 2 * (workers or place.slots())
    longest, sent = min(int(place.task_cost / chunk_cost), count // window), 0
    pending: deque[tuple[Any, list[Range]]] = deque()
    try:
        while True:
            while len(pending) < window:
                # Tasks start short, so that little is wasted when a tolerance is met early.
                task = list(itertools.islice(chunks, max(1, min(longest, sent // window))))
                if not task:
                    break
                pending.append((place.submit(task), task))
                sent += len(task)
            if not pending:
                return
            yield from pickle.loads(place.result(*pending[0]))
            pending.popleft()
    finally:
        for future, _ in pending:
            future.cancel()
