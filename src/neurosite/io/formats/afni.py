"""The output of AFNI's 3dNetCorr: time series in `.netts`, and matrices in `.netcc`."""

from pathlib import Path

import numpy as np

from neurosite.io import size_limits
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.options import MatrixValues
from neurosite.support.errors import NeurositeError

MATRIX_VALUES_BY_BLOCK: dict[str, MatrixValues] = {"CC": "correlation", "FZ": "fisher-z"}


def read_netts(path: Path) -> LabeledArray:
    """Read a row for each region. With `-ts_label`, each row starts with an integer label."""
    with size_limits.translate_read_errors(path, "a .netts file"):
        lines = _read_lines(path)
        first_cells, second_cells = zip(*(line.split(None, 2)[:2] for line in lines), strict=True)
        has_labels = all(map(str.isdigit, first_cells)) and not all(map(str.isdigit, second_cells))
        values = np.loadtxt(lines, ndmin=2)[:, int(has_labels) :]
    return LabeledArray(
        str(path),
        values,
        row_labels=first_cells if has_labels else None,
        orientation="region-by-time",
    )


def read_netcc(path: Path) -> LabeledArray:
    """Read the block `CC` or else `FZ`. It follows the counts, optional names and the labels."""
    with size_limits.translate_read_errors(path, "a .netcc file"):
        lines = _read_lines(path)
        starts = {line.strip("# \t"): index for index, line in enumerate(lines) if line[0] == "#"}
        block = next((name for name in MATRIX_VALUES_BY_BLOCK if name in starts), None)
        if block is None:
            raise NeurositeError(
                f"{path} has no block of correlations headed '# CC' or '# FZ'. "
                "Run 3dNetCorr again, and keep the whole file."
            )
        region_count = int(lines[0].lstrip("# ").split()[0])
        values = np.loadtxt(lines[starts[block] + 1 :][:region_count], ndmin=2)
        header_rows = [line.split() for line in lines[:5] if line[0] != "#"]
        # Without a label table, the names only repeat the labels, padded with zeros.
        has_numeric_names = "WITH_ROI_LABELS" in starts and all(map(str.isdigit, header_rows[0]))
        labels = tuple(header_rows[has_numeric_names])
        if values.shape != (region_count, len(labels)) or len(labels) != region_count:
            raise ValueError(f"block {block} has shape {values.shape} for {region_count} regions")
    return LabeledArray(
        str(path), values, labels, labels, matrix_values=MATRIX_VALUES_BY_BLOCK[block]
    )


def _read_lines(path: Path) -> list[str]:
    return list(filter(str.strip, size_limits.read_limited_bytes(path).decode().splitlines()))
