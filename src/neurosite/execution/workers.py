"""Worker threads, and worker processes for models that cannot share one."""

import os
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from neurosite.execution.outputs import TaskFailure
from neurosite.execution.tasks import Output
from neurosite.models.cohort_features import CohortFeatures
from neurosite.support.files import write_atomically
from neurosite.support.locks import STOP_EVENT
from neurosite.support.resource_limits import Item

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


def map_unordered(
    function: Callable[[Item], Output], items: Sequence[Item], thread_count: int
) -> Generator[tuple[int, Output], None, None]:
    """Yield the index and output of each item as it finishes. Closing sets `STOP_EVENT`."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(thread_count, initializer=STOP_EVENT.set, initargs=(stop,))
    try:
        # A task's own `catch_warnings` is not thread-safe, and can leave its filters installed.
        with warnings.catch_warnings():
            indices = {pool.submit(function, item): index for index, item in enumerate(items)}
            for future in as_completed(indices):
                yield indices.pop(future), future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


class WorkerProcess:
    """A pool of one process, so that a crash fails only the task that it was running."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = {**SINGLE_THREAD_ENVIRONMENT, **(environment or {})}
        self.is_stopped, self.lock = False, threading.Lock()
        self.pool: ProcessPoolExecutor | None = None

    def run(
        self, function: Callable[[CohortFeatures], Output | TaskFailure], data_path: Path
    ) -> Output | TaskFailure:
        """Call `function` in the process, on the features that `share_features` wrote."""
        with self.lock:
            if self.is_stopped:
                return TaskFailure("the run was stopped")
            self.pool = self.pool or ProcessPoolExecutor(
                1, initializer=_initialize_worker, initargs=(os.getpid(),), env=self.environment
            )
            future = self.pool.submit(_run_in_worker, function, data_path)
        try:
            output: Output | TaskFailure = future.result()
        except BrokenProcessPool:
            self.pool = None
            return TaskFailure("its worker died, perhaps for lack of memory; try a lower `jobs`")
        except Exception as error:
            return TaskFailure(f"it could not be sent to a worker ({error}); try `jobs=1`")
        return output

    def stop(self) -> None:
        with self.lock:
            self.is_stopped = True
            if self.pool:
                self.pool.shutdown(kill_workers=True)


@contextmanager
def share_features(data: CohortFeatures, scratch_directory: Path | None) -> Iterator[Path]:
    """Yield the path of a temporary copy of `data`, which worker processes memory-map."""
    with (
        tempfile.TemporaryDirectory(
            prefix=".shared-", dir=scratch_directory, ignore_cleanup_errors=True
        ) as directory,
        warnings.catch_warnings(),
    ):
        # Between tasks, loky replaces a worker that has grown by 300 MB. Nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        with write_atomically(path := Path(directory, "data"), durable=False) as temporary_path:
            joblib.dump(data, temporary_path)
        yield path


def wait_for_process_exit(pid: int) -> None:
    """Poll process `pid` until it exits. Polling `getppid` would not work on Windows."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)


def _initialize_worker(parent_pid: int) -> None:
    def exit_with_parent() -> None:
        wait_for_process_exit(parent_pid)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills its workers
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_in_worker(function: Callable[[CohortFeatures], Output], data_path: Path) -> Output:
    # The parent wrote this file in a directory that only this user can access.
    return function(joblib.load(data_path, mmap_mode="r"))
