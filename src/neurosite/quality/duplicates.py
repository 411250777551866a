"""Detect a scan, or a subject, that appears under two IDs."""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neurosite.features.imputation import ImputedMatrix, impute_means
from neurosite.support.arrays import Floats

# These thresholds were fitted to ABIDE, where duplicates have a similarity of 0.88 or more in each
# atlas, and other pairs 0.59 at most.
MIN_SIMILARITY = 0.75
MIN_FISHER_GAP = 0.45  # above a scan's similarity to its neighbor of rank `NEIGHBOR_RANK`
MIN_ROBUST_Z = 7
NEIGHBOR_RANK = 5  # so up to this many copies of a scan are found by similarity
# In robust standard deviations above that baseline. Halves of one scan lie 4 to 15 above it.
MIN_NEAR_DUPLICATE_GAP = 3.5
MIN_SUBJECT_COUNT = 8  # fewer subjects give no estimate of the baseline similarity
ROWS_PER_BLOCK = 512
SAMPLED_COLUMN_COUNT = 256
NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal
IndexPairs = list[tuple[int, int]]


def center_gram(gram: Floats) -> Floats:
    means = gram.mean(axis=0, dtype=np.float64).astype(gram.dtype)
    return gram - means - (means - means.mean())[:, None]


def _neutralize_missing_edges(edges: Floats) -> ImputedMatrix:
    """Impute so that missing the same regions does not raise the similarity of two scans.

    A missing edge takes the cohort's mean. Losing regions also shifts and rescales the remaining
    logarithms, so an incomplete scan keeps only its residuals from a line through that mean.
    """
    imputed = impute_means(edges)
    for row, values in zip(imputed.incomplete_rows, imputed.imputed_values, strict=True):
        design = np.isfinite(edges[row]) * np.array([np.ones_like(imputed.mean), imputed.mean])
        coefficients = np.linalg.pinv(design @ design.T) @ (design @ (values - imputed.mean))
        values -= coefficients @ design
    return imputed


def compute_similarities(edges: Floats, gram: Floats) -> Floats:
    """Return the correlations between scans, after centering each edge on the cohort's mean."""
    imputed = _neutralize_missing_edges(edges)
    offsets = imputed.multiply(np.full(edges.shape[1], 1 / edges.shape[1]))
    offsets = (offsets - offsets.mean()) * np.float32(np.sqrt(edges.shape[1]))
    products = center_gram(imputed.complete_gram(gram))
    products -= np.outer(offsets, offsets)
    norms = np.sqrt(np.maximum(np.diagonal(products), 1e-12))
    products /= norms
    products /= norms[:, None]
    return products


def find_duplicate_pairs(edges: Floats, gram: Floats) -> IndexPairs:
    """Return the rows (i < j) of Pearson edges from one scan, even if preprocessed differently."""
    fisher = compute_similarities(edges, gram)
    np.arctanh(np.clip(fisher, -0.999999, 0.999999, out=fisher), out=fisher)
    baseline, robust_std = _compute_neighbor_statistics(fisher)
    threshold = np.maximum(baseline + MIN_FISHER_GAP, MIN_ROBUST_Z * robust_std)
    return _find_mutual_pairs(fisher, np.maximum(threshold, np.arctanh(MIN_SIMILARITY)))


def find_near_duplicate_pairs(edges: Floats, gram: Floats) -> IndexPairs:
    """Return the rows (i < j) of matrix logarithms as similar as two scans of one subject.

    The threshold is liberal, since a false positive only keeps two unrelated subjects together.
    """
    if len(edges) < MIN_SUBJECT_COUNT:
        return []
    similarity = compute_similarities(edges, gram)
    baseline, robust_std = _compute_neighbor_statistics(similarity)
    return _find_mutual_pairs(similarity, baseline + MIN_NEAR_DUPLICATE_GAP * robust_std + 1e-3)


def _compute_neighbor_statistics(similarity: Floats) -> tuple[Floats, Floats]:
    """Return each row's baseline similarity and robust standard deviation. Zeroes the diagonal."""
    subject_count = len(similarity)
    np.fill_diagonal(similarity, 0)
    rank = min(NEIGHBOR_RANK, max(subject_count // 4, 1))
    baseline, robust_std = np.empty((2, subject_count))
    for start in range(0, subject_count, ROWS_PER_BLOCK):
        rows = slice(start, start + ROWS_PER_BLOCK)
        baseline[rows] = np.partition(similarity[rows], -rank, axis=1)[:, -rank]
        sample = similarity[rows, :: max(subject_count // SAMPLED_COLUMN_COUNT, 1)]
        robust_std[rows] = np.median(np.abs(sample), axis=1) / NORMAL_MAD
    return baseline, robust_std


def _find_mutual_pairs(similarity: Floats, threshold: Floats) -> IndexPairs:
    pairs = np.argwhere(np.triu((similarity > threshold) & (similarity > threshold[:, None]), 1))
    return [(int(i), int(j)) for i, j in pairs]


def find_identical_pairs(edges: Floats) -> IndexPairs:
    """Return exact copies, which similarity misses if there are many or the cohort is tiny."""
    first_row: dict[int, int] = {}
    pairs = []
    for row, checksum in enumerate(edges.view(np.uint32).sum(axis=1, dtype=np.uint64).tolist()):
        first = first_row.setdefault(checksum, row)
        if first != row and np.array_equal(edges[first], edges[row], equal_nan=True):
            pairs.append((first, row))
    return pairs


def find_equal_key_pairs(keys: Iterable[Hashable]) -> IndexPairs:
    """Pair each row with the first row that has its key. An empty string matches nothing."""
    first_row: dict[Hashable, int] = {}
    return [(first_row.setdefault(key, row), row) for row, key in enumerate(keys) if key != ""]


def label_connected_components(subject_count: int, pairs: IndexPairs) -> np.ndarray:
    """Return, for each subject, the first row of its connected component under `pairs`."""
    endpoints = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    adjacency = coo_array(
        (np.ones(len(pairs)), tuple(endpoints)), shape=(subject_count, subject_count)
    )
    component = connected_components(adjacency, directed=False)[1]
    return np.asarray(np.unique(component, return_index=True)[1][component])
