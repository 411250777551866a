"""Predictions paired with observed outcomes, which are the input of all metrics."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.support.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class ScoredSubjects:
    """One prediction per subject, with the observed outcome.

    Attributes
    ----------
    rows : array
        Row indices in the cohort.
    y, predicted : array
        The observed and the predicted outcome.
    site, group, fold : array of int
        Integer codes. Subjects of one fold were scored by the same fitted model.
    scores : array
        Decision scores; one column per class for a multiclass target.
    probability : array
        Of the positive class, or one column per class. For a continuous target, the columns are
        the bounds of the prediction interval and the training mean. NaN if not calibrated.
    """

    rows: Indices
    y: NDArray
    site: Indices
    group: Indices
    fold: Indices
    scores: Floats
    probability: Floats
    predicted: NDArray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def min_class_size(self) -> int:
        """The size of the smallest non-empty class, or half the sample if `y` is continuous."""
        if self.y.dtype.kind == "f":
            return max(len(self) // 2, 1)
        return int(np.unique(self.y, return_counts=True)[1].min())

    @property
    def is_comparable(self) -> Mask:
        """The mask of subjects at sites where the outcome varies."""
        reference_y = np.zeros(self.site.max(initial=0) + 1)
        reference_y[self.site] = self.y
        return np.asarray(np.bincount(self.site, self.y != reference_y[self.site])[self.site] > 0)

    def select_rows(self, rows: Indices | Mask) -> "ScoredSubjects":
        return ScoredSubjects(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def sample_sizes(self) -> tuple[int, int, int]:
        """The number of groups, the number of sites, and `min_class_size`."""
        group_count, site_count = (len(np.unique(codes)) for codes in (self.group, self.site))
        return group_count, site_count, self.min_class_size


def center_within_strata(columns: Floats, strata: Indices, weights: Floats | None = None) -> Floats:
    """Return `columns` minus the weighted mean of each row's stratum."""
    weights = np.ones(len(strata)) if weights is None else weights
    sums = np.zeros((strata.max() + 1, columns.shape[1]))
    cells = np.add.outer(strata * sums.shape[1], np.arange(sums.shape[1]))
    # `add.at` is several times faster in one dimension.
    np.add.at(sums.reshape(-1), cells.ravel(), (columns * weights[:, None]).ravel())
    return columns - sums[strata] / np.maximum(np.bincount(strata, weights), 1e-300)[strata, None]


def parse_float_cells(cells: pd.Series | pd.DataFrame) -> Floats:
    """Convert cells of a predictions table to floats, and empty cells to NaN."""
    return np.asarray(cells.where(cells != ""), dtype=np.float64)


def encode_sites(site: NDArray | None, subject_count: int) -> Indices:
    """Return an integer code per subject; all 0 if `site` is None."""
    return (
        np.zeros(subject_count, np.intp)
        if site is None
        else np.unique(site, return_inverse=True)[1]
    )


def encode_site_folds(site: Indices, fold: Indices) -> Indices:
    """Return an integer code for each subject's combination of site and fold."""
    return np.unique(site * (fold.max() + 1) + fold, return_inverse=True)[1]
