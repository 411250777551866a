"""A fair lock, and cooperative cancellation of threads."""

import threading
from collections import deque
from contextvars import ContextVar

# The creator of a thread sets this event to cancel its work.
STOP_EVENT: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class FifoLock:
    """A lock that threads acquire in order of arrival, which `threading.Lock` does not ensure."""

    def __init__(self) -> None:
        self._mutex, self._queue = threading.Lock(), deque[threading.Event]()

    def acquire(self) -> None:
        with self._mutex:
            self._queue.append(granted := threading.Event())
            self._queue[0].set()
        granted.wait()

    def release(self) -> None:
        with self._mutex:
            self._queue.popleft()
            if self._queue:
                self._queue[0].set()

    @property
    def has_waiters(self) -> bool:
        return len(self._queue) > 1
