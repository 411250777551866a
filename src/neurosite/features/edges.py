"""Symmetric matrices and their edges: the upper triangle, row by row, without the diagonal."""

import math
from functools import lru_cache

import numpy as np

from neurosite.support.arrays import Floats, Indices


def count_edges(region_count: int) -> int:
    return region_count * (region_count - 1) // 2


def infer_region_count(edge_count: int) -> int:
    """Return the smallest number of regions that has at least `edge_count` edges."""
    return math.ceil((1 + math.sqrt(1 + 8 * edge_count)) / 2)


@lru_cache(maxsize=8)
def _get_upper_indices(region_count: int) -> Indices:
    return np.flatnonzero(np.triu(np.ones((region_count, region_count), dtype=bool), 1))


@lru_cache(maxsize=8)
def get_edge_indices(region_count: int) -> Indices:
    """Return the edge index of each cell of the flattened matrix (0 on the diagonal)."""
    indices = np.zeros((region_count, region_count), dtype=np.intp)
    indices[np.triu_indices(region_count, 1)] = np.arange(count_edges(region_count))
    return (indices + indices.T).ravel()


def to_edges(matrices: Floats) -> Floats:
    """Convert shape (..., regions, regions) to (..., edges)."""
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    return flat.take(_get_upper_indices(matrices.shape[-1]), axis=-1)


def to_matrices(edges: Floats, diagonal: float = 1.0) -> Floats:
    """Convert shape (..., edges) to (..., regions, regions)."""
    region_count = infer_region_count(edges.shape[-1])
    flat = edges.take(get_edge_indices(region_count), axis=-1)
    flat[..., :: region_count + 1] = diagonal
    return flat.reshape(*edges.shape[:-1], region_count, region_count)
