"""Plan an evaluation: its tasks, and the record that describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.analyses.evaluation.design import build_evaluation_design
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.analyses.recording import build_record
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.fingerprints import (
    compute_data_fingerprint,
    compute_model_fingerprint,
    format_stable_repr,
)
from neurosite.execution.resources import Resources
from neurosite.execution.tasks import (
    FoldTask,
    PermutationTask,
    SplitHalfTask,
    Task,
    clone_with_seed,
)
from neurosite.models.base import Classifier
from neurosite.models.protocols.description import build_description
from neurosite.quality.summary import summarize_cohort
from neurosite.results.run import RUN_FORMAT, ModelRun, PermutationPlan, Run, get_library_versions
from neurosite.splits.outer import WITHIN_SITE, Split
from neurosite.stats.permutation import permute_outcomes
from neurosite.support.code_fingerprint import CODE_FINGERPRINT
from neurosite.support.files import compute_digest
from neurosite.support.version import __version__

SECONDS_PER_PERMUTATION_TASK = 0.5


@dataclass(frozen=True)
class EvaluationPlan:
    """The tasks of an evaluation, the cohort that they run on, and the record of the run."""

    cohort: Cohort
    tasks: list[Task]
    run: Run
    input_paths: tuple[Path, ...]  # which no output may overwrite


def plan_evaluation(spec: EvaluationSpec, resources: Resources) -> EvaluationPlan:
    """Return the plan of `spec`. No model is fitted, and no result is written."""
    design = build_evaluation_design(spec, resources)
    cohort = design.cohort
    fingerprint, versions = (
        compute_data_fingerprint(cohort, resources.feature_store),
        get_library_versions(),
    )
    fold_options = spec.seed, spec.adapt, spec.record_epoch_scores, spec.threshold
    folds = design.splits.folds
    first_repeat = [split for split in folds if split.repeat == folds[0].repeat]
    tests = [split.test for split in first_repeat]
    permuted_y = permute_outcomes(
        SubjectMetadata.from_cohort(cohort), tests, spec.permutations, spec.seed
    )
    split_digests = {split: compute_digest(split.train, split.test) for split in folds}
    site_count = 1 if design.splits.kind == WITHIN_SITE else len(set(cohort.sites))

    tasks: list[Task] = []
    models = {}
    for name, model in design.models.items():
        identity, keys = (
            compute_digest(fingerprint, versions, fold_options, compute_model_fingerprint(model)),
            {},
        )
        permutations = PermutationPlan(0 if name == design.baseline_name else spec.permutations, {})
        for split in folds:
            fold_id = f"{split.repeat}/{split.fold}"
            seed = spec.seed, model.name, fold_id
            seeded = clone_with_seed(model, cohort.region_counts, resources.device, *seed)
            keys[fold_id] = key = compute_digest(identity, fold_id, split_digests[split])
            options = spec.adapt, spec.record_epoch_scores, split is folds[0]
            tasks.append(
                task := FoldTask(key, name, seeded, split, *options, threshold=spec.threshold)
            )
            if permutations.count and split in first_repeat:
                blocks = _build_permutation_tasks(task, permuted_y[split.train])
                permutations.tasks[fold_id] = [block.key for block in blocks]
                tasks += blocks
        build_auxiliary_tasks = partial(
            _build_auxiliary_tasks, name, model, identity, cohort, spec, resources
        )
        unseen = build_auxiliary_tasks(Task, design.unseen_site_splits if model.is_fast else ())
        halves = build_auxiliary_tasks(
            SplitHalfTask, design.half_splits if model.get_inputs().has_brain_data else ()
        )
        tasks += [*unseen.values(), *halves.values()]
        settings = {key: to_display_value(value) for key, value in model.get_settings().items()}
        description = (
            build_description(model, site_count)
            if cohort.target.is_categorical
            else build_description(model, site_count).to_regression()
        )
        models[name] = replace(
            ModelRun(model.name, description, settings, identity, keys, permutations),
            unseen_tasks={fold_id: task.key for fold_id, task in unseen.items()},
            half_tasks={fold_id: task.key for fold_id, task in halves.items()},
        )

    run = Run(
        neurosite_format=RUN_FORMAT,
        status="running",
        version=__version__,
        versions=versions,
        data_fingerprint=fingerprint,
        cv=design.splits.kind,
        folds=len(first_repeat),
        folds_given=design.splits.is_user_defined,
        seed=spec.seed,
        adapt=spec.adapt,
        prevalence=spec.prevalence,
        threshold=spec.threshold,
        splits={
            str(repeat): compute_digest(
                [(split.fold, split_digests[split]) for split in folds if split.repeat == repeat]
            )
            for repeat in sorted({split.repeat for split in folds})
        },
        models=models,
        cohort=summarize_cohort(cohort),
        exclusions=cohort.exclusions,
        untested=design.splits.find_untested_subjects(cohort),
        resources=resources,
        code_fingerprint=CODE_FINGERPRINT,
        analysis_record=build_record(
            "evaluate", spec, fingerprint, {name: model.settings for name, model in models.items()}
        ),
    )
    input_paths = tuple(cohort.sources)
    if spec.splits is not None and not isinstance(spec.splits, pd.DataFrame):
        input_paths += (Path(spec.splits),)
    unique_tasks = list({task.key: task for task in tasks}.values())
    return EvaluationPlan(cohort, unique_tasks, run.round_trip_json(), input_paths)


def _build_auxiliary_tasks(
    name: str,
    model: Classifier,
    identity: str,
    cohort: Cohort,
    spec: EvaluationSpec,
    resources: Resources,
    task_type: type[Task],
    splits: Sequence[Split],
) -> dict[str, Task]:
    tasks = {}
    for split in splits:
        fold_id = f"{split.repeat}/{split.fold}"
        seeded = clone_with_seed(
            model, cohort.region_counts, resources.device, spec.seed, model.name, fold_id
        )
        key = compute_digest(identity, task_type.__name__, split.train, split.test)
        tasks[fold_id] = task_type(key, name, seeded, split, threshold=spec.threshold)
    return tasks


def _build_permutation_tasks(fold: Task, permuted_y: NDArray) -> list[PermutationTask]:
    """Return tasks for blocks of permutations, of about `SECONDS_PER_PERMUTATION_TASK` each."""
    block_size = max(int(SECONDS_PER_PERMUTATION_TASK / fold.cost.seconds), 1)
    boundaries = range(
        block_size, 0 if fold.model.batches_permutations else permuted_y.shape[1], block_size
    )
    return [
        PermutationTask(compute_digest(fold.key, index, y), fold.name, fold.model, fold.split, y=y)
        for index, y in enumerate(np.hsplit(permuted_y, boundaries))
    ]


def to_display_value(value: object) -> object:
    """Return a setting as a readable JSON value. A custom object becomes its `repr`."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, str | int | float | np.generic):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_display_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [to_display_value(item) for item in value]
    return format_stable_repr(value)
