"""Infer the scale of precomputed connectivity matrices, and convert them to correlations."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, starmap
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from neurosite.io.contents.axis_names import infer_axis_kind
from neurosite.io.evidence import Evidence, build_option_evidence, resolve_evidence
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.options import MatrixValues
from neurosite.support.errors import NeurositeError

Matrix = NDArray[np.float64]
DiagonalKind = Literal["unit", "blank", "infinite", "other"]
ROUNDING_TOLERANCE = 2e-3
MAX_FISHER_Z = 3.8  # arctanh(0.999), which only duplicated regions reach
# Heuristic: if this many matrices of Fisher z had such a value, some value would exceed 1.
HIGH_CORRELATION, MIN_MATRIX_COUNT = 0.75, 3
MAX_INDEFINITENESS = 0.01  # heuristic: rounded correlations stay below this
MIN_DIAGONAL_Z = 7  # arctanh of a correlation that rounding kept just below 1
FISHER_Z_OPTION = "`matrix_values='fisher-z'`"


@dataclass(frozen=True)
class Scale:
    values: MatrixValues = "correlation"
    diagonals: tuple[DiagonalKind, ...] = ()  # the kinds that occur in the sample
    is_stated: bool = False


def to_symmetric_matrix(array: LabeledArray) -> Matrix | None:
    """Return the symmetric matrix that `array` holds in full or as one triangle, or None."""
    size, column_count = array.values.shape
    if size != column_count or size < 2:
        return None
    values = np.array(array.values, dtype=np.float64)
    if (
        array.row_labels
        and array.column_labels
        and array.row_labels != array.column_labels
        and len(set(array.row_labels)) == size
    ):
        index_by_label = {label: index for index, label in enumerate(array.row_labels)}
        if set(array.column_labels) == set(index_by_label):
            values = values[[index_by_label[label] for label in array.column_labels]]
    finite = values[np.isfinite(values)]
    tolerance = ROUNDING_TOLERANCE * np.ptp(finite) if finite.size else 0
    if np.allclose(values, values.T, rtol=0, atol=tolerance, equal_nan=True):
        return values
    is_lower = np.tri(size, k=-1, dtype=bool)
    for triangle in (values, values.T):
        if size > 2 and not np.nan_to_num(triangle[is_lower]).any():
            return np.where(is_lower, triangle.T, triangle)
    return None


def is_connectivity_matrix(array: LabeledArray) -> bool:
    """Return whether both axes of `array` are regions. It need not be symmetric."""
    size, column_count = array.values.shape
    if size != column_count or size < 2:
        return False
    has_same_axes = (
        array.row_labels == array.column_labels and infer_axis_kind(array.row_labels) == "regions"
    )
    if array.matrix_values or has_same_axes or to_symmetric_matrix(array) is not None:
        return True
    is_tiny = not (np.abs(array.values) > 1e-3).any()
    return (
        size > 3
        and not is_tiny
        and _classify_diagonal(array.values.astype(float)) in ("unit", "blank")
    )


def compute_indefiniteness(matrix: Matrix) -> float:
    """Return the magnitude of the negative eigenvalues as a fraction of the trace."""
    return float(-_compute_eigenvalues(matrix).clip(max=0).mean())


def _compute_eigenvalues(matrix: Matrix) -> Matrix:
    matrix = np.nan_to_num(matrix).clip(-1, 1)
    np.fill_diagonal(matrix, 1)
    return np.asarray(np.linalg.eigvalsh(matrix), dtype=np.float64)


def _is_singular(matrix: Matrix) -> bool:
    """Return whether `matrix` has zero eigenvalues, as correlations of short series do."""
    lowest = _compute_eigenvalues(matrix)[:3]
    return len(matrix) > 5 and bool((np.abs(lowest) < ROUNDING_TOLERANCE).all())


def _classify_diagonal(matrix: Matrix) -> DiagonalKind:
    diagonal = np.diag(matrix)
    diagonal = diagonal[np.abs(diagonal) > 1e-6]  # a missing region has NaN or 0
    if not diagonal.size:
        return "blank"
    if (np.abs(diagonal - 1) <= ROUNDING_TOLERANCE).all():
        return "unit"
    # Some tools clip the diagonal to 0.99 or 0.999 before arctanh, which makes it constant.
    is_constant = np.allclose(diagonal, diagonal[0], rtol=0, atol=ROUNDING_TOLERANCE)
    finite = diagonal[np.isfinite(diagonal)]
    is_z = (diagonal > (2.6 if is_constant else MIN_DIAGONAL_Z)).all() and (finite < 20).all()
    return "infinite" if is_z else "other"


def _get_absolute_edges(matrix: Matrix) -> Matrix:
    return np.abs(np.nan_to_num(matrix[np.tri(len(matrix), k=-1, dtype=bool)]))


def _has_edge_above_one(matrix: Matrix) -> bool:
    return bool((_get_absolute_edges(matrix) > 1 + ROUNDING_TOLERANCE).any())


def infer_scale(
    arrays: Sequence[LabeledArray],
    iter_arrays: Callable[[], Iterable[LabeledArray]],
    source: str,
    requested: MatrixValues | None,
    name_evidence: Evidence[MatrixValues] | None,
    trained_on: MatrixValues | None,
) -> tuple[Scale, str, bool]:
    """Return the scale of the matrices, the reason for it, and whether that is conclusive.

    `iter_arrays` is called only if `arrays` do not decide. `requested` is the user's
    `matrix_values`, `name_evidence` comes from the file names, and `trained_on` from a saved model.
    """
    matrices = {array.name: m for array in arrays if (m := to_symmetric_matrix(array)) is not None}
    if not matrices:
        raise _build_asymmetry_error(arrays[0])
    diagonals = {_classify_diagonal(matrix) for matrix in matrices.values()}
    hint = "Convert them all to correlations, or all to Fisher z."
    if len(diagonals) == 1:
        hint = (
            f"If every one holds Fisher z, give {FISHER_Z_OPTION}. If some do not, convert those."
        )

    def iter_value_evidence() -> Iterator[Evidence[MatrixValues]]:
        yield from [name_evidence] if name_evidence else []
        evidence_items = list(filter(None, starmap(_find_scale_evidence, matrices.items())))
        yield from evidence_items
        for array in () if evidence_items or name_evidence else iter_arrays():
            if (matrix := to_symmetric_matrix(array)) is not None and _has_edge_above_one(matrix):
                yield Evidence("fisher-z", f"{array.name} has values beyond 1")
                return

    question = f"whether the matrices of {source} hold correlations or Fisher z"
    prescribed = arrays[0].matrix_values
    evidence = resolve_evidence(
        question,
        hint,
        lambda: build_option_evidence("matrix_values", requested),
        lambda: [Evidence(prescribed, "the format prescribes it")] if prescribed else [],
        iter_value_evidence,
    )
    is_stated = bool(requested or prescribed)
    if evidence and evidence.value == "fisher-z" and not is_stated and "infinite" not in diagonals:
        for name, matrix in matrices.items():
            is_indefinite = compute_indefiniteness(np.tanh(matrix)) > MAX_INDEFINITENESS
            if is_indefinite and _classify_diagonal(matrix) != "other":
                _check_fisher_z_range(name, matrix)
                raise NeurositeError(
                    f"{name} is not the Fisher z of a correlation matrix. It may hold z statistics "
                    "or another measure: export correlations or time series. Only if it is "
                    f"Fisher z that was thresholded or partial, give {FISHER_Z_OPTION}."
                )
    is_conclusive = evidence is not None
    if evidence is None and trained_on:
        evidence = Evidence(trained_on, "the model was trained on such matrices, and these fit")
    if evidence is None and ("other" in diagonals or _has_high_correlations(iter_arrays())):
        evidence = Evidence(
            "correlation", "values come near 1 in several matrices, and none exceeds it"
        )
    if evidence is None:
        raise NeurositeError(
            f"Cannot tell {question}: the diagonal is blank, and no value exceeds 1. "
            f"Give `matrix_values='correlation'` or {FISHER_Z_OPTION}."
        )
    scale = Scale(evidence.value, tuple(sorted(diagonals)), is_stated)
    return scale, evidence.reason, is_conclusive


def _has_high_correlations(arrays: Iterable[LabeledArray]) -> bool:
    matrices = (matrix for array in arrays if (matrix := to_symmetric_matrix(array)) is not None)
    high_matrices = (
        matrix for matrix in matrices if _get_absolute_edges(matrix).max() > HIGH_CORRELATION
    )
    return len(list(islice(high_matrices, MIN_MATRIX_COUNT))) == MIN_MATRIX_COUNT


def _find_scale_evidence(name: str, matrix: Matrix) -> Evidence[MatrixValues] | None:
    diagonal = _classify_diagonal(matrix)
    if diagonal == "other":
        return None
    if diagonal == "infinite":
        return Evidence("fisher-z", f"{name} has the Fisher z of 1 on its diagonal")
    if _has_edge_above_one(matrix):
        return Evidence("fisher-z", f"{name} has values beyond 1")
    if diagonal == "unit":
        return Evidence("correlation", f"{name} has a diagonal of 1 and no larger value")
    if _is_singular(matrix) != _is_singular(np.tanh(matrix)):
        value_kind: MatrixValues = "correlation" if _is_singular(matrix) else "fisher-z"
        return Evidence(value_kind, f"the eigenvalues of {name} fit only {value_kind}")
    return None


def _build_asymmetry_error(array: LabeledArray) -> NeurositeError:
    return NeurositeError(
        f"{array.name} has shape {array.values.shape} and is not a symmetric matrix. Directed "
        "connectivity (gPPI, Granger, DCM) cannot be read. Export correlations or time series, "
        "and choose files of one kind with `glob`."
    )


def _check_fisher_z_range(name: str, matrix: Matrix) -> None:
    if np.isinf(matrix[~np.eye(len(matrix), dtype=bool)]).any():
        raise NeurositeError(f"{name} is infinite off its diagonal. Compute it again.")
    if np.mean(_get_absolute_edges(matrix) > MAX_FISHER_Z) > 0.01:
        raise NeurositeError(
            f"{name} holds values up to {_get_absolute_edges(matrix).max():.3g}, too large for "
            "correlations or Fisher z. They may be z statistics, as FSLNets writes. Export "
            "correlations or time series."
        )


def to_correlation_matrix(array: LabeledArray, scale: Scale) -> Matrix:
    """Return correlations with a unit diagonal. A region without edges is NaN throughout."""
    matrix = to_symmetric_matrix(array)
    if matrix is None:
        raise _build_asymmetry_error(array)
    diagonal = _classify_diagonal(matrix)
    # giga_connectome puts the correlation within each region on the diagonal.
    if diagonal == "other" and (
        array.matrix_values is None or np.nanmax(np.diag(matrix)) > 1 + ROUNDING_TOLERANCE
    ):
        raise NeurositeError(
            f"{array.name} holds neither correlations nor Fisher z; it may be a covariance matrix. "
            "Export correlations or time series."
        )
    _check_fisher_z_range(array.name, matrix)
    if scale.values == "correlation":
        if diagonal == "infinite" or _has_edge_above_one(matrix):
            raise NeurositeError(
                f"{array.name} holds values beyond 1, so they are not correlations. Put every "
                f"matrix on one scale or, only if every one holds Fisher z, give {FISHER_Z_OPTION}."
            )
        is_inconsistent = diagonal == "blank" and "unit" in scale.diagonals and not scale.is_stated
        if is_inconsistent and _get_absolute_edges(matrix).any() and not _is_singular(matrix):
            raise NeurositeError(
                f"{array.name} has a blank diagonal, unlike other matrices, and could hold Fisher "
                "z. If it does, convert it. If not, give `matrix_values='correlation'`."
            )
    elif (diagonal, *scale.diagonals) != ("unit", "unit"):  # some tools give z a unit diagonal
        evidence = _find_scale_evidence(array.name, matrix)
        if evidence and evidence.value == "correlation":
            raise NeurositeError(
                f"The other matrices hold Fisher z, but {evidence.reason}. Put them all on one "
                "scale."
            )
    np.fill_diagonal(matrix, 0)
    matrix = np.tanh(matrix) if scale.values == "fisher-z" else matrix.clip(-1, 1)
    is_missing = ~np.nan_to_num(matrix).any(axis=0)
    np.fill_diagonal(matrix, 1)
    matrix[is_missing] = matrix[:, is_missing] = np.nan
    return (matrix + matrix.T) / 2
