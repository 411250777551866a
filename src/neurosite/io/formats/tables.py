"""Read CSV, TSV and Excel tables as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosite.cohort.subject_table import check_decoded
from neurosite.io import size_limits
from neurosite.io.column_names import get_column_key
from neurosite.io.formats.workbook import TextRows, format_cell, read_visible_sheets
from neurosite.support.errors import NeurositeError, OptionMismatchError, format_list

TABLE_NAME_PATTERN = re.compile(
    r"(participants|.*phenotyp.*)\.(xlsx|(tsv|csv)(\.gz)?)", re.IGNORECASE
)
DELIMITERS = "\t;,|"
QUOTED_CELL_PATTERN = re.compile(r'(?<![^\t;,| \n])"(?:[^"]|"")*+"')
MAX_HEADER_SEARCH_ROWS = 50
SEMICOLON_ATTRIBUTE = "has_semicolons"  # a key of `DataFrame.attrs`
ARROW_STRING_TYPE = pa.large_string()


def read_table(path: str | Path, expected: Collection[str] = ()) -> pd.DataFrame:
    """Read every cell as text without surrounding spaces; a blank cell is "".

    Blank rows and titles above the header are left out. A row that holds one of the `expected`
    column names is taken as the header. A byte that is not UTF-8 becomes U+FFFD, which
    `check_decoded` refuses in the columns that are used.
    """
    tables = read_sheets(Path(path), expected)
    if len(tables) > 1:
        raise NeurositeError(
            f"{path} has such a table on several sheets: {format_list(tables)}. "
            "Save the one to read as a file of its own."
        )
    return next(iter(tables.values()))


def read_sheets(path: Path, expected: Collection[str]) -> dict[str, pd.DataFrame]:
    """Return the visible sheets with an `expected` column, or else all. Text is the sheet ""."""
    if path.suffix.lower() in (".xls", ".ods", ".sav", ".numbers", ".mat", ".npy", ".npz"):
        raise NeurositeError(
            f"Cannot read {path}: save it as .xlsx or CSV, with a header and a column of IDs."
        )
    delimiter, has_final_newline = "", True
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = {name: _to_arrow(rows) for name, rows in read_visible_sheets(path).items()}
    else:
        text = size_limits.read_limited_bytes(path, size_limits.MAX_TABLE_BYTES).decode(
            "utf-8-sig", "replace"
        )
        delimiter, rows = _split_rows(text, path)
        sheets, has_final_newline = {"": rows}, text.endswith(("\n", "\r"))
    expected_keys = set(map(get_column_key, expected))
    headers = {name: _find_header(rows, expected_keys) for name, rows in sheets.items()}
    if not any(headers.values()):
        raise NeurositeError(f"{path} is empty. It needs a header and a row for each participant.")
    has_names = any(header[1] for header in headers.values() if header)
    tables = {
        name: _build_table(sheets[name], header[0], path, has_final_newline=has_final_newline)
        for name, header in headers.items()
        if header and header[1] == has_names
    }
    if delimiter == ";":
        tables[""].attrs[SEMICOLON_ATTRIBUTE] = True
    return tables


def _to_arrow(rows: TextRows) -> pa.ListArray:
    return pa.array(rows, pa.list_(ARROW_STRING_TYPE))


def _find_header(rows: pa.ListArray, expected_keys: Collection[str]) -> tuple[int, bool] | None:
    """Return the header's index and whether it has an expected name; None if all rows are blank."""
    non_blank = ((index, row.values) for index, row in enumerate(rows))
    counts = ((i, cells, np.count_nonzero(pc.binary_length(cells))) for i, cells in non_blank)
    if not (first_rows := list(islice((row for row in counts if row[2]), MAX_HEADER_SEARCH_ROWS))):
        return None
    # The fullest row with an expected name, since a title may hold one too.
    for index, cells, _ in sorted(first_rows, key=lambda row: -row[2]):
        names = cells.filter(pc.match_substring_regex(cells, r"^\pL")) if index else cells
        if any(get_column_key(name) in expected_keys for name in names.to_pylist()):
            return index, True
    modal_count = Counter(cell_count for _, _, cell_count in reversed(first_rows)).most_common(1)[
        0
    ][0]
    # A header may lack the name of an index column.
    return next(
        i for i, cells, n in first_rows if n + (not cells[0].as_py() and n > 1) >= modal_count
    ), False


def _build_table(
    rows: pa.ListArray, start: int, path: Path, *, has_final_newline: bool
) -> pd.DataFrame:
    """Return the rows below the header at `start`, without blank rows and repeated headers."""
    header, cells, offsets = rows[start].values, rows.values, rows.offsets.to_numpy()
    width, starts, lengths = len(header), offsets[:-1], np.diff(offsets)
    size_limits.check_limit(path, width * len(rows), size_limits.MAX_TABLE_CELLS, "cells")
    filled_counts = np.append(0, np.cumsum(pc.binary_length(cells).to_numpy() > 0, dtype=np.int32))
    is_data = (np.diff(filled_counts[offsets]) > 0) & (np.arange(len(rows)) > start)
    for index in np.flatnonzero(is_data & (lengths == width)).tolist():
        is_data[index] = not cells[starts[index] : offsets[index + 1]].equals(header)
    is_ragged = filled_counts[offsets[1:]] > filled_counts[starts + np.minimum(lengths, width)]
    is_ragged[-1] |= not has_final_newline and lengths[-1] < min(width, lengths[-2:][0])
    for index in np.flatnonzero(is_data & is_ragged).tolist():
        raise NeurositeError(
            f"Row {index + 1} of {path} has {lengths[index]} cells, but the header has {width}. "
            "Check that the file is whole, and put quotes around cells that hold the separator."
        )
    starts, lengths, row_count = starts[is_data], lengths[is_data], int(is_data.sum())
    columns = np.arange(width, dtype=np.int32)[:, None]
    indices = pa.array((starts + columns).ravel(), mask=(columns >= lengths).ravel())
    body = cells.take(indices)
    body = body.fill_null("") if body.null_count else body
    return _build_frame(
        header.to_pylist(), [body.slice(n * row_count, row_count) for n in range(width)]
    )


def to_text_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert `table` to text, as `read_table` returns it. A named index becomes a column."""
    if any(name is not None and name not in table.columns for name in table.index.names):
        table = table.reset_index()
    columns = []
    for _, values in table.items():
        if values.dtype == np.float64 and not (np.abs(values.to_numpy()) >= 1e9).any():
            columns.append(
                pa.array(values.to_numpy(), from_pandas=True).cast(ARROW_STRING_TYPE).fill_null("")
            )
        else:
            cells = values.astype(object).where(values.notna(), None).tolist()
            columns.append(pa.array(map(format_cell, cells), ARROW_STRING_TYPE))
    return _build_frame([format_cell(name) for name in table.columns], columns)


def match_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return the columns of `table` that match `names`, ignoring case, in that order."""
    keys = [(get_column_key(column), column) for column in table.columns.tolist()]
    return [column for name in map(get_column_key, names) for key, column in keys if key == name]


def find_column(
    table: pd.DataFrame,
    source: str,
    keyword: str,
    requested: str | None,
    default_names: Iterable[str],
) -> str | None:
    """Return the `requested` column, which must exist, or else the first of `default_names`."""
    matches = match_columns(table, default_names if requested is None else [requested])
    if requested is not None and not matches:
        if not requested.isascii():
            check_decoded(table.columns.tolist(), f"The header of {source}")
        raise OptionMismatchError(
            f"{source} has no column {requested!r}. "
            f"Give `{keyword}` one of: {format_list(table.columns, 30)}.",
            keyword,
            requested,
        )
    column = requested if requested in matches else next(iter(matches), None)
    if f"{column} (2)" in table.columns:
        raise NeurositeError(f"{source} has two different columns {column!r}. Rename one of them.")
    return column


def _split_rows(text: str, path: Path | str) -> tuple[str, pa.ListArray]:
    """Return the delimiter, and each line's cells without surrounding whitespace."""
    if "\0" in text:
        raise NeurositeError(f"{path} is not a table in UTF-8. Save it as 'CSV UTF-8' or .xlsx.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    lines = text.removesuffix("\n").split("\n")
    first_rows = "\n".join(islice(filter(str.strip, lines), MAX_HEADER_SEARCH_ROWS))
    unquoted = (
        QUOTED_CELL_PATTERN.sub("", first_rows) if '"' in first_rows else first_rows
    ).splitlines()

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        # A wide row is one overlong cell to the wrong delimiter, so quotes are not parsed here.
        counts = (line.count(delimiter) for line in unquoted)
        widths = [count for count in counts if count]
        return len(widths), max(Counter(widths).values(), default=0)

    delimiter = max(DELIMITERS, key=score_delimiter)
    if 2 * score_delimiter(delimiter)[0] < len(unquoted) == score_delimiter(" ")[0]:
        delimiter = " "
    size_limits.check_limit(path, text.count(delimiter), size_limits.MAX_TABLE_CELLS, "cells")
    if '"' in text or delimiter == " ":
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        parsed: TextRows = []
        try:
            parsed.extend(reader)
        except csv.Error as error:
            raise NeurositeError(
                f"Row {len(parsed) + 1} of {path} has a misplaced quotation mark or an overlong "
                f"cell ({error}). Correct the row, or save the table again from a spreadsheet."
            ) from error
        rows = _to_arrow(parsed)
    else:  # several times faster than `csv`, and rows may still differ in length
        rows = pc.split_pattern(pa.array(lines, ARROW_STRING_TYPE), delimiter)
    return delimiter, pa.ListArray.from_arrays(rows.offsets, pc.utf8_trim_whitespace(rows.values))


def _build_frame(header: Sequence[str], columns: Sequence[pa.Array]) -> pd.DataFrame:
    """Name the columns uniquely. Blank columns and exact duplicates are dropped."""
    columns_by_name: dict[str, pa.Array] = {}
    for position, (name, cells) in enumerate(zip(header, columns, strict=True), 1):
        if not name and not any(cells.to_pylist()):
            continue
        name = unique = " ".join(name.split()) or f"column {position}"
        copy_count = 1
        while (
            first := columns_by_name.setdefault(unique, cells)
        ) is not cells and not first.equals(cells):
            copy_count += 1
            unique = f"{name} ({copy_count})"
    return pa.table(columns_by_name).to_pandas(use_threads=False)
