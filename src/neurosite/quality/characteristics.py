"""Descriptive statistics of a cohort's variables, by site and class."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import COVARIATES, PHENOTYPES
from neurosite.support.arrays import Floats
from neurosite.support.records import Real, Record

OUTCOME_VARIABLE = "label"


class VariableSummary(Record):
    """One variable. Each list has an item for each stratum of `Characteristics`.

    A numeric variable has `mean`, `sd`, `min` and `max`, and a categorical one `level_counts`.
    `n` counts the subjects who have a value.
    """

    n: list[int] | None = None
    mean: list[Real] | None = None
    sd: list[Real] | None = None
    min: list[Real] | None = None
    max: list[Real] | None = None
    level_counts: dict[str, list[int]] | None = None


class Characteristics(Record):
    """The data of a paper's table 1. In `sites` and `classes`, None stands for all of them."""

    sites: list[str | None]
    classes: list[str | None]
    subject_counts: list[int]
    variables: dict[str, VariableSummary]  # by their names in `Cohort.people`


def compute_characteristics(cohort: Cohort) -> Characteristics:
    """Summarize the covariates and named columns in each combination of site and class."""
    subjects, labels = cohort.people, cohort.labels
    all_rows = np.arange(len(cohort))
    rows_by_site = {None: all_rows, **subjects.groupby("site").indices}
    strata = [
        (None if site is None else str(site), name, class_rows)
        for site, rows in rows_by_site.items()
        for name, class_rows in [
            (None, np.asarray(rows)),
            *((name, rows[labels[rows] == code]) for code, name in enumerate(cohort.classes)),
        ]
    ]
    sites, classes, stratum_rows = map(list, zip(*strata, strict=True))
    outcome = () if cohort.target.is_categorical else (OUTCOME_VARIABLE,)
    named = (*cohort.confounds, *cohort.predictors, *cohort.described_columns)
    variables = {}
    for name in dict.fromkeys((*outcome, *PHENOTYPES, "volumes", *named)):
        if name not in subjects or (subjects[name].isna().all() and name not in named):
            continue
        column = subjects[name]
        if name in COVARIATES and (levels := COVARIATES[name].levels):
            codes = column.map({0: 0, 1: 1}).fillna(-1).to_numpy(int)
            variables[name] = _count_levels(codes, list(levels), stratum_rows)
        elif column.dtype.kind in "biuf":
            variables[name] = _summarize_numbers(column.to_numpy(float), stratum_rows)
        else:
            codes, categories = pd.factorize(column.mask(column == ""), sort=True)
            variables[name] = _count_levels(codes, list(map(str, categories)), stratum_rows)
    return Characteristics(sites, classes, list(map(len, stratum_rows)), variables)


def _count_levels(
    codes: NDArray[np.intp], levels: list[str], stratum_rows: list[NDArray[np.intp]]
) -> VariableSummary:
    """Count each of `levels` in each stratum. A code of -1 is a missing value."""
    counts = np.array(
        [np.bincount(codes[rows] + 1, minlength=len(levels) + 1)[1:] for rows in stratum_rows]
    )
    return VariableSummary(
        n=counts.sum(axis=1).tolist(),
        level_counts=dict(zip(levels, counts.T.tolist(), strict=True)),
    )


def _summarize_numbers(values: Floats, stratum_rows: list[NDArray[np.intp]]) -> VariableSummary:
    stratum_count = len(stratum_rows)
    strata = np.repeat(np.arange(stratum_count), list(map(len, stratum_rows)))
    values = values[np.concatenate(stratum_rows)]
    strata, values = strata[~np.isnan(values)], values[~np.isnan(values)]
    counts = np.bincount(strata, minlength=stratum_count)
    minimum, maximum = np.full((2, stratum_count), np.nan)
    np.fmin.at(minimum, strata, values)
    np.fmax.at(maximum, strata, values)
    # Sums are of offsets from the minimum, so that a constant has an SD of exactly 0.
    offsets = values - minimum[strata]
    mean_offsets = np.bincount(strata, offsets, stratum_count) / np.maximum(counts, 1)
    squares = np.bincount(strata, (offsets - mean_offsets[strata]) ** 2, stratum_count)
    std = np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
    columns = counts, minimum + mean_offsets, std, minimum, maximum
    return VariableSummary(*(column.tolist() for column in columns))
