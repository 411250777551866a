"""Parse the text cells of a table column as missing values, categories or numbers."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from neurosite.support.arrays import Floats

# fmt: off
MISSING_MARKERS = frozenset({
    "", "n/a", "na", "n.a.", "nan", "#n/a", "null", "#null!", "<na>", "-9999", "-", "--", "\u2013",
    "\u2014", ".", "?",
})
UNITS_PER_YEAR = {"year": 1.0, "month": 12.0, "week": 365.25 / 7, "day": 365.25}
TIME_UNITS = {
    **dict.fromkeys(("y", "yo", "yr", "yrs", "year", "years"), "year"),
    **dict.fromkeys(("m", "mo", "mos", "mths", "month", "months"), "month"),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), "week"),
    **dict.fromkeys(("d", "day", "days"), "day"),
}
# fmt: on
MISSING_MEANING_PATTERN = re.compile(
    r"missing.*|unknown|refused?\b.*|declined?\b.*|no (data|answer|response)|do(n't| not) know"
    r"|not (applicable|available|assessed|collected|known|recorded|reported)"
)
WHOLE_NUMBER_PATTERN = re.compile(r"(-?\d+)[.,]0{1,2}")
NUMBER_PATTERN = re.compile(
    r"(?P<sign>[-+]?)(?P<digits>[\d.,' ]*\d[.,]?)(?P<exponent>e[-+]?\d{1,3})?(\+(?= ?y))? ?"
    rf"(?P<suffix>\+|%|[mc]m\^?[23]?|ml|cc|[mk]?g|m?s|sec|min|hz|{'|'.join(TIME_UNITS)})?",
    re.ASCII,
)
GROUPED_DIGITS_PATTERN = re.compile(r"(\d*|[1-9]\d{0,2}([, '])\d{3}(\2\d{3})*)(\.\d*)?")
SWAP_MARKS = str.maketrans(",.", ".,")
TO_ASCII = str.maketrans("\u2212\u2013\u2019", "--'")
MAX_MAGNITUDE = 1e30  # within the range of single precision
SENTINELS = np.array(
    [-1, -9, -99, -88, -77]
    + [sign * code for sign in (1, -1) for code in (666, 777, 888, 997, 998, 999, 999.9, 999.99)]
    + [sign * int(digit * n) for sign in (1, -1) for digit in "789" for n in range(4, 8)]
)


def normalize_text(text: str) -> str:
    """Return one spelling for accents, full-width letters and runs of whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def strip_zero_decimals(text: str) -> str:
    """Undo the conversion of 7 to 7.0 by spreadsheets and pandas."""
    return match[1] if (match := WHOLE_NUMBER_PATTERN.fullmatch(text)) else text


def strip_leading_zeros(text: str) -> str:
    """Return 7 for 007, and any text other than digits unchanged."""
    return (text.lstrip("0") or "0") if text.isdigit() else text


def get_cell_key(text: str) -> str:
    """Return the key under which two spellings of one value compare equal."""
    return strip_zero_decimals(normalize_text(text).translate(TO_ASCII)).casefold()


def is_missing(text: str) -> bool:
    """Return True if `text` is a missing-value marker that needs no declaration."""
    return strip_zero_decimals(text).casefold() in MISSING_MARKERS


def normalize_categories(cells: Sequence[str]) -> list[str]:
    """Give each category its most frequent spelling, and each missing cell ""."""
    counts = Counter(cells)
    spellings: dict[str, str] = {}
    categories = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        text = "" if is_missing(cell) else strip_zero_decimals(normalize_text(cell))
        categories[cell] = spellings.setdefault(text.casefold(), text)
    return [categories[cell] for cell in cells]


@dataclass(frozen=True)
class _Token:
    """A numeric cell, with its value under each decimal mark that it permits."""

    values: dict[str, float]
    suffix: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1

    @property
    def value(self) -> float:
        """The only value, or that of an ambiguous cell whose mark is decimal."""
        return min(self.values.values(), key=abs)


def _tokenize(cell: str) -> _Token | None:
    if not (match := NUMBER_PATTERN.fullmatch(normalize_text(cell).translate(TO_ASCII).casefold())):
        return None
    values = {}
    for mark, digits in ((".", match["digits"]), (",", match["digits"].translate(SWAP_MARKS))):
        if GROUPED_DIGITS_PATTERN.fullmatch(digits):
            value = float(match["sign"] + re.sub("[, ']", "", digits) + (match["exponent"] or ""))
            if abs(value) < MAX_MAGNITUDE:
                values[mark] = value
    return _Token(values, match["suffix"] or "") if values else None


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of those cells that permit only one, such as 0,5 or 1,234.5."""
    tokens = filter(None, map(_tokenize, cells))
    return {mark for token in tokens if len(token.values) == 1 for mark in token.values}


def get_default_mark(mark: str) -> str:
    """Return the decimal mark without evidence: a point is decimal, and a comma is ambiguous."""
    return mark.strip(",")


def parse_numbers(
    cells: Iterable[str],
    get_table_mark: Callable[[str], str] = get_default_mark,
    time_unit: str = "",
) -> tuple[dict[str, float], list[str]]:
    """Parse the distinct, non-missing cells of one column.

    Parameters
    ----------
    cells : iterable of str
    get_table_mark : callable
        Given the mark of an ambiguous cell such as 1,234, returns the decimal mark of the whole
        table, or "". It is called only if the column has no evidence of its own.
    time_unit : str
        For a column of ages, the unit of the cells that state none. Values are then in years.

    Returns
    -------
    numbers : dict
        The value of each cell that is a number.
    ambiguous : list of str
        The cells whose mark could also separate thousands. `numbers` takes it as decimal.
    """
    tokens = {cell: token for cell in cells if (token := _tokenize(cell))}
    numbers = {cell: token.value for cell, token in tokens.items()}
    certain = [token for token in tokens.values() if not token.is_ambiguous]
    ambiguous = []
    for mark in ".,":
        if uncertain := [cell for cell, t in tokens.items() if t.is_ambiguous and mark in cell]:
            values = [numbers[cell] for cell in uncertain]
            decimal_mark = _infer_decimal_mark(mark, values, certain, get_table_mark)
            numbers |= {cell: tokens[cell].values[decimal_mark or mark] for cell in uncertain}
            ambiguous += [] if decimal_mark else uncertain

    suffixes = {TIME_UNITS.get(token.suffix, token.suffix) for token in tokens.values()} - {"+"}
    maximum = max(numbers.values(), default=math.nan)
    for cell, token in tokens.items():
        # A top-coded value, such as the 89+ of BIDS, is the maximum of its column.
        is_unitless = not token.suffix or (token.suffix == "+" and numbers[cell] == maximum)
        if time_unit and (is_unitless or token.suffix in ("+", *TIME_UNITS)):
            numbers[cell] /= UNITS_PER_YEAR[TIME_UNITS.get(token.suffix, time_unit)]
        elif not is_unitless and (token.suffix == "+" or len(suffixes) > 1):
            del numbers[cell]
    return numbers, sorted(ambiguous)


def _infer_decimal_mark(
    mark: str, values: list[float], certain: list[_Token], get_table_mark: Callable[[str], str]
) -> str:
    """Return a column's decimal mark, or "" if the evidence is absent or conflicts.

    `values` are the cells that are ambiguous in `mark`, with that mark taken as decimal.
    """
    marks = {
        token_mark for token in certain if len(token.values) == 1 for token_mark in token.values
    }
    if mark in marks:
        return mark
    other = mark.translate(SWAP_MARKS)
    magnitudes = np.abs(np.setdiff1d([token.value for token in certain], [0, *SENTINELS]))
    # The two interpretations differ by a factor of 1000, and 30 is about its square root.
    if len(magnitudes) and np.median(magnitudes) > 30 * np.median(np.abs(values)):
        return other if marks or len(magnitudes) >= 3 or get_table_mark(mark) == other else ""
    if marks:
        return other if magnitudes.max(initial=0) >= 100 else get_default_mark(mark)
    return get_table_mark(mark)


def find_sentinels(values: Floats, candidates: Floats = SENTINELS) -> list[float]:
    """Return the `candidates` among `values` that lie far outside the range of the others.

    A negative code is far if no other value is negative, and -1 if all exceed 1. Any other is far
    if its distance from the range exceeds both the range's width and half of its nearer end, so
    that an IQ of 99 beside 110 and 112 is not.
    """
    distinct = np.unique(values[~np.isnan(values)])
    is_candidate = np.isin(distinct, candidates)
    if len(regular_values := distinct[~is_candidate]) < 2:
        return []
    low, high = regular_values[0], regular_values[-1]

    def is_outlier(value: float) -> bool:
        if value < 0 <= low or value == -1:
            return bool(value < -1 or low > 1)
        nearest = min(max(value, low), high)
        return bool(abs(value - nearest) > max(high - low, abs(nearest) / 2))

    return list(filter(is_outlier, distinct[is_candidate].tolist()))
