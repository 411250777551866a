"""Test a trained model on an external labelled cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neurosite.analyses.evaluation.planning import to_display_value
from neurosite.analyses.new_cohort import new_scans, shift
from neurosite.analyses.new_cohort.connectome_checks import match_views
from neurosite.analyses.new_cohort.target_checks import apply_trained_target, check_target_matches
from neurosite.analyses.recording import build_record
from neurosite.analyses.spec import RunContext
from neurosite.analyses.validation.spec import ValidationSpec
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.adaptation import (
    ADAPTATION_DESCRIPTIONS,
    MIN_SCAN_COUNTS,
    compute_leave_group_out_shifts,
)
from neurosite.execution.fingerprints import compute_data_fingerprint
from neurosite.features.store import FeatureStore
from neurosite.io import options
from neurosite.io.keywords import accept_read_options
from neurosite.models.protocols.description import build_description
from neurosite.models.protocols.serialization import get_state
from neurosite.quality.screening import screen
from neurosite.quality.summary import compute_covariate_means, summarize_cohort
from neurosite.results.directory import check_inputs_preserved
from neurosite.results.interpretation import Interpretation, ModelInterpretation
from neurosite.results.metrics import ModelMetrics
from neurosite.results.result import Result
from neurosite.results.run import RUN_FORMAT, ModelRun, PermutationPlan, Run, get_library_versions
from neurosite.results.saved_model import SavedModel
from neurosite.results.validation import ADAPTED_SUFFIX, EXTERNAL_VALIDATION, Validation
from neurosite.stats.comparison import compare_predictions
from neurosite.stats.confounds import get_audited_confounds
from neurosite.stats.flags import qualify_by_model
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.performance import PerformanceEvaluator
from neurosite.stats.predictions import Predictions, build_prediction_tables
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, compute_digest
from neurosite.support.progress import logger
from neurosite.support.version import __version__
from neurosite.targets import make_target
from neurosite.targets.binary import check_binary_options
from neurosite.targets.calibration import UNCALIBRATED_NOTE


@accept_read_options(exclude=("region_count", "labels"))
def validate(
    model: SavedModel | PathLike,
    data: new_scans.ScanSource = (),
    *,
    adapt: str | None = None,
    threshold: float | None = None,
    prevalence: float | None = None,
    training_data: new_scans.ScanSource | None = None,
    abide_subset: options.AbideSubset = "all",
    max_fd: float | None = None,
    min_volumes: int | None = None,
    max_missing: float | None = None,
    where: str | Sequence[str] = (),
    skip: Sequence[PathLike] = (),
    out: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    cache: bool = True,
    **keywords: Any,
) -> Result:
    """Test a trained model on a labelled cohort. Nothing is fitted.

    Scans that the model was trained on are left out, and recorded among the exclusions.

    Parameters
    ----------
    model : TrainedModel or path
    data : Cohort, path or sequence of paths
        A directory for each view. A cohort of one class gives a sensitivity or a specificity.
    adapt : {"unlabelled", "controls"}, optional
        Add results named "NAME (adapted)". No subject's label affects their prediction.
    threshold, training_data
        As in `predict`.
    target, classes : optional
        As in `load_cohort`. By default, those that the model was trained on.
    prevalence : float, optional
        Of the positive class, for predictive values.
    out : path, optional
        A directory to store the results in.
    overwrite : bool
        Replace other results in `out`.

    Returns
    -------
    Result
        Its `run.validation` has the model's card and the shift from training.

    Examples
    --------
    >>> import neurosite as ns
    >>> model = ns.train(ns.simulate(effect=1))
    >>> ns.validate(model, ns.simulate(effect=1, sample=1)).metrics["log-ridge"].auc.low > 0.5
    True
    """
    read_options = options.ReadOptions.from_keywords(
        keywords,
        abide_subset=abide_subset,
        labels="optional",
        max_fd=max_fd,
        min_volumes=min_volumes,
        max_missing=max_missing,
        where=where,
    )
    spec = ValidationSpec(
        model, data, read_options, skip, training_data, adapt, threshold, prevalence
    )
    return run_validation(spec, RunContext(out, overwrite, jobs, cache))


def run_validation(spec: ValidationSpec, context: RunContext) -> Result:
    """Return the result of `spec`, after saving it to any `context.out`."""
    adapt, threshold, out = spec.adapt, spec.threshold, context.output_path
    trained, feature_store = SavedModel.resolve(spec.model), context.resources.feature_store
    check_binary_options(
        trained.target, adapt=adapt, threshold=threshold, prevalence=spec.prevalence
    )
    read_options = spec.read_options
    if not isinstance(spec.data, Cohort):
        read_options = apply_trained_target(read_options, trained.target)
    cohort = new_scans.read_new_scans(trained, spec.data, read_options, spec.skip)
    cohort = _select_labeled_subjects(trained, cohort)
    new_scans.check_covariates(trained, cohort)
    training = new_scans.read_training_scans(trained, spec.training_data, feature_store)
    if out is not None:
        check_inputs_preserved(out, new_scans.list_input_paths(trained, cohort, training))

    inputs = trained.classifier.get_inputs()
    screened = screen(cohort, spec.build_filters(), feature_store, inputs.features)
    screened = match_views(trained, screened, feature_store)
    overlap_reasons, matches = new_scans.find_training_overlap(
        trained, screened, training, feature_store
    )
    cohort = _adopt_trained_target(
        trained, _exclude_training_subjects(screened, pd.Series(overlap_reasons))
    )
    caution = check_target_matches(cohort.target, trained.target)
    log_odds = trained.decision_function(trained.build_feature_matrix(cohort, feature_store))
    shifts = shift.compute_site_shifts(
        trained, cohort, log_odds, feature_store, threshold, cohort.labels
    )
    validation = Validation(
        card=trained.card,
        overlap_check=new_scans.get_overlap_check(trained, training),
        seen_in_training=len(screened) - len(cohort),
        training_ids=matches,
        profile=compute_covariate_means(cohort),
        shifts=shifts,
        unusual_scans=cohort.subjects[
            shift.find_outlier_scans(trained, cohort, feature_store)
        ].tolist(),
        cautions={"Other classes" if cohort.target.is_categorical else "Another outcome": caution}
        if caution
        else {},
    )
    if changes := shift.list_preprocessing_changes(trained, cohort):
        validation.cautions["Other preprocessing"] = " ".join(changes)

    if trained.card.lacks_new_site_calibration and trained.card.find_new_sites(cohort.sites).any():
        validation.cautions["Uncalibrated intervals"] = UNCALIBRATED_NOTE

    log_odds_by_name = {trained.name: log_odds}
    if adapt:
        adapted, unadapted_sites = _adapt_log_odds(trained, cohort, log_odds, adapt)
        log_odds_by_name[trained.name + ADAPTED_SUFFIX] = adapted
        if unadapted_sites:
            validation.cautions["Not adapted"] = (
                f"Too few scans or controls: {format_list(unadapted_sites)}."
            )
    run = _build_run_record(trained, cohort, validation, feature_store, spec)
    result = _build_result(trained, cohort, run, log_odds_by_name)
    return result if out is None else result.save(out, overwrite=context.overwrite)


def _select_labeled_subjects(trained: SavedModel, cohort: Cohort) -> Cohort:
    if not cohort.target.is_labeled(cohort.labels).any():
        raise NeurositeError(
            " ".join([
                "No participant has a label, so the model cannot be tested.", *cohort.notes,
                f"Give a table with `participants`, {trained.target.format_read_hint()}. For "
                "scans without labels, use `neurosite predict`.",
            ])
        )  # fmt: skip
    check_target_matches(cohort.target, trained.target)  # before the scans are read
    for note in cohort.notes:
        logger.info("%s", note)
    return cohort.with_outcome()


def _adopt_trained_target(trained: SavedModel, cohort: Cohort) -> Cohort:
    """Return `cohort` with the model's kind of target, and its name for each empty class."""
    pairs = enumerate(zip(cohort.classes, trained.card.classes, strict=True))
    names = tuple(
        name if code in cohort.labels else trained_name for code, (name, trained_name) in pairs
    )
    column = getattr(cohort.target, "column", "")
    return replace(cohort, target=make_target(names, column, trained.card.target_kind))


def _exclude_training_subjects(cohort: Cohort, reasons: pd.Series) -> Cohort:
    is_excluded = (reasons != "").groupby(cohort.people["scan_group"]).transform("any")
    reasons[is_excluded & (reasons == "")] = "a repeat of a scan that the model was trained on"
    if is_excluded.all():
        raise NeurositeError(
            f"The model was trained on all {len(cohort)} of these participants, so they cannot "
            "test it. Give another cohort, or cross-validate this one with `neurosite evaluate`."
        )
    return cohort.exclude(reasons.tolist())


def _adapt_log_odds(
    trained: SavedModel, cohort: Cohort, log_odds: Floats, kind: str
) -> tuple[Floats, list[str]]:
    """Return the adapted log-odds, and the sites where a subject could not be adapted."""
    reference = getattr(trained.card.scores, kind)
    shifts = compute_leave_group_out_shifts(
        kind, reference, log_odds, SubjectMetadata.from_cohort(cohort)
    )
    if np.isnan(shifts).all():
        raise NeurositeError(
            f"`adapt={kind!r}` needs more than {MIN_SCAN_COUNTS[kind]} such scans at a site, and "
            "no site has them. Leave out `adapt`."
        )
    return log_odds + np.nan_to_num(shifts), np.unique(cohort.sites[np.isnan(shifts)]).tolist()


def _build_run_record(
    trained: SavedModel,
    cohort: Cohort,
    validation: Validation,
    feature_store: FeatureStore,
    spec: ValidationSpec,
) -> Run:
    model, card = trained.classifier, trained.card
    settings = {key: to_display_value(value) for key, value in model.get_settings().items()}
    identity = compute_digest(*get_state(model).values())
    description = card.description or build_description(model, len(card.training.sites))
    model_run = ModelRun(model.name, description, settings, identity, {}, PermutationPlan(0, {}))
    fingerprint = compute_data_fingerprint(cohort, feature_store)
    return Run(
        neurosite_format=RUN_FORMAT,
        status="complete",
        version=__version__,
        versions=get_library_versions(),
        data_fingerprint=fingerprint,
        cv=EXTERNAL_VALIDATION,
        folds=1,
        folds_given=False,
        seed=card.training.seed,
        adapt=spec.adapt,
        prevalence=spec.prevalence,
        threshold=spec.threshold or card.threshold,
        splits={},
        models={trained.name: model_run},
        cohort=summarize_cohort(cohort),
        exclusions=cohort.exclusions,
        untested=[],
        validation=validation,
        analysis_record=build_record("validate", spec, compute_digest(fingerprint, identity)),
    ).round_trip_json()


def _build_result(
    trained: SavedModel, cohort: Cohort, run: Run, log_odds_by_name: dict[str, Floats]
) -> Result:
    metadata, intervals = (
        SubjectMetadata.from_cohort(cohort),
        IntervalEstimator(cross_validated=False),
    )
    evaluator = PerformanceEvaluator(
        metadata, get_audited_confounds(cohort), intervals, run.prevalence
    )
    zeros, predictions = np.zeros(len(cohort), dtype=np.intp), {}
    for name, log_odds in log_odds_by_name.items():
        columns = trained.card.forecast(log_odds, run.threshold, cohort.sites)
        predictions[name] = Predictions(zeros, zeros, np.arange(len(cohort)), *columns)

    def compute_metrics(name: str) -> ModelMetrics:
        metrics = evaluator.compute_model_metrics(predictions[name])
        metrics = qualify_by_model(metrics, run.models[trained.name].description)
        predictions_by_key = {
            other: other_predictions
            for other, other_predictions in predictions.items()
            if other != name
        }
        return replace(
            metrics,
            comparisons={
                key: compare_predictions(metadata, predictions[name], other_predictions, intervals)
                for key, other_predictions in predictions_by_key.items()
            },
            adaptation=ADAPTATION_DESCRIPTIONS[str(run.adapt)] if name not in run.models else None,
        ).round_trip_json()

    interpretation = Interpretation(
        {key: ModelInterpretation({}, None, {}) for key in run.models}, {}
    )
    tables = build_prediction_tables(predictions, metadata, cohort.subjects)
    return Result(
        run, {name: compute_metrics(name) for name in log_odds_by_name}, interpretation, *tables
    )
