"""Run several evaluations on one executor, each in a subdirectory of its name."""

from collections.abc import Mapping
from pathlib import Path

from neurosite.analyses.evaluation.planning import EvaluationPlan, plan_evaluation
from neurosite.analyses.evaluation.run import execute_plan
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.execution.executor import Executor
from neurosite.execution.store import TaskStore
from neurosite.results.directory import TASK_DIRECTORY, check_inputs_preserved
from neurosite.results.result import Result
from neurosite.results.resuming import merge_with_stored_run
from neurosite.support.progress import format_duration, logger
from neurosite.support.resource_limits import resolve_core_count
from neurosite.support.text_formatting import format_count


def plan_batch(
    specs: Mapping[str, EvaluationSpec], executor: Executor, directory: Path, *, overwrite: bool
) -> dict[str, EvaluationPlan]:
    """Return the plan of each spec, and log the estimated time for all of them.

    A subdirectory that holds other results is an error here, before any task runs.
    """
    plans = {name: plan_evaluation(spec, executor.resources) for name, spec in specs.items()}
    for name, plan in plans.items():
        check_inputs_preserved(directory / name, plan.input_paths)
        merge_with_stored_run(directory / name, plan.run, overwrite=overwrite)
        store = TaskStore(directory / name / TASK_DIRECTORY)
        for task in plan.tasks:
            executor.time_estimator.add_task(task, store.load(task.key))
    core_count = resolve_core_count(executor.resources.jobs)
    logger.warning(
        "This will take roughly %s on %s; the estimate improves as folds finish. Run it again "
        "to resume.",
        format_duration(executor.time_estimator.estimate_serial_seconds() / core_count),
        format_count(core_count, "core"),
    )
    return plans


def execute_batch(
    plans: Mapping[str, EvaluationPlan], executor: Executor, directory: Path, *, overwrite: bool
) -> dict[str, Result]:
    """Run the plans of `plan_batch` in order, and return their stored results."""
    return {
        name: execute_plan(plan, executor, directory / name, overwrite=overwrite)
        for name, plan in plans.items()
    }
