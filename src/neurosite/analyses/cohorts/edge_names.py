"""Format the names of a cohort's edges."""

from collections.abc import Sequence

from neurosite.cohort.cohort import View
from neurosite.features.graph import ConnectomeGraph
from neurosite.io.formats.connectome_table import VIEW_SEPARATOR
from neurosite.io.formats.edge_names import EDGE_NAME_SEPARATOR


def format_edge_names(views: Sequence[View]) -> list[str]:
    """Return `A--B` for each edge, prefixed by its view's name if there are several."""
    edges = ConnectomeGraph(views).edges
    names = edges["region_a"] + EDGE_NAME_SEPARATOR + edges["region_b"]
    return list(edges["view"] + VIEW_SEPARATOR + names if len(views) > 1 else names)
