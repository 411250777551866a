"""Cross-validate models: the public function, and the execution of its plan."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from neurosite.analyses.evaluation.assembly import assemble_result
from neurosite.analyses.evaluation.planning import EvaluationPlan, plan_evaluation
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.analyses.spec import RunContext
from neurosite.cohort.cohort import Cohort
from neurosite.execution.executor import Executor
from neurosite.execution.runner import format_failures, run_tasks
from neurosite.execution.store import TaskStore
from neurosite.io.networks import NetworkSources
from neurosite.models.model_resolution import ModelsLike
from neurosite.models.registry import DEFAULT_MODEL
from neurosite.models.wrappers.tuned import SettingsGrid
from neurosite.results.directory import TASK_DIRECTORY, check_inputs_preserved, lock_directory
from neurosite.results.result import Result, write_result
from neurosite.results.resuming import start_run
from neurosite.splits.outer import Splitter
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike
from neurosite.support.progress import logger
from neurosite.support.resource_limits import limit_threads, resolve_core_count


def evaluate(
    cohort: Cohort | PathLike,
    models: ModelsLike = DEFAULT_MODEL,
    *,
    cv: "str | int | Splitter | None" = None,
    folds: int | None = None,
    repeats: int = 1,
    seed: int = 0,
    splits: PathLike | pd.DataFrame | None = None,
    groups: str | ArrayLike | None = None,
    settings: Mapping[str, object] | None = None,
    tune: SettingsGrid | None = None,
    harmonize: str | None = None,
    adapt: str | None = None,
    permutations: int = 0,
    networks: NetworkSources = None,
    prevalence: float | None = None,
    threshold: float | None = None,
    baseline: bool = True,
    unseen_sites: bool = True,
    out: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Result:
    """Cross-validate models on the same folds.

    Parameters
    ----------
    cohort : Cohort or path
        A path is read by `load_cohort`, with its defaults.
    models : name, estimator or module; a list of them; or a dict from names of your choice
        Any scikit-learn classifier, regressor, pipeline or `torch.nn.Module` will do.
    cv : {"kfold", "leave-site-out", "within-site"}, int or splitter, optional
        A number is that many folds, stratified by site and label. With any splitter, subjects who
        share a family or scan with the test fold are removed from the training fold.
    folds, repeats, seed : int
        By default 10 folds, or 5 within each site.
    splits : path or DataFrame, optional
        The folds of an earlier run.
    groups : column name or array, optional
        The `groups` of a custom splitter. By default `LeaveOneGroupOut` and
        `LeavePGroupsOut` get sites, and others get the column `group` of `Cohort.people`.
    settings, tune : dict, optional
        Values, or lists of values to choose from on inner folds, for each model that has them.
    harmonize : {"combat"}, optional
    adapt : {"unlabelled", "controls"}, optional
        Adapt to each held-out site; for leave-site-out only.
    permutations : int
        The number of label permutations. They also give regions and networks a corrected p-value.
    networks : path or DataFrame, or one for each view, optional
        As in `contrast`.
    prevalence : float, optional
        Of the positive class, for predictive values.
    threshold : float, optional
        The decision threshold on the probability. By default, the prevalence in each training fold.
    baseline : bool
        Add the `confounds` model.
    unseen_sites : bool
        Beside k folds, also leave each site out, for the models that are quick to fit.
    out : path, optional
        Store results there. The same call then resumes, and more models or repeats extend it.
    overwrite : bool
        Replace results in `out` that came from other data, folds or settings.
    jobs : int, optional
        Cores to use. By default, or with -1, all that are allowed.
    device : {"auto", "cpu", "cuda"}, optional
        Where networks train. By default each model's own `device` holds.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    cache : bool
        Whether to read and write cached connectomes.

    Returns
    -------
    Result

    Examples
    --------
    >>> import neurosite as ns
    >>> result = ns.evaluate(ns.simulate(effect=1), ["log-ridge", "svm"], cv=5)
    >>> result.metrics["log-ridge"].auc.low > 0.5
    True
    """
    spec = EvaluationSpec(
        cohort, models, cv=cv, folds=folds, repeats=repeats, seed=seed, splits=splits,
        groups=groups, settings=settings, tune=tune, harmonize=harmonize, adapt=adapt,
        permutations=permutations, networks=networks, prevalence=prevalence, threshold=threshold,
        baseline=baseline, unseen_sites=unseen_sites,
    )  # fmt: skip
    return run_evaluation(spec, RunContext(out, overwrite, jobs, cache, device, scheduler))


def run_evaluation(spec: EvaluationSpec, context: RunContext) -> Result:
    """Plan and execute `spec`, and return its result."""
    with Executor(context.resources) as executor:
        plan = plan_evaluation(spec, executor.resources)
        if context.output_path:
            check_inputs_preserved(context.output_path, plan.input_paths)
        return execute_plan(plan, executor, context.output_path, overwrite=context.overwrite)


def execute_plan(
    plan: EvaluationPlan, executor: Executor, out: Path | None, *, overwrite: bool
) -> Result:
    """Run the tasks of `plan` that `out` does not yet hold, and return the assembled result."""
    start, resources = time.perf_counter(), executor.resources
    cohort, tasks, run = plan.cohort, plan.tasks, plan.run
    if run.untested:
        logger.warning("In no test fold, so without a prediction: %s.", format_list(run.untested))
    with lock_directory(out) if out else nullcontext() as manifest:
        store = TaskStore(out and out / TASK_DIRECTORY)
        if manifest:
            run = start_run(manifest, run, overwrite=overwrite)
        failures = run_tasks(tasks, cohort, executor, store)
        trained = time.perf_counter()
        with limit_threads(resolve_core_count(resources.jobs)):
            result = assemble_result(
                replace(run, failures=failures), store, cohort, resources.feature_store
            )
        result.run.seconds.update(tasks=trained - start, statistics=time.perf_counter() - trained)
        if manifest:
            result = write_result(result, manifest)
    if failures:
        resume_note = f" Finished tasks are kept in {out}." if out else ""
        raise NeurositeError(format_failures(failures) + resume_note)
    for name in result.run.incomplete_models:
        logger.warning(
            "%s has unfinished folds in %s, so it is left out of the results.", name, out
        )
    for name, model in result.run.models.items():
        for note in model.notes:
            logger.info("%s: %s", name, note)
    return result
