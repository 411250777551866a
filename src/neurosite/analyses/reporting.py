"""Write the report of any analysis in the registry."""

import os
from pathlib import Path
from typing import Any

from neurosite.analyses.registry import ANALYSES
from neurosite.report.outputs import ReportFiles
from neurosite.results.comparison import Comparison
from neurosite.results.contrast import Contrast
from neurosite.results.directory import PAGE_FILE, lock_directory
from neurosite.results.output_manifest import OutputManifest
from neurosite.results.result import Result, load_result
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike


def write_report(
    result: Result | Comparison | Contrast | PathLike,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a result's `report.html`, with its figures, tables and maps as files beside it.

    Parameters
    ----------
    result : Result, Comparison, Contrast or path
        What `evaluate`, `validate`, `contrast` or `compare` returned, or a directory that one of
        the first three wrote.
    out : path, optional
        A directory, in which the result is also saved. By default, the one that holds the result.
    overwrite : bool
        Replace other results in `out`.

    Returns
    -------
    Path
        The path of the page.
    """
    if isinstance(result, str | os.PathLike):
        return write_report(_load_stored_result(Path(result)), out, overwrite=overwrite)
    render = next((item.render_page for item in ANALYSES.values() if item.is_result(result)), None)
    if render is None:
        names = format_list(name for name, analysis in ANALYSES.items() if analysis.render_page)
        raise NeurositeError(
            f"Cannot report a {type(result).__name__}. Give a directory, or a result of: {names}."
        )
    directory = Path(out) if out else result.folder
    if directory is None or directory.suffix == ".html":
        raise NeurositeError("Give `out` a directory for the page and the files that it refers to.")
    OutputManifest(directory).check_writable([PAGE_FILE])
    result.save(directory, overwrite=overwrite)
    with lock_directory(directory):
        outputs = ReportFiles()
        return outputs.write(directory, render(result, outputs))


def _load_stored_result(directory: Path) -> Any:
    for analysis in ANALYSES.values():
        if analysis.load and (directory / analysis.record_file).exists():
            return analysis.load(directory)
    return load_result(directory)  # raises the error that names the missing record
