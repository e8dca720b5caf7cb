"""Stopping a chunk on another thread, which Ctrl-C itself never reaches."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")

_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


def check_cancelled() -> None:
    """Raise if this thread's run has ended. Call it in any Python loop that can last."""
    event = _cancelled.get()
    if event is not None and event.is_set():
        raise CancelledError


def cancellable(event: threading.Event, function: Callable[..., Result], *args: Any) -> Result:
    """Call `function`, in which `check_cancelled` raises once `event` is set."""
    token = _cancelled.set(event)
    try:
        return function(*args)
    finally:
        _cancelled.reset(token)
