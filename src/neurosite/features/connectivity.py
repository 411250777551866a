"""Connectivity measures of one scan.

A region that is constant or NaN in a run is missing there. Its correlations are NaN, unless
another run has it. Runs are standardised one by one and weighted by their length.
"""

from collections.abc import Callable, Sequence

import numpy as np

from neurosite.features.edges import to_edges
from neurosite.features.matrix_logarithm import compute_series_logarithm
from neurosite.support.arrays import Floats

MIN_VOLUMES = 10  # a shorter run counts as having no data
COMPLETION_ITERATIONS = 5
MIN_RELATIVE_STD = 1e-10  # variation below this fraction of a region's mean is rounding error


def apply_to_spectrum(matrices: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Apply `function` to the eigenvalues of symmetric (..., regions, regions) matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.swapaxes(-1, -2)


def standardize_run(run: Floats) -> Floats:
    """Return `run` with each region at mean 0 and norm 1, or all zeros if it is missing."""
    mean = run.mean(axis=0, dtype=np.float64)
    centered = run - mean
    norm = np.sqrt(np.einsum("tr,tr->r", centered, centered))
    is_present = norm > MIN_RELATIVE_STD * np.sqrt(len(run)) * np.abs(mean)
    centered /= np.where(is_present, norm, 1)
    centered[:, ~is_present] = 0
    return centered.astype(np.float32)


def pool_runs(matrices: Sequence[Floats], weights: Sequence[float]) -> Floats:
    """Return the weighted mean of each cell over the runs in which it is not NaN."""
    if len(matrices) == 1:
        return matrices[0]
    total = sum(weight * np.nan_to_num(m) for m, weight in zip(matrices, weights, strict=True))
    count = sum(weight * ~np.isnan(m) for m, weight in zip(matrices, weights, strict=True))
    with np.errstate(invalid="ignore"):
        return np.divide(total, count, dtype=np.float32)


def compute_pearson(standardized_runs: Sequence[Floats]) -> Floats:
    """Return the correlation matrix, with NaN in the rows and columns of missing regions."""
    matrices = [run.T @ run for run in standardized_runs]
    for matrix in matrices:
        is_missing = np.diagonal(matrix) == 0
        matrix[is_missing] = matrix[:, is_missing] = np.nan
    return pool_runs(matrices, [len(run) for run in standardized_runs])


def compute_average_ranks(run: Floats) -> Floats:
    """Return each region's ranks over time. Ties share their mean rank, and NaN stays NaN."""
    series = np.ascontiguousarray(run.T)
    order = np.argsort(series, axis=1)
    ordered = np.take_along_axis(series, order, axis=1)
    starts_tie = np.ones(series.shape, dtype=bool)
    starts_tie[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    tie_starts = np.flatnonzero(starts_tie)
    tie_sizes = np.diff(tie_starts, append=series.size)
    mean_rank = np.repeat(tie_starts % len(run) + (tie_sizes + 1) / 2, tie_sizes).reshape(
        series.shape
    )
    ranks = np.empty(series.shape)
    np.put_along_axis(ranks, order, mean_rank, axis=1)
    return np.where(np.isnan(series), np.nan, ranks).T


def compute_spearman(runs: Sequence[Floats]) -> Floats:
    return compute_pearson([standardize_run(compute_average_ranks(run)) for run in runs])


def estimate_ledoit_wolf_shrinkage(standardized_runs: Sequence[Floats]) -> float:
    """Return the weight of the identity in Ledoit and Wolf's (2004) correlation estimate."""
    series = np.vstack([run * np.sqrt(np.float64(len(run))) for run in standardized_runs])
    volume_count, region_count = series.shape
    covariance = series.T @ series / volume_count
    squared_norm = np.square(covariance).sum()
    distance = squared_norm - np.trace(covariance) ** 2 / region_count
    sampling_variance = (
        np.square(np.square(series).sum(axis=1)).mean() - squared_norm
    ) / volume_count
    return float(np.clip(sampling_variance / distance, 0, 1)) if distance > 0 else 1.0


def complete_correlations(correlation: Floats) -> Floats:
    """Return a copy without NaN, for the functions that need a whole matrix.

    A missing region becomes independent of the others, so their logarithm or inverse is that of the
    observed submatrix. A missing edge between observed regions is estimated from this matrix's own
    components with eigenvalues above 1, since a 0 would distort every edge of both regions.
    """
    is_missing = np.isnan(correlation)
    completed = np.where(is_missing, 0, correlation)
    is_observed = (~is_missing).sum(axis=0) > 1
    is_estimated = is_missing & is_observed & is_observed[:, None]
    if is_estimated.any():
        completed[is_estimated] = np.nanmean(to_edges(correlation))
        for _ in range(COMPLETION_ITERATIONS):
            low_rank = apply_to_spectrum(completed, lambda values: np.maximum(values - 1, 0))
            completed[is_estimated] = low_rank[is_estimated].clip(-1, 1)
    return completed


def _shrink_eigenvalues(eigenvalues: Floats, shrinkage: float) -> Floats:
    # Precomputed matrices, and runs that lack different regions, can have negative eigenvalues.
    return (1 - shrinkage) * np.maximum(eigenvalues, 0) + shrinkage


def compute_matrix_logarithm(
    correlation: Floats, shrinkage: float, *, is_gram: bool = False
) -> Floats:
    """Return logm((1 - s) C + s I)."""
    if (logarithm := compute_series_logarithm(correlation, shrinkage, is_gram=is_gram)) is not None:
        return logarithm
    return apply_to_spectrum(
        correlation, lambda values: np.log(_shrink_eigenvalues(values, shrinkage))
    )


def compute_partial_correlation(correlation: Floats, shrinkage: float) -> Floats:
    """Return the partial correlations of (1 - s) C + s I."""
    precision = apply_to_spectrum(
        correlation, lambda values: 1 / _shrink_eigenvalues(values, shrinkage)
    )
    scale = np.sqrt(np.diagonal(precision))
    partial = -precision / np.outer(scale, scale)
    np.fill_diagonal(partial, 1)
    return partial


def compute_leading_eigenpairs(correlation: Floats, count: int) -> Floats:
    """Return `count` rows, largest first: an eigenvalue, then its eigenvector."""
    values, vectors = np.linalg.eigh(correlation)
    leading = np.column_stack([values, vectors.T])[::-1][:count]
    return np.pad(leading, ((0, count - len(leading)), (0, 0)))
