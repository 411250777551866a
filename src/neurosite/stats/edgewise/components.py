"""The network-based statistic (Zalesky et al. 2010): components of suprathreshold edges."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neurosite.support.arrays import Indices


def label_edge_components(graph_index: Indices, endpoints: Indices) -> Indices:
    """Return each edge's connected component within the graph `graph_index`.

    `endpoints` has shape (2, edges). All graphs are searched as one, to amortise the fixed cost.
    """
    if not len(graph_index):
        return graph_index
    nodes, node_index = np.unique(
        graph_index * (endpoints.max() + 1) + endpoints, return_inverse=True
    )
    first, second = node_index.reshape(2, -1)
    adjacency = coo_array(
        (np.ones(len(graph_index), dtype=bool), (first, second)), shape=(len(nodes),) * 2
    )
    return np.asarray(connected_components(adjacency, directed=False)[1][first], dtype=np.intp)


def compute_max_component_sizes(
    replicate: Indices, is_positive: np.ndarray, endpoints: Indices, replicate_count: int
) -> Indices:
    """Return the edge count of each replicate's largest component. Each sign is one graph."""
    component, max_sizes = (
        label_edge_components(2 * replicate + is_positive, endpoints),
        np.zeros(replicate_count, np.intp),
    )
    np.maximum.at(max_sizes, replicate, np.bincount(component)[component])
    return max_sizes
