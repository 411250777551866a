"""Supervised edge selection. Callers must pass training rows only."""

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.support.arrays import Floats, Indices
from neurosite.support.imports import IMPORT_LOCK


def correlate_with_target(edges: Floats, sample: SubjectMetadata) -> Floats:
    """Return correlations of shape (outcomes, edges), with a row for each of several classes."""
    encoded_y = sample.target.encode_linear(sample.y).reshape(len(sample), -1)
    outcomes, centred = (
        (encoded_y - encoded_y.mean(axis=0)).astype(np.float32),
        edges - edges.mean(axis=0),
    )
    squares = (np.einsum("pc,pc->c", columns, columns) for columns in (outcomes, centred))
    return outcomes.T @ centred / np.sqrt(np.maximum(np.outer(*squares), 1e-20))


def find_top_indices(scores: Floats, count: float) -> Indices:
    """Return the sorted indices of the `max(count, 2)` highest `scores`."""
    return np.sort(np.argsort(-scores, kind="stable")[: max(int(count), 2)])


def select_edges_by_rfe(edges: Floats, sample: SubjectMetadata, count: int) -> Indices:
    """Select `count` edges by repeatedly dropping the half with the smallest ridge weights."""
    with IMPORT_LOCK:
        from sklearn.linear_model import Ridge

    selected, encoded_y = (
        np.arange(edges.shape[1]),
        sample.target.encode_linear(sample.y).astype(np.float32),
    )
    while len(selected) > count:
        weights = np.atleast_2d(Ridge().fit(edges.take(selected, axis=1), encoded_y).coef_)
        selected = selected[
            find_top_indices(np.linalg.norm(weights, axis=0), max(len(selected) // 2, count))
        ]
    return selected
