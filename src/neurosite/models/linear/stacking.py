"""Tables as additional views: a ridge regression for each, and weights from held-out scores.

Each function takes a matrix of targets, and treats its columns independently.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosite.cohort.covariates import COVARIATES
from neurosite.cohort.measures import MeasureColumns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.imputation import impute_means
from neurosite.models.description import ModelDescription
from neurosite.models.linear.deconfounding import center_within_sites
from neurosite.models.linear.solvers import DualSolver, PrimalSolver, RidgeFit, RidgeSolver
from neurosite.support.arrays import Floats, make_slices
from neurosite.support.imports import IMPORT_LOCK
from neurosite.support.text_formatting import join_words

TABLE_PENALTIES = (0.6, 2.5, 10, 40, 160)  # for a kernel with a mean diagonal of 1
MAX_ABS_Z_SCORE = 4  # a failed segmentation can have a z-score of 20
CHANCE_Z_THRESHOLD = 2  # standard errors, within which a view or the phenotypes get no weight
SCAN_VIEW_NAME = "scans"


def _standardize_and_clip(values: Floats, mean: Floats, scale: Floats) -> Floats:
    return np.asarray(np.clip((values - mean) * scale, -MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE))


def standardize_table(values: Floats, scaling: Floats) -> Floats:
    """Standardise new rows with the training `scaling`. Missing values become 0."""
    mean, scale, centre = scaling
    return np.nan_to_num(_standardize_and_clip(values, mean, scale) - centre)


def describe_tables(
    description: ModelDescription, tables: Sequence[MeasureColumns], scans: bool
) -> ModelDescription:
    brain_tables = [f"the {len(t.columns):,} measures of {t.name}" for t in tables if t.is_brain]
    names = dict.fromkeys(name for t in tables if not t.is_brain for name in t.columns)
    display_names = tuple(
        COVARIATES[name].display_name if name in COVARIATES else name for name in names
    )
    steps: dict[str, object] = {
        "a separate ridge regression for each table (standardised, imputed and tuned in the "
        "training fold)": brain_tables,
        "weights for the views from their leave-one-out scores": len(brain_tables) + scans > 1,
        f"a shrunk regression on phenotypes ({', '.join(display_names)})": display_names,
    }
    edges = join_words([description.edges] * scans + brain_tables)
    return replace(description, edges=edges, phenotypes=display_names).add_steps(steps)


@dataclass(frozen=True)
class StackedFit:
    """The raw score is `scan_weights` times the scans' score, plus `coef` times the measures."""

    scan_weights: Floats  # (targets,)
    coef: Floats  # (measures, targets)
    held_out_scores: Floats  # (subjects, targets)
    scan_scores: Floats | None  # the scans' term of `held_out_scores`
    views_at_chance: set[str]  # the brain views that do not exceed chance on their own

    def __mul__(self, factors: Floats) -> "StackedFit":
        scan_scores = None if self.scan_scores is None else self.scan_scores * factors
        scan_weights, coef, held_out = (
            part * factors for part in (self.scan_weights, self.coef, self.held_out_scores)
        )
        return StackedFit(scan_weights, coef, held_out, scan_scores, self.views_at_chance)


@dataclass(frozen=True)
class StackExplanation:
    """The contributions of views and measures. A view at chance has a pattern of 0."""

    view_fractions: dict[str, float]  # each view's fraction of the summed standard deviations
    patterns: Floats  # (measures, targets)
    are_scans_at_chance: bool


class TableViews:
    """The standardised and imputed tables of a training set, with their solvers.

    Attributes
    ----------
    scaling : array of shape (3, measures)
        Each measure's mean, its inverse standard deviation, and its mean after clipping.
    """

    def __init__(
        self, tables: Sequence[MeasureColumns], values: Floats, sample: SubjectMetadata
    ) -> None:
        observed = np.ma.masked_invalid(values.astype(np.float64))
        mean, std = observed.mean(axis=0).filled(0), observed.std(axis=0).filled(0)
        is_varying = std > 1e-7 * np.abs(mean)
        scale = np.divide(1, std, out=np.zeros_like(std), where=is_varying)
        self._site_indicators = sample.site_indicators
        rows = impute_means(
            _standardize_and_clip(values, mean, scale), self._site_indicators
        ).to_array()
        self.scaling = np.array([mean, scale, rows.mean(axis=0)])
        self._rows = rows - rows.mean(axis=0)
        self._column_slices = dict(
            zip(tables, make_slices([len(t.columns) for t in tables]), strict=True)
        )
        self._solvers = {
            table: _build_solvers(self._rows[:, columns], sample.groups)
            for table, columns in self._column_slices.items()
            if table.is_brain
        }

    def fit_stack(
        self, targets: Floats, scan_scores: Floats | None, fit: Callable[[RidgeSolver], RidgeFit]
    ) -> StackedFit:
        """Fit each table, and weight the views by their held-out scores.

        Parameters
        ----------
        targets : array of shape (subjects, targets)
        scan_scores : array of that shape, or None
            The held-out scores of the scans.
        fit : callable
            Fits the targets with a solver, as the scans were fitted.
        """
        centered_targets = center_within_sites(targets, self._site_indicators)
        if np.abs(centered_targets).max() < 1e-9:  # each site has one class
            centered_targets = targets - targets.mean(axis=0)
        coef = np.zeros((self._rows.shape[1], targets.shape[1]))
        views = [] if scan_scores is None else [scan_scores]
        for table in self._solvers:
            coef[self._column_slices[table]], held_out = self._fit_table_ridge(
                table, centered_targets, fit
            )
            views.append(held_out)
        scores = np.stack(views)
        centred = np.stack([center_within_sites(view, self._site_indicators) for view in views])
        problems = zip(centred.T, centered_targets.T, strict=True)
        weights = np.column_stack([fit_view_weights(values, y) for values, y in problems])
        brain_scores = np.einsum("vpt,vt->pt", scores, weights)
        for table, weight in zip(self._solvers, weights[scan_scores is not None :], strict=True):
            coef[self._column_slices[table]] *= weight

        slope: Floats = np.ones(targets.shape[1])
        held_out = brain_scores
        for table, columns in self._column_slices.items():
            if not table.is_brain:
                values = center_within_sites(self._rows[:, columns], self._site_indicators)
                slope, phenotype_coef = fit_shrunk_columns(
                    values,
                    center_within_sites(brain_scores, self._site_indicators),
                    centered_targets,
                )
                coef *= slope
                coef[columns] = phenotype_coef
                held_out = slope * brain_scores + self._rows[:, columns] @ phenotype_coef
        # Weights differ between folds, so the scores are rescaled to a common standard deviation.
        std = np.maximum(center_within_sites(held_out, self._site_indicators).std(axis=0), 1e-30)
        scale = (centered_targets if scan_scores is None else centred[0]).std(axis=0) / std
        scan_weights = weights[0] * slope * scale
        weighted_scan_scores = None if scan_scores is None else scan_weights * scan_scores
        names = [SCAN_VIEW_NAME] * (scan_scores is not None) + [
            table.name for table in self._solvers
        ]
        views_at_chance = {
            n
            for n, values in zip(names, centred, strict=True)
            if not _is_above_chance(values, centered_targets)
        }
        return StackedFit(
            scan_weights, coef * scale, held_out * scale, weighted_scan_scores, views_at_chance
        )

    def _fit_table_ridge(
        self,
        table: MeasureColumns,
        centered_targets: Floats,
        fit: Callable[[RidgeSolver], RidgeFit],
    ) -> tuple[Floats, Floats]:
        """Return coefficients and held-out scores at the best penalty for each target."""
        fits = [(fit(solver), solver.penalty) for solver in self._solvers[table]]
        held_out = np.stack([result.held_out_scores for result, _ in fits])
        duals = np.stack([result.residuals / penalty for result, penalty in fits])
        centred = np.stack(
            [center_within_sites(result, self._site_indicators) for result in held_out]
        )
        covariances = (centred * centered_targets).sum(axis=1) / np.maximum(
            centred.std(axis=1), 1e-30
        )
        best, columns = covariances.argmax(axis=0), np.arange(centered_targets.shape[1])
        rows = self._rows[:, self._column_slices[table]]
        coef = rows.T @ duals[best, :, columns].T / _compute_total_variance(rows)
        return coef, held_out[best, :, columns].T

    def explain_stack(self, stack: StackedFit) -> StackExplanation:
        parts = {} if stack.scan_scores is None else {SCAN_VIEW_NAME: stack.scan_scores}
        parts |= {
            t.name: self._rows[:, columns] @ stack.coef[columns]
            for t, columns in self._column_slices.items()
        }
        parts = {
            name: center_within_sites(part, self._site_indicators) for name, part in parts.items()
        }
        summed_std = sum(part.std() for part in parts.values()) or 1
        total_std = np.maximum(
            center_within_sites(stack.held_out_scores, self._site_indicators).std(axis=0), 1e-30
        )
        patterns = [
            self._rows[:, columns].T
            @ parts[table.name]
            / total_std
            * (table.name not in stack.views_at_chance)
            for table, columns in self._column_slices.items()
        ]
        fractions = {name: float(part.std() / summed_std) for name, part in parts.items()}
        return StackExplanation(
            fractions,
            np.vstack(patterns) / len(self._rows),
            SCAN_VIEW_NAME in stack.views_at_chance,
        )


def _is_above_chance(held_out: Floats, targets: Floats) -> bool:
    """Return whether any column of `held_out` covaries significantly with its target."""
    # Held-out scores share their training rows, which doubles the variance of the covariance.
    error = np.sqrt(2 * len(targets)) * held_out.std(axis=0) * targets.std(axis=0)
    return bool(((held_out * targets).sum(axis=0) > CHANCE_Z_THRESHOLD * error).any())


def _compute_total_variance(rows: Floats) -> float:
    return float(np.square(rows).sum() / len(rows)) or 1.0


def _build_solvers(rows: Floats, groups: np.ndarray) -> list[RidgeSolver]:
    rows = rows / _compute_total_variance(rows) ** 0.5
    if rows.shape[1] < len(rows):
        return [PrimalSolver(rows, penalty, groups) for penalty in TABLE_PENALTIES]
    kernel = rows @ rows.T
    return [DualSolver(kernel.copy(), penalty, groups) for penalty in TABLE_PENALTIES]


def fit_view_weights(scores: Floats, target: Floats) -> Floats:
    """Fit non-negative least squares on centred held-out `scores`, a column for each view.

    Each weight but the first is shrunk, to 0 if it is not significant. If all weights are 0,
    the first is set to 1.
    """
    with IMPORT_LOCK:
        from scipy.optimize import nnls

    weights = nnls(scores, target)[0]
    noise_variance = np.var(target - scores @ weights) * CHANCE_Z_THRESHOLD**2
    if (active := np.flatnonzero(weights)).size:
        variances = noise_variance * np.diag(
            np.linalg.pinv(scores[:, active].T @ scores[:, active])
        )
        weights[active] = np.maximum(
            weights[active] - (active > 0) * variances / weights[active], 0
        )
    if not weights.any():
        weights[0] = 1
    return np.asarray(weights)


def fit_shrunk_columns(
    columns: Floats,
    brain_scores: Floats,
    targets: Floats,
    *,
    nuisance_rank: int = 1,
    z_threshold: float = CHANCE_Z_THRESHOLD,
    min_fraction: float = 0,
) -> tuple[Floats, Floats]:
    """Return the slope of the brain's score and the coefficients of further `columns`.

    They are fitted together, so a column can also cancel its effect on the brain's score.
    All three arrays are residuals of one design, of rank `nuisance_rank`. The coefficients are
    shrunk by a James-Stein factor. They are 0 unless their gain in the sum of squares exceeds
    chance by `z_threshold` standard deviations, and is `min_fraction` of all that is explained.
    """
    basis, singular_values, right_vectors = np.linalg.svd(columns, full_matrices=False)
    is_retained = singular_values > 1e-6 * len(columns) ** 0.5
    basis, to_coef = (
        basis[:, is_retained],
        right_vectors[is_retained].T / singular_values[is_retained],
    )
    projected_scores, projected_targets = basis.T @ brain_scores, basis.T @ targets

    def compute_slopes(x: Floats, y: Floats) -> Floats:
        return np.asarray(np.maximum((x * y).sum(0), 0) / np.maximum((x * x).sum(0), 1e-30))

    marginal_slope, joint_slope = (
        compute_slopes(brain_scores, targets),
        compute_slopes(brain_scores - basis @ projected_scores, targets),
    )
    coef = projected_targets - joint_slope * projected_scores
    residual_squares = np.square(targets - joint_slope * brain_scores - basis @ coef).sum(axis=0)
    gain = np.square(targets - marginal_slope * brain_scores).sum(axis=0) - residual_squares
    rank = is_retained.sum()
    degrees_of_freedom = max(len(targets) - rank - nuisance_rank - 1, 1)
    chance_gain = (rank + z_threshold * np.sqrt(2 * rank)) * residual_squares / degrees_of_freedom
    min_gain = np.maximum(
        chance_gain, min_fraction * (np.square(targets).sum(axis=0) - residual_squares)
    )
    shrinkage = np.maximum(1 - min_gain / np.maximum(gain, 1e-30), 0)
    return np.maximum(
        marginal_slope + shrinkage * (joint_slope - marginal_slope), 1e-3
    ), to_coef @ (shrinkage * coef)
