"""Split delimited text into cells, and parse them as numbers, without the GIL.

All cells are converted as one Arrow array that points into the file's bytes. That avoids the cost
that CSV readers pay for each column, which is large for hundreds of short columns.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurosite.support.errors import NeurositeError

NEWLINE, SPACE = ord("\n"), ord(" ")
MISSING_MARKERS = ("n/a", "na", "#n/a", "null")
NUMBER_REGEX = r"[-+−]?(\d+[.,]?\d*(e[-+]?\d+)?|[.,]\d+(e[-+]?\d+)?|nan|inf|infinity)"


@lru_cache(maxsize=4)
def _decode_lines(content: bytes) -> tuple[str, ...]:
    """Decode and strip lines. Cached, since every subject's vector repeats the edge names."""
    return tuple(map(str.strip, content.decode().split("\n")))


class TextCells:
    """The rows of a text that ends in a newline. Blank lines are left out."""

    def __init__(self, text: memoryview, delimiter: str, name: str, first_line: int) -> None:
        codes = np.frombuffer(text, np.uint8)
        is_spaced = delimiter == " "
        is_end = codes <= SPACE if is_spaced else (codes == ord(delimiter)) | (codes == NEWLINE)
        ends = np.flatnonzero(is_end).astype(np.int32)
        starts = np.zeros_like(ends)
        np.add(ends[:-1], 1, out=starts[1:])
        last_cells = np.flatnonzero(codes.take(ends) == NEWLINE)
        widths = np.diff(last_cells, prepend=-1)
        line_starts, line_ends = starts[last_cells - widths + 1], ends[last_cells]
        is_row = np.ones(len(widths), dtype=bool)
        if is_spaced or (widths != widths[0]).any() or (line_ends - line_starts < widths).any():
            blank = f" \t{delimiter}".encode()
            spans = zip(line_starts.tolist(), line_ends.tolist(), strict=True)
            is_row = np.array([bool(bytes(text[a:b]).strip(blank)) for a, b in spans])
            is_cell = ends > starts if is_spaced else np.repeat(is_row, widths)
            widths = np.diff(np.cumsum(is_cell)[last_cells], prepend=0)[is_row]
            starts, ends = starts[is_cell], ends[is_cell]

        self._text, self._name = text, name
        self._line_numbers = np.flatnonzero(is_row) + first_line
        if (ragged := np.flatnonzero(widths != widths[0])).size:
            raise NeurositeError(
                f"Line {self._line_numbers[ragged[0]]} of {name} has {widths[ragged[0]]} values, "
                f"but line {self._line_numbers[0]} has {widths[0]}: the file is truncated or "
                "ragged. Copy or export it again."
            )
        self.row_count, self.column_count = len(widths), int(widths[0])
        self._starts = starts.reshape(self.row_count, -1)
        self._ends = ends.reshape(self.row_count, -1)

    def get_text(self, row: int, column: int) -> str:
        return str(self._text[self._starts[row, column] : self._ends[row, column]], "utf-8").strip()

    def get_column(self, column: int, max_rows: int | None = None) -> tuple[str, ...]:
        cells = self._gather_cells(np.s_[:max_rows, column]).drop_null()
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), "\n")
        return _decode_lines(joined[0].as_buffer().to_pybytes())

    def is_blank_column(self, column: int) -> bool:
        return not any(self.get_text(row, column) for row in range(self.row_count))

    def parse_numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """Return the values of `columns`, with NaN for missing cells."""
        shape = (self.row_count, len(columns))
        is_contiguous = columns[-1] - columns[0] == len(columns) - 1
        selection = slice(columns[0], columns[-1] + 1) if is_contiguous else np.asarray(columns)
        cells = self._gather_cells(np.s_[:, selection])
        with suppress(pa.ArrowInvalid):
            cells[: 2 * shape[1]].cast(pa.float64())  # failing is slow, so fail on one row
            values = cells.cast(pa.float64()).buffers()[1]
            return np.frombuffer(values, np.float64, len(cells))[::2].reshape(shape)

        cells = self._normalize_cells(cells.drop_null())
        try:
            return cells.cast(pa.float64()).to_numpy().reshape(shape)
        except pa.ArrowInvalid as error:
            is_number = pc.match_substring_regex(cells, f"^{NUMBER_REGEX}$")
            row, column = divmod(max(pc.index(is_number, False).as_py(), 0), shape[1])
            raise NeurositeError(
                f"Line {self._line_numbers[row]} of {self._name} holds "
                f"{self.get_text(row, columns[column])[:40]!r}, which is not a number. "
                "Correct it, or write n/a for a missing value."
            ) from error

    def _gather_cells(self, selection: Any) -> pa.Array:
        """Return the selected cells without copying. The text between two cells is a null entry."""
        offsets = np.stack([self._starts[selection], self._ends[selection]], axis=-1).ravel()
        validity = b"\x55" * (offsets.size // 8 + 1)
        buffers = [pa.py_buffer(part) for part in (validity, offsets, self._text)]
        return pa.Array.from_buffers(pa.string(), offsets.size - 1, buffers)

    def _normalize_cells(self, cells: pa.Array) -> pa.Array:
        text = str(self._text, "utf-8")
        trim = pc.ascii_trim_whitespace if text.isascii() else pc.utf8_trim_whitespace
        cells = pc.ascii_lower(trim(cells))
        for old, new in ((",", "."), ("−", "-")):
            if old in text:
                cells = pc.replace_substring(cells, old, new)
        return pc.if_else(pc.is_in(cells, pa.array(["", *MISSING_MARKERS])), "nan", cells)
