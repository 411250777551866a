"""The design `measure = site + covariates + slope * outcome`, for any subset of the subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.sparse import csr_array

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.support.errors import NeurositeError
from neurosite.support.text_formatting import join_words

TOLERANCE = 1e-7  # relative to a column's squared norm; anything smaller is rounding error
RIDGE = 1e-12  # keeps the Gram matrix of a rank-deficient subset positive definite
MIN_DEGREES_OF_FREEDOM = 3
MIN_CLASS_SIZE = 5  # in clusters; a continuous outcome needs twice as many in total


@dataclass(frozen=True, eq=False)
class SubsetDesign:
    """The design of the subjects in `is_observed`. Rows of the other subjects are 0.

    Attributes
    ----------
    is_observed : array of bool
    basis : array of shape (subjects, columns)
        `basis @ basis.T` projects onto site and covariates.
    leverage : array
        The diagonal of that projection.
    direction : array
        The outcome's residual from that projection, divided by its norm `outcome_norm`.
    """

    is_observed: Mask
    basis: Floats
    leverage: Floats
    direction: Floats
    outcome_norm: float

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.is_observed.sum()) - round(self.leverage.sum()) - 1

    @property
    def hc3_weights(self) -> Floats:
        """The weight of each subject's residual in the HC3 variance of the slope."""
        return self.direction / np.maximum(1 - self.leverage - self.direction**2, TOLERANCE**0.5)


@dataclass(frozen=True, eq=False)
class EdgewiseDesign:
    """The design of all subjects.

    Attributes
    ----------
    y : array
        The outcome: 0 and 1 if `is_binary`.
    site, cluster : array of int
        Consecutive codes. The errors of one cluster, such as a family, may be correlated.
    basis : array of shape (subjects, columns)
        An orthonormal basis of site and covariates.
    """

    y: Floats
    is_binary: bool
    site: Indices
    cluster: Indices
    basis: Floats

    @cached_property
    def complete(self) -> SubsetDesign:
        return self._project(np.ones(len(self.y), dtype=bool), self.basis)

    @cached_property
    def site_indicators(self) -> csr_array:
        return _build_indicators(self.site)

    @cached_property
    def _cluster_indicators(self) -> csr_array:
        return _build_indicators(self.cluster)

    @cached_property
    def cluster_count(self) -> int:
        return int(self.cluster.max()) + 1

    def sum_by_cluster(self, values: Floats) -> Floats:
        """Sum the first axis of `values` within clusters."""
        if self.cluster_count == len(values):
            return values
        sums = self._cluster_indicators @ values.reshape(len(values), -1)
        return np.asarray(sums).reshape(-1, *values.shape[1:])

    def find_compared_sites(self, is_observed: Mask) -> Mask:
        """Return, for each site, whether the outcome varies among its observed subjects."""
        site, y = self.site[is_observed], self.y[is_observed]
        reference = np.zeros(self.site_indicators.shape[0])
        reference[site] = y
        return np.bincount(site[y != reference[site]], minlength=len(reference)) > 0

    def has_enough_clusters(self, is_observed: Mask) -> bool:
        """Return whether `MIN_CLASS_SIZE` is met at the sites where the outcome varies."""
        is_compared = is_observed & self.find_compared_sites(is_observed)[self.site]
        strata = [self.y == 0, self.y == 1] if self.is_binary else [is_compared]
        counts = [np.count_nonzero(np.bincount(self.cluster[is_compared & s])) for s in strata]
        return bool(min(counts) * len(strata) >= 2 * MIN_CLASS_SIZE)

    def select_subjects(self, is_observed: Mask) -> SubsetDesign | None:
        """Return the design of the observed subjects, or None if they cannot support a test."""
        if is_observed.all():
            return self.complete
        if not self.has_enough_clusters(is_observed):
            return None
        removed = self.basis[~is_observed]
        gram = (1 + RIDGE) * np.eye(removed.shape[1]) - removed.T @ removed
        # LAPACK is called directly because each edge can have its own subset.
        basis = self.basis @ dtrtri(dpotrf(gram)[0])[0]
        basis[~is_observed] = 0
        subset = self._project(is_observed, basis)
        has_degrees = subset.degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM
        return subset if has_degrees and subset.outcome_norm else None

    def _project(self, is_observed: Mask, basis: Floats) -> SubsetDesign:
        y = (self.y - self.y[is_observed].mean()) * is_observed
        residual = y - basis @ (y @ basis)
        is_identified = residual @ residual > TOLERANCE * (y @ y)
        norm = float(np.linalg.norm(residual)) if is_identified else 0.0
        leverage = np.einsum("sc,sc->s", basis, basis)
        return SubsetDesign(is_observed, basis, leverage, residual / (norm or np.inf), norm)

    def compute_effective_degrees(self, subset: SubsetDesign) -> float:
        """Return Satterthwaite's degrees of freedom of the robust variance, for equal variances."""
        return max(1 / float(np.sum(self.sum_by_cluster(subset.direction**2) ** 2)) - 1, 1)


def build_design(
    sample: SubjectMetadata, covariates: Floats, covariate_names: Sequence[str]
) -> EdgewiseDesign:
    """Build the design, and refuse one in which the outcome cannot be tested.

    Parameters
    ----------
    sample : SubjectMetadata
    covariates : array of shape (subjects, columns)
        Without missing values. Redundant columns are ignored.
    covariate_names : sequence of str
        For error messages.

    Returns
    -------
    EdgewiseDesign
    """
    site = np.unique(sample.site, return_inverse=True)[1]
    cluster = np.unique(sample.groups, return_inverse=True)[1]
    if cluster.max() + 1 == len(cluster):
        cluster = np.arange(len(cluster))
    columns = np.hstack([_build_indicators(site).toarray().T, covariates - covariates.mean(axis=0)])
    norms = np.linalg.norm(columns, axis=0)
    vectors, singular_values, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], False)
    basis = np.ascontiguousarray(vectors[:, singular_values**2 > TOLERANCE])
    design = EdgewiseDesign(sample.y.astype(float), sample.target.is_binary, site, cluster, basis)
    _check_design(design, join_words(["site", *covariate_names]))
    return design


def _check_design(design: EdgewiseDesign, terms: str) -> None:
    complete = design.complete
    if not design.find_compared_sites(complete.is_observed).any():
        raise NeurositeError(
            "The outcome is constant within each site, so its effect cannot be separated from "
            "that of site. Check `site_column`, or add a site at which the outcome varies."
        )
    if complete.degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        raise NeurositeError(
            f"{len(design.y)} subjects are too few for a model of {terms}, which has "
            f"{design.basis.shape[1] + 1} columns. Add subjects, or leave out a `confound` that "
            "has many categories."
        )
    if not design.has_enough_clusters(complete.is_observed):
        minimum = f"{MIN_CLASS_SIZE} unrelated subjects in each class"
        if not design.is_binary:
            minimum = f"{2 * MIN_CLASS_SIZE} unrelated subjects"
        raise NeurositeError(
            f"These {len(design.y)} subjects are too few: a contrast needs {minimum}, at sites "
            "where the outcome varies."
        )
    if not complete.outcome_norm:
        raise NeurositeError(
            f"The outcome follows exactly from {terms}, so nothing is left of it to test. "
            "Leave out any `confound` that repeats it."
        )


def _build_indicators(codes: Indices) -> csr_array:
    """Return a matrix of shape (levels, subjects)."""
    return csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))


def split_by_missingness(values: Floats, block_size: int) -> Iterator[list[Indices]]:
    """Yield blocks of at most `block_size` columns, as groups that have NaN in the same rows."""
    patterns: dict[bytes, list[int]] = {}
    for start in range(0, values.shape[1], 4096):
        packed = np.packbits(np.isnan(values[:, start : start + 4096]).T.copy(), axis=1)
        for column, bits in enumerate(packed, start):
            patterns.setdefault(bits.tobytes(), []).append(column)
    order = np.array([column for columns in patterns.values() for column in columns], np.intp)
    pattern = np.repeat(np.arange(len(patterns)), [len(columns) for columns in patterns.values()])
    for start in range(0, len(order), block_size):
        block = slice(start, start + block_size)
        yield np.split(order[block], np.flatnonzero(np.diff(pattern[block])) + 1)
