"""Assemble a `Result` from a run's record and its finished tasks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neurosite.analyses.evaluation.interpretation import interpret_model, summarize_connectomes
from neurosite.analyses.evaluation.localization import add_network_importance
from neurosite.analyses.evaluation.planning import to_display_value
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.adaptation import ADAPTATION_DESCRIPTIONS
from neurosite.execution.outputs import TaskOutput, collect_arrays
from neurosite.execution.store import TaskStore
from neurosite.features.store import FeatureStore
from neurosite.models.description import ModelDescription, merge_descriptions
from neurosite.results.interpretation import Interpretation
from neurosite.results.metrics import Difference, FoldMetrics, ModelMetrics, SiteAccuracy
from neurosite.results.result import Result
from neurosite.results.run import ModelRun, PermutationPlan, Run
from neurosite.splits.outer import LEAVE_SITE_OUT
from neurosite.stats.comparison import compare_predictions, iter_paired_repeats
from neurosite.stats.confounds import get_audited_confounds
from neurosite.stats.flags import qualify_by_model
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.performance import PerformanceEvaluator
from neurosite.stats.permutation import compute_permutation_test, permute_outcomes
from neurosite.stats.predictions import Predictions, build_prediction_tables
from neurosite.support.arrays import Floats
from neurosite.support.influence import Statistic
from neurosite.support.records import to_json_value
from neurosite.targets import ScoredSubjects

UNADAPTED_SUFFIX = " (unadapted)"
FoldOutputs = dict[tuple[int, int], TaskOutput]  # by repeat and fold, in that order


def load_fold_outputs(keys: Mapping[str, str], store: TaskStore) -> FoldOutputs:
    """Return the outputs by repeat and fold, or nothing unless every fold has finished."""
    fold_ids = [tuple(map(int, fold_id.split("/"))) for fold_id in keys]
    outputs = zip(fold_ids, store.load_all(keys.values()), strict=False)
    return dict(sorted({(repeat, fold): output for (repeat, fold), output in outputs}.items()))


def _load_finished_models(
    run: Run, store: TaskStore
) -> tuple[dict[str, FoldOutputs], dict[str, str]]:
    """Return the outputs by result name, and the model of each result before adaptation."""
    finished, unadapted_sources = {}, {}
    for name, model in run.models.items():
        if folds := load_fold_outputs(model.tasks, store):
            finished[name] = folds
            if unadapted := {
                fold_id: replace(
                    output,
                    scores=output.arrays["unadapted_scores"],
                    probability=output.arrays.get("unadapted_probability"),
                    predicted=output.arrays.get("unadapted_predicted"),
                )
                for fold_id, output in folds.items()
                if "unadapted_scores" in output.arrays
            }:
                finished[name + UNADAPTED_SUFFIX] = unadapted
                unadapted_sources[name + UNADAPTED_SUFFIX] = name
    return finished, unadapted_sources


def concatenate_predictions(folds: FoldOutputs) -> Predictions:
    repeat, fold = np.repeat(list(folds), [len(output.rows) for output in folds.values()], axis=0).T
    columns = (
        (output.rows, output.scores, output.probability, output.predicted)
        for output in folds.values()
    )
    return Predictions(repeat, fold, *map(np.concatenate, zip(*columns, strict=True)))


def assemble_result(
    run: Run, store: TaskStore, cohort: Cohort, feature_store: FeatureStore
) -> Result:
    finished, unadapted_sources = _load_finished_models(run, store)
    metadata = SubjectMetadata.from_cohort(cohort)
    uncertainty = IntervalEstimator(new_sites=run.cv == LEAVE_SITE_OUT)
    evaluator = PerformanceEvaluator(
        metadata, get_audited_confounds(cohort), uncertainty, run.prevalence
    )
    models, metrics, interpretations = dict(run.models), {}, {}
    view_kinds = {view.name: view.kind for view in cohort.views}
    for name, folds in finished.items():
        model = models[unadapted_sources.get(name, name)]
        model_metrics = replace(
            _compute_model_metrics(
                evaluator, model, folds, load_fold_outputs(model.unseen_tasks, store)
            ),
            comparisons={
                other: _compare_models(evaluator, folds, other_folds)
                for other, other_folds in finished.items()
                if other != name
            },
            adaptation=ADAPTATION_DESCRIPTIONS[str(run.adapt)]
            if name in unadapted_sources.values()
            else None,
        )
        if uncertainty.new_sites:
            model_metrics = replace(model_metrics, unseen_sites=model_metrics)
        if name in models:
            model_metrics, permuted = _add_permutation_test(
                model_metrics, model.permutations, folds, store, metadata, run.seed
            )
            logs = [output.log for output in folds.values() if output.log]
            notes = tuple(dict.fromkeys(note for log in logs for note in log.notes))
            models[name] = replace(
                model,
                description=_describe_fits(model, folds).adapt_to_views(view_kinds),
                seconds=sum(log.seconds for log in logs),
                notes=notes,
            )
            halves, beats_chance = (
                store.load_all(model.half_tasks.values()),
                bool(model_metrics.verdicts.beats_chance),
            )
            interpretations[name] = interpret_model(
                [*folds.values()], halves, cohort, run.seed, beats_chance=beats_chance
            )
            interpretations[name] = add_network_importance(
                interpretations[name], cohort, feature_store, permuted
            )
        metrics[name] = model_metrics.round_trip_json()

    incomplete = tuple(name for name in models if name not in finished)
    run = replace(run, models=models, incomplete_models=incomplete, repeats=len(run.splits))
    run = replace(run, status="incomplete" if incomplete or run.failures else "complete")
    interpretation = Interpretation(
        interpretations, summarize_connectomes(cohort, feature_store)
    ).round_trip_json()
    predictions = {name: concatenate_predictions(folds) for name, folds in finished.items()}
    tables = build_prediction_tables(predictions, metadata, cohort.subjects)
    return Result(run, metrics, interpretation, *tables)


def _describe_fits(model: ModelRun, folds: FoldOutputs) -> ModelDescription:
    """Return one description of the steps that ran in `folds`."""
    logs = (output.log for output in folds.values() if output.log)
    return merge_descriptions([log.description or model.description for log in logs])


def _compute_model_metrics(
    evaluator: PerformanceEvaluator, model: ModelRun, folds: FoldOutputs, unseen: FoldOutputs
) -> ModelMetrics:
    """Return the metrics of the predictions, with the details that each fit logged."""
    evaluator = replace(evaluator, uses_brain=model.description.uses_brain)
    at_new_sites = replace(evaluator, uncertainty=IntervalEstimator(new_sites=True))
    unseen_sites = (
        at_new_sites.compute_model_metrics(concatenate_predictions(unseen)) if unseen else None
    )
    metrics, per_fold = (
        evaluator.compute_model_metrics(concatenate_predictions(folds), unseen_sites),
        [],
    )
    for fold, output in zip(metrics.per_fold, folds.values(), strict=True):
        if "site_guessed" in output.arrays:
            fold = replace(fold, site_accuracy=float(output.arrays["site_guessed"].mean()))
        if output.log:
            fold = replace(fold, training_size=output.log.training_size)
            fold = FoldMetrics.from_json(
                to_json_value(fold) | to_json_value(to_display_value(output.log.details))
            )
        per_fold.append(fold)
    metrics = qualify_by_model(metrics, _describe_fits(model, folds))
    return replace(
        metrics, per_fold=per_fold, site_accuracy=_estimate_site_accuracy(evaluator, folds)
    )


def _collect_site_predictions(folds: FoldOutputs) -> Predictions | None:
    """Return the site probe's results: a score is 1 where it predicted the site, else 0."""
    probes = {
        fold_id: TaskOutput(
            output.arrays["probed_rows"], is_correct * 1.0, is_correct * 1.0, is_correct * 1
        )
        for fold_id, output in folds.items()
        if (is_correct := output.arrays.get("site_guessed")) is not None
    }
    return concatenate_predictions(probes) if probes else None


def _estimate_site_accuracy(
    evaluator: PerformanceEvaluator, folds: FoldOutputs
) -> SiteAccuracy | None:
    if not (probe := _collect_site_predictions(folds)):
        return None
    repeats = probe.split_by_repeat(evaluator.sample).values()
    accuracy = evaluator.uncertainty.estimate_proportion(
        [(Statistic.from_mean(repeat.scores), repeat) for repeat in repeats]
    )
    largest = collect_arrays(folds.values(), "site_is_largest")
    return SiteAccuracy(**vars(accuracy), chance=np.concatenate(largest).mean())


def _compare_models(
    evaluator: PerformanceEvaluator, first: FoldOutputs, second: FoldOutputs
) -> dict[str, Difference]:
    metadata, uncertainty = evaluator.sample, evaluator.uncertainty
    first_probe, second_probe = _collect_site_predictions(first), _collect_site_predictions(second)
    probes = (
        iter_paired_repeats(metadata, first_probe, second_probe)
        if first_probe and second_probe
        else ()
    )
    site_difference = uncertainty.estimate_difference(
        [(Statistic.from_mean(a.scores - b.scores), a) for a, b in probes]
    )
    differences = compare_predictions(
        metadata, concatenate_predictions(first), concatenate_predictions(second), uncertainty
    )
    return differences | {"site_accuracy": site_difference}


def _add_permutation_test(
    metrics: ModelMetrics,
    plan: PermutationPlan,
    folds: FoldOutputs,
    store: TaskStore,
    metadata: SubjectMetadata,
    seed: int,
) -> tuple[ModelMetrics, tuple[ScoredSubjects, Floats] | None]:
    """Return `metrics` with the first repeat's permutation test, and its scores, if finished."""
    blocks = [store.load_all(keys) for keys in plan.tasks.values()]
    if not blocks or not all(blocks):
        return metrics, None
    tests, repeat = (
        [fold_blocks[0].rows for fold_blocks in blocks],
        int(next(iter(plan.tasks)).partition("/")[0]),
    )
    null_scores = np.vstack(
        [np.concatenate([block.scores for block in fold_blocks], axis=-1) for fold_blocks in blocks]
    )
    scored = concatenate_predictions(folds).split_by_repeat(metadata)[repeat]
    permuted_y = permute_outcomes(metadata, tests, plan.count, seed)[scored.rows]
    null_scores = null_scores[np.concatenate(tests).argsort()]
    p_value, test = compute_permutation_test(metadata.target, scored, permuted_y, null_scores)
    return replace(metrics, p_value=p_value, permutation=test), (scored, null_scores)
