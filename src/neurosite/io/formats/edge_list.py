"""Edge lists: a line for each edge, with two regions and a value."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from neurosite.cohort.cell_parsing import is_missing
from neurosite.io.column_names import get_column_key
from neurosite.io.formats.edge_names import MIN_EDGE_COUNT, EdgeIndex
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.tables import QUOTED_CELL_PATTERN
from neurosite.support.errors import NeurositeError

MAX_COLUMNS = 8
MAX_LINE_BYTES = 1000
VALUE_COLUMN_PATTERN = re.compile(r"r|z|fc|corr.*|pearson.*|fisher.*|weight|value|connectivity")
INTEGER_PATTERN = re.compile(r"\d+([.,]0*(e\+?\d+)?)?|\d\.\d*0{6}e\+\d+", re.IGNORECASE)
REGION_LABEL_PATTERN = re.compile(rf"{INTEGER_PATTERN.pattern}|.*[^-+−\d.,e].*", re.IGNORECASE)


def read_edge_list(content: bytes, name: str) -> LabeledArray | None:
    """Return the matrix of an edge list, or None if `content` is any other text."""
    delimiter, last_row = _split_last_row(content)
    if not 3 <= len(last_row) <= MAX_COLUMNS:
        return None
    candidates = [index for index, cell in enumerate(last_row) if _is_region_label(cell)]
    if len(candidates) < 2:
        return None
    columns = _read_columns(content, delimiter, len(last_row))
    if len(columns[0]) < MIN_EDGE_COUNT:
        return None
    first_row = [column[0].as_py().strip() for column in columns]
    encoded = {index: columns[index][1:].dictionary_encode() for index in candidates}
    if not (endpoint_labels := _find_endpoint_columns(encoded)):
        return None
    labels = {label for column in endpoint_labels.values() for label in column}
    has_header = first_row[-3:] == [*"012"] or not labels.issuperset(
        first_row[index] for index in endpoint_labels
    )
    cells = {i: c[int(has_header) :] for i, c in enumerate(columns) if i not in endpoint_labels}
    values = _select_values(cells, first_row, name)
    if values is None:
        return None

    code_by_label, endpoints = dict[str, int](), []
    for index, column_labels in endpoint_labels.items():
        first_labels = [] if has_header else [first_row[index]]
        codes = np.array(
            [code_by_label.setdefault(x, len(code_by_label)) for x in first_labels + column_labels]
        )
        endpoints += [
            codes[: len(first_labels)],
            codes[len(first_labels) :].take(encoded[index].indices.to_numpy()),
        ]
    regions = list(code_by_label)
    if all(map(INTEGER_PATTERN.fullmatch, regions)):
        regions = [f"{float(region.replace(',', '.')):.0f}" for region in regions]
    return _build_matrix(EdgeIndex.from_codes(np.concatenate(endpoints), regions), values, name)


def _split_last_row(content: bytes) -> tuple[str, list[str]]:
    """Return the delimiter and the cells of the last row that is not blank."""
    tail = content[-MAX_LINE_BYTES:]
    start = tail.rstrip(b" \t\n,;").rfind(b"\n") + 1
    line = tail[start:].partition(b"\n")[0].decode(errors="replace").strip(" ")
    unquoted = QUOTED_CELL_PATTERN.sub("", line)
    delimiter = next((candidate for candidate in "\t;," if unquoted.count(candidate) > 1), " ")
    return delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _is_region_label(cell: str) -> bool:
    return bool(REGION_LABEL_PATTERN.fullmatch(cell.strip())) and not is_missing(cell.strip())


def _read_columns(content: bytes, delimiter: str, column_count: int) -> list[pa.Array]:
    """Return string columns without titles and blank rows. A damaged row becomes a missing edge."""
    if delimiter == " ":
        codes = np.frombuffer(b"\n" + content, np.uint8)
        if (is_padding := (codes[1:] == ord(" ")) & (codes[:-1] <= ord(" "))).any():
            content = codes[1:][~is_padding].tobytes()
        if ((codes[:-1] == ord(" ")) & (codes[1:] == ord("\n"))).any():
            content = content.replace(b" \n", b"\n")
    elif b'"' in content:
        content = content.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    names = list(map(str, range(column_count)))
    table = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(use_threads=False, column_names=names),
        arrow_csv.ParseOptions(delimiter=delimiter, invalid_row_handler=lambda row: "skip"),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [column.combine_chunks() for column in table.columns]
    is_row = np.sum([pc.binary_length(column).to_numpy() > 0 for column in columns], axis=0) > 1
    return columns if is_row.all() else [column.filter(is_row) for column in columns]


def _find_endpoint_columns(columns: dict[int, pa.DictionaryArray]) -> dict[int, list[str]]:
    """Return the distinct labels of the first two columns that share a third of their labels."""
    labels = {
        index: [label.strip() for label in column.dictionary.to_pylist()]
        for index, column in columns.items()
        if 1 < len(column.dictionary) < len(column)
    }
    for pair in combinations(labels, 2):
        first, second = (set(labels[index]) for index in pair)
        union = first | second
        if 3 * len(first & second) >= len(union) and all(map(_is_region_label, union)):
            return {index: labels[index] for index in pair}
    return {}


def _select_values(
    columns: dict[int, pa.Array], header: Sequence[str], name: str
) -> NDArray[np.float64] | None:
    """Return the numbers of the column that holds fractions, which an index does not."""
    numbers = {index: _parse_numbers(column) for index, column in columns.items()}
    fractional = [index for index, values in numbers.items() if (values > np.floor(values)).any()]
    if not fractional:
        return None
    named_indices = [
        index
        for index in fractional
        if VALUE_COLUMN_PATTERN.fullmatch(get_column_key(header[index]))
    ]
    if len(fractional) > 1 and len(named_indices) != 1:
        raise NeurositeError(f"{name} lists several values for each edge. Head one column r or z.")
    index = (named_indices or fractional)[0]
    for cell in columns[index].take(np.flatnonzero(np.isnan(numbers[index]))).to_pylist():
        if not is_missing(cell.strip()):
            raise NeurositeError(f"{name} holds {cell[:40]!r}, which is not a number. Correct it.")
    return numbers[index]


def _parse_numbers(cells: pa.Array) -> NDArray[np.float64]:
    """Return NaN for cells that are not numbers."""
    with suppress(pa.ArrowInvalid):
        cells[-2:].cast(pa.float64())  # a failed cast is slow, so fail on two cells
        return np.asarray(cells.cast(pa.float64()))
    cells = pc.replace_substring(pc.ascii_trim_whitespace(cells), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()))
    text = pc.replace_substring(cells, "−", "-").to_pandas().str.strip()
    return np.asarray(pd.to_numeric(text, errors="coerce"), dtype=float)


def parse_numeric_edge_list(values: NDArray[Any], name: str) -> LabeledArray | None:
    """Return the matrix of an array whose rows are two region numbers and a value, or None."""
    if values.shape[1] != 3 or len(values) < MIN_EDGE_COUNT:
        return None
    is_integer = [bool((column == np.floor(column)).all()) for column in values.T]
    if is_integer != [True, True, False] or not (np.abs(values[:, :2]) < 1e9).all():
        return None
    return _build_matrix(EdgeIndex.from_endpoints(*values.T[:2].astype(int)), values[:, 2], name)


def _build_matrix(edges: EdgeIndex, values: NDArray[Any], name: str) -> LabeledArray | None:
    if edges.is_unique and len(edges.regions) < len(values):
        return edges.to_matrix(name, values)
    return None
