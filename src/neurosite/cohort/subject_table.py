"""A table of text cells whose columns are typed once, for every role that they may have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neurosite.cohort.cell_parsing import (
    MAX_MAGNITUDE,
    MISSING_MARKERS,
    MISSING_MEANING_PATTERN,
    SENTINELS,
    find_decimal_marks,
    find_sentinels,
    get_cell_key,
    normalize_categories,
    parse_numbers,
)
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list

REPLACEMENT_CHARACTER = "\ufffd"  # replaces each byte that is not UTF-8
SCORE_SENTINELS = np.append(SENTINELS, 99)  # among thousands of measures, 99 occurs by chance
BLOCK_WIDTH = 64  # columns converted by one call to Arrow
MAX_SAMPLED_ROWS = 50  # searched for the table's decimal mark


@dataclass(frozen=True)
class ColumnSpec:
    """What is declared about one column.

    Attributes
    ----------
    codes : mapping
        The meaning that replaces each code, by `get_cell_key`.
    descriptions : mapping
        Likewise, a further name for each code that is itself a name, such as ASD.
    time_unit : str
        For ages, the unit from which they are converted to years.
    limits : tuple of float
        Numbers outside this closed interval are missing.
    """

    codes: Mapping[str, str] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    time_unit: str = ""
    limits: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Codebook:
    """What the user, a BIDS sidecar or a dataset's conventions declare about a table."""

    columns: Mapping[str, ColumnSpec] = field(default_factory=dict)
    missing_values: tuple[str, ...] = ()
    has_semicolons: bool = False  # the delimiter of locales with a decimal comma


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """One parsed column. Parsing never fails; the methods raise if a role cannot be served.

    Attributes
    ----------
    categories : list of str
        For each row, the decoded cell, or "" if it is missing.
    numbers : ndarray
        For each row, the number, or NaN.
    aliases : mapping
        The category of each code and description, by `get_cell_key`.
    non_numeric_cells, ambiguous_cells, out_of_range_cells : sequence of str
        The distinct cells that are not numbers, have two values, or exceed the limits.
    sentinels : sequence of float
        The values that look like undeclared missing-value codes.
    is_coded : bool
        Whether every value is a code with a declared meaning in words.
    """

    name: str
    source: str
    categories: list[str]
    numbers: Floats
    aliases: Mapping[str, str] = field(default_factory=dict)
    non_numeric_cells: Sequence[str] = ()
    ambiguous_cells: Sequence[str] = ()
    out_of_range_cells: Sequence[str] = ()
    sentinels: Sequence[float] = ()
    is_coded: bool = False

    @classmethod
    def from_series(cls, values: pd.Series) -> Self:
        """Wrap a column that is already typed, such as one of `Cohort.people`."""
        categories = normalize_categories(values.astype("string").fillna("").tolist())
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
        words = sorted({text for text, n in zip(categories, numbers, strict=True) if np.isnan(n)})
        return cls(
            str(values.name),
            "the cohort",
            categories,
            numbers,
            non_numeric_cells=[*filter(None, words)],
        )

    def __str__(self) -> str:
        return f"Column {self.name!r} of {self.source}"

    @cached_property
    def _categories_by_key(self) -> dict[str, str]:
        return {**self.aliases, **{get_cell_key(text): text for text in set(self.categories)}}

    @property
    def is_text(self) -> bool:
        """Whether the values are categories: declared codes, or under a fifth are numbers."""
        value_count = len(self.categories) - self.categories.count("")
        return self.is_coded or 5 * int(np.count_nonzero(~np.isnan(self.numbers))) < value_count

    def find_category(self, text: str) -> str | None:
        """Return the category that `text` names by its code or meaning, or None."""
        return self._categories_by_key.get(get_cell_key(text)) or None

    def get_categories(self) -> list[str]:
        """Return `categories`, unless a cell could not be decoded."""
        check_decoded(self.categories, str(self))
        return self.categories

    def get_numbers(self, purpose: str, ids: Sequence[str] = ()) -> Floats:
        """Return `numbers`, unless a cell is unreadable. Errors say that `purpose` needs them."""
        if self.non_numeric_cells:
            check_decoded(self.non_numeric_cells, str(self))
            rows = zip(ids, self.categories, np.isnan(self.numbers), strict=False)
            examples = [
                f"{text[:40]!r} for {subject}" for subject, text, is_nan in rows if text and is_nan
            ]
            examples = examples or [repr(cell[:40]) for cell in self.non_numeric_cells]
            raise NeurositeError(
                f"{self} holds {format_list(examples, 4)}, and "
                f"{purpose} needs numbers, in one unit. Correct those cells, or declare them "
                "with `missing_value` or `codes`."
            )
        if self.ambiguous_cells:
            raise NeurositeError(
                f"{self} holds {self.ambiguous_cells[0]!r}, whose mark could be decimal or could "
                "separate thousands. Save the column with no separator of thousands, or with "
                "another number of decimals than three."
            )
        self.check_sentinels()
        return self.numbers

    def check_sentinels(self) -> None:
        """Raise if a value looks like an undeclared missing-value code."""
        for code in (f"{value:.10g}" for value in self.sentinels):
            raise NeurositeError(
                f"{self} holds {code}, far outside the range of its other values. If it means "
                f"missing, give `missing_value={code!r}`, or `codes='{self.name}={code}:n/a'` for "
                f"this column alone. If it is real, give `codes='{self.name}={code}:{code}'`."
            )


def check_decoded(cells: Sequence[str], location: str) -> None:
    """Raise if one of the cells at `location` had a byte that is not UTF-8."""
    if cell := next((cell for cell in cells if REPLACEMENT_CHARACTER in cell), None):
        raise NeurositeError(
            f"{location} holds {cell[:40]!r}, which is not UTF-8. Save the file again with that "
            "encoding (in Excel, as 'CSV UTF-8')."
        )


class SubjectTable:
    """Parse the columns of a table on demand, each once.

    Parameters
    ----------
    cells : DataFrame
        Text, with "" for a blank cell.
    source : str
        The table's name in messages.
    codebook : Codebook
    """

    def __init__(self, cells: pd.DataFrame, source: str, codebook: Codebook) -> None:
        self.cells, self.source, self.codebook = cells, source, codebook
        self._columns: dict[str, ParsedColumn] = {}
        self._missing_markers = MISSING_MARKERS | set(map(get_cell_key, codebook.missing_values))
        self._missing_numbers = [-9999, *parse_numbers(codebook.missing_values)[0].values()]

    def get_column(self, name: str) -> ParsedColumn:
        """Return the parsed column `name`."""
        if name not in self._columns:
            self._columns[name] = self._parse_column(name, SCORE_SENTINELS)
        return self._columns[name]

    def parse_measures(self, names: Sequence[str]) -> tuple[Floats, dict[str, ParsedColumn]]:
        """Parse many columns as `get_column` does, converting those of plain numbers in bulk.

        Parameters
        ----------
        names : sequence of str

        Returns
        -------
        values : ndarray of shape (rows, len(names))
        columns : dict
            The columns that are not plain numbers, for the caller to check if it uses them.
        """
        values, columns = np.empty((len(names), len(self.cells))), {}
        for start in range(0, len(names), BLOCK_WIDTH):
            block = slice(start, start + BLOCK_WIDTH)
            values[block] = self._convert_block(names[block])
        values[np.isin(values, self._missing_numbers)] = np.nan
        maxima = np.fmax.reduce(np.abs(values), axis=1, initial=0)
        has_candidate = np.asarray(np.isin(values, SENTINELS).any(axis=1))
        for index, name in enumerate(names):
            numbers, needs_parser = values[index], maxima[index] >= MAX_MAGNITUDE
            if 100 <= maxima[index] < 1000:  # in 990 beside 1.010, the point separates thousands
                is_large, is_fraction = np.abs(numbers) >= 100, numbers % 1 > 0
                needs_parser = is_fraction.any() and not is_fraction[is_large].any()
            if needs_parser or name in self.codebook.columns:
                columns[name] = self._parse_column(name, SENTINELS)
                values[index] = columns[name].numbers
            elif has_candidate[index] and (sentinels := find_sentinels(numbers)):
                cells = np.where(np.isnan(numbers), "", self.cells[name]).tolist()
                columns[name] = ParsedColumn(name, self.source, cells, numbers, sentinels=sentinels)
        return values.T, columns

    def _convert_block(self, names: Sequence[str]) -> Floats:
        """Return a row of numbers for each column, or of infinities if it needs the full parser."""
        cells = pa.concat_arrays([self._arrays[name] for name in names])
        cells = pc.if_else(pc.is_in(cells, self._missing_spellings), None, cells)
        if self.codebook.has_semicolons and self._get_decimal_mark(".") != ".":
            cells = pc.replace_substring(cells, ".", "?")  # it may separate thousands
        if self._get_decimal_mark(",") == ",":
            cells = pc.replace_substring(cells, ",", ".")
        try:
            numbers: Floats = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            if len(names) == 1:
                return np.full((1, len(cells)), np.inf)
            return np.vstack([self._convert_block([name]) for name in names])
        return numbers.reshape(len(names), len(self.cells))

    @cached_property
    def _missing_spellings(self) -> pa.Array:
        spellings = {
            form for text in self._missing_markers for form in (text, text.upper(), text.title())
        }
        return pa.array(spellings, pa.large_string())

    @cached_property
    def _arrays(self) -> dict[str, pa.Array]:
        arrays = {}
        for name, cells in self.cells.items():
            array = pa.array(cells.array, pa.large_string())
            arrays[str(name)] = (
                array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            )
        return arrays

    @cached_property
    def _decimal_marks(self) -> set[str]:
        arrays = list(self._arrays.values())
        step = len(arrays) // BLOCK_WIDTH + 1
        sample = pa.concat_arrays([cells[:MAX_SAMPLED_ROWS] for cells in arrays[::step]])
        return find_decimal_marks(pc.unique(sample).to_pylist())

    def _get_decimal_mark(self, mark: str) -> str:
        """Return the decimal mark for a cell such as 1,234 or 1.234, or "" without evidence."""
        marks, has_semicolons = self._decimal_marks, self.codebook.has_semicolons
        if mark == ".":
            return "." if "." in marks or not has_semicolons else "".join(marks)
        return next(iter(marks)) if len(marks) == 1 else "," * has_semicolons

    def _parse_column(self, name: str, candidates: Floats) -> ParsedColumn:
        spec = self.codebook.columns.get(name, ColumnSpec())
        cells: list[str] = self.cells[name].tolist()
        keys = {cell: get_cell_key(cell) for cell in set(cells)}
        texts = {}  # the decoded text of each cell that is not missing
        for cell, key in keys.items():
            meaning = get_cell_key(spec.codes.get(key, spec.descriptions.get(key, key)))
            is_declared = key in spec.codes or key in spec.descriptions
            if not (
                (meaning in MISSING_MARKERS or MISSING_MEANING_PATTERN.fullmatch(meaning))
                if is_declared and key not in self._missing_markers - MISSING_MARKERS
                else key in self._missing_markers
            ):
                texts[cell] = spec.codes.get(key, cell)

        meanings = parse_numbers(spec.codes.values())[0]
        coded = {cell for cell in texts if keys[cell] in spec.codes and texts[cell] not in meanings}
        # A code whose meaning is a word keeps its number, as the levels of a rating scale do.
        inputs = {cell: cell if cell in coded else text for cell, text in texts.items()}
        parsed, ambiguous = parse_numbers(
            set(inputs.values()), self._get_decimal_mark, spec.time_unit
        )
        numbers = {cell: parsed[text] for cell, text in inputs.items() if text in parsed}
        words = sorted(texts[cell] for cell in texts.keys() - numbers.keys())

        low, high = spec.limits
        out_of_range = sorted(cell for cell, value in numbers.items() if not low <= value <= high)
        removed = {c for c, n in numbers.items() if n in self._missing_numbers} - coded
        removed.update(out_of_range)
        remaining = np.array([value for cell, value in numbers.items() if cell not in removed])
        outliers = find_sentinels(remaining, candidates)
        removed.update(
            cell for cell in coded if numbers.get(cell) in outliers and coded != {*texts}
        )
        sentinels = {n for c, n in numbers.items() if n in outliers and keys[c] not in spec.codes}
        for cell in removed:
            del texts[cell], numbers[cell]

        categories = normalize_categories([texts.get(cell, "") for cell in cells])
        by_key = dict(zip(map(keys.get, cells), categories, strict=True)) if any(keys) else {}
        aliases = {key: by_key[key] for key in spec.codes if key in by_key}
        aliases |= {get_cell_key(text): by_key.get(k, "") for k, text in spec.descriptions.items()}
        return ParsedColumn(
            name,
            self.source,
            categories,
            np.array([numbers.get(cell, np.nan) for cell in cells], dtype=float),
            aliases,
            words,
            ambiguous,
            out_of_range,
            sorted(sentinels),
            is_coded=bool(texts) and texts.keys() <= coded,
        )
