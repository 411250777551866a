"""The runs of each subject in one `data` argument, before the views are joined."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from neurosite.cohort.cohort import Exclusion, View
from neurosite.cohort.manifest import FileRole
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.pipelines.base import ScanFile


@dataclass(frozen=True, eq=False)
class RunSource:
    """The source of one run: a file, or an array from a stack."""

    relative_stem: str  # its file, relative to `data` and without the extension
    file: ScanFile | None = None
    array: LabeledArray | None = None
    session: str = ""
    table_row: int | None = None  # set if the scans are matched by row order
    stack_file: ScanFile | None = None  # the file that holds `array`

    @property
    def source_file(self) -> ScanFile | None:
        return self.file or self.stack_file


@dataclass
class ScanSet:
    name: str
    runs: dict[str, list[RunSource]]
    make_view: Callable[[list[list[RunSource]], ReadLog], View]  # takes the retained runs
    preprocessing: Mapping[str, str] = field(default_factory=dict)
    exclusions: list[Exclusion] = field(default_factory=list)
    read_log: ReadLog = field(default_factory=ReadLog)
    read_mean_fd: Callable[[list[RunSource]], float] | None = None
    table: pd.DataFrame | None = None  # the subject metadata that a stack holds
    sources: list[Path] = field(default_factory=list)
    find_auxiliary_files: Callable[[ScanFile], Mapping[FileRole, Path | None]] | None = None
    is_partial_correlation: bool = False  # as the names say, if the files hold matrices
