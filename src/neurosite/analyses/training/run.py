"""Fit one model on a whole cohort, for use on new scans."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neurosite.analyses.cohorts.preparation import prepare_labeled_cohort
from neurosite.analyses.evaluation.assembly import concatenate_predictions
from neurosite.analyses.evaluation.planning import to_display_value
from neurosite.analyses.new_cohort.connectome_checks import get_connectome_kind
from neurosite.analyses.new_cohort.shift import add_site_scores, compute_scan_dispersion
from neurosite.analyses.prediction.run import predict
from neurosite.analyses.spec import RunContext
from neurosite.analyses.training.spec import TrainingSpec
from neurosite.analyses.validation.run import validate
from neurosite.cohort.cohort import Cohort, View
from neurosite.cohort.covariates import SITE
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.adaptation import compute_reference_score
from neurosite.execution.executor import Executor
from neurosite.execution.new_sites import fit_new_site_margin
from neurosite.execution.runner import build_cohort_features, format_failures, run_tasks
from neurosite.execution.store import TaskStore
from neurosite.execution.tasks import Task, clone_with_seed
from neurosite.features.imputation import impute_means
from neurosite.features.scan_features import PEARSON
from neurosite.features.store import FeatureStore
from neurosite.io.atlas_mapping import read_view_parcellation
from neurosite.io.parcellations import Parcellation
from neurosite.models.base import Classifier
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.model_resolution import ModelsLike, resolve_models
from neurosite.models.protocols.description import build_fit_description
from neurosite.models.registry import DEFAULT_MODEL
from neurosite.models.wrappers.tuned import SettingsGrid, Tuned
from neurosite.quality.row_hashes import RowHasher
from neurosite.quality.summary import compute_covariate_means, summarize_cohort
from neurosite.quality.training_overlap import ScanHasher
from neurosite.results.metrics import Metrics
from neurosite.results.model_card import ModelCard, ScoreLevels, TrainingCard, ViewCard
from neurosite.results.run import get_library_versions
from neurosite.results.saved_model import SavedModel
from neurosite.splits.inner import CALIBRATION_FOLD_COUNT
from neurosite.splits.outer import make_splits
from neurosite.stats.flags import PIPELINE_FLAG
from neurosite.stats.performance import compute_point_metrics
from neurosite.stats.predictions import Predictions
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, check_inputs_not_overwritten
from neurosite.support.progress import logger
from neurosite.support.records import to_json_value
from neurosite.targets import Target
from neurosite.targets.calibration import UNCALIBRATED_NOTE

MIN_TRAINING_SUBJECTS = 10  # with fewer, the stored means come close to one subject's scan


class TrainedModel(SavedModel):
    """A fitted model with cohort-wide summaries, as `train` returns. It holds no subject's scan.

    Attributes
    ----------
    classifier : Classifier
    card : ModelCard
        Class names, each view's regions and preprocessing, the calibration, a summary of the
        training data, and cross-validated performance.
    typical_edges : list of arrays
        Each view's mean correlations, against which new scans are compared.
    scan_hashes : list of arrays
        One-way hashes, by which `predict` and `validate` recognise the training scans.
    atlases : dict
        The voxels of each view's regions, by view index, onto which scans of another atlas are
        mapped. A view that was read without an atlas has none.
    """

    predict = predict
    validate = validate


def load_model(path: PathLike) -> TrainedModel:
    """Load a model from this or an earlier release. The file holds arrays and JSON; no code runs.

    Parameters
    ----------
    path : path

    Returns
    -------
    TrainedModel
    """
    return TrainedModel.read(Path(path))


def train(
    cohort: Cohort | PathLike,
    model: ModelsLike = DEFAULT_MODEL,
    *,
    settings: Mapping[str, object] | None = None,
    tune: SettingsGrid | None = None,
    harmonize: str | None = None,
    threshold: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> TrainedModel:
    """Fit one model on the whole cohort, calibrated on scores from five-fold cross-validation.

    Parameters
    ----------
    cohort : Cohort or path
    model : name, estimator or module
    threshold : float, optional
        The decision threshold on the probability. By default, the prevalence in this cohort.
    settings, tune, harmonize, seed, jobs, device, scheduler, cache
        As in `evaluate`.

    Returns
    -------
    TrainedModel

    Examples
    --------
    >>> import neurosite as ns
    >>> model = ns.train(ns.simulate())
    >>> len(model.predict(ns.simulate(people=20, sample=1)))
    20
    """
    spec = TrainingSpec(cohort, model, settings, tune, harmonize, threshold, seed)
    return run_training(
        spec, RunContext(jobs=jobs, cache=cache, device=device, scheduler=scheduler)
    )


def run_training(spec: TrainingSpec, context: RunContext) -> TrainedModel:
    """Fit the model of `spec` and return it, after saving it to any `context.out`."""
    executor = Executor(resources := context.resources)
    models = resolve_models(spec.model, spec.settings, spec.tune, spec.harmonize)
    if len(models) > 1:
        raise NeurositeError(f"A file holds one model; choose one of {format_list(models)}.")
    (unfitted,) = models.values()
    if unfitted.stores_training_data:
        raise NeurositeError(
            f"{unfitted.name} predicts from the training participants' connectomes, and a saved "
            "model must not contain scans. Cross-validate it, or train another model."
        )
    cohort = prepare_labeled_cohort(
        spec.cohort, [unfitted], resources, {"threshold": spec.threshold}
    )
    if context.output_path:
        check_inputs_not_overwritten([context.output_path], cohort.sources)
    unfitted = unfitted.for_cohort(cohort)
    if len(cohort) < MIN_TRAINING_SUBJECTS:
        raise NeurositeError(
            f"Training needs {MIN_TRAINING_SUBJECTS} participants; there are {len(cohort)}."
        )

    with executor:
        held_out = _predict_held_out(cohort, unfitted, spec.seed, executor)
    data = build_cohort_features(cohort, [unfitted], resources.feature_store)
    fitted = clone_with_seed(unfitted, data.region_counts, context.device, spec.seed, unfitted.name)
    logger.info("Fitting %s on all %d participants.", fitted.name, len(cohort))
    fitted = executor.fit_all_rows(fitted, data)
    uses_directions = build_fit_description(fitted, len(set(cohort.sites))).uses_pipeline_directions
    for note in [*fitted.notes_, *[PIPELINE_FLAG] * uses_directions]:
        logger.info("%s: %s", fitted.name, note)

    edges = [
        resources.feature_store.get_values(view.drop_missing_scans(), PEARSON)
        for view in cohort.views
    ]
    card = _build_model_card(cohort, fitted, held_out, edges, spec.seed, spec.threshold)
    if card.outcome:
        card = _add_new_site_margin(card, fitted, data, executor)
    classifier = fitted.model_ if isinstance(fitted, Tuned) else fitted
    mean_edges = [impute_means(view).mean for view in edges]
    hashes = [
        _hash_scans(view, mean, classifier, resources.feature_store)
        for view, mean in zip(cohort.views, mean_edges, strict=True)
    ]
    tables = [cohort.values(table) for table in card.tables if table.is_brain]
    hashers = tuple(map(RowHasher.fit, tables))
    hashes += [hasher.hash_rows(values) for hasher, values in zip(hashers, tables, strict=True)]
    trained = TrainedModel(
        classifier,
        card,
        mean_edges,
        hashes,
        cohort.sources,
        row_hashers=hashers,
        atlases=_read_atlases(cohort),
    )
    if context.output_path:
        trained.save(context.output_path, overwrite=context.overwrite)
    return trained


def _read_atlases(cohort: Cohort) -> dict[int, Parcellation]:
    """Return the parcellation of each view that has a readable atlas, by view index."""
    atlases = {}
    for index, view in enumerate(cohort.views):
        try:
            if view.atlas:
                atlases[index] = read_view_parcellation(view).crop()
        except NeurositeError as error:
            logger.warning("The model stores no atlas for %s. %s", view.name, error)
    return atlases


def _hash_scans(
    view: View, mean_edges: Floats, model: Classifier, feature_store: FeatureStore
) -> np.ndarray:
    """Hash each kind of correlation that the model accepts as a ready matrix."""
    features = [PEARSON, *(f for f in model.get_inputs().features if f.kind == "spearman")]
    edges = (feature_store.get_values(view.drop_missing_scans(), feature) for feature in features)
    return np.unique(
        np.concatenate([ScanHasher(mean_edges).hash_scans(values) for values in edges])
    )


def _has_fitted_calibration(fitted: Classifier) -> bool:
    return not ((fitted.calibration_[0] == 1).all() or np.isnan(fitted.calibration_).any())


def _add_new_site_margin(
    card: ModelCard, fitted: Classifier, data: CohortFeatures, executor: Executor
) -> ModelCard:
    slope = None if _has_fitted_calibration(fitted) else float(card.curve[0])
    rows = np.arange(len(data.sample))
    fit_margin = partial(fit_new_site_margin, fitted, rows=rows, slope=slope)
    card = replace(card, new_site_margin=executor.run_locally(fit_margin, fitted, data))
    if card.lacks_new_site_calibration:
        logger.info("%s", UNCALIBRATED_NOTE)
    return card


def _predict_held_out(
    cohort: Cohort, model: Classifier, seed: int, executor: Executor
) -> Predictions:
    region_counts, device = cohort.region_counts, executor.resources.device
    tasks = [
        Task(
            str(split.fold),
            model.name,
            clone_with_seed(model, region_counts, device, seed, split.fold),
            split,
        )
        for split in make_splits(cohort, folds=CALIBRATION_FOLD_COUNT, seed=seed).folds
    ]
    store = TaskStore()
    if failures := run_tasks(tasks, cohort, executor, store):
        raise NeurositeError(format_failures(failures))
    outputs = store.load_all([task.key for task in tasks])
    return concatenate_predictions({(0, fold): output for fold, output in enumerate(outputs)})


def _build_model_card(
    cohort: Cohort,
    fitted: Classifier,
    held_out: Predictions,
    edges: list[Floats],
    seed: int,
    threshold: float | None,
) -> ModelCard:
    target, y, summary = cohort.target, cohort.labels[held_out.rows], summarize_cohort(cohort)
    curve = fitted.calibration_
    if not _has_fitted_calibration(fitted):
        calibration = target.fit_calibration(held_out.scores, y)
        curve = calibration.curve
        curve[1] -= calibration.slope * calibration.boundary
    calibrated = curve[0] * held_out.scores + curve[1]
    sites = {name: site.counts for name, site in summary.sites.items()}
    training = TrainingCard(
        len(cohort),
        summary.counts,
        cohort.simulated,
        sites,
        len(cohort.exclusions),
        seed,
        profile=compute_covariate_means(cohort),
    )
    dispersions = [
        compute_scan_dispersion(view_edges, cohort.sites[view.is_present])
        for view_edges, view in zip(edges, cohort.views, strict=True)
    ]
    card = ModelCard(
        versions=get_library_versions(),
        classes=cohort.classes,
        views=[
            ViewCard(
                view.name,
                view.regions,
                view.has_region_labels,
                view.preprocessing,
                dispersion,
                view.matrix_values,
                get_connectome_kind(view),
            )
            for view, dispersion in zip(cohort.views, dispersions, strict=True)
        ],
        calibration=tuple(curve.ravel().tolist()),
        scores=_compute_score_levels(calibrated, y, target),
        cross_validated=Metrics(),
        training=TrainingCard.from_json(
            to_json_value(training) | to_json_value(to_display_value(fitted.details_))
        ),
        threshold=threshold,
        description=build_fit_description(fitted, len(sites)).adapt_to_views(
            {view.name: view.kind for view in cohort.views}
        ),
        outcome=summary.outcome,
        target_kind=summary.target_kind,
        tables=fitted.get_inputs().tables,
        incomplete=cohort.lacks_scans,
        levels={
            name: sorted(set(cohort.people[name]) - {""})
            for name in sorted(fitted.get_inputs().categories - {SITE})
        },
    )
    card = add_site_scores(card, calibrated, y, cohort.sites[held_out.rows])
    _, probability, predicted = card.forecast(calibrated, threshold)
    held_out = replace(held_out, probability=probability, predicted=predicted)
    metrics = Metrics(**compute_point_metrics(SubjectMetadata.from_cohort(cohort), held_out))
    return replace(card, cross_validated=metrics).round_trip_json()


def _compute_score_levels(calibrated: Floats, y: np.ndarray, target: Target) -> ScoreLevels:
    first_scores = np.column_stack([calibrated])[:, 0]
    levels = ScoreLevels(compute_reference_score("unlabelled", first_scores, y), first_scores.std())
    if target.is_categorical:
        return replace(levels, controls=compute_reference_score("controls", first_scores, y))
    return replace(levels, rate=np.cov(first_scores, y)[0, 1] / y.var(ddof=1))
