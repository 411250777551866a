"""Stacks in NumPy and MATLAB files: one array, a cell array, or an array under each ID."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.column_names import SUBJECT_KEYS, get_column_key
from neurosite.io.formats import variables
from neurosite.io.formats.edge_names import DIGITS_PATTERN, is_edge_count, parse_edge_names
from neurosite.io.formats.stacks.base import ScanStack, StackHints, is_id_variable
from neurosite.io.formats.variables import (
    NamedArrays,
    is_edge_vector,
    is_numeric_block,
    to_text_list,
)
from neurosite.support.errors import NeurositeError

CELL_INDEX_PATTERN = re.compile(r"(.+)[({] *(:|\d+) *, *(:|\d+) *[)}]")
SubjectLists = dict[str, tuple[str, ...]]


def parse_array_stack(
    arrays: NamedArrays, path: Path, variable: str | None, hints: StackHints
) -> ScanStack | None:
    """Return the stack among `arrays`, or None if they hold a single scan."""
    index_match = CELL_INDEX_PATTERN.fullmatch(variable or "")
    selected = variables.select_variables(arrays, index_match[1] if index_match else variable, path)
    lists = {
        name: items
        for name, array in arrays.items()
        if variables.get_variable_key(name) not in variables.REGION_VARIABLES
        and (items := to_text_list(array))
    }
    if counts := frozenset(len(items) for name, items in lists.items() if is_id_variable(name)):
        hints = replace(hints, subject_counts=counts)

    stacks = {
        n: a
        for n, a in selected.items()
        if _is_scan_cell_array(a) or (is_numeric_block(a, 3) and len(a) > 1)
    }
    blocks = {name: array for name, array in selected.items() if is_numeric_block(array, 2)}
    if stacks and blocks and not (hints.is_only_file or counts):
        return None  # one subject's file, with a 3D array such as sliding windows beside the scan
    stacks = stacks or {
        n: a for n, a in blocks.items() if any(map(hints.is_subjects_by_edges, (a, a.T)))
    }
    if len(stacks) > 1:
        raise variables.build_variable_error(stacks, path)
    if not stacks:
        scans_by_id = _find_arrays_by_id(selected, hints)
        scans = [[scan] for scan in scans_by_id.values()]
        return (
            _build_stack(scans, {"subject": tuple(scans_by_id)}, arrays, path)
            if scans_by_id
            else None
        )
    ((name, array),) = stacks.items()
    if array.dtype == object:
        return _build_stack(
            _split_cell_array(array, name, index_match, hints.subject_counts, path),
            lists,
            arrays,
            path,
        )
    array = np.moveaxis(array, _find_subject_axis(array, hints.subject_counts, path), 0)
    size_limits.check_limit(path, len(array), size_limits.MAX_SUBJECTS, "scans")
    return _build_stack([[scan] for scan in array], lists, arrays, path)


def _build_stack(
    scans: list[list[NDArray[Any]]], lists: SubjectLists, arrays: NamedArrays, path: Path
) -> ScanStack:
    for name, items in lists.items():
        if get_column_key(name).removesuffix("s") in SUBJECT_KEYS and len(items) != len(scans):
            raise NeurositeError(
                f"{path} has {len(items)} IDs for {len(scans)} scans. Save it again."
            )
    regions = variables.find_region_names(arrays)
    labeled_scans = [
        [
            variables.build_labeled_array(f"scan {n} of {path}", run, regions)
            for run in runs
            if run.size
        ]
        for n, runs in enumerate(scans, 1)
    ]
    for items in lists.values():
        if scans[0][0].shape == (len(items),) and parse_edge_names(items):
            labeled_scans = [
                [replace(array, column_labels=items) for array in runs] for runs in labeled_scans
            ]
    lists = {name: items for name, items in lists.items() if len(items) == len(scans)}
    opaque = tuple(name for name, variable in arrays.items() if variables.is_opaque(variable))
    return ScanStack(labeled_scans, lists, opaque_variables=opaque)


def _is_scan(array: object) -> bool:
    return isinstance(array, np.ndarray) and (is_numeric_block(array, 2) or is_edge_vector(array))


def _is_scan_cell_array(array: NDArray[Any]) -> bool:
    """Return whether every non-empty cell is a scan. An empty cell is a missing condition."""
    if array.dtype != object or array.ndim > 2 or array.size < 2:
        return False
    filled = [cell for cell in array.flat if np.size(cell)]
    return bool(filled) and all(map(_is_scan, filled))


def _find_subject_axis(array: NDArray[Any], counts: frozenset[int], path: Path) -> int:
    shape = array.shape
    axes = [axis for axis in range(array.ndim) if shape[axis] in counts or not counts]
    if array.ndim == 2:
        edges = [axis for axis in (0, 1) if is_edge_count(shape[1 - axis])]
        return next((axis for axis in edges if axis in axes), edges[0])
    symmetric = [
        axis
        for axis in axes
        if len(set((scan := np.moveaxis(array, axis, 0)[0]).shape)) == 1
        and np.allclose(scan, scan.T, atol=0, rtol=0.01, equal_nan=True)
    ]
    square = [axis for axis in axes if len({*shape[:axis], *shape[axis + 1 :]}) == 1]
    axes = symmetric or square or axes
    # The subject axis is the first in NumPy, but the first or the last in MATLAB.
    if len(axes) == 1 or (0 in axes and path.suffix.lower() != ".mat"):
        return axes[0]
    problem = (
        "several axes could index participants" if axes else f"there are {max(counts)} participants"
    )
    raise NeurositeError(
        f"{path} has shape {shape}, but {problem}. Save a list of IDs named subjects in it, give "
        "`participants` a row for each scan in the same order, or save a file for each participant."
    )


def _split_cell_array(
    cells: NDArray[Any],
    name: str,
    index_match: re.Match[str] | None,
    counts: frozenset[int],
    path: Path,
) -> list[list[NDArray[Any]]]:
    """Return each subject's runs from cells of subjects by conditions, or the transpose.

    Conditions are read as runs only if `variable` has the index `(:,:)`.
    """
    if cells.size in cells.shape:
        return [[cell] for cell in cells.ravel()]
    subscripts = index_match.groups()[1:] if index_match else None
    if subscripts and subscripts.count(":") == 1:
        axis = 1 - subscripts.index(":")
        if not 1 <= int(subscripts[axis]) <= cells.shape[axis]:
            raise NeurositeError(f"{name} in {path} has shape {cells.shape}. Check `variable`.")
        return [[cell] for cell in cells.take(int(subscripts[axis]) - 1, axis)]
    axes = [axis for axis in (0, 1) if cells.shape[axis] in counts]
    if len(axes) == 1 and subscripts == (":", ":"):
        return [list(runs) for runs in np.moveaxis(cells, axes[0], 0)]
    templates = [(":,{}", "{},:")[axis] for axis in axes or (0, 1)]
    suggestions = [
        f"`variable='{name}({template.format(n)})'`" for template in templates for n in (1, 2)
    ]
    raise NeurositeError(
        f"{name} in {path} is a cell array of shape {cells.shape}: participants and conditions. "
        f"Choose a condition, as with {' or '.join(suggestions)}."
        + f" If they are all runs of one kind, give `variable='{name}(:,:)'`."
        * (len(axes) == 1)
    )


def _find_arrays_by_id(arrays: NamedArrays, hints: StackHints) -> dict[str, NDArray[Any]]:
    """Return the scans keyed by subject ID, which may be any one level of a struct."""
    scans = {name: array for name, array in arrays.items() if _is_scan(array)}
    if len(scans) < 2:
        return {}
    levels = [list(scans), *zip(*(name.split(".") for name in scans), strict=False)]
    for names in levels if hints.is_subject_id else levels[::-1]:
        is_keyed = (
            any(map(hints.is_subject_id, names))
            if hints.is_subject_id
            else all(map(DIGITS_PATTERN.search, names))
        )
        if is_keyed and len(set(names)) == len(scans):
            return dict(zip(names, scans.values(), strict=True))
    return {}
