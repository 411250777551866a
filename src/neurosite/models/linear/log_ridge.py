"""The default model: ridge regression on matrix logarithms, with site projected out."""

from collections.abc import Sequence
from itertools import repeat
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.measures import MeasureColumns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import count_edges
from neurosite.features.imputation import ImputedGram, ImputedMatrix, impute_means
from neurosite.features.scan_features import Feature
from neurosite.models.base import (
    EdgeClassifier,
    EpochCallback,
    build_site_indicators,
    compute_linear_scores,
    compute_pattern_weights,
    reset_fitted_state,
)
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.description import SITE_CORRECTION_STEP, ModelDescription
from neurosite.models.inputs import FeatureLayout, InputSpec
from neurosite.models.linear.corrections import (
    AUTO_MOTION_STEP,
    FIXED_MOTION_STEP,
    SITE_PROJECTION_STEP,
    CorrectionOptions,
)
from neurosite.models.linear.edge_ridge import EdgeRidge, FoldView
from neurosite.models.linear.kernels import ROWS_PER_BLOCK
from neurosite.models.linear.pipeline_directions import PIPELINE_STEP
from neurosite.models.linear.ridge_problem import RidgeProblem
from neurosite.models.linear.stacking import (
    TABLE_PENALTIES,
    TableViews,
    describe_tables,
    standardize_table,
)
from neurosite.models.protocols.cost import FLOPS_PER_CORE, FitCost
from neurosite.models.protocols.description import build_default_description
from neurosite.models.settings import (
    AUTO,
    BOOLEAN,
    CLOSED_UNIT_INTERVAL,
    POSITIVE_NUMBER,
    build_choice_constraint,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats, Indices
from neurosite.targets import Target

# Fitted to ABIDE, where tuning gains little over it: the default penalty of a classifier is
# PENALTY_SCALE divided by the region count, which is clipped to PENALTY_REGION_RANGE.
PENALTY_SCALE, PENALTY_REGION_RANGE = 354, (100, 200)


def compute_default_penalty(target: Target, region_count: int) -> float:
    """Return the value of `penalty="auto"`, which is larger for a coarser atlas."""
    return (
        PENALTY_SCALE / int(np.clip(region_count, *PENALTY_REGION_RANGE))
        if target.is_categorical
        else 1.0
    )


def should_solve_dual(subject_count: int, edge_count: int) -> bool:
    return subject_count <= edge_count


@estimator_dataclass
class LogRidge(EdgeClassifier):
    """Ridge classifier on the matrix logarithm of each scan, site-corrected and calibrated.

    With each view centred and scaled, it minimises `|y - Xw - b|^2 + penalty |w|^2`. The weights
    are orthogonal to the directions in which preprocessing moves connectomes, and give sites the
    same mean score, given the label. Motion is removed as far as it is associated with the label.
    The coordinates on those directions are a further view, whose weight is usually 0.
    A logistic curve on leave-one-group-out scores gives the probability. Prediction needs neither
    site nor motion. A multiclass outcome has one regression for each class, and a continuous
    outcome is calibrated by a line.

    Parameters
    ----------
    harmonized : bool
        Whether the edges have been centred at each site, as `Harmonized` does. Their site means
        then carry no information on a site's prevalence, so it is not fitted.
    tables : tuple of MeasureColumns
        Further views. Each table has its own ridge regression, and held-out scores weigh the
        views. `for_cohort` sets this and the next two.
    scans, incomplete : bool
        Whether `X` has edges, and whether they are NaN for participants who lack a view.

    Attributes
    ----------
    coef_ : array of shape (edges,), or (classes, edges) for a multiclass outcome
    intercept_ : float or array

    Examples
    --------
    >>> import neurosite as ns
    >>> cohort, model = ns.simulate(), ns.LogRidge(penalty=1.0)
    >>> X = ns.feature_matrix(cohort, model)
    >>> model.fit(X, cohort.labels, site=cohort.sites).coef_.shape
    (435,)
    """

    name: ClassVar[str] = "log-ridge"
    description: ClassVar[str] = "a calibrated ridge classifier"
    any_target: ClassVar[bool] = True
    supports_stacking: ClassVar[bool] = True
    imputes_in_fit: ClassVar[bool] = True  # in `FoldView`
    is_thread_safe: ClassVar[bool] = True
    is_fast: ClassVar[bool] = True
    batches_permutations: ClassVar[bool] = True

    connectome: str = "log"
    penalty: float | str = declare_setting(
        "auto",
        POSITIVE_NUMBER | AUTO,
        "L2 penalty, for a kernel with a mean diagonal of 1; auto is 1.8 to 3.5, or 1 for a number",
    )
    remove_site: bool = declare_setting(
        True, BOOLEAN, "Remove differences between sites, given the label"
    )
    remove_motion: float | str = declare_setting(
        "auto",
        CLOSED_UNIT_INTERVAL | AUTO,
        "Fraction of the motion effect to remove; auto depends on its association with the label",
    )
    remove_pipeline: bool = declare_setting(
        True, BOOLEAN, "Project out the directions of global signal, filtering and scan length"
    )
    view_weights: str = declare_setting(
        "regions",
        build_choice_constraint("regions", "equal"),
        "Weight views by their number of regions, or equally",
    )
    harmonized: bool = False
    tables: tuple[MeasureColumns, ...] = ()
    scans: bool = True
    incomplete: bool = False

    @property
    def serialized_attributes(self) -> tuple[str, ...]:  # type: ignore[override]
        table_names = ("scaling_", "measure_coef_", "measure_patterns_", "scans_at_chance_")
        return ("coef_", "intercept_", *table_names * bool(self.tables))

    def get_inputs(self) -> InputSpec:
        return InputSpec(super().get_inputs().features * self.scans, tables=self.tables)

    def for_cohort(self, cohort: Cohort) -> Self:
        scans, incomplete = bool(cohort.views), cohort.lacks_scans
        return self.with_settings(tables=cohort.measures, scans=scans, incomplete=incomplete)

    def adapt_to_harmonized_edges(self) -> Self:
        return self.with_settings(harmonized=True)

    def build_description(self, site_count: int) -> ModelDescription:
        removes_site = self.remove_site and site_count > 1
        steps: dict[str, object] = {
            SITE_PROJECTION_STEP: removes_site,
            SITE_CORRECTION_STEP: removes_site,
            FIXED_MOTION_STEP: self.remove_motion not in (0, "auto"),
            AUTO_MOTION_STEP: self.remove_motion == "auto",
            PIPELINE_STEP: self.remove_pipeline and self.scans,
            "any missing scan replaced by a training mean": self.incomplete,
        }
        return describe_tables(
            build_default_description(self).add_steps(steps), self.tables, self.scans
        )

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        edges = [X[:, columns] for columns in self.layout_.view_slices]
        is_dual = should_solve_dual(len(X), sum(view.shape[1] for view in edges))
        grams = None
        if is_dual:
            sites = sample.site_indicators
            grams = [ImputedGram.from_source(view, view @ view.T, sites) for view in edges]
        tables = [X[:, self.layout_.get_column_slice(table)] for table in self.tables]
        self._fit_problem(_build_problem(self, edges, grams, tables, np.arange(len(X)), sample))

    def _fit_problem(self, problem: RidgeProblem) -> None:
        """Solve `problem` for its training labels, and set the fitted attributes."""
        solution = problem.solve(problem.sample.y)
        if problem.tables and solution.stack:
            shape = (*self.target_.score_shape, -1)
            explanation = problem.tables.explain_stack(solution.stack)
            self.scaling_ = problem.tables.scaling
            self.measure_coef_ = solution.stack.coef.T.reshape(shape)
            self.measure_patterns_ = explanation.patterns.T.reshape(shape)
            self.scans_at_chance_ = explanation.are_scans_at_chance
            self.details_["view_weights"] = explanation.view_fractions
        view_means = (view.edges.mean for view in problem.ridge.views)
        self.edge_means_ = np.hstack([self.edge_means_, *view_means])
        self.coef_ = problem.ridge.compute_edge_weights(solution.parameters)
        self.intercept_ = -self.coef_ @ self.edge_means_ - solution.calibration.boundary
        self.calibration_ = solution.calibration.curve
        self.uses_pipeline_directions_ = bool(solution.parameters[len(problem.sample) :].any())
        self.skipped_steps_, self.notes_ = solution.skipped_steps, solution.notes

    def _compute_scores(self, X: Floats) -> Floats:
        scores = compute_linear_scores(X[:, : len(self.edge_means_)], self.coef_, self.intercept_)
        if self.tables:
            measures = standardize_table(self.layout_.select_measures(X), self.scaling_)
            scores += compute_linear_scores(measures, self.measure_coef_, 0)
        return scores

    def edge_importance(self, X: Floats, site: ArrayLike | None = None) -> Floats | None:
        site_indicators = build_site_indicators(site, len(X))
        views = [impute_means(X[:, view], site_indicators) for view in self.layout_.view_slices]
        return _compute_scan_pattern(self, views, np.arange(len(X)), site_indicators)

    def measure_importance(self) -> Floats | None:
        return self.measure_patterns_ if self.tables and self.measure_patterns_.size else None

    def get_gram_features(
        self, subject_count: int, region_counts: tuple[int, ...]
    ) -> tuple[Feature, ...]:
        is_dual = should_solve_dual(subject_count, sum(map(count_edges, region_counts)))
        return self.get_inputs().features if is_dual else ()

    def fit_subset(
        self, features: CohortFeatures, row_indices: Indices, *, store_pattern: bool = False
    ) -> Self:
        problem = _build_fold_problem(self, features, row_indices)
        self._fit_problem(problem)
        if store_pattern:
            views = [view.edges for view in problem.ridge.views]
            self.pattern_ = _compute_scan_pattern(
                self, views, row_indices, problem.sample.site_indicators
            )
        return self

    def compute_permuted_scores(
        self,
        features: CohortFeatures,
        train_indices: Indices,
        test_indices: Indices,
        permuted_y: np.ndarray,
    ) -> Floats:
        test_tables = [features.blocks[table][0][test_indices] for table in self.tables]
        problem = _build_fold_problem(self, features, train_indices)
        return problem.score_permutations(permuted_y, test_indices, test_tables)

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        edge_count = sum(map(count_edges, region_counts))
        rank = min(subject_count, edge_count)
        memory = 8 * rank**2 + 12 * ROWS_PER_BLOCK * max(subject_count, min(edge_count, 2**16))
        if not should_solve_dual(subject_count, edge_count):
            memory += 32 * subject_count * edge_count
        if self.incomplete:
            memory += 12 * subject_count * edge_count
        for width in (len(table.columns) for table in self.tables):
            factor_width = len(TABLE_PENALTIES) * min(subject_count, width)
            memory += 8 * subject_count * (4 * width + factor_width)
        flops = 2 * subject_count * rank**2 + 100 * subject_count * edge_count
        return FitCost(0.01 * len(self.tables) + flops / FLOPS_PER_CORE, memory)


def _build_problem(
    model: LogRidge,
    edges: Sequence[Floats],
    grams: Sequence[ImputedGram] | None,
    tables: Sequence[Floats],
    row_indices: Indices,
    sample: SubjectMetadata,
) -> RidgeProblem:
    """Factorise the rows `row_indices` of each view. `tables` and `sample` hold only those rows."""
    region_counts = model.layout_.region_counts or (1,)
    views = [
        FoldView.fit(
            values, gram, row_indices, sample.site_indicators, count * model.remove_pipeline
        )
        for values, gram, count in zip(edges, grams or repeat(None), region_counts, strict=False)
    ]
    weights = region_counts if model.view_weights == "regions" else [1] * len(region_counts)
    penalty = model.penalty
    if isinstance(penalty, str):
        penalty = compute_default_penalty(sample.target, sum(region_counts))
    options = CorrectionOptions(
        remove_site=model.remove_site,
        remove_motion=model.remove_motion,
        # With missing scans, a site's mean score would reveal which subjects have a scan.
        restore_site_means=not (model.harmonized or model.incomplete),
        max_site_contrasts=sum(view.shape[1] for view in edges) / 2 if edges else np.inf,
    )
    return RidgeProblem(
        EdgeRidge(views, row_indices, sample.groups, np.array(weights), penalty),
        TableViews(model.tables, np.hstack(tables), sample) if tables else None,
        sample,
        options,
    )


def _build_fold_problem(
    model: LogRidge, features: CohortFeatures, row_indices: Indices
) -> RidgeProblem:
    """Reset `model`, and build its problem from the shared arrays of a cohort."""
    inputs, sample = model.get_inputs(), features.sample.select_rows(row_indices)
    reset_fitted_state(model, FeatureLayout(inputs, features.region_counts), sample.target)
    edges, grams = list[Floats](), None
    for feature in inputs.features:
        edges, grams = features.blocks[feature], features.gram_matrices.get(feature)
    tables = [features.blocks[table][0][row_indices] for table in model.tables]
    return _build_problem(model, edges, grams, tables, row_indices, sample)


def _compute_scan_pattern(
    model: LogRidge, views: Sequence[ImputedMatrix], row_indices: Indices, site_indicators: Floats
) -> Floats | None:
    """Return the activation pattern of the scans' term of the score."""
    if not views or (model.tables and model.scans_at_chance_):
        return None
    pairs = zip(views, model.layout_.view_slices, strict=True)
    scores = np.sum([view.multiply(model.coef_.T[columns]) for view, columns in pairs], axis=0)
    weights = compute_pattern_weights(scores[row_indices], site_indicators)
    return np.hstack([view.combine_rows(weights, row_indices) for view in views])
