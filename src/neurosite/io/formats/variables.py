"""Select the scan and the region names among the variables of a NumPy or MATLAB file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.column_names import get_column_key
from neurosite.io.formats.edge_list import parse_numeric_edge_list
from neurosite.io.formats.edge_names import is_edge_count
from neurosite.io.formats.labeled_array import AxisLabels, LabeledArray
from neurosite.io.formats.workbook import format_cell
from neurosite.support.errors import NeurositeError, format_list

NamedArrays = dict[str, NDArray[Any]]
DPABI_SERIES_VARIABLE = "roisignals"
SERIES_VARIABLES = (DPABI_SERIES_VARIABLE, "timeseries", "ts", "signals")
REGION_VARIABLES = ("regions", "regionlabels", "regionnames", "roilabels", "roinames")
# MATLAB classes that could hold IDs, and that neither SciPy nor h5py decodes.
OPAQUE_CLASSES = (b"string", b"categorical", b"table")
OPAQUE_PLACEHOLDER = "<MATLAB object>"  # the readers' placeholder for such a variable


def get_variable_key(name: str) -> str:
    """Return the column key of the last field of a dotted `name`."""
    return get_column_key(name.rpartition(".")[2])


def select_variables(arrays: NamedArrays, variable: str | None, path: Path) -> NamedArrays:
    """Return the arrays that `variable` names: itself, a field, or the fields of a struct."""
    if variable is None:
        return arrays
    if variable in arrays:
        return {variable: arrays[variable]}
    matches = {name: array for name, array in arrays.items() if f".{variable}." in f".{name}."}
    if not matches:
        raise build_variable_error(arrays, path)
    return matches


def build_variable_error(arrays: NamedArrays, path: Path) -> NeurositeError:
    if not arrays:
        return NeurositeError(f"{path} holds no plain array. Save the scan as numbers.")
    description = format_list(f"{name} {array.shape}" for name, array in arrays.items())
    return NeurositeError(
        f"{path} holds {description}. Name the array of the scan with `variable`."
    )


def extract_single_scan(arrays: NamedArrays, path: Path, variable: str | None) -> LabeledArray:
    selected = {
        name: _unwrap_array(array)
        for name, array in select_variables(arrays, variable, path).items()
    }
    candidates = [name for name, array in selected.items() if is_numeric_block(array, 2)]
    candidates = [
        name for name in candidates if get_variable_key(name) in SERIES_VARIABLES
    ] or candidates
    candidates = candidates or [name for name, array in selected.items() if is_edge_vector(array)]
    if len(candidates) != 1 and len(selected) != 1:
        raise build_variable_error(arrays, path)
    name = next(iter(candidates or selected))
    values = selected[name]
    size_limits.check_limit(path, values.nbytes, size_limits.MAX_SCAN_BYTES, "bytes")
    if get_variable_key(name) == DPABI_SERIES_VARIABLE:
        return LabeledArray(str(path), values, orientation="time-by-region")
    return build_labeled_array(str(path), values, find_region_names(arrays))


def _unwrap_array(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == object and array.size == 1 and isinstance(array.item(), np.ndarray):
        array = array.item()
    return array.squeeze() if array.ndim > 2 and array.squeeze().ndim == 2 else array


def build_labeled_array(name: str, values: NDArray[Any], regions: AxisLabels) -> LabeledArray:
    """Return `values` with `regions` as the labels of each axis of matching length."""
    if is_edge_vector(values):
        return LabeledArray(
            name, values.reshape(1, -1), metadata_columns={"regions": regions} if regions else {}
        )
    LabeledArray(name, values)  # validates the dtype and the dimensions
    if (matrix := parse_numeric_edge_list(values, name)) is not None:
        return matrix
    if regions and len(regions) not in values.shape and get_column_key(regions[0]) == "background":
        regions = regions[1:]  # nilearn's atlases list it, and its maskers extract no signal for it
    rows, columns = (regions if regions and len(regions) == n else None for n in values.shape)
    if regions and not (rows or columns):
        raise NeurositeError(
            f"{name} has shape {values.shape}, but {len(regions)} regions are named. "
            "Give one name for each region."
        )
    return LabeledArray(name, values, columns, rows)


def is_numeric_block(array: NDArray[Any], dimensions: int) -> bool:
    """Return whether `array` is numeric, has `dimensions` axes, and is no scalar or list."""
    return array.ndim == dimensions and array.dtype.kind in "fiu" and min(array.shape[-2:]) > 1


def is_edge_vector(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and array.size in array.shape and is_edge_count(array.size)


def find_region_names(arrays: NamedArrays) -> AxisLabels:
    lists = (
        to_text_list(array)
        for name, array in arrays.items()
        if get_variable_key(name) in REGION_VARIABLES
    )
    return next(filter(None, lists), None)


def to_text_list(array: NDArray[Any]) -> AxisLabels:
    """Return the items of a one-dimensional array as text, or None for other arrays."""
    if array.size != max(array.shape, default=0) or array.size > size_limits.MAX_SUBJECTS:
        return None
    if array.dtype == object and any(np.size(item) > 1 for item in array.flat):
        return None
    if array.dtype == object:
        texts = tuple("".join(map(_format_item, np.ravel(cell).tolist())) for cell in array.flat)
    else:
        texts = tuple(map(_format_item, array.ravel().tolist()))
    return None if OPAQUE_PLACEHOLDER in texts else texts


def is_opaque(array: object) -> bool:
    """Return whether `array` is, or has a cell that is, a MATLAB object of `OPAQUE_CLASSES`."""
    if not isinstance(array, np.ndarray):
        return False
    if array.dtype == object:
        return any(map(is_opaque, array.flat))
    return array.dtype.kind == "U" and array.size == 1 and array.item() == OPAQUE_PLACEHOLDER


def _format_item(item: object) -> str:
    return format_cell(item.decode(errors="replace") if isinstance(item, bytes) else item)
