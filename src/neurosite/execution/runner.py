"""Execution of the tasks whose outputs are not yet stored."""

from collections.abc import Sequence
from contextlib import closing

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.executor import Executor
from neurosite.execution.outputs import TaskOutput
from neurosite.execution.resources import Resources
from neurosite.execution.store import TaskStore
from neurosite.execution.tasks import Task
from neurosite.features.imputation import ImputedGram
from neurosite.features.scan_features import Feature
from neurosite.features.store import FeatureStore
from neurosite.models.base import Classifier, merge_inputs
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.protocols.folds import get_gram_features
from neurosite.support.progress import logger, track_progress
from neurosite.support.resource_limits import check_memory, limit_threads
from neurosite.support.text_formatting import format_count


def build_cohort_features(
    cohort: Cohort, models: Sequence[Classifier], feature_store: FeatureStore
) -> CohortFeatures:
    """Return the inputs and Gram matrices that `models` need, for every subject of `cohort`."""
    blocks = merge_inputs(models).build_blocks(cohort, feature_store)
    sample = SubjectMetadata.from_cohort(cohort)
    with limit_threads(1):  # `get_gram_matrix` raises it for the one large product
        grams = {
            feature: [
                ImputedGram.from_source(
                    edges, feature_store.get_gram_matrix(view, feature), sample.site_indicators
                )
                for view, edges in zip(cohort.views, blocks[feature], strict=True)
            ]
            for feature in _collect_gram_features(cohort, models)
        }
    return CohortFeatures(sample, cohort.region_counts, blocks, grams)


def _collect_gram_features(cohort: Cohort, models: Sequence[Classifier]) -> set[Feature]:
    return {
        feature
        for model in models
        for feature in get_gram_features(model, len(cohort), cohort.region_counts)
    }


def run_tasks(
    tasks: Sequence[Task], cohort: Cohort, executor: Executor, store: TaskStore
) -> dict[str, str]:
    """Run the `tasks` that `store` lacks and save each output. Return error messages by task."""
    pending_tasks = [task for task in tasks if store.load(task.key) is None]
    if len(pending_tasks) < len(tasks):
        logger.info("%d of %d tasks are already done.", len(tasks) - len(pending_tasks), len(tasks))
    if not pending_tasks:
        return {}
    for task in tasks:
        executor.time_estimator.add_task(task, store.load(task.key))
    models = {task.name: task.model for task in pending_tasks}
    _check_task_memory(pending_tasks, [*models.values()], cohort, executor.resources)
    data = build_cohort_features(cohort, [*models.values()], executor.resources.feature_store)

    failures, time_estimator = {}, executor.time_estimator
    # One fold of each model runs first, to calibrate the estimate of the remaining time.
    first_keys = {task.name: task.key for task in reversed(pending_tasks)}
    ordered_tasks = sorted(pending_tasks, key=lambda task: task.key != first_keys[task.name])
    time_estimator.start()
    with (
        closing(executor.run(ordered_tasks, data, store.directory)) as finished,
        track_progress(
            "Training",
            sum(task.cost.seconds for task in pending_tasks),
            time_estimator.estimate_remaining_seconds,
        ) as advance,
    ):
        for task, output in finished:
            if isinstance(output, TaskOutput):
                store.save(task.key, output)
            else:
                failures[task.key] = output.message
            time_estimator.finish_task(task, output)
            advance(task.cost.seconds)
    return {str(task): failures[task.key] for task in pending_tasks if task.key in failures}


def _check_task_memory(
    tasks: Sequence[Task], models: Sequence[Classifier], cohort: Cohort, resources: Resources
) -> None:
    """Raise NeurositeError if the features and the largest of `tasks` exceed the memory limit."""
    new_column_count = sum(
        feature.count_columns(len(view.regions))
        for feature in merge_inputs(models).features
        for view in cohort.views
        if not resources.feature_store.has_feature(view, feature)
    )
    new_column_count += (
        len(cohort) * len(cohort.views) * len(_collect_gram_features(cohort, models))
    )
    largest_task = max(tasks, key=lambda task: task.cost.memory_bytes)
    task_bytes = 0 if resources.scheduler else largest_task.cost.memory_bytes
    stored_bytes = resources.feature_store.count_bytes(cohort.views)
    check_memory(
        stored_bytes + 4 * len(cohort) * new_column_count + task_bytes,
        f"Running {largest_task.name} on {len(cohort)} participants "
        f"with {sum(cohort.region_counts)} regions",
    )


def format_failures(failures: dict[str, str]) -> str:
    task, message = next(iter(failures.items()))
    return f"{format_count(len(failures), 'task')} failed. The first was {task}: {message}"
