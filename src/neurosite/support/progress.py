"""Progress bars and notices, on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

logger = logging.getLogger("neurosite")
LOG_INTERVAL_SECONDS = 10


@contextmanager
def track_progress(
    description: str, total: float, estimate_remaining: Callable[[], float] | None = None
) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. It updates a bar on a terminal, and otherwise logs periodically."""
    start = last_log_time = time.monotonic()
    completed = 0.0

    def format_remaining() -> str:
        elapsed = time.monotonic() - start
        seconds = (
            estimate_remaining()
            if estimate_remaining
            else elapsed * (total - completed) / max(completed, 1e-9)
        )
        return f"about {format_duration(max(seconds, 0))} left"

    def advance(amount: float) -> None:
        nonlocal completed, last_log_time
        completed += amount
        if bar:
            bar.update(bar.task_ids[0], completed=completed, remaining=format_remaining())
        elif time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS and 0 < completed < total:
            last_log_time = time.monotonic()
            logger.info("%s: %.0f%%, %s", description, 100 * completed / total, format_remaining())

    bar = _build_progress_bar(description, total) if sys.stderr.isatty() else None
    with bar or nullcontext():
        yield advance


def _build_progress_bar(description: str, total: float) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    label = TextColumn("{task.description}", markup=False)
    remaining = TextColumn("{task.fields[remaining]}", markup=False)
    columns = label, *Progress.get_default_columns()[1:3], remaining
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    bar.add_task(description, total=total, remaining="")
    return bar


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
