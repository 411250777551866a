"""Prepare a cohort for fitting, and build its feature matrix."""

from collections.abc import Collection, Mapping

from neurosite.analyses.cohorts.edge_names import format_edge_names
from neurosite.analyses.cohorts.loading import load_cohort
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.measures import MeasureColumns
from neurosite.execution.resources import Resources
from neurosite.features.scan_features import Feature
from neurosite.features.store import FeatureStore
from neurosite.io.formats.stacks.export import HARMONIZATION_STEP
from neurosite.models.base import Classifier, check_target, merge_inputs
from neurosite.models.inputs import FeatureLayout
from neurosite.models.model_resolution import check_view_support
from neurosite.models.registry import DEFAULT_MODEL, ModelLike, resolve_model
from neurosite.quality.screening import screen
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike
from neurosite.support.progress import logger
from neurosite.targets.binary import check_binary_options


def prepare_labeled_cohort(
    cohort: Cohort | PathLike,
    models: Collection[Classifier],
    resources: Resources,
    binary_options: Mapping[str, object] | None = None,
) -> Cohort:
    """Return the screened, labelled subjects. Raise if a model or option does not suit them."""
    features = merge_inputs(models).features
    if not isinstance(cohort, Cohort):
        cohort = load_cohort(
            cohort, precompute=features, jobs=resources.jobs, cache=resources.cache
        )
    _check_not_harmonized(cohort)
    check_binary_options(cohort.target, **binary_options or {})
    for model in models:
        check_target(model, cohort.target)
    requested_views = bool(cohort.tables), bool(cohort.predictors), cohort.lacks_scans
    check_view_support(models, *requested_views)
    if missing := [
        name for name in cohort.predictors if cohort.people[name].replace("", None).isna().all()
    ]:
        raise NeurositeError(
            f"`predictor={missing[0]!r}` is missing for all {len(cohort)} participants."
        )
    cohort = cohort.with_outcome()
    cohort = screen(cohort, None, resources.feature_store, features)
    if degeneracy := cohort.target.find_degeneracy(cohort.labels):
        raise NeurositeError(
            f"The cohort has {degeneracy} left. Loosen the filters, or check the label column."
        )
    for view in cohort.views:
        if degeneracy := cohort.target.find_degeneracy(cohort.labels[view.is_present]):
            raise NeurositeError(f"The view {view.name} has {degeneracy}. Leave it out of `data`.")
    return cohort


def _check_not_harmonized(cohort: Cohort) -> None:
    for view in cohort.views:
        if HARMONIZATION_STEP in view.preprocessing:
            raise NeurositeError(
                f"The export {view.name} was harmonised with ComBat on all subjects, so every test "
                "fold has leaked into the training data. Give scans or an export that is not "
                "harmonised, with `harmonize='combat'` to fit ComBat within each fold."
            )


def feature_matrix(
    cohort: Cohort, model: ModelLike = DEFAULT_MODEL, *, jobs: int | None = None, cache: bool = True
) -> Floats:
    """Build the `X` that a model takes, for use with scikit-learn.

    Each row depends on one subject only, so any split is free of leakage. The matrix is therefore
    never harmonised: a `Harmonized` model does that in `fit`, from the site codes in the last two
    columns. `feature_names` names the columns, and `connectomes` gives harmonised edges.

    Parameters
    ----------
    cohort : Cohort
    model : name, estimator or module
        A custom one gets Pearson edges, unless it contains a neurosite model. For a cohort's
        tables and predictors, give ``ns.LogRidge().for_cohort(cohort)``.
    jobs, cache
        As in `load_cohort`.

    Returns
    -------
    array of shape (subjects, columns)
        A missing edge is NaN. The models of neurosite impute it in `fit`, from the training rows.
        Any other estimator needs an imputer in its pipeline.

    Examples
    --------
    >>> import neurosite as ns
    >>> ns.feature_matrix(ns.simulate(people=40, regions=10), "svm").shape
    (40, 45)
    """
    classifier = resolve_model(model)
    if classifier.get_settings().get("harmonize"):
        logger.warning(
            "These edges are not harmonised: the model does that in fit, from the site codes in "
            "the last two columns. For harmonised edges to describe, use neurosite.connectomes."
        )
    return classifier.get_inputs().build_matrix(cohort, FeatureStore(jobs, cache))


def feature_names(cohort: Cohort, model: ModelLike = DEFAULT_MODEL) -> list[str]:
    """Return the name of each column of `feature_matrix`.

    Parameters
    ----------
    cohort : Cohort
    model : name, estimator or module

    Returns
    -------
    list of str
        The model's edges are named as in `connectomes`. Other columns say what they are.

    Examples
    --------
    >>> import neurosite as ns
    >>> ns.feature_names(ns.simulate(regions=3), ns.Harmonized("svm"))
    ['1--2', '1--3', '2--3', 'site code 1', 'site code 2']
    """
    layout, names = (
        FeatureLayout(resolve_model(model).get_inputs(), cohort.region_counts),
        list[str](),
    )
    for key in layout.inputs.keys:
        width = len(range(layout.column_count)[layout.get_column_slice(key)])
        if isinstance(key, Feature) and key.is_edges:
            names += [
                f"{key.kind} " * bool(names) + edge for edge in format_edge_names(cohort.views)
            ]
        elif isinstance(key, MeasureColumns):
            names += [f"{key.name}::{label}" for label in key.feature_names]
        elif isinstance(key, Feature) or width > 1:
            stem = key.kind if isinstance(key, Feature) else f"{key} code"
            names += [f"{stem} {index + 1}" for index in range(width)]
        else:
            names.append(key)
    return names
