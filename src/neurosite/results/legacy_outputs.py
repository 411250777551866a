"""The outputs of a directory that has no `OutputManifest`, as those of 0.1.0 to 0.3.0 do not.

The file names here are those of these releases, and do not follow later changes.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from neurosite.support.tensor_files import read_arrays

RUN_FILES = ("predictions.csv", "splits.csv", "metrics.json", "interpretation.json")
CONTRAST_FILES = ("edges.csv", "regions.csv", "networks.csv", "components.csv")
COMPARISON_HEADER = (
    "metric,run,model,minus_run,minus_model,value,minus_value,difference,low,high,p,p_holm"
)
STUDY_NAMES = ("msainn", "mixup", "field")
REPORT_LIST_FILE = ".report-files.json"
REPORT_FILE_PATTERN = r"(?:figures|tables|maps)/[a-z0-9][a-z0-9._-]*"
PAGE_FOOTER_PATTERN = re.compile(r"Written by neurosite \S+, a research tool\.")


def find_legacy_outputs(directory: Path) -> dict[str, str]:
    """Return the manifest group of each file that a record or its own content attributes to us."""
    results = []
    if run := _read_record(directory / "run.json"):
        results += ["run.json", *(RUN_FILES if run.get("status") != "running" else ())]
    if _read_record(directory / "contrast.json"):
        results += ["contrast.json", *CONTRAST_FILES]
    if _read_text(directory / "comparisons.csv").partition("\n")[0] == COMPARISON_HEADER:
        results.append("comparisons.csv")
    if _read_text(directory / ".study").partition("\n")[0] in STUDY_NAMES:
        results.append(".study")

    report = []
    if listed := re.findall(f'"({REPORT_FILE_PATTERN})"', _read_text(directory / REPORT_LIST_FILE)):
        report += [*listed, REPORT_LIST_FILE]
    if PAGE_FOOTER_PATTERN.search(page := _read_text(directory / "report.html")):
        # A copy may lack hidden files, but the page names its figures and tables.
        report += ["report.html", *re.findall(f"<code>({REPORT_FILE_PATTERN})</code>", page)]

    task_paths = directory.glob(f"tasks/{'[0-9a-f]' * 32}.safetensors") if run else ()
    tasks = [f"tasks/{path.name}" for path in task_paths if _is_task_file(path)]
    groups = {"result": results, "report": report, "tasks": tasks}
    return {
        name: group
        for group, names in groups.items()
        for name in names
        if (directory / name).is_file()
    }


def _read_text(path: Path) -> str:
    with suppress(OSError, ValueError):
        return path.read_text(encoding="utf-8")
    return ""


def _read_record(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(record := json.loads(_read_text(path)), dict):
            return record if "neurosite_format" in record else {}
    return {}


def _is_task_file(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return bool(read_arrays(path))
    return False
