"""The values and axis labels of a file, before their layout is inferred."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io.options import MatrixValues, Orientation
from neurosite.support.errors import NeurositeError

AxisLabels = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class LabeledArray:
    name: str
    values: NDArray[Any]
    column_labels: AxisLabels = None
    row_labels: AxisLabels = None
    row_title: str = ""  # the name of the column that holds `row_labels`
    metadata_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    orientation: Orientation | None = None  # where the format prescribes it
    matrix_values: MatrixValues | None = None  # where the format prescribes it
    non_regions: frozenset[str] = frozenset()  # labels that the format marks as covariates
    has_blank_first_column: bool = False  # a leading delimiter, or a missing first region

    def __post_init__(self) -> None:
        if self.values.dtype.kind not in "fiu":
            raise NeurositeError(
                f"{self.name} holds values of type {self.values.dtype}. Save real numbers."
            )
        if self.values.ndim != 2:
            raise NeurositeError(
                f"{self.name} has shape {self.values.shape}. A scan has two dimensions: "
                "volumes and regions, or regions and regions."
            )

    def transpose(self) -> "LabeledArray":
        return LabeledArray(self.name, self.values.T, self.row_labels, self.column_labels)


def is_range_index(values: Any) -> bool:
    """Return whether `values` are 0, 1, 2, ... or 1, 2, 3, ..., as numbers or as text."""
    try:
        if len(values) < 3 or float(values[0]) not in (0, 1):
            return False
        return bool((np.diff(np.asarray(values, dtype=float)) == 1).all())
    except ValueError:
        return False
