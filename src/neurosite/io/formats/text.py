"""Parse text files of numbers: delimiter, titles, header and row labels."""

import codecs
import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.column_names import KNOWN_KEYS, SUBJECT_KEYS, get_column_key
from neurosite.io.evidence import is_true_of_majority
from neurosite.io.formats.edge_list import read_edge_list
from neurosite.io.formats.labeled_array import LabeledArray, is_range_index
from neurosite.io.formats.text_cells import MISSING_MARKERS, NUMBER_REGEX, TextCells
from neurosite.support.errors import NeurositeError

DELIMITERS = "\t;, |"
MAX_TITLE_LINES, MAX_VECTOR_LINES = 1000, 50
VECTOR_LINE_PATTERN = re.compile(rb"([^\t;,]*[A-Za-z_][^\t;,]*[\t;,])?[-+.\de]+")
MAX_INDEX_COLUMNS = 2  # AFNI writes the file's name and the volume's number
COMMENT_PATTERN = re.compile(r"%|#(?!N/A|[A-Z/0]+[!?])")  # not a spreadsheet's error
VALUE_PATTERN = re.compile("|".join([NUMBER_REGEX, *MISSING_MARKERS]), re.IGNORECASE)
# fmt: off
INDEX_NAMES = SUBJECT_KEYS | {
    "", "unnamed0", "index", "node", "region", "roi", "parcel", "label", "name", "time", "times",
    "timepoint", "t", "tr", "volume", "frame", "file", "subbrick",
}
# fmt: on
NUISANCE_COLUMN_PATTERN = re.compile(
    r"run|task|condition|globalsignal|csf|whitematter|framewisedisplacement"
    r"|(std)?dvars|(trans|rot)[xyz]"
)  # fmt: skip


def read_text(path: Path) -> LabeledArray:
    return parse_text(size_limits.read_limited_bytes(path), str(path))


def parse_text(content: bytes, name: str) -> LabeledArray:
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not content.endswith(b"\n"):
        content += b"\n"
    with size_limits.translate_read_errors(name, "a text file of numbers"):
        if (matrix := read_edge_list(content, name)) is not None:
            return matrix
        content = _fill_blank_triangle(content)
        preamble, start, delimiter = _find_data_start(content, name)
        if content.find(b'"', start) < 0:
            cells = TextCells(memoryview(content)[start:], delimiter, name, len(preamble) + 1)
        else:
            lines = content[start:].decode().split("\n")
            unquoted = "\n".join("\t".join(_split_line(line, delimiter)) for line in lines)
            cells = TextCells(memoryview(unquoted.encode()), "\t", name, len(preamble) + 1)
        # Of titles, the header and a row of units, the header has the most names that fit.
        headers = filter(None, (_parse_header(line, delimiter) for line in reversed(preamble)))
        header = max(
            headers, key=lambda h: len(set(h)) * (len(h) <= cells.column_count), default=()
        )
        return _build_labeled_array(cells, header, delimiter, name)


def _fill_blank_triangle(content: bytes) -> bytes:
    """Write NaN in the blank triangle of a matrix, so that its blank row is not dropped."""
    ends = content[: content.find(b"\n", content.find(b"\n") + 1)][-8:] + content[-64:]
    for delimiter in (b",", b";", b"\t"):
        if delimiter * 2 in ends:
            rows = [line.split(delimiter) for line in content.splitlines()]
            if _is_triangle(rows):
                filled = [[cell or b"nan" for cell in row] for row in rows]
                filled[0][0] = rows[0][0]  # the corner above an index
                return b"".join(delimiter.join(row) + b"\n" for row in filled)
    return content


def _is_triangle(rows: list[list[bytes]]) -> bool:
    """Return whether `rows` fill one triangle only. The first row and column may be labels."""
    width = len(rows[-1])
    if width < 4 or len(rows) - width not in (0, 1) or any(len(row) != width for row in rows):
        return False
    filled = np.array([list(map(bool, row[1:])) for row in rows[1 - width :]])
    return bool(filled.any()) and not (np.triu(filled, 1).any() and np.tril(filled, -1).any())


def _build_labeled_array(
    cells: TextCells, header: tuple[str, ...], delimiter: str, name: str
) -> LabeledArray:
    # Trailing delimiters, which DPABI writes, are not columns.
    width = cells.column_count
    while width > max(len(header), 1) and cells.is_blank_column(width - 1):
        width -= 1
    first_cells = cells.get_column(0, max_rows=8)
    has_index = _is_index_column(first_cells) or _has_numbered_axes(cells, first_cells)
    if len(header) == width - 1 > 1 and (
        has_index or all(map(str.isdigit, first_cells)) or not any(first_cells)
    ):
        header = ("", *header)  # R gives row names no heading
    if len(header) == width + 1 and get_column_key(header[0]) == "background":
        header = header[1:]  # nilearn's atlases list it, and its maskers extract no signal for it
    if len(header) != width:
        if delimiter != " " and 2 * sum(map(bool, header)) > max(width, 4):
            raise NeurositeError(
                f"The header of {name} has {len(header)} names, but its rows have {width} values. "
                "Give each column one name."
            )
        header = ()  # it was a title

    index_count = int(has_index and width > 1)
    while header and index_count < min(MAX_INDEX_COLUMNS, width - 1):
        if get_column_key(header[index_count]) not in INDEX_NAMES:
            break
        index_count += 1
    metadata_indices = {*range(index_count), *_find_metadata_columns(header)}
    if (
        index_count
        and cells.row_count == width - index_count
        and cells.get_column(index_count - 1) == header[index_count:]
    ):
        metadata_indices = set(range(index_count))  # a matrix stays square
    outer_indices = {*range(min(width, 8)), *range(max(width - 3, 0), width)} if header else ()
    metadata_indices |= {
        index
        for index in outer_indices
        if _is_text(cells.get_text(row, index) for row in range(len(first_cells)))
    }
    signal_indices = [column for column in range(width) if column not in metadata_indices]
    if not signal_indices:
        raise NeurositeError(f"{name} is a table, not a scan. Choose the scans with `glob`.")
    rows = cells.get_column(index_count - 1) if index_count else None
    values = cells.parse_numbers(signal_indices)
    has_numeric_header = _is_numeric_header(values) if width > 1 else first_cells[0] == "0"
    if has_numeric_header and (not header or is_range_index(values[0])):
        columns = tuple(f"{number:.0f}" for number in values[0])
        return LabeledArray(name, values[1:], columns, rows and rows[1:], rows[0] if rows else "")
    if not header:
        return LabeledArray(
            name, values, None, rows, has_blank_first_column=cells.is_blank_column(0)
        )
    metadata = {header[column]: cells.get_column(column) for column in sorted(metadata_indices)}
    title = header[index_count - 1] if index_count else ""
    return LabeledArray(
        name, values, tuple(header[column] for column in signal_indices), rows, title, metadata
    )


@lru_cache(maxsize=16)
def _find_metadata_columns(header: tuple[str, ...]) -> list[int]:
    known_keys = KNOWN_KEYS - {"sub"}  # which also abbreviates the subiculum
    keys = enumerate(map(get_column_key, header))
    return [i for i, key in keys if key in known_keys or NUISANCE_COLUMN_PATTERN.fullmatch(key)]


def _split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return list(map(str.strip, cells))


@lru_cache(maxsize=16)
def _parse_header(line: str, delimiter: str) -> tuple[str, ...]:
    """Return the column names in `line`, which AFNI and NumPy write as a comment."""
    names = [cell.lstrip("# ") for cell in _split_line(line.removeprefix("#"), delimiter)]
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def _find_data_start(content: bytes, name: str) -> tuple[list[str], int, str]:
    """Return the lines before the first numeric line, its byte offset and its delimiter."""
    preamble: list[str] = []
    start = 0
    last_line = content[-200:].rstrip().rpartition(b"\n")[2]
    # No line of a vector ends the search, so its last line shortens it.
    max_lines = MAX_VECTOR_LINES if VECTOR_LINE_PATTERN.fullmatch(last_line) else MAX_TITLE_LINES
    while start < len(content) and len(preamble) < max_lines:
        end = content.index(b"\n", start)
        line = content[start:end].decode()
        for delimiter in (
            () if COMMENT_PATTERN.match(line) else filter(line.__contains__, DELIMITERS)
        ):
            # A mostly numeric line is data, so that a damaged first volume is not taken as a title.
            cells = list(filter(None, _split_line(line, delimiter)))[:21]
            if len(cells) > 1 and is_true_of_majority(VALUE_PATTERN.fullmatch, cells):
                return preamble, start, delimiter
        preamble.append(line)
        start = end + 1
    # A vector of edges has one number in each line, perhaps after the edge's name.
    start = 0
    for count, line in enumerate(preamble[:3]):
        delimiter = next((candidate for candidate in DELIMITERS if candidate in line.strip()), "\t")
        cells = _split_line(line, delimiter)
        if len(preamble) > 5 and len(cells) in (1, 2) and VALUE_PATTERN.fullmatch(cells[-1]):
            return preamble[:count], start, delimiter
        start = content.index(b"\n", start) + 1
    if preamble and re.search(r"\[\[? *-?\d", preamble[-1]):
        raise NeurositeError(
            f"{name} holds lists in square brackets, as Python prints them. Save one number in "
            "each cell, as numpy.savetxt does."
        )
    raise NeurositeError(
        f"{name} holds no rows of numbers. If it is not a scan, choose the scans with `glob`; "
        "if it is, save it again as UTF-8 text with a column for each region."
    )


def _is_index_column(first_cells: tuple[str, ...]) -> bool:
    """Return whether a column that starts with `first_cells` holds row names or numbers."""
    return is_range_index(first_cells) or _is_text(first_cells[1:] or first_cells)


def _is_text(cells: Iterable[str]) -> bool:
    return all(cell and not VALUE_PATTERN.fullmatch(cell) for cell in cells)


def _has_numbered_axes(cells: TextCells, first_cells: tuple[str, ...]) -> bool:
    """Return whether the first row is a header such as `,0,1,2`, above an index column."""
    labels = [cells.get_text(0, column) for column in range(1, min(cells.column_count, 8))]
    are_numbered = (all(map(str.isdigit, axis)) for axis in (labels, first_cells[1:] or [""]))
    return get_column_key(first_cells[0]) in INDEX_NAMES and any(are_numbered)


def _is_numeric_header(values: NDArray[np.float64]) -> bool:
    """Return whether the first row holds integer column labels, as pandas writes by default."""
    first_row = values[0]
    is_label = (first_row == np.floor(first_row)) & (first_row >= 0) & (first_row < 1e9)
    if not is_label.all() or len(set(first_row)) < len(first_row):
        return False
    return is_range_index(first_row) or bool((values[1:3] > np.floor(values[1:3])).any())
