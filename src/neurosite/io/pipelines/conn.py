"""CONN: denoised series in `ROI_SubjectN_ConditionN.mat`, and Fisher z in `resultsROI_*.mat`."""

import re
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.matlab import read_matlab
from neurosite.io.formats.variables import NamedArrays, to_text_list
from neurosite.io.pipelines.base import PLACEHOLDER, ContentKind, ScanFile
from neurosite.support.errors import NeurositeError

PIPELINE_NAME = "CONN"
FILE_NAME_PATTERN = re.compile(r"(ROI|resultsROI)_(?:Subject(\d+)_)?(Condition\d+)")
NON_SCAN_PATTERN = re.compile(
    r"(ROI|COV|COND|DATA|REX)_Subject\d+_(Session|Condition)\d+.*|_list_\w+"
)
ALL_VOLUMES_CONDITION = "Condition000"
NON_REGION_PATTERN = re.compile(
    r"(Gr[ae]y|White) Matter|CSF|Effect of .*|realignment|scrubbing|Q[AC]_.*"
)


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    match = FILE_NAME_PATTERN.fullmatch(file.stem)
    if not match or file.extension != ".mat":
        is_non_scan = NON_SCAN_PATTERN.fullmatch(file.stem)
        return replace(file, content=ContentKind.NO_SCAN) if is_non_scan else None
    product, number, condition = match.groups()
    is_series = product == "ROI"
    # The group file duplicates the subjects' files, so it has the lower preference.
    matrix_kind = ContentKind.MATRIX if number else ContentKind.FISHER_MATRIX
    return replace(
        file,
        content=ContentKind.SERIES if is_series else matrix_kind,
        pipeline=PIPELINE_NAME,
        ids=(number,) if number else (),
        template=file.relative_path.replace(f"Subject{number}", f"Subject{PLACEHOLDER}"),
        variant={"condition": condition},
        preprocessing={"pipeline": PIPELINE_NAME},
        reader=read_series if is_series else read_matrix,
    )


def drop_all_volumes_files(files: list[ScanFile]) -> list[ScanFile]:
    """Drop `Condition000` where there are series of a defined condition. CONN always writes it."""
    series = [
        file
        for file in files
        if file.pipeline == PIPELINE_NAME and file.content == ContentKind.SERIES
    ]
    redundant = {file for file in series if file.variant["condition"] == ALL_VOLUMES_CONDITION}
    return files if len(redundant) == len(series) else [f for f in files if f not in redundant]


def read_series(path: Path, _variable: str | None) -> LabeledArray:
    arrays = read_matlab(path)
    names = _get_name_list(arrays, "names", path)
    cells = _get_variable(arrays, "data", path).ravel()
    if len(cells) != len(names) or any(np.ndim(cell) != 2 for cell in cells):
        raise NeurositeError(f"{path} does not have a cell of data for each name. Copy it again.")
    # A region's first column is its mean, and any others are principal components.
    signals = {
        name: cell[:, 0]
        for name, cell in zip(names, cells, strict=True)
        if cell.size and not NON_REGION_PATTERN.fullmatch(name)
    }
    if len({len(signal) for signal in signals.values()}) != 1:
        raise NeurositeError(f"{path} has no regions of one length. Run CONN's denoising again.")
    values = np.column_stack(list(signals.values()))
    if (weights := arrays.get("conditionweights")) is not None and weights.size:
        is_in_condition = np.ravel(weights.flat[0] if weights.dtype == object else weights) > 0
        values = values[is_in_condition] if len(is_in_condition) == len(values) else values
    covariates = _find_covariates(arrays, names)
    return LabeledArray(
        str(path), values, tuple(signals), orientation="time-by-region", non_regions=covariates
    )


def read_matrix(path: Path, _variable: str | None) -> LabeledArray:
    return read_matrices(path)[0]


def read_matrices(path: Path) -> list[LabeledArray]:
    """Read each slice of `Z`, whose rows are `names` and whose columns are `names2`."""
    arrays = read_matlab(path)
    rows, columns = _get_name_list(arrays, "names", path), _get_name_list(arrays, "names2", path)
    values = np.atleast_3d(_get_variable(arrays, "Z", path))
    regions = tuple(name for name in rows if not NON_REGION_PATTERN.fullmatch(name))
    if values.shape[:2] != (len(rows), len(columns)) or not set(regions) <= set(columns):
        raise NeurositeError(
            f"{path} does not relate each source to every other. Run CONN's ROI-to-ROI analysis "
            "with the same regions as sources and targets."
        )
    values = values[np.ix_([*map(rows.index, regions)], [*map(columns.index, regions)])]
    names = (
        [f"scan {n + 1} of {path}" for n in range(values.shape[2])]
        if values.shape[2] > 1
        else [str(path)]
    )
    covariates = _find_covariates(arrays, columns) or _find_covariates(arrays, rows)
    return [
        LabeledArray(
            name, matrix, regions, regions, matrix_values="fisher-z", non_regions=covariates
        )
        for name, matrix in zip(names, np.moveaxis(values, 2, 0), strict=True)
    ]


def _find_covariates(arrays: NamedArrays, names: tuple[str, ...]) -> frozenset[str]:
    """Return the `names` whose coordinates in `xyz` are NaN, unless none has coordinates."""
    coordinates = arrays.get("xyz", np.empty(0)).ravel()
    if len(coordinates) != len(names):
        return frozenset()
    is_covariate = [np.size(xyz) and np.asarray(pd.isna(xyz)).all() for xyz in coordinates]
    return frozenset(() if all(is_covariate) else compress(names, is_covariate))


def _get_variable(arrays: NamedArrays, name: str, path: Path) -> NDArray[Any]:
    if name not in arrays:
        raise NeurositeError(f"{path} has CONN's name, but no variable {name!r}. Rename it.")
    return arrays[name]


def _get_name_list(arrays: NamedArrays, name: str, path: Path) -> tuple[str, ...]:
    return to_text_list(_get_variable(arrays, name, path)) or ()
