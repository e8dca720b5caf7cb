"""The progress bar."""

import sys
import time
from typing import Any

_DELAY = 2.0  # seconds of work before a bar appears unasked


class Bar:
    """A tqdm bar, made only once it would be seen: importing tqdm costs more than a short job."""

    def __init__(self, wanted: bool | None, description: str) -> None:
        self.description = description
        self._bar: Any = None
        self._due = time.monotonic() + (0.0 if wanted else _DELAY)
        self._wanted = _watched() if wanted is None else wanted

    def show(self, done: int, total: int) -> None:
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        elif self._wanted and time.monotonic() >= self._due:
            from tqdm import tqdm

            class Unmonitored(tqdm):
                monitor_interval = 0  # tqdm's monitor thread would outlive the call

            self._bar = Unmonitored(
                desc=self.description, total=total, initial=done, unit="", unit_scale=True
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    stream = sys.stderr
    return stream is not None and (
        type(stream).__module__.startswith("ipykernel") or stream.isatty()
    )
