"""A cohort's connectomes as one (subjects, edges) array, for export and edge-wise tests."""

from collections.abc import Sequence

import numpy as np

from neurosite.cohort.cohort import View
from neurosite.features.scan_features import CONNECTOME_DESCRIPTIONS, PEARSON, Feature
from neurosite.features.store import FeatureStore
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.resource_limits import check_memory

FISHER_Z = "fisher-z"
CONNECTOME_KINDS = {FISHER_Z: "the Fisher z of Pearson correlations", **CONNECTOME_DESCRIPTIONS}
MAX_CORRELATION = 0.999


def resolve_connectome_feature(kind: str) -> Feature:
    if kind not in CONNECTOME_KINDS:
        raise NeurositeError(
            f"`connectome` is {kind!r}; choose from {format_list(CONNECTOME_KINDS)}."
        )
    return PEARSON if kind == FISHER_Z else Feature.from_connectome(kind)


def apply_fisher_z(correlations: Floats) -> Floats:
    """Overwrite `correlations` with their Fisher z, and return them."""
    np.clip(correlations, -MAX_CORRELATION, MAX_CORRELATION, out=correlations)
    return np.arctanh(correlations, out=correlations)


def compute_edge_values(views: Sequence[View], kind: str, feature_store: FeatureStore) -> Floats:
    """Return a new array of the concatenated edges of `views`, with NaN for a missing edge."""
    matrix_views = [view.name for view in views if view.kind == "matrix"]
    if kind == "spearman" and matrix_views:
        raise NeurositeError(
            f"`connectome='spearman'` needs time series, and {matrix_views[0]} holds matrices."
        )
    blocks = [feature_store.get_values(view, resolve_connectome_feature(kind)) for view in views]
    copy_bytes = sum(block.nbytes for block in blocks)
    check_memory(feature_store.count_bytes(views) + copy_bytes, "A copy of the connectomes")
    values = np.hstack(blocks)
    return apply_fisher_z(values) if kind == FISHER_Z else values
