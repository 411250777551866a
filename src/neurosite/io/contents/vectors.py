"""Infer the edge order of connectomes that are stored as vectors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.contents.matrices import (
    FISHER_Z_OPTION,
    MAX_INDEFINITENESS,
    MIN_DIAGONAL_Z,
    ROUNDING_TOLERANCE,
    compute_indefiniteness,
)
from neurosite.io.contents.scan_sample import ScanSample
from neurosite.io.evidence import Evidence, resolve_evidence
from neurosite.io.formats.edge_names import (
    compute_max_region_count,
    is_edge_count,
    parse_edge_names,
)
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.options import EdgeOrder
from neurosite.support.errors import NeurositeError

EDGE_ORDERS: tuple[EdgeOrder, EdgeOrder] = ("lower", "upper")
TESTED_VECTOR_COUNT = 20
EDGE_ORDER_HINT = (
    "Give `edge_order='lower'` for nilearn's vectors, NumPy's tril_indices and MATLAB's triu, or "
    "`edge_order='upper'` for NumPy's triu_indices, squareform and MATLAB's tril."
)


@dataclass(frozen=True)
class Packing:
    """The part of a matrix that a vector holds, in row-major order."""

    part: Literal["lower", "upper", "whole"]
    size: int
    has_diagonal: bool

    def __str__(self) -> str:
        if self.part == "whole":
            return "the whole matrix"
        return (
            f"the {self.part} triangle by rows, with{'' if self.has_diagonal else 'out'} diagonal"
        )

    def to_matrix(self, array: LabeledArray) -> LabeledArray:
        mask = np.tri(self.size, k=self.has_diagonal - 1, dtype=bool)
        mask = {"lower": mask, "upper": mask.T, "whole": mask | mask.T}[self.part]
        if not is_vector(array) or array.values.size != mask.sum():
            raise NeurositeError(
                f"{array.name} has shape {array.values.shape}, but the other scans are vectors of "
                f"{mask.sum()} edges. Replace it, or choose files of one kind with `glob`."
            )
        matrix = np.full(mask.shape, np.nan)
        matrix[mask] = array.values.ravel()
        matrix = np.where(mask, matrix, matrix.T)
        # nilearn divides the diagonal by sqrt(2).
        if np.allclose(np.diag(matrix), math.sqrt(0.5), atol=ROUNDING_TOLERANCE):
            np.fill_diagonal(matrix, 1)
        regions = array.metadata_columns.get("regions")
        regions = regions if regions and len(regions) == self.size else None
        return LabeledArray(array.name, matrix, regions, regions)


def is_vector(array: LabeledArray) -> bool:
    return 1 in array.values.shape and is_edge_count(array.values.size)


def unpack_named_edges(array: LabeledArray) -> LabeledArray:
    """Return a vector as a matrix if its labels name pairs of regions, or else unchanged."""
    if 1 in array.values.shape:
        names = array.column_labels if len(array.values) == 1 else array.row_labels
        if parsed := parse_edge_names(names or ()):
            indices, edge_index = parsed
            matrix = edge_index.to_matrix(array.name, array.values.ravel()[indices])
            return replace(matrix, matrix_values=array.matrix_values)
    return array


def infer_packing(
    sample: ScanSample, source: str, requested: EdgeOrder | None
) -> Evidence[Packing]:
    length = next(array.values.size for array in sample.cached_arrays if is_vector(array))
    size = compute_max_region_count(length)
    size_limits.check_limit(source, math.isqrt(length), size_limits.MAX_REGIONS, "regions or more")
    candidates = (
        array for array in sample.iter_arrays() if is_vector(array) and array.values.size == length
    )
    vectors = list(islice(candidates, TESTED_VECTOR_COUNT))
    is_triangle = math.comb(size, 2) == length

    def iter_diagonal_evidence() -> Iterator[Evidence[Packing]]:
        if math.isqrt(length) ** 2 == length:
            full_packing = Packing("whole", math.isqrt(length), True)
            matrix = full_packing.to_matrix(vectors[0]).values
            if not is_triangle or np.allclose(
                matrix, matrix.T, atol=ROUNDING_TOLERANCE, equal_nan=True
            ):
                yield Evidence(full_packing, "the length is a square")
                return
        for order in EDGE_ORDERS:
            packing = Packing(order, size - 1, True)
            if all(
                _is_constant_diagonal(np.diag(packing.to_matrix(array).values)) for array in vectors
            ):
                yield Evidence(packing, f"the {order} triangle has a constant diagonal")

    question = f"in which order the vectors of {source} list their edges"
    evidence = resolve_evidence(
        question,
        EDGE_ORDER_HINT,
        iter_diagonal_evidence,  # first, since a diagonal changes the region count
        lambda: (
            [Evidence(Packing(requested, size, False), "`edge_order` says so")] if requested else []
        ),
        lambda: _find_definiteness_evidence(vectors, size),
    )
    if evidence is None:
        raise NeurositeError(
            f"Cannot tell {question}: both orders give valid correlation matrices, or neither "
            f"does. {EDGE_ORDER_HINT}"
        )
    return evidence


def check_off_diagonal_scale(packing: Packing, sample: ScanSample, source: str) -> None:
    """Refuse a unit diagonal among values that exceed 1 but not sqrt(2), which is ambiguous."""
    maximum = max(np.nan_to_num(np.abs(array.values)).max() for array in sample.cached_arrays)
    has_unit_diagonal = np.isclose(
        np.diag(packing.to_matrix(sample.cached_arrays[0]).values), 1
    ).any()
    if has_unit_diagonal and 1 + ROUNDING_TOLERANCE < maximum <= math.sqrt(2) + ROUNDING_TOLERANCE:
        raise NeurositeError(
            f"The vectors of {source} have a diagonal of 1 and other values up to {maximum:.3f}. "
            "Early versions of nilearn multiplied off-diagonal correlations by sqrt(2). If these "
            "are such vectors, divide the off-diagonal values by sqrt(2). Only if they hold "
            f"Fisher z, give {FISHER_Z_OPTION}."
        )


def _is_constant_diagonal(diagonal: NDArray[np.float64]) -> bool:
    observed = diagonal[np.isfinite(diagonal) & (diagonal != 0)]
    return not observed.size or bool(
        observed.min() > MIN_DIAGONAL_Z or (observed.size > 2 and np.ptp(observed) < 1e-6)
    )


def _find_definiteness_evidence(
    vectors: Sequence[LabeledArray], size: int
) -> Iterator[Evidence[Packing]]:
    """Yield the edge order that alone gives positive semidefinite matrices, if there is one."""
    is_z = any((np.abs(array.values) > 1 + ROUNDING_TOLERANCE).any() for array in vectors)
    vectors = vectors[: max(2, 20_000 // size)]
    packings = [Packing(order, size, False) for order in EDGE_ORDERS]
    indefiniteness = [
        np.mean([compute_indefiniteness(np.tanh(m) if is_z else m) for m in matrices])
        for matrices in (
            [packing.to_matrix(array).values for array in vectors] for packing in packings
        )
    ]
    if (
        max(indefiniteness) > max(20 * min(indefiniteness), 1e-4)
        and min(indefiniteness) < MAX_INDEFINITENESS
    ):
        yield Evidence(
            packings[int(np.argmin(indefiniteness))],
            "no other order gives valid correlation matrices",
        )
