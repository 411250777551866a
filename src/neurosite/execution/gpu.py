"""Fits that share a GPU, and their recovery from a CUDA failure. This module imports PyTorch."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from neurosite.execution.outputs import TaskFailure
from neurosite.execution.tasks import Output
from neurosite.execution.workers import WorkerProcess, map_unordered, share_features
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.neural.cuda_state import CUDA_FAILED, CUDA_GRAPHS_ENV_VAR, release_gpu_memory

MAX_GPU_SLOTS = 16
Job = Callable[[CohortFeatures], Output | TaskFailure]


def run_on_gpu(
    jobs: Sequence[Job[Output]],
    data: CohortFeatures,
    slot_count: int,
    scratch_directory: Path | None = None,
) -> Generator[tuple[int, Output | TaskFailure], None, None]:
    """Yield the index and output of each job as it finishes.

    Jobs run in `slot_count` threads of this process, each with one CUDA stream. After a failed
    capture or a CUDA error, every unfinished job restarts in a new process, without graphs.
    """

    def run_in_thread(job: Job[Output]) -> Output | TaskFailure | None:
        output = None if CUDA_FAILED.is_set() else job(data)
        # A job may have caught the error, so even an output that is no `TaskFailure` is discarded.
        return None if CUDA_FAILED.is_set() else output

    unfinished_jobs = dict(enumerate(jobs))
    with closing(map_unordered(run_in_thread, jobs, slot_count)) as outputs:
        for index, output in outputs:
            if output is not None:
                del unfinished_jobs[index]
                yield index, output
    if unfinished_jobs:
        release_gpu_memory()
        yield from _run_in_new_process(unfinished_jobs, data, scratch_directory)


def _run_in_new_process(
    jobs: dict[int, Job[Output]], data: CohortFeatures, scratch_directory: Path | None
) -> Generator[tuple[int, Output | TaskFailure], None, None]:
    """Run one job at a time, since the failure may have been a lack of GPU memory."""
    with share_features(data, scratch_directory) as data_path:
        while jobs:
            worker = WorkerProcess({CUDA_GRAPHS_ENV_VAR: "0"})
            try:
                for index in list(jobs):
                    output = worker.run(jobs.pop(index), data_path)
                    yield index, output
                    if isinstance(output, TaskFailure):
                        break  # its CUDA context may be unusable, so the worker is replaced
            finally:
                worker.stop()
