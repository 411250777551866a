"""The quartile mask, EROS neighbours and Mixup."""

import numpy as np

from neurosite.support.arrays import Floats, Indices


def select_extreme_edges(edges: Floats, fraction: float) -> Indices:
    """Return the `fraction` of columns with the most extreme means, half from each tail."""
    order = np.argsort(edges.mean(axis=0, dtype=np.float64), kind="stable")
    tail_count = max(int(len(order) * fraction / 2), 1)
    return order if fraction == 1 else np.union1d(order[:tail_count], order[-tail_count:])


def compute_eros_similarity(eigenpairs: Floats) -> Floats:
    """Return EROS (Yang and Shahabi 2004) between all rows: the sum of w_i |<u_i, v_i>|.

    `eigenpairs` has shape (subjects, count, 1 + regions): each eigenvalue, then its eigenvector.
    `w` is the mean over subjects of the eigenvalues, normalized to sum to 1.
    """
    values, vectors = eigenpairs[:, :, 0], eigenpairs[:, :, 1:].swapaxes(0, 1)
    totals = values.sum(axis=1, keepdims=True)
    weights = (values / np.where(totals == 0, 1, totals)).mean(axis=0)
    similarity = np.zeros((len(values), len(values)), dtype=np.float32)
    for weight, vector in zip(weights, np.ascontiguousarray(vectors), strict=True):
        similarity += weight * np.abs(vector @ vector.T)
    return similarity


def find_same_class_neighbors(similarity: Floats, labels: np.ndarray, count: int) -> Indices:
    """Return indices of shape (subjects, `count`), nearest first. Small classes repeat members."""
    neighbors = np.empty((len(labels), count), dtype=np.intp)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        distance = -similarity[np.ix_(members, members)]
        np.fill_diagonal(distance, np.inf)
        ranks = np.arange(count) % max(len(members) - 1, 1)
        neighbors[members] = members[np.argsort(distance, axis=1, kind="stable")[:, ranks]]
    return neighbors


def sample_mixup_pairs(
    subject_count: int, neighbors: Indices | None, alpha: float, rng: np.random.Generator
) -> tuple[Indices, Floats, Indices]:
    """Return each subject's partner, its weight in the mixture, and the row that gives the label.

    The partner is drawn from `neighbors`, or from all other subjects if that is None.
    """
    indices = np.arange(subject_count)
    if neighbors is None:
        partners = (indices + rng.integers(1, subject_count, size=subject_count)) % subject_count
    else:
        partners = neighbors[indices, rng.integers(neighbors.shape[1], size=subject_count)]
    weights = rng.beta(alpha, alpha, size=subject_count).astype(np.float32)
    return partners, weights, np.where(weights >= 0.5, indices, partners)
