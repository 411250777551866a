"""The unparsed subject table, and the lookup of its rows by ID."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from neurosite.cohort.cell_parsing import normalize_text, strip_leading_zeros, strip_zero_decimals
from neurosite.cohort.subject_table import check_decoded
from neurosite.io import size_limits
from neurosite.io.column_names import LABEL_COLUMNS, SUBJECT_COLUMNS
from neurosite.io.formats.tables import SEMICOLON_ATTRIBUTE, find_column, match_columns
from neurosite.io.options import ReadOptions
from neurosite.support.errors import NeurositeError, format_list

SUBJECT_PREFIX_PATTERN = re.compile(r"^(?:sub[-_]|sub(?:j|ject)?[-_ ]?(?=\d))")


@lru_cache(maxsize=1 << 14)
def get_id_key(subject: str) -> str:
    """Return the ID in lower case, without `sub-` or leading zeros."""
    return strip_leading_zeros(SUBJECT_PREFIX_PATTERN.sub("", normalize_text(subject).casefold()))


def is_distinctive_id(subject: str) -> bool:
    """Return True if a counter, an age or a day could not equal this ID by chance."""
    key = get_id_key(subject)
    return not key.isdigit() or len(key) > 4


def to_bids_label(subject: str) -> str:
    """Return the ID without punctuation, as BIDS writes 002_S_0295 in sub-002S0295."""
    return get_id_key(re.sub(r"[^\w+]|_", "", get_id_key(subject)))


@dataclass(frozen=True, eq=False)
class RawSubjectTable:
    """A table of text cells with an ID for each row. A subject may have several rows.

    Attributes
    ----------
    inferred_columns : mapping
        The column that file or sheet names supplied for "label" or "site".
    sidecar : mapping
        The BIDS description of each column that has one, by `get_column_key`.
    abide_evidence : str
        The evidence that this is ABIDE's table, or "" if it is not.
    """

    table: pd.DataFrame
    source: str
    id_column: str
    inferred_columns: Mapping[str, str] = field(default_factory=dict)
    sidecar: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    abide_evidence: str = ""
    files: tuple[Path, ...] = ()
    has_semicolons: bool = False

    @classmethod
    def from_frame(
        cls, table: pd.DataFrame, source: str, subject_column: str | None
    ) -> "RawSubjectTable":
        size_limits.check_limit(source, len(table), size_limits.MAX_SUBJECTS, "rows")
        column = find_column(table, source, "subject_column", subject_column, SUBJECT_COLUMNS)
        if column is None and len(table):
            prefixed = [name for name in table if table[name].str.startswith("sub-").all()]
            column = prefixed[0] if len(prefixed) == 1 else None
        if column is not None:
            check_decoded(table[column].tolist(), f"Column {column!r} of {source}")
            return cls(table, source, column, has_semicolons=SEMICOLON_ATTRIBUTE in table.attrs)
        if table.shape[1] == 1 or all(table[name].nunique() < len(table) / 5 for name in table):
            raise NeurositeError(
                f"{source} has no IDs, so its rows cannot be matched to scans: the order of files "
                "is no evidence. Add a header, and a column subject with each participant's ID as "
                "the files spell it. If it has such a column, name it with `subject_column`."
            )
        raise NeurositeError(
            f"Cannot tell which column of {source} holds the IDs. "
            f"Give `subject_column` one of: {format_list(table.columns, 30)}."
        )

    @classmethod
    def from_options(
        cls, table: pd.DataFrame, source: str, options: ReadOptions
    ) -> "RawSubjectTable":
        """Call `from_frame`, allowing `subject_column` to exist only in the tables of measures."""
        if table.empty:
            raise NeurositeError(
                f"{source} has a header but no rows. It needs one for each participant."
            )
        id_column = options.subject_column
        if id_column and options.feature_tables and not match_columns(table, [id_column]):
            id_column = None
        return cls.from_frame(table, source, id_column)

    @classmethod
    def from_scan_ids(cls, ids: Iterable[str]) -> "RawSubjectTable":
        """Return a table whose only column is the IDs that the scans' paths give."""
        return cls(pd.DataFrame({"subject": list(ids)}), "the file names", "subject")

    @cached_property
    def ids(self) -> list[str]:
        ids: list[str] = self.table[self.id_column].tolist()
        if all(re.fullmatch(r"(\d+[.,]0+)?", subject) for subject in ids):
            return [strip_zero_decimals(subject) for subject in ids]
        return ids

    @cached_property
    def rows_by_subject(self) -> dict[str, list[int]]:
        """The row indices of each subject ID."""
        rows = defaultdict(list)
        for row, subject in enumerate(self.ids):
            if subject:
                rows[subject].append(row)
        return dict(rows)

    @property
    def has_labels(self) -> bool:
        return "label" in self.inferred_columns or bool(match_columns(self.table, LABEL_COLUMNS))

    @cached_property
    def _ids_by_key(self) -> dict[str, set[str]]:
        return self._group_ids(get_id_key)

    @cached_property
    def _ids_by_bids_label(self) -> dict[str, set[str]]:
        return self._group_ids(to_bids_label)

    def _group_ids(self, get_key: Callable[[str], str]) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for subject in self.rows_by_subject:
            spellings[get_key(subject)].add(subject)
        return spellings

    def __contains__(self, text: str) -> bool:
        return get_id_key(text) in self._ids_by_key

    def resolve_id(self, text: str, *, is_bids: bool = False) -> str | None:
        """Return the table's spelling of the ID `text`, or None if the table lacks it."""
        spellings = self._ids_by_key.get(get_id_key(text), set())
        if is_bids and not spellings:
            spellings = self._ids_by_bids_label.get(get_id_key(text), set())
        if len(spellings) < 2:
            return next(iter(spellings), None)
        for exact in (text, SUBJECT_PREFIX_PATTERN.sub("", text)):
            if exact in spellings:
                return exact
        raise NeurositeError(
            f"{text!r} fits the IDs {format_list(sorted(spellings))} in {self.source}. "
            "Spell it in full, with its leading zeros."
        )
