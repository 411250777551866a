"""Run the evaluations of a study, and build its tables and page."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from neurosite.analyses.cohorts.preparation import prepare_labeled_cohort
from neurosite.analyses.evaluation.batch import execute_batch, plan_batch
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.analyses.recording import build_record
from neurosite.analyses.reproduction import page
from neurosite.analyses.reproduction.ranking import build_ranking_table
from neurosite.analyses.reproduction.spec import STUDIES, ReproductionSpec
from neurosite.analyses.reproduction.study import MAIN_EXPERIMENT, ComputeBudget
from neurosite.analyses.reproduction.tables import build_study_table, evaluate_claims
from neurosite.analyses.spec import RunContext
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.executor import Executor
from neurosite.models.model_resolution import resolve_models
from neurosite.models.protocols.configuration import get_setting_names
from neurosite.results.analysis_file import ANALYSIS_FILE, encode_record_file
from neurosite.results.directory import (
    PAGE_FILE,
    RUN_FILE,
    build_overwrite_error,
    check_inputs_preserved,
    delete_outputs,
    lock_directory,
)
from neurosite.results.output_manifest import OutputManifest
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike, compute_digest

QUICK_SETTINGS = {"epochs": 2, "trees": 10}
QUICK_FOLD_COUNT = 2
MARKER_FILE = ".study"  # a line for the name of the study, and one for each experiment


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`. `tables` are numeric, by name; `shown` are formatted, by title."""

    tables: dict[str, pd.DataFrame]
    claims: pd.DataFrame
    shown: dict[str, pd.DataFrame]
    page: Path
    quick: bool


def reproduce(
    study: str,
    cohort: Cohort | PathLike,
    out: PathLike,
    *,
    quick: bool = False,
    full_sweeps: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Reproduction:
    """Rebuild a paper's tables and figures, or run every model on the same folds.

    Parameters
    ----------
    study : {"msainn", "mixup", "field"}
        All run on the cohort's first view, and "mixup" also on each other view.
    cohort : Cohort or path
    out : path
        Each experiment is a results directory within it, so the same call resumes.
    quick : bool
        A few epochs and folds, as a test.
    full_sweeps : bool
        The paper's finer grids, for "msainn". For "field" without a GPU, the full epochs of every
        network, not only of the two papers' own, and every network at unseen sites.
    seed, overwrite, jobs, device, scheduler, cache
        As in `evaluate`.

    Returns
    -------
    Reproduction
    """
    spec = ReproductionSpec(study, cohort, quick, full_sweeps, seed)
    return run_reproduction(spec, RunContext(out, overwrite, jobs, cache, device, scheduler))


def run_reproduction(spec: ReproductionSpec, context: RunContext) -> Reproduction:
    """Run the study of `spec` as a batch of evaluations, and return its tables."""
    executor = Executor(resources := context.resources)
    out, overwrite = context.require_output_path(), context.overwrite
    cohort = prepare_labeled_cohort(spec.cohort, [], resources)
    if not cohort.target.is_binary:
        raise NeurositeError("The papers compare two classes. Leave out `target` and `classes`.")
    budget = ComputeBudget(spec.full_sweeps, bool(resources.scheduler) or resources.uses_gpu())
    study = STUDIES[spec.study](cohort, budget)
    specs = {name: _apply_options(item, spec) for name, item in study.experiments.items()}
    check_inputs_preserved(out, cohort.sources)
    with lock_directory(out) as manifest, executor:
        previous_experiments = _check_directory(manifest, spec.study, overwrite)
        plans = plan_batch(specs, executor, out, overwrite=overwrite)
        unused = {path.name for path in out.iterdir()} & set(previous_experiments) - set(plans)
        while overwrite and unused:
            delete_outputs(out / unused.pop())
        marker = "\n".join([spec.study, *plans, *sorted(unused)]).encode()
        fingerprint = compute_digest([plan.run.data_fingerprint for plan in plans.values()])
        record_file = encode_record_file(build_record("reproduce", spec, fingerprint))
        manifest.write("result", {MARKER_FILE: marker, **record_file}, stale=manifest.list_files())
        results = execute_batch(plans, executor, out, overwrite=overwrite)

        tables, metadata = {}, SubjectMetadata.from_cohort(cohort)
        for table in study.tables:
            build_table = build_ranking_table if table.reference_model else build_study_table
            tables[table.name] = build_table(table, results, metadata)
        claims = evaluate_claims(study.claims, results)
        main_result = results[MAIN_EXPERIMENT]
        path = page.write_study_page(out, study, tables, claims, main_result, spec.quick)
    formatted = {table.title: page.format_study_table(tables[table.name]) for table in study.tables}
    formatted[page.CLAIMS_TITLE] = page.format_claims(study, claims)
    return Reproduction(tables, claims, formatted, path, spec.quick)


def _apply_options(experiment: EvaluationSpec, spec: ReproductionSpec) -> EvaluationSpec:
    """Return `experiment` with the seed of `spec` and, in quick mode, fewer folds and epochs."""
    if not spec.quick:
        return replace(experiment, seed=spec.seed)
    models = resolve_models(experiment.models).values()
    setting_names = {name for model in models for name in get_setting_names(model)}
    settings = {name: value for name, value in QUICK_SETTINGS.items() if name in setting_names}
    return replace(experiment, seed=spec.seed, folds=QUICK_FOLD_COUNT, settings=settings)


def _check_directory(manifest: OutputManifest, study: str, overwrite: bool) -> list[str]:
    """Refuse a directory that holds other results. Return the experiments of its earlier study."""
    out = manifest.directory
    if (out / RUN_FILE).exists():
        raise NeurositeError(f"{out} holds the results of an evaluation. Choose another `out`.")
    manifest.check_writable([MARKER_FILE, ANALYSIS_FILE, PAGE_FILE])
    lines = (
        (out / MARKER_FILE).read_text("utf-8", "replace").split("\n")
        if (out / MARKER_FILE).exists()
        else []
    )
    if lines[:1] != [study] and manifest.list_files("result") and not overwrite:
        raise build_overwrite_error(out, "other results")
    return lines[1:]
