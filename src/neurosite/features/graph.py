"""The regions and brain networks that each edge connects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from neurosite.cohort.cohort import NO_NETWORK
from neurosite.support.arrays import Floats, Indices

ROWS_PER_BLOCK = 64


class ViewRegions(Protocol):
    """A view, or the record of one."""

    @property
    def name(self) -> str: ...
    @property
    def regions(self) -> tuple[str, ...]: ...
    @property
    def networks(self) -> tuple[str, ...] | None: ...


def sort_networks(networks: Sequence[str]) -> list[str]:
    """Return the unique `networks` sorted by name, with `NO_NETWORK` last."""
    return sorted(set(networks), key=lambda name: (name == NO_NETWORK, name.casefold(), name))


@dataclass(frozen=True, eq=False)
class ConnectomeGraph:
    """The regions and edges of some views, one view after another."""

    views: Sequence[ViewRegions]

    @cached_property
    def regions(self) -> pd.DataFrame:
        """`view`, `region` and `network` ("" in a view without networks)."""
        tables = (
            pd.DataFrame(
                {"view": view.name, "region": view.regions, "network": view.networks or ""}
            )
            for view in self.views
        )
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def endpoints(self) -> Indices:
        """Shape (2, edges): rows of `regions`."""
        sizes = [len(view.regions) for view in self.views]
        starts = np.cumsum([0, *sizes])
        pairs = zip(sizes, starts, strict=False)
        return np.hstack([np.triu_indices(size, 1) + start for size, start in pairs])

    @cached_property
    def edges(self) -> pd.DataFrame:
        """`view`, `region_a` and `region_b`."""
        first, second = (self.regions.iloc[end].reset_index(drop=True) for end in self.endpoints)
        return first[["view"]].assign(region_a=first["region"], region_b=second["region"])

    @cached_property
    def _network_pair_index(self) -> tuple[pd.DataFrame, Indices]:
        names = np.array(sort_networks(self.regions["network"].tolist()), dtype=object)
        low, high = np.sort(
            pd.Index(names).get_indexer(self.regions["network"])[self.endpoints], axis=0
        )
        view, views = pd.factorize(self.regions["view"])
        shape = len(views), len(names), len(names)
        keys = np.ravel_multi_index((view[self.endpoints[0]], low, high), shape)
        unique_keys, sizes = np.unique(keys[names[low] != ""], return_counts=True)
        view_index, network_a, network_b = np.unravel_index(unique_keys, shape)
        columns = {
            "view": views[view_index],
            "network_a": names[network_a],
            "network_b": names[network_b],
            "edges": sizes,
        }
        return pd.DataFrame(columns), pd.Index(unique_keys).get_indexer(keys)

    @property
    def network_pairs(self) -> pd.DataFrame:
        """`view`, `network_a`, `network_b` and their number of `edges`, where they have any."""
        return self._network_pair_index[0]

    @cached_property
    def region_averaging_matrix(self) -> csr_array:
        """Shape (regions, edges): times a column of edges, the mean of each region's."""
        return build_averaging_matrix(self.endpoints, len(self.regions))

    @cached_property
    def network_averaging_matrix(self) -> csr_array:
        """Shape (network pairs, edges): times a column of edges, the mean of each pair's."""
        return build_averaging_matrix(self._network_pair_index[1][None], len(self.network_pairs))


def build_averaging_matrix(groups: Indices, count: int) -> csr_array:
    """Return the (count, edges) matrix of group means. `groups` has group indices, or -1."""
    group, edge = groups[groups >= 0], np.nonzero(groups >= 0)[1]
    weights = (1 / np.bincount(group)[group]).astype(np.float32)
    return csr_array((weights, (group, edge)), shape=(count, groups.shape[1]))


def average_by_group(values: Floats, means: csr_array) -> Floats:
    """Return `values @ means.T`, computed in blocks because SciPy copies the dense operand."""
    starts = range(0, len(values), ROWS_PER_BLOCK)
    return np.vstack([(means @ values[start : start + ROWS_PER_BLOCK].T).T for start in starts])
