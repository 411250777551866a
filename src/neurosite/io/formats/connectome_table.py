"""Read and write the files of `export`: one row per subject, with metadata and named edges."""

import csv
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from neurosite.io import size_limits
from neurosite.io.formats.edge_names import EDGE_NAME_SEPARATOR
from neurosite.io.formats.matlab import read_matlab
from neurosite.io.formats.npy import read_npz
from neurosite.io.formats.tables import to_text_table
from neurosite.io.formats.variables import NamedArrays, to_text_list
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import escape_formulas, unescape_formulas, write_atomically

# The kind of edge is stored in two columns, since CSV has no metadata.
CONNECTOME_COLUMN, HARMONIZED_COLUMN = "neurosite_connectome", "neurosite_harmonized"
VIEW_SEPARATOR = "::"
EDGES_VARIABLE, EDGE_NAMES_VARIABLE, LABEL_NAME_COLUMN = "edges", "edge_names", "label_name"
MATLAB_HEADER = b"MATLAB 5.0 MAT-file, with connectomes from neurosite".ljust(116)
LEAKAGE_WARNING = (
    "ComBat was fitted on all participants. These values are for description: in a "
    "cross-validation they would leak, as each test fold has shaped the training data. To "
    "harmonise inside each fold, give `harmonize='combat'` to evaluate, with data that are not "
    "harmonised."
)
MAX_MATLAB_ARRAY_BYTES = 2**31
MAX_MATLAB_NAME_LENGTH = 63


@dataclass(frozen=True, eq=False)
class ConnectomeTable:
    """`table` has one row per row of `edges`, whose columns are `edge_names`."""

    table: pd.DataFrame
    edges: Floats
    edge_names: list[str]


class ExportContents(NamedTuple):
    """The contents of an exported file, with each column of its metadata as text."""

    columns: dict[str, tuple[str, ...]]
    edges: Floats
    edge_names: list[str]


def _to_arrow(exported: ConnectomeTable) -> pa.Table:
    columns = [pa.array(exported.table[name], from_pandas=True) for name in exported.table]
    columns += [pa.array(edge, from_pandas=True) for edge in np.ascontiguousarray(exported.edges.T)]
    return pa.table(columns, names=[*exported.table, *exported.edge_names])


def _write_parquet(exported: ConnectomeTable, file: BinaryIO) -> None:
    from pyarrow import parquet

    parquet.write_table(_to_arrow(exported), file, use_dictionary=False, write_statistics=False)


def _write_csv(exported: ConnectomeTable, file: BinaryIO) -> None:
    names = escape_formulas(pd.DataFrame({"name": exported.edge_names}))["name"].tolist()
    escaped = ConnectomeTable(escape_formulas(exported.table), exported.edges, names)
    pyarrow.csv.write_csv(_to_arrow(escaped), file)  # several times as fast as pandas


def _to_arrays(exported: ConnectomeTable, text_dtype: type) -> NamedArrays:
    """Return the arrays of `exported`, under names that are valid in MATLAB and NumPy."""
    arrays = {
        EDGES_VARIABLE: exported.edges,
        EDGE_NAMES_VARIABLE: np.array(exported.edge_names, dtype=text_dtype),
    }
    suffixes: dict[str, int] = {}  # the last number that was appended to each stem
    for name, column in exported.table.items():
        key = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", str(name), flags=re.ASCII))
        key = stem = key[: MAX_MATLAB_NAME_LENGTH - 8]
        while key in arrays or key in ("file", "allow_pickle"):  # the keywords of np.savez
            suffixes[stem] = suffixes.get(stem, 1) + 1
            key = f"{stem}_{suffixes[stem]}"
        is_text = column.dtype.kind not in "fiu"
        arrays[key] = (
            np.array(column.tolist(), dtype=text_dtype) if is_text else column.to_numpy(float)
        )
    return arrays


def _write_npz(exported: ConnectomeTable, file: BinaryIO) -> None:
    np.savez(file, **_to_arrays(exported, str))  # type: ignore[arg-type]


def _write_matlab(exported: ConnectomeTable, file: BinaryIO) -> None:
    from scipy.io import savemat

    if exported.edges.nbytes >= MAX_MATLAB_ARRAY_BYTES:
        raise NeurositeError("A .mat file holds arrays of under 2 GB. Give `out` a .parquet file.")
    savemat(file, _to_arrays(exported, object), oned_as="column")
    file.seek(0)
    file.write(MATLAB_HEADER)


WRITERS: dict[str, Callable[[ConnectomeTable, BinaryIO], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".npz": _write_npz,
    ".mat": _write_matlab,
}


def write_connectome_table(exported: ConnectomeTable, path: Path) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        WRITERS[path.suffix.lower()](exported, file)


def is_connectome_table(path: Path) -> bool:
    """Return whether the header of `path` is an export's. Every Parquet file counts as one."""
    match path.suffix.lower():
        case ".csv":
            return bool(
                re.search(f',"?{CONNECTOME_COLUMN}"?,'.encode(), size_limits.read_first_line(path))
            )
        case ".mat":
            return size_limits.read_first_line(path).startswith(MATLAB_HEADER)
        case ".npz":
            with suppress(Exception), zipfile.ZipFile(path) as archive:  # reading reports damage
                return f"{CONNECTOME_COLUMN}.npy" in archive.namelist()
    return path.suffix.lower() == ".parquet"


def read_connectome_table(path: Path, variable: str | None) -> ExportContents:
    """Return the metadata, and the edges of one view, which `variable` selects."""
    size_limits.check_file_size(path, size_limits.MAX_ARCHIVE_BYTES)
    with size_limits.translate_read_errors(path, "a table of connectomes"):
        exported = READERS[path.suffix.lower()](path)
    if not all(VIEW_SEPARATOR in name for name in exported.edge_names):
        return exported
    views, _, names = np.transpose([name.partition(VIEW_SEPARATOR) for name in exported.edge_names])
    if variable not in views.tolist():
        suggestions = (f"`variable={view!r}`" for view in dict.fromkeys(views.tolist()))
        raise NeurositeError(
            f"{path} holds several views. Choose one of {format_list(suggestions)}."
        )
    is_selected = views == variable
    return ExportContents(
        exported.columns, exported.edges[:, is_selected], names[is_selected].tolist()
    )


def _read_parquet(path: Path) -> ExportContents:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        size = 4 * file.metadata.num_rows * file.metadata.num_columns
        limit = size_limits.get_unpacked_size_limit(path, size_limits.MAX_ARCHIVE_BYTES)
        size_limits.check_limit(path, size, limit, "bytes when unpacked")
        metadata, edges, names = _split_arrow_table(file.read(), path)
    return ExportContents(_to_text_columns(metadata), edges, names)


def _read_csv(path: Path) -> ExportContents:
    with path.open(encoding="utf-8-sig", newline="") as file:
        names = next(csv.reader(file))
    types = {name: pa.float32() if EDGE_NAME_SEPARATOR in name else pa.string() for name in names}
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=1 << 27),  # each block has a cost for each column
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types),
    )
    metadata, edges, names = _split_arrow_table(table, path)
    names = unescape_formulas(pd.DataFrame({"name": names}))["name"].tolist()
    return ExportContents(_to_text_columns(unescape_formulas(metadata)), edges, names)


def _to_text_columns(table: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    return {str(name): tuple(cells.tolist()) for name, cells in to_text_table(table).items()}


def _split_arrow_table(table: pa.Table, path: Path) -> tuple[pd.DataFrame, Floats, list[str]]:
    is_edge = np.array([EDGE_NAME_SEPARATOR in name for name in table.column_names], dtype=bool)
    if not is_edge.any():
        raise NeurositeError(
            f"{path} has no columns of edges. Give it a row for each participant, a column "
            f"subject, and a column for each edge, named as in Insula{EDGE_NAME_SEPARATOR}Amygdala."
        )
    edges, metadata = (table.select(np.flatnonzero(mask).tolist()) for mask in (is_edge, ~is_edge))
    values = np.array([column.to_numpy() for column in edges.columns], dtype=np.float32)
    return metadata.to_pandas(), np.ascontiguousarray(values.T), edges.column_names


def _from_arrays(arrays: NamedArrays) -> ExportContents:
    edges, labels = arrays.pop(EDGES_VARIABLE), arrays.pop(EDGE_NAMES_VARIABLE).ravel()
    names = [cell.item() for cell in labels] if labels.dtype == object else labels.tolist()
    if edges.shape[1:] != (len(names),):
        raise ValueError(f"{len(names)} names for edges of shape {edges.shape}")
    lists = {name: to_text_list(array) or () for name, array in arrays.items()}
    columns = {name: items for name, items in lists.items() if len(items) == len(edges)}
    return ExportContents(columns, edges, names)


READERS: dict[str, Callable[[Path], ExportContents]] = {
    ".parquet": _read_parquet,
    ".csv": _read_csv,
    ".npz": lambda path: _from_arrays(read_npz(path)),
    ".mat": lambda path: _from_arrays(read_matlab(path)),
}
