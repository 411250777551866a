"""The `ScanStack` record, and the hints that distinguish a stack from a single scan."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io.formats.edge_names import is_edge_count
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.variables import get_variable_key, is_numeric_block

ID_VARIABLE_PATTERN = re.compile(
    r"(all)?(sub|subj|subject|participant|p?id)s?(ids?|list|names?|codes?|nums?|numbers?|no)?"
)
MAX_EDGE_MAGNITUDE = 20


@dataclass(frozen=True)
class ScanStack:
    scans: list[list[LabeledArray]]  # the runs of each subject
    subject_lists: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # one item each
    notes: tuple[str, ...] = ()
    opaque_variables: tuple[str, ...] = ()  # unreadable, and could hold the IDs
    preprocessing: Mapping[str, str] = field(default_factory=dict)  # what the file records


@dataclass(frozen=True)
class StackHints:
    """Expectations of a file, from the subject table and the saved model."""

    subject_counts: frozenset[int] = frozenset()  # the possible numbers of subjects in the file
    is_subject_id: Callable[[str], bool] | None = None
    region_count: int | None = None
    is_only_file: bool = True

    def is_subjects_by_edges(self, array: NDArray[Any]) -> bool:
        """Return whether the shape and the range of `array` fit one edge vector per subject."""
        if not is_numeric_block(array, 2):
            return False
        (row_count, edge_count), region_count, corner = (
            array.shape,
            self.region_count or 0,
            array[:50, :50],
        )
        fits_model = row_count != region_count and 2 * edge_count - region_count**2 in (
            -region_count,
            region_count,
        )
        fits_shape = fits_model or (row_count in self.subject_counts and is_edge_count(edge_count))
        return fits_shape and not (np.abs(corner[np.isfinite(corner)]) > MAX_EDGE_MAGNITUDE).any()


def is_id_variable(name: str) -> bool:
    return bool(ID_VARIABLE_PATTERN.fullmatch(get_variable_key(name)))
