"""Confounds, and the adjustment of a score's association with the outcome for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.special import chdtrc

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import CONFOUNDS, COVARIATES
from neurosite.results.metrics import MIN_CLASS_COUNT
from neurosite.stats.covariate_design import (
    CovariateDesign,
    build_covariate_design,
    select_covariates,
)
from neurosite.support.arrays import Floats, Indices
from neurosite.support.influence import Statistic
from neurosite.targets import ScoredSubjects, Target
from neurosite.targets.regression_metrics import compute_residuals

# By the column that screening adds to `Cohort.people`: the key in `metrics.json`, and the name.
ACQUISITION_VARIABLES = {
    "missing_edge_fraction": ("coverage", "coverage"),
    "coverage_pattern": ("coverage_pattern", "coverage pattern"),
    "volumes": ("scan_length", "scan length"),
    "censored_fraction": ("censoring", "censoring"),
}


@dataclass(frozen=True)
class Confound:
    """A covariate that is recorded for some subjects, and is not constant.

    Attributes
    ----------
    key, display_name : str
        Its name in `metrics.json`, and in reports.
    values : array
        For the whole cohort, with NaN where unknown. For categories, their codes.
    levels : tuple of str
        The names of the categories; empty if it is continuous.
    is_acquisition : bool
        Whether it was computed from the scans, and is therefore exact.
    column : str
        Its column in `Cohort.people`.
    """

    key: str
    display_name: str
    values: Floats
    levels: tuple[str, ...] = ()
    is_acquisition: bool = False
    column: str = ""


@dataclass(frozen=True)
class ConfoundAdjustment:
    """The complete cases at sites where the outcome varies, and their design matrix."""

    target: Target
    scored: ScoredSubjects
    design: CovariateDesign

    @property
    def has_overlap(self) -> bool:
        """Whether every class has enough members whose class the design does not determine.

        An indicator's residual sum of squares is half the class size when two classes are equal
        in size and in covariates, and falls to 0 as the covariates separate them.
        """
        if not self.target.is_categorical:
            return len(self.scored) >= MIN_CLASS_COUNT
        indicators = (self.scored.y[:, None] == np.unique(self.scored.y)).astype(float)
        residuals = compute_residuals(indicators, self.scored.site, self.design.columns)
        return bool(np.square(residuals).sum(axis=0).min() >= MIN_CLASS_COUNT / 2)

    def compute_statistic(self) -> Statistic:
        """Return the primary metric, adjusted for site and the design's columns."""
        return self.target.scorer.compute_adjusted_metric(self.scored, self.design.columns)


def list_confounds(cohort: Cohort) -> list[Confound]:
    """Return the default and user-specified confounds that vary in `cohort`."""
    confounds: list[Confound] = []
    for name in dict.fromkeys((*CONFOUNDS, *cohort.confounds)):
        column, covariate = cohort.people[name], COVARIATES.get(name)
        if column.dtype.kind in "biuf":
            values, levels = column.to_numpy(dtype=float), covariate.levels if covariate else ()
        else:
            codes, names = column.where(column != "").factorize(sort=True)
            values, levels = np.where(codes < 0, np.nan, codes), tuple(map(str, names))
        if len(np.unique(values[np.isfinite(values)])) > 1:
            display_name = covariate.display_name if covariate else name
            key = display_name.lower() if name in CONFOUNDS else name
            key += " (table)" * any(key == confound.key for confound in confounds)
            confounds.append(Confound(key, display_name, values, levels, column=name))
    return confounds


def get_audited_confounds(cohort: Cohort) -> list[Confound]:
    """Return `list_confounds(cohort)`, then the acquisition variables that vary."""
    confounds = list_confounds(cohort)
    for column, (key, display_name) in ACQUISITION_VARIABLES.items():
        if column in cohort.people and column not in cohort.confounds:
            values = cohort.people[column].to_numpy(dtype=float)
            if len(np.unique(values[np.isfinite(values)])) > 1:
                suffix = " (scans)" * any(key == confound.key for confound in confounds)
                confounds.append(
                    Confound(
                        key + suffix,
                        display_name + suffix,
                        values,
                        is_acquisition=True,
                        column=column,
                    )
                )
    return confounds


def compute_association_p_value(values: Floats, columns: Floats, groups: Indices) -> float:
    """Return the cluster-robust score test's p-value for centred `columns` and `values`."""
    products = np.zeros((groups.max() + 1, values.shape[1], columns.shape[1]))
    np.add.at(products, groups, values[:, :, None] * columns[:, None, :])
    products = products.reshape(len(products), -1)
    if np.abs(products).max(initial=0) < 1e-9:
        return 1.0
    weights, _, rank, _ = np.linalg.lstsq(products, np.ones(len(products)), rcond=1e-8)
    return float(chdtrc(rank, np.square(products @ weights).sum()))


def select_confounds(
    target: Target, scored: ScoredSubjects, confounds: Sequence[Confound]
) -> list[Confound]:
    """Return those that the joint test adjusts for, as `select_covariates` decides."""
    is_selected = select_covariates(*_get_design_arguments(target, scored, confounds))
    return list(compress(confounds, is_selected))


def build_adjustment(
    target: Target, scored: ScoredSubjects, confounds: Sequence[Confound], use_scores: bool = True
) -> ConfoundAdjustment | None:
    """Build the adjustment for `confounds`. Return None if no complete case is comparable.

    Without `use_scores`, splines and interactions are selected by the outcome alone.
    """
    for confound in confounds:
        scored = scored.select_rows(np.isfinite(confound.values[scored.rows]))
    if not (scored := scored.select_rows(scored.is_comparable)):
        return None
    covariates, is_categorical, site, outcome, scores = _get_design_arguments(
        target, scored, confounds
    )
    responses = scores if use_scores else None
    design = build_covariate_design(covariates, is_categorical, site, outcome, responses)
    return ConfoundAdjustment(target, scored, design)


def _get_design_arguments(
    target: Target, scored: ScoredSubjects, confounds: Sequence[Confound]
) -> tuple[Floats, list[bool], Indices, Floats, Floats]:
    columns = [np.empty((len(scored), 0)), *(c.values[scored.rows] for c in confounds)]
    is_categorical = [bool(confound.levels) for confound in confounds]
    outcome = target.encode_linear(scored.y)
    return np.column_stack(columns), is_categorical, scored.site, outcome, scored.scores
