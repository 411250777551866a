"""The files of a report: its page, figures, tables and maps."""

import gzip
import re
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from neurosite.report.blocks import FigureBlock
from neurosite.report.figures.style import encode_pdf, svg_bytes
from neurosite.results.directory import PAGE_FILE, REPORT_DIRECTORIES
from neurosite.results.output_manifest import OutputManifest
from neurosite.support.files import compute_digest, encode_csv

REPORT_FILE_PATTERN = re.compile(rf"({'|'.join(REPORT_DIRECTORIES)})/[a-z0-9][a-z0-9._-]*")
MAX_STEM_PART_LENGTH = 40


def format_file_stem(kind: str, *names: str) -> str:
    """Return a stem such as `regions_log-ridge_cc200`, unique even if case is ignored.

    Parameters
    ----------
    kind : str
        The kind of file, such as "regions".
    *names : str
        Names of models or views.

    Returns
    -------
    str
    """
    parts = [kind]
    for name in names:
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:MAX_STEM_PART_LENGTH]
        parts.append(slug if slug == name else f"{slug}.{compute_digest(name)[:12]}")
    return "_".join(parts)


class ReportFiles:
    """A report's files, buffered so that a failure in drawing preserves the previous report."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def add_figure(
        self, stem: str, figure: Figure, title: str, caption: str = "", *, pdf: bool = False
    ) -> FigureBlock:
        """Add `figure` as an SVG file, and as a PDF file too if `pdf`, and return its block."""
        svg = svg_bytes(figure)
        file = self._add_file(f"figures/{stem}.svg", svg)
        if pdf:
            self._add_file(f"figures/{stem}.pdf", encode_pdf(figure))
        return FigureBlock(svg, title, caption, file)

    def add_document(self, name: str, text: str) -> str:
        """Add `text` as the file `name` beside the page, and return `name`."""
        self._contents[name] = text.encode(errors="replace")
        return name

    def add_table(self, stem: str, table: pd.DataFrame) -> str:
        """Add `table` as a CSV file, and return its relative path."""
        return self._add_file(f"tables/{stem}.csv", encode_csv(table))

    def add_map(self, stem: str, image: Any) -> str:
        """Add a NIfTI `image`, and return its relative path."""
        content = gzip.compress(image.to_bytes(), compresslevel=3, mtime=0)
        return self._add_file(f"maps/{stem}.nii.gz", content)

    def _add_file(self, file: str, content: bytes) -> str:
        if file in self._contents or not REPORT_FILE_PATTERN.fullmatch(file):
            raise ValueError(f"file={file!r} was already added, or is not from format_file_stem.")
        self._contents[file] = content
        return file

    def write(self, directory: Path, page: bytes) -> Path:
        """Replace the report in the locked `directory`, and return the path of its page."""
        manifest = OutputManifest(directory)
        manifest.write(
            "report", self._contents | {PAGE_FILE: page}, stale=manifest.list_files("report")
        )
        return directory / PAGE_FILE
