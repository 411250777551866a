"""Execution of tasks on a Dask cluster."""

import logging
import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence

from neurosite.execution.outputs import TaskFailure, TaskOutput
from neurosite.execution.tasks import FinishedTask, Task
from neurosite.models.cohort_features import CohortFeatures
from neurosite.support.code_fingerprint import CODE_FINGERPRINT
from neurosite.support.errors import NeurositeError
from neurosite.support.progress import logger
from neurosite.support.version import __version__

CONNECT_TIMEOUT_SECONDS = 15
# Thread limits apply to a whole process, so a multithreaded worker runs one task at a time.
TASK_LOCK = threading.Lock()


def _publish_features(data: CohortFeatures) -> CohortFeatures:
    return data


def _run_remote_task(
    task: Task, data: CohortFeatures, version: str, code_fingerprint: str
) -> TaskOutput | TaskFailure:
    if version != __version__:
        return TaskFailure(f"a worker has neurosite {__version__}, and this machine has {version}")
    if code_fingerprint != CODE_FINGERPRINT:
        return TaskFailure(
            f"a worker has neurosite {version} with other source code than this machine"
        )
    with TASK_LOCK:
        return task.try_run_exclusive(data)


def run_on_cluster(
    tasks: Sequence[Task], data: CohortFeatures, address: str
) -> Iterator[FinishedTask]:
    """Yield each task and its output as it finishes.

    The data are one task of the graph. Dask then sends them to each worker once, needs no shared
    disk, and can restore them if the worker that held them dies.
    """
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise NeurositeError("`scheduler` needs Dask: install neurosite[cluster].") from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NeurositeError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Start one with `dask scheduler`, and use the address that it prints."
        ) from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if not client.nthreads():
            logger.warning("The scheduler at %s has no worker yet; waiting for one.", address)
        run_id = uuid.uuid4().hex
        data_future = client.submit(_publish_features, data, key=f"cohort-{run_id}")
        futures = {
            client.submit(
                _run_remote_task,
                task,
                data_future,
                __version__,
                CODE_FINGERPRINT,
                key=f"task-{run_id}{task.key}",
            ): task
            for task in tasks
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                output = future.result()
            except Exception as error:
                output = TaskFailure(f"the cluster lost it ({type(error).__name__}: {error})")
            yield futures[future], output
