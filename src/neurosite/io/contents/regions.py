"""Merge and select the regions of a view."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io.contents.axis_names import is_sequential_numbering
from neurosite.io.formats.labeled_array import AxisLabels
from neurosite.support.errors import NeurositeError

MAX_MISSING_REGION_FRACTION = 1 / 3  # a file that lacks more regions is of another atlas


def merge_region_labels(headers: Iterable[AxisLabels]) -> AxisLabels:
    """Return the union of `headers`, since maskers drop the regions that a scan does not cover.

    Two labels that never occur in one header are from different atlases, or are two spellings of
    one region. The most common header is then returned, and other scans are refused when read.
    """
    counts = Counter(filter(None, headers))
    if len(counts) < 2:
        return next(iter(counts), None)
    most_common = counts.most_common(1)[0][0]
    regions = list(max(counts, key=lambda header: (len(header), counts[header])))
    for header in counts:
        merged_labels = set(regions)
        for index, label in enumerate(header):
            if label not in merged_labels:
                regions.insert(regions.index(header[index - 1]) + 1 if index else 0, label)
        if len(most_common) < (1 - MAX_MISSING_REGION_FRACTION) * len(regions):
            return most_common
    label_sets = list(map(set, counts))
    optional_labels = [
        label for label in regions if not all(label in labels for labels in label_sets)
    ]
    membership = np.array(
        [[label in labels for label in optional_labels] for labels in label_sets], dtype=np.float32
    )
    if (membership.T @ membership).all() and not all(map(is_sequential_numbering, counts)):
        return tuple(regions)
    return most_common


def select_region_columns(values: NDArray[Any], order: list[int]) -> NDArray[np.float64]:
    """Return the columns of `values` at `order`, with NaN where the index is -1."""
    return np.where(np.array(order) < 0, np.nan, values[:, order])


def parse_column_selection(selection: str | None, size: int, source: str) -> tuple[int, ...] | None:
    """Return the 0-based indices of a 1-based `selection` such as "1-90,100"."""
    if selection is None:
        return None
    indices: list[int] = []
    for part in selection.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–:]\s*(\d{1,9})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= size:
            raise NeurositeError(
                f"`columns` is {selection!r}, but the scans of {source} have regions 1 to {size}. "
                f"Give numbers or ranges among those, such as 1-{size}."
            )
        indices += range(first - 1, last)
    return tuple(dict.fromkeys(indices))
