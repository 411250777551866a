"""The scikit-learn interface of all models: validation, prediction and importance."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import to_matrices
from neurosite.features.imputation import find_incomplete_rows, impute_means
from neurosite.features.scan_features import CONNECTOME_DESCRIPTIONS, Feature
from neurosite.models.inputs import FeatureLayout, InputSpec
from neurosite.models.settings import (
    OPEN_UNIT_INTERVAL,
    Settings,
    build_choice_constraint,
    check_settings,
    declare_setting,
    estimator_dataclass,
    get_setting_specs,
)
from neurosite.support.arrays import Floats, Indices
from neurosite.support.errors import NeurositeError
from neurosite.targets import Target, get_target_kind, make_target
from neurosite.targets.base import PredictionPair

CHECK_ARRAY_OPTIONS = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}
ClassifierT = TypeVar("ClassifierT", bound="Classifier")


class EpochCallback:
    """Records a neural network's scores for `rows` after each epoch. Training never sees them."""

    def __init__(self, rows: Floats) -> None:
        self._rows, self._prepared_inputs = rows, None
        self.scores: list[Floats] = []

    def transform_rows(self, function: Callable[[Floats], Floats]) -> None:
        self._rows = function(self._rows)

    def record_scores(
        self, prepare: Callable[[Floats], Any], score: Callable[[Any], Floats]
    ) -> None:
        if self._prepared_inputs is None:
            self._prepared_inputs = prepare(self._rows)
        self.scores.append(score(self._prepared_inputs))


@estimator_dataclass
class Classifier(ClassifierMixin, BaseEstimator):
    """The base of all models. Subclasses implement `get_inputs`, `_fit` and `_compute_scores`.

    Those that set `any_target` also accept a multiclass outcome and, inside a `Regressor`,
    a continuous one. Optional methods are declared in `neurosite.models.protocols`.

    Parameters
    ----------
    regions : tuple of int, optional
        The number of regions of each view in `X`. It is inferred for a single view.
    random_state : int, optional

    Attributes
    ----------
    classes_ : array
    target_ : Target
    layout_ : FeatureLayout
    edge_means_ : array
        The training mean of each edge, which replaces a missing value (NaN) in new rows.
    boundary_ : float, or array for a multiclass outcome
        The raw score that favours no class. `decision_function` subtracts it.
    calibration_ : array
        The slope and intercept that map `decision_function` to log-odds or to a predicted value.
    calibrated_ : bool
        Whether `calibration_` is valid. If not, results have no probabilities or intervals.
    notes_ : list of str
        Messages about the fit, such as why a step was skipped.
    uses_pipeline_directions_ : bool
        Whether the directions projected out as effects of preprocessing have a non-zero weight.
    skipped_steps_ : set of str
        The steps of the model's description that could not run on the training set.
    details_ : dict
        Values selected or measured during the fit.
    curves_ : dict
        A neural network's losses, by epoch.
    """

    name: ClassVar[str]
    description: ClassVar[str] = "a classifier supplied by the user"
    serialized_attributes: ClassVar[tuple[str, ...]] = ()  # the fitted arrays that prediction needs
    any_target: ClassVar[bool] = False  # `_fit` reads the outcome through `sample.target`
    requires_matrices: ClassVar[bool] = False  # the edges must form square matrices
    imputes_in_fit: ClassVar[bool] = False  # `_fit` receives missing edges as NaN
    stores_training_data: ClassVar[bool] = False  # such a model cannot be saved
    uses_torch: ClassVar[bool] = False
    is_thread_safe: ClassVar[bool] = False  # `fit` releases the GIL and uses no global state
    supports_stacking: ClassVar[bool] = False  # accepts tables, and subjects with a missing view
    is_fast: ClassVar[bool] = False  # `evaluate` adds leave-one-site-out folds by default
    batches_permutations: ClassVar[bool] = False  # many permutations cost little more than one

    __metadata_request__fit: ClassVar = {"site": True, "phenotypes": True, "groups": True}

    regions: tuple[int, ...] | None = None
    random_state: int | None = None

    if TYPE_CHECKING:  # set by `reset_fitted_state`; hidden from the dataclass
        layout_: FeatureLayout = field(init=False)
        target_: Target = field(init=False)
        edge_means_: Floats = field(init=False)
        boundary_: Floats | float = field(init=False)
        calibration_: Floats = field(init=False)
        calibrated_: bool = field(init=False)
        notes_: list[str] = field(init=False)
        skipped_steps_: set[str] = field(init=False)
        uses_pipeline_directions_: bool = field(init=False)
        details_: dict[str, object] = field(init=False)
        curves_: dict[str, list[float]] = field(init=False)

    def get_inputs(self) -> InputSpec:
        """Return the features, tables and covariates that `X` must contain.

        Returns
        -------
        InputSpec
        """
        raise NotImplementedError

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        raise NotImplementedError

    def _compute_scores(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _impute_edges(self, X: Floats) -> Floats:
        """Return `X` with each missing edge replaced by its training mean."""
        rows = find_incomplete_rows(edges := X[:, : len(self.edge_means_)])
        return replace_rows(X, rows, np.where(np.isnan(edges[rows]), self.edge_means_, edges[rows]))

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        site: ArrayLike | None = None,
        phenotypes: pd.DataFrame | None = None,
        groups: ArrayLike | None = None,
        watcher: EpochCallback | None = None,
    ) -> Self:
        """Fit the model on the rows of `X`.

        Parameters
        ----------
        X : array of shape (participants, columns)
            As built by `neurosite.feature_matrix`, with NaN for a missing edge.
        y : array of shape (participants,)
        site : array of shape (participants,), optional
        phenotypes : DataFrame, optional
            Any of the columns of `Cohort.phenotypes`, with NaN for a missing value.
        groups : array of shape (participants,), optional
            The rows of one group stay together in every inner split.
        watcher : EpochCallback, optional

        Returns
        -------
        self
        """
        rows, y = validate_data(self, X, y, **CHECK_ARRAY_OPTIONS)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise NeurositeError(f"{self.name} needs at least two classes in y; got 1 class.")
        check_target(self, target := make_target(tuple(map(str, classes))))
        sample = SubjectMetadata.from_arrays(target, labels, site, phenotypes, groups)
        _impute_and_fit(self, rows, sample, watcher)
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Compute each row's score, which does not depend on the other rows.

        Parameters
        ----------
        X : array of shape (participants, columns)

        Returns
        -------
        array of shape (participants,), or (participants, classes) for a multiclass outcome
            A positive score favours the second class, regardless of its prevalence.
        """
        raw_scores = self._compute_scores(validate_and_impute(self, X))
        scores: Floats = np.asarray(raw_scores, np.float64) - self.boundary_
        if not np.isfinite(scores).all():
            raise build_divergence_error(self.name, "its predictions are not finite")
        scores = self.target_.center_scores(scores, self.calibration_[1])
        # A tie is classified as positive, and scikit-learn requires positive scores to exceed 0.
        return np.where(scores == 0, 1e-12, scores)

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array of shape (participants, columns)

        Returns
        -------
        array of shape (participants, classes)
            The columns are in the order of `classes_`.
        """
        scores = self.decision_function(X)
        probabilities = np.asarray(
            self.target_.predict_from_scores(scores, self.calibration_)[0], dtype=np.float64
        )
        if probabilities.ndim == 1:
            return np.column_stack([1 - probabilities, probabilities])
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray:
        """Predict each row's class, assuming equal class priors.

        Parameters
        ----------
        X : array of shape (participants, columns)

        Returns
        -------
        array of shape (participants,)
        """
        class_indices = predict_from_scores(self, self.decision_function(X))[1]
        return self.classes_[class_indices]

    def edge_importance(self, X: Floats, site: ArrayLike | None = None) -> Floats | None:
        """Compute a signed value for each edge: by default the activation pattern.

        That is each edge's within-site covariance with the score (Haufe et al. 2014). Unlike a
        weight, it is not large for an edge that only cancels noise.

        Parameters
        ----------
        X : array of shape (participants, columns)
            Training rows.
        site : array of shape (participants,), optional

        Returns
        -------
        array of shape (edges,), or (classes, edges) for a multiclass outcome
            None for a model without edges.
        """
        if not self.layout_.inputs.features:
            return None
        site_indicators = build_site_indicators(site, len(X))
        edges = impute_means(self.layout_.select_edges(X), site_indicators)
        X = replace_rows(X, edges.incomplete_rows, edges.imputed_values)
        return compute_activation_pattern(
            self.layout_.select_edges(X), self.decision_function(X), site_indicators
        )

    def region_importance(self, edge_importance: Floats) -> Floats:
        """Compute the root mean square importance of each region's edges.

        Parameters
        ----------
        edge_importance : array
            As returned by `edge_importance`.

        Returns
        -------
        array of shape (regions,)
            The regions of all views. The maximum of each view is 1.
        """
        magnitudes = np.linalg.norm(np.atleast_2d(edge_importance), axis=0)
        views = [to_matrices(magnitudes[columns], 0) for columns in self.layout_.view_slices]
        return np.concatenate([scale_by_max_abs(np.linalg.norm(view, axis=0)) for view in views])

    def measure_importance(self) -> Floats | None:
        """Return a signed value for each column of the model's tables.

        Returns
        -------
        array, or None for a model without tables
        """
        return None

    def get_settings(self) -> Settings:
        """Return the values that `settings` and `tune` can change.

        Returns
        -------
        dict
        """
        return {name: getattr(self, name) for name in get_setting_specs(type(self))}

    def with_settings(self, **values: object) -> Self:
        """Return an unfitted copy with the specified settings.

        Parameters
        ----------
        **values
            The new value of each setting.

        Returns
        -------
        Classifier
        """
        model: Self = clone(self).set_params(**values)
        check_settings(model)
        return model

    def for_cohort(self, cohort: Cohort) -> Self:
        """Return the model with the settings that depend on a cohort's views and columns.

        Parameters
        ----------
        cohort : Cohort

        Returns
        -------
        Classifier
        """
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.any_target
        tags.input_tags.allow_nan = True
        return tags


@estimator_dataclass
class EdgeClassifier(Classifier):
    """A model whose input is the edges of the connectome that `connectome` names."""

    connectome: str = declare_setting(
        "pearson", build_choice_constraint(*CONNECTOME_DESCRIPTIONS), "Connectivity measure"
    )
    shrinkage: float = declare_setting(
        0.5, OPEN_UNIT_INTERVAL, "Weight of the identity, for log and partial"
    )

    def get_inputs(self) -> InputSpec:
        return InputSpec((Feature.from_connectome(self.connectome, self.shrinkage),))


@runtime_checkable
class SupportsTargetCheck(Protocol):
    """A model whose supported outcomes depend on an estimator that it contains."""

    def check_target(self, target: Target) -> None: ...


def _is_inferred_by_fit(target: Target) -> bool:
    """Return whether `fit`, which receives only `y`, would rebuild this kind of target."""
    return target.is_categorical and get_target_kind(target) is None


def check_target(model: Classifier, target: Target) -> None:
    """Raise `NeurositeError` if `model` does not support this type of outcome."""
    if isinstance(model, SupportsTargetCheck):
        return model.check_target(target)
    # Other targets are fitted without `fit`, so they would bypass a subclass's override.
    bypasses_fit = not _is_inferred_by_fit(target) and type(model).fit is not Classifier.fit
    if bypasses_fit or not (target.is_binary or model.any_target):
        outcome = f"has {len(target.classes)} classes" if target.is_categorical else "is continuous"
        raise NeurositeError(
            f"Only binary classification is supported by {model.name}, and the outcome "
            f"{outcome}. Choose another model."
        )


def fit_with_metadata(
    model: ClassifierT, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None = None
) -> ClassifierT:
    """Fit `model` to any target. Where possible, use `fit`, which a subclass may override."""
    if _is_inferred_by_fit(sample.target):
        return model.fit(X, sample.y, **sample.fit_params, watcher=callback)
    _impute_and_fit(model, X, sample, callback)
    return model


def _impute_and_fit(
    model: Classifier, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None
) -> None:
    check_settings(model)
    reset_fitted_state(model, _resolve_layout(model, X.shape[1]), sample.target)
    if model.layout_.inputs.features and not model.imputes_in_fit:
        edges = impute_means(model.layout_.select_edges(X), sample.site_indicators)
        model.edge_means_ = edges.mean
        X = replace_rows(X, edges.incomplete_rows, edges.imputed_values)
    if callback and not model.imputes_in_fit:
        callback.transform_rows(model._impute_edges)
    model._fit(X, sample, callback)


def reset_fitted_state(model: Classifier, layout: FeatureLayout, target: Target) -> None:
    """Set the fitted attributes that every model has to their initial values."""
    model.layout_, model.n_features_in_ = layout, layout.column_count
    model.target_, model.classes_ = target, np.arange(len(target.classes))
    model.edge_means_ = np.empty(0, np.float32)
    model.boundary_, model.calibration_, model.calibrated_ = 0.0, np.array([1.0, 0.0]), True
    model.notes_, model.skipped_steps_, model.details_, model.curves_ = [], set(), {}, {}
    model.uses_pipeline_directions_ = False


def _resolve_layout(model: Classifier, column_count: int) -> FeatureLayout:
    """Return the layout with `column_count` columns, inferring a single view's region count."""
    inputs, owner = model.get_inputs(), model
    while owner.regions is None and hasattr(owner, "inner_model"):  # a `ModelWrapper`
        owner = owner.inner_model
    region_counts = tuple(owner.regions or ())
    if inputs.features and not region_counts:
        candidates = range(2, column_count + 2)
        index = bisect_left(
            candidates, column_count, key=lambda n: FeatureLayout(inputs, (n,)).column_count
        )
        region_counts = (candidates.start + index,)
    if (layout := FeatureLayout(inputs, region_counts)).column_count == column_count:
        return layout
    if owner.regions or model.requires_matrices or len(inputs.keys) != 1 or not inputs.features:
        raise NeurositeError(
            f"{model.name} cannot split {column_count} feature(s) into its inputs (regions="
            f"{owner.regions}). Build X with neurosite.feature_matrix, and for several views "
            "give their sizes in `regions`."
        )
    return FeatureLayout(inputs, (), generic_column_count=column_count)


def validate_and_impute(model: Classifier, X: ArrayLike) -> Floats:
    """Return new rows as the fitted `model` expects them: float32, without missing edges."""
    check_is_fitted(model)
    return model._impute_edges(validate_data(model, X, reset=False, **CHECK_ARRAY_OPTIONS))


def predict_from_scores(
    model: Classifier, scores: Floats, threshold: float | None = None
) -> PredictionPair:
    """Convert `decision_function` scores to probabilities or intervals, and predictions."""
    return model.target_.predict_from_scores(
        scores, model.calibration_, threshold, bool(model.calibrated_)
    )


def clone_unfitted(model: ClassifierT) -> ClassifierT:
    """Return scikit-learn's `clone(model)`, with its static type."""
    return clone(model)


def make_rng(model: Classifier) -> np.random.Generator:
    return np.random.default_rng(check_random_state(model.random_state).randint(2**31 - 1))


def merge_inputs(models: Iterable[Classifier]) -> InputSpec:
    inputs = InputSpec()
    for model in models:
        inputs |= model.get_inputs()
    return inputs


def compute_linear_scores(X: Floats, coef: Floats, intercept: ArrayLike) -> Floats:
    """Return `X @ coef.T + intercept` in float64, so that no score depends on the batch."""
    return np.einsum("pe,...e->p...", X, coef, dtype=np.float64) + np.asarray(intercept)


def build_site_indicators(site: ArrayLike | None, row_count: int) -> Floats:
    """Return the one-hot encoding of `site`, or one column of ones if it is None."""
    sites = np.zeros(row_count) if site is None else np.asarray(site)
    return (sites[:, None] == np.unique(sites)) * 1.0


def compute_pattern_weights(scores: Floats, site_indicators: Floats) -> Floats:
    """Return row weights that give each column's within-site covariance with `scores`.

    Centring over all sites would give importance to an edge that differs only by scanner,
    wherever sites also differ in prevalence.
    """
    site_means = (site_indicators / site_indicators.sum(axis=0)).T @ scores
    return np.asarray((scores - site_indicators @ site_means) / len(scores), np.float32)


def compute_activation_pattern(edges: Floats, scores: Floats, site_indicators: Floats) -> Floats:
    return compute_pattern_weights(scores, site_indicators).T @ edges


def replace_rows(X: Floats, rows: Indices, edges: Floats) -> Floats:
    """Return `X` with `edges` in the leading columns of `rows`; a copy only if there are any."""
    if len(rows):
        X = X.copy()
        X[rows, : edges.shape[1]] = edges
    return X


def scale_by_max_abs(values: Floats) -> Floats:
    max_abs = np.abs(values).max()
    return values / max_abs if max_abs > 0 else values


def build_divergence_error(model_name: str, symptom: str) -> NeurositeError:
    return NeurositeError(
        f"{model_name} diverged: {symptom}. Lower its learning_rate, as in "
        "`settings={'learning_rate': 1e-5}`."
    )
