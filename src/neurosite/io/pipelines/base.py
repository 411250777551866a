"""The `ScanFile` record, which each pipeline's `parse_scan_path(file)` completes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.registry import read_labeled_array
from neurosite.io.options import MatrixValues, Orientation

PLACEHOLDER = "\0"  # replaces a subject or a run in `ScanFile.template`; invalid in paths


class ContentKind(IntEnum):
    """Kinds of file content, in order of preference where a scan has several."""

    SERIES = 0
    CIFTI_SERIES = 1
    MATRIX = 2
    FISHER_MATRIX = 3
    CIFTI_MATRIX = 4
    IMAGE = 5
    NO_SCAN = 6


@dataclass(frozen=True, eq=False)
class ScanFile:
    """A file, with the attributes that its name and its pipeline's conventions give.

    Attributes
    ----------
    relative_path : str
        The path from `root`, with forward slashes.
    pipeline : str
        The pipeline whose naming the file follows, or "" for a generic name.
    ids : tuple of str
        Spellings of the subject ID. For generic names, they come from matching the table.
    template : str
        `relative_path`, with `PLACEHOLDER` for the subject and the run.
    run, session : str
        The labels of the run and of the session.
    variant : mapping
        Task, atlas, denoising and the like, which all scans of a view must share.
    preprocessing : mapping
        The preprocessing steps that a report lists.
    """

    root: Path
    relative_path: str
    extension: str
    content: ContentKind = ContentKind.SERIES
    pipeline: str = ""
    ids: tuple[str, ...] = ()
    template: str = ""
    run: str = ""
    session: str = ""
    variant: Mapping[str, str] = field(default_factory=dict)
    preprocessing: Mapping[str, str] = field(default_factory=dict)
    entities: Mapping[str, str] = field(default_factory=dict)
    orientation: Orientation | None = None
    matrix_values: MatrixValues | None = None
    reader: Callable[[Path, str | None], LabeledArray] = read_labeled_array

    @cached_property
    def path(self) -> Path:
        return self.root / self.relative_path

    @property
    def name(self) -> str:
        return self.relative_path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.name[: -len(self.extension)]

    @property
    def relative_stem(self) -> str:
        return self.relative_path[: -len(self.extension)]

    @property
    def is_matrix(self) -> bool:
        return ContentKind.MATRIX <= self.content <= ContentKind.CIFTI_MATRIX

    def build_template(self, text: str) -> str:
        """Return `relative_path` with every occurrence of `text` replaced by `PLACEHOLDER`."""
        return self.relative_path.replace(text, PLACEHOLDER)
