"""XCP-D: its concatenated runs, and the hash in its column names."""

import re
from dataclasses import replace
from pathlib import Path

from neurosite.io.formats.labeled_array import AxisLabels, LabeledArray
from neurosite.io.formats.registry import read_labeled_array
from neurosite.io.pipelines import bids
from neurosite.io.pipelines.base import ScanFile

HASH_SUFFIX_PATTERN = re.compile(r"_hash-[\w+]+$")


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    """Parse XCP-D's multiverse layout. Its other layouts are ordinary BIDS derivatives."""
    if "_hash-" not in file.name or (parsed := bids.parse_scan_path(file)) is None:
        return None
    steps = {key: value for key, value in parsed.preprocessing.items() if key != "hash"}
    return replace(parsed, preprocessing=steps, reader=_read_without_hash)


def _read_without_hash(path: Path, variable: str | None) -> LabeledArray:
    def strip_hashes(labels: AxisLabels) -> AxisLabels:
        return labels and tuple(HASH_SUFFIX_PATTERN.sub("", label) for label in labels)

    array = read_labeled_array(path, variable)
    return replace(
        array,
        column_labels=strip_hashes(array.column_labels),
        row_labels=strip_hashes(array.row_labels),
    )


def drop_concatenated_runs(runs: list[ScanFile]) -> list[ScanFile]:
    """Drop each file that concatenates other `runs`, and so lacks their `run` or `dir`."""

    def is_concatenation(file: ScanFile, other: ScanFile) -> bool:
        extra = other.entities.keys() - file.entities.keys()
        return file.entities.items() < other.entities.items() and extra <= {"run", "dir"}

    return [file for file in runs if not any(is_concatenation(file, other) for other in runs)]
