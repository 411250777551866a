"""The record of what was read: the role of each file and of each column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

FileRole = Literal["scan", "motion", "censoring", "table", "measures", "atlas", "unused"]


@dataclass(frozen=True, slots=True)
class FileEntry:
    """One use of a file. A file that stacks several scans has an entry for each."""

    path: Path
    role: FileRole
    subject: str = ""
    run: str = ""
    value_kind: str = ""  # such as "time series", "correlation" or "fisher-z"
    view: str = ""


@dataclass(frozen=True, slots=True)
class ColumnEntry:
    """The role of one column of a table, or of the scans of a view."""

    source: str
    name: str
    role: str  # such as "subject", "label", "age", "brain", "confound" or "unused"
    evidence: str = ""


@dataclass(frozen=True)
class Manifest:
    """What was read, before any filter on the scans' quality.

    Attributes
    ----------
    files : tuple of FileEntry
    columns : tuple of ColumnEntry
    assumptions : tuple of str
        The notes on choices that the files could not prove, and that would change a prediction.
    subjects_without_data : frozenset of str
        The IDs that were excluded because no view has a scan for them.
    """

    files: tuple[FileEntry, ...] = ()
    columns: tuple[ColumnEntry, ...] = ()
    assumptions: tuple[str, ...] = ()
    subjects_without_data: frozenset[str] = frozenset()

    def __add__(self, other: "Manifest") -> "Manifest":
        """Concatenate two manifests. A column keeps the role that was recorded last."""
        columns = {(entry.source, entry.name): entry for entry in self.columns + other.columns}
        return Manifest(
            self.files + other.files,
            tuple(columns.values()),
            self.assumptions + other.assumptions,
            self.subjects_without_data | other.subjects_without_data,
        )

    def with_columns(self, source: str, roles: Mapping[str, str], evidence: str = "") -> "Manifest":
        """Return a copy that gives columns of `source` the `roles`, which are keyed by name."""
        entries = tuple(ColumnEntry(source, name, role, evidence) for name, role in roles.items())
        return self + Manifest(columns=entries)

    def with_subject_prefix(self, prefix: str) -> "Manifest":
        """Return a copy in which each subject ID starts with `prefix`."""
        return replace(
            self,
            files=tuple(replace(f, subject=f.subject and prefix + f.subject) for f in self.files),
            subjects_without_data=frozenset(prefix + s for s in self.subjects_without_data),
        )

    def get_columns(self, role: str) -> list[str]:
        """Return the names of the columns that have `role`."""
        return [entry.name for entry in self.columns if entry.role == role]

    def to_frame(self) -> pd.DataFrame:
        """Return `files` as a table, with a column for each field of `FileEntry`."""
        return pd.DataFrame(list(self.files), columns=list(FileEntry.__slots__))
