"""Permutation tests of the association between held-out scores and connectivity."""

import numpy as np

from neurosite.features.graph import ConnectomeGraph
from neurosite.stats.edgewise.linear_model import MIN_STD
from neurosite.stats.edgewise.p_values import compute_p_values
from neurosite.support.arrays import Floats, Indices, make_slices

VALUES_PER_PRODUCT = 1 << 22


def compute_reliance_p_values(
    views: list[Floats], graph: ConnectomeGraph, rows: Indices, site: Indices, scores: Floats
) -> tuple[Floats, Floats]:
    """Return family-wise corrected p-values of each region and of each pair of networks.

    `scores` has the model's column and then one per permutation, for `rows` of `views`. Each edge
    is correlated with the scores within sites; a covariance would grow everywhere with a better
    model. A region's statistic is its edges' root mean square, and a pair's is their mean.
    """
    indicators = site[:, None] == np.unique(site)
    basis = (indicators / np.sqrt(indicators.sum(axis=0))).astype(np.float32)

    def standardize(values: Floats) -> Floats:
        values = np.nan_to_num(values).astype(np.float32, copy=False)
        values -= basis @ (basis.T @ values)
        norms = np.sqrt(np.einsum("sm,sm->m", values, values))
        values /= np.where(norms > MIN_STD * np.sqrt(len(values)), norms, np.inf)
        return values

    scores, block_size = standardize(scores), max(VALUES_PER_PRODUCT // max(scores.shape), 1)
    regions = np.zeros((len(graph.regions), scores.shape[1]))
    pairs = np.zeros((len(graph.network_pairs), scores.shape[1]))
    for edges, view_slice in zip(
        views, make_slices([view.shape[1] for view in views]), strict=True
    ):
        for start in range(0, edges.shape[1], block_size):
            correlations = standardize(edges[rows, start : start + block_size]).T @ scores
            block = slice(view_slice.start + start, view_slice.start + start + len(correlations))
            regions += graph.region_averaging_matrix[:, block] @ np.square(correlations)
            pairs += graph.network_averaging_matrix[:, block] @ correlations
    # Null correlations differ between regions, so each is standardised by its permutations.
    regions = np.sqrt(regions)
    regions -= regions.mean(axis=1, keepdims=True)
    return _compute_fwe_p_values(regions), _compute_fwe_p_values(np.abs(pairs))


def _compute_fwe_p_values(values: Floats) -> Floats:
    scaled = values / np.sqrt(np.square(values).mean(axis=1, keepdims=True) + 1e-24)
    return compute_p_values(scaled[:, 1:].max(axis=0, initial=-np.inf), scaled[:, 0] - 1e-4)
