"""Select the covariates of a contrast, their complete cases and their terms."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import COVARIATES, MOTION
from neurosite.io.column_names import get_column_key
from neurosite.io.subjects.phenotypes import SEX_VALUES
from neurosite.stats.confounds import Confound, get_audited_confounds
from neurosite.stats.covariate_design import (
    CovariateDesign,
    build_covariate_design,
    select_covariates,
)
from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.support.errors import NeurositeError
from neurosite.support.text_formatting import join_words

DEFAULT_COVARIATE_COLUMNS = ("age", "sex", MOTION)
COVERAGE_COLUMNS = ("missing_edge_fraction", "coverage_pattern")
# An edge of these kinds depends on the whole matrix, so noise and missing regions bias it.
MULTIVARIATE_KINDS = ("partial", "log")
SAMPLED_EDGE_COUNT = 50


@dataclass(frozen=True, eq=False)
class ContrastCovariates:
    """The covariates of a contrast. Arrays have a row for each subject before any exclusion.

    Attributes
    ----------
    covariates : list of Confound
        Those in the model. A subject who lacks one is excluded.
    omitted : list of Confound
        Those recorded for too few subjects to be required.
    is_complete : array of bool
        Whether each subject has every one of `covariates`.
    design : CovariateDesign
        For the complete cases only.
    """

    covariates: list[Confound]
    omitted: list[Confound]
    is_complete: Mask
    design: CovariateDesign

    @property
    def names(self) -> list[str]:
        return [covariate.display_name for covariate in self.covariates]

    def list_exclusion_reasons(self) -> list[str]:
        """Return a reason for each subject, which is empty for a complete case."""
        reasons = [""] * len(self.is_complete)
        for row in np.flatnonzero(~self.is_complete):
            missing = [
                covariate.display_name
                for covariate in self.covariates
                if np.isnan(covariate.values[row])
            ]
            reasons[row] = f"missing covariate: {join_words(missing)}"
        return reasons


def build_contrast_covariates(
    cohort: Cohort, values: Floats, connectome: str
) -> ContrastCovariates:
    """Choose the covariates, their complete cases, and their splines and interactions.

    Parameters
    ----------
    cohort : Cohort
        Screened, with an outcome for every subject.
    values : array of shape (subjects, edges)
    connectome : str
        The kind of `values`.

    Returns
    -------
    ContrastCovariates
    """
    candidates, is_required = _list_covariates(cohort, connectome)
    matrix = np.array([covariate.values for covariate in candidates]).reshape(-1, len(cohort)).T
    is_categorical = np.array([bool(covariate.levels) for covariate in candidates], dtype=bool)
    site, outcome = np.unique(cohort.sites, return_inverse=True)[1], cohort.labels.astype(float)
    responses = _rank_sampled_edges(values, site)
    is_selected = select_covariates(matrix, is_categorical.tolist(), site, outcome, responses)
    is_selected |= is_required | np.isfinite(matrix).all(axis=0)
    covariates = [candidates[index] for index in np.flatnonzero(is_selected)]
    omitted = [candidates[index] for index in np.flatnonzero(~is_selected)]
    if not (rows := np.isfinite(matrix[:, is_selected]).all(axis=1)).any():
        names = join_words(
            [covariate.display_name for covariate in covariates if np.isnan(covariate.values).any()]
        )
        raise NeurositeError(
            f"No subject has a value for each of {names}. Complete the table, or remove one of "
            "those columns."
        )
    design = build_covariate_design(
        matrix[rows][:, is_selected], is_categorical[is_selected].tolist(),
        site[rows], outcome[rows], responses[rows],
    )  # fmt: skip
    return ContrastCovariates(covariates, omitted, rows, design)


def _list_covariates(cohort: Cohort, connectome: str) -> tuple[list[Confound], Mask]:
    """Return the candidates, and whether the user named each.

    IQ is a candidate only on request, as it is often part of the condition.
    """
    columns = {*DEFAULT_COVARIATE_COLUMNS, *cohort.confounds}
    if _is_outcome_sex(cohort):
        columns.remove("sex")
    candidates = []
    for covariate in get_audited_confounds(cohort):
        if not covariate.is_acquisition:
            candidates += [covariate] * (covariate.column in columns)
        elif connectome in MULTIVARIATE_KINDS and covariate.column in COVERAGE_COLUMNS:
            candidates.append(covariate)
        elif connectome in MULTIVARIATE_KINDS and covariate.column == "volumes":
            # The bias is approximately linear in the reciprocal of the scan length.
            candidates.append(replace(covariate, values=1 / covariate.values))
    is_named = [covariate.column in cohort.confounds for covariate in candidates]
    return candidates, np.array(is_named, dtype=bool)


def _is_outcome_sex(cohort: Cohort) -> bool:
    columns = set(map(get_column_key, cohort.manifest.get_columns("label")))
    names = {name.casefold() for name in cohort.classes}
    return bool(
        columns & set(COVARIATES["sex"].column_aliases) or (names and names <= set(SEX_VALUES))
    )


def _rank_sampled_edges(values: Floats, site: Indices) -> Floats:
    """Return the centred within-site ranks of evenly spaced edges, by which terms are selected.

    With raw values or principal components, outliers and unequal variances select hundreds of
    columns in real data. The ranks enter no test, so a missing edge takes the middle rank.
    """
    columns = np.unique(np.linspace(0, values.shape[1] - 1, SAMPLED_EDGE_COUNT, dtype=np.intp))
    by_site = pd.DataFrame(values[:, columns], dtype=float).groupby(site)
    return (by_site.rank() / (by_site.transform("count") + 1) - 0.5).fillna(0).to_numpy()
