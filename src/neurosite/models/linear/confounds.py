"""The baseline model, which uses no brain data."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import CONFOUNDS, COVARIATES, SITE
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import Classifier, EpochCallback, compute_linear_scores
from neurosite.models.calibration import calibrate_as_log_odds
from neurosite.models.description import ModelDescription
from neurosite.models.inputs import InputSpec
from neurosite.models.linear.penalized_regression import fit_linear_model_newton
from neurosite.models.protocols.cost import FitCost
from neurosite.models.settings import (
    POSITIVE_NUMBER,
    STRING_LIST,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats, Indices
from neurosite.support.text_formatting import join_words


@estimator_dataclass
class Confounds(Classifier):
    """Logistic regression on age, sex, IQ, motion, site and named confounds. It uses no scans.

    A missing value is replaced by the training mean, without an indicator, since missingness can
    reveal the diagnosis. A site or level absent from training is treated as the average one.
    """

    name: ClassVar[str] = "confounds"
    serialized_attributes: ClassVar = (
        "mean_",
        "scale_",
        "levels_",
        "shares_",
        "owners_",
        "coef_",
        "intercept_",
    )
    any_target: ClassVar[bool] = True
    is_thread_safe: ClassVar[bool] = True

    penalty: float = declare_setting(1.0, POSITIVE_NUMBER, "L2 penalty")
    numbers: Sequence[str] | None = declare_setting(
        None,
        STRING_LIST.allow_none(),
        "Numeric columns; none selects those that vary in the cohort",
    )
    categories: Sequence[str] = declare_setting((SITE,), STRING_LIST, "Categorical columns")

    @property
    def _numeric_columns(self) -> tuple[str, ...]:
        return CONFOUNDS if self.numbers is None else tuple(self.numbers)

    def get_inputs(self) -> InputSpec:
        return InputSpec((), (*self._numeric_columns, *self.categories), frozenset(self.categories))

    def for_cohort(self, cohort: Cohort) -> Self:
        if self.numbers is not None:
            return self
        table = cohort.people[list(dict.fromkeys([*CONFOUNDS, *cohort.confounds]))]
        varying = table.loc[:, table.replace("", np.nan).nunique() > 1]
        numeric_columns = varying.select_dtypes("number").columns.tolist()
        text_columns = [
            name for name in varying if name not in (*numeric_columns, *self.categories)
        ]
        return self.with_settings(
            numbers=numeric_columns, categories=[*self.categories, *text_columns]
        )

    def build_description(self, site_count: int) -> ModelDescription:
        names = [name for name in self.get_inputs().covariates if name != SITE or site_count > 1]
        display_names = [
            COVARIATES[name].display_name if name in COVARIATES else name for name in names
        ]
        qualifier = ", where known" if self.numbers is None else ""
        kind = f"a logistic regression on {join_words(display_names or ['no variable'])}{qualifier}"
        return ModelDescription(kind, importance=(), uses_brain=False)

    def _select_numeric_values(self, X: Floats) -> Floats:
        return X[:, : len(self._numeric_columns)].astype(np.float64)

    def _decode_levels(self, X: Floats) -> Floats:
        """Return level codes of shape (categories, subjects)."""
        return np.reshape(
            [self.layout_.decode_levels(X, name) for name in self.categories], (-1, len(X))
        )

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        values = np.ma.masked_invalid(self._select_numeric_values(X))
        self.mean_, std = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        self.scale_ = np.divide(1, std, out=np.zeros_like(std), where=std > 1e-9)
        levels = self._decode_levels(X)
        observed_levels = np.stack([np.nonzero(levels)[0], levels[levels != 0]])
        (category_indices, self.levels_), counts = np.unique(
            observed_levels, axis=1, return_counts=True
        )
        self.owners_ = category_indices.astype(np.int64)  # the category of each level
        self.shares_ = counts / np.count_nonzero(levels, axis=1)[self.owners_]
        design = self._build_design_matrix(X)

        def fit_weights(rows: Indices) -> tuple[Floats, Floats]:
            return fit_linear_model_newton(
                design[rows], sample.y[rows], sample.target, self.penalty
            )

        self.coef_, self.intercept_ = fit_weights(np.arange(len(X)))
        calibrate_as_log_odds(
            self,
            sample,
            lambda train, test: compute_linear_scores(design[test], *fit_weights(train)),
        )

    def _build_design_matrix(self, X: Floats) -> Floats:
        standardised = np.nan_to_num(self._select_numeric_values(X) - self.mean_) * self.scale_
        indicators = self.levels_ == self._decode_levels(X)[self.owners_].T
        is_seen = indicators @ (self.owners_[:, None] == self.owners_)
        return np.hstack([standardised, np.where(is_seen, indicators, self.shares_)])

    def _compute_scores(self, X: Floats) -> Floats:
        return compute_linear_scores(self._build_design_matrix(X), self.coef_, self.intercept_)

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        return FitCost(seconds=0.01, memory_bytes=2000 * subject_count)
