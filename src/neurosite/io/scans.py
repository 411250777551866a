"""Scans that are read on demand: from files, or from arrays in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from neurosite.cohort.cohort import Scan, ScanRuns
from neurosite.io import size_limits
from neurosite.io.column_names import SUBJECT_KEYS, get_column_key
from neurosite.io.contents.axis_names import extract_index_columns
from neurosite.io.contents.layout import Layout
from neurosite.io.contents.regions import select_region_columns
from neurosite.io.contents.vectors import unpack_named_edges
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.pipelines.auxiliary_files import read_censoring_mask
from neurosite.io.pipelines.base import ScanFile
from neurosite.support.errors import NeurositeError
from neurosite.support.files import compute_digest

CHUNK_BYTES = 1 << 20


def normalize_labels(array: LabeledArray) -> LabeledArray:
    return unpack_named_edges(extract_index_columns(array))


def load_labeled_array(file: ScanFile, variable: str | None) -> LabeledArray:
    """Read `file`, with the orientation and the scale that its pipeline prescribes."""
    array = normalize_labels(file.reader(file.path, variable))
    for name, items in array.metadata_columns.items():
        if get_column_key(name) in SUBJECT_KEYS - {"id"} and len(set(items)) > 1:
            raise NeurositeError(
                f"{file.path} lists several participants in {name!r}, but its other columns are "
                "not all the edges of a connectome. Save a column for each edge, or a file for "
                "each participant."
            )
    if file.is_matrix and len({*array.values.shape} - {1}) > 1:
        raise NeurositeError(
            f"{file.path} has the name of a connectivity matrix, but shape {array.values.shape}. "
            "Export the same regions as rows and columns."
        )
    return replace(
        array,
        orientation=array.orientation or file.orientation,
        matrix_values=array.matrix_values or file.matrix_values,
    )


def hash_files(
    settings: bytes, paths: Iterable[Path | None], limit: int = size_limits.MAX_SCAN_BYTES
) -> str:
    digest = xxhash.xxh3_128(settings)
    for path in paths:
        size = 0
        if path is not None:
            size_limits.check_file_size(path, limit)
            with (
                size_limits.translate_read_errors(path, "a file"),
                path.open("rb", buffering=0) as file,
            ):
                while chunk := file.read(CHUNK_BYTES):
                    digest.update(chunk)
                    size += len(chunk)
        digest.update(size.to_bytes(8))
    return digest.hexdigest()


@dataclass(frozen=True)
class FileScan:
    files: tuple[ScanFile, ...]
    outlier_paths: tuple[Path | None, ...]  # for each run, the file that flags its censored volumes
    layout: Layout
    variable: str | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(file.path for file in self.files)

    @property
    def name(self) -> str:
        return str(self.files[0].path)

    def compute_fingerprint(self) -> str:
        conventions = [(f.pipeline, f.orientation, f.matrix_values) for f in self.files]
        settings = self.layout.cache_key + repr((self.variable, conventions)).encode()
        return hash_files(settings, self.paths + self.outlier_paths)

    def read(self) -> ScanRuns:
        arrays = [load_labeled_array(file, self.variable) for file in self.files]
        censored = [
            None
            if outliers is None
            else read_censoring_mask(outliers, self.layout.orient_time_by_region(array))
            for array, outliers in zip(arrays, self.outlier_paths, strict=True)
        ]
        return self.layout.conform_runs(arrays, censored)


@dataclass(frozen=True, eq=False)
class ArrayScan:
    arrays: tuple[LabeledArray, ...]
    layout: Layout

    @property
    def name(self) -> str:
        return self.arrays[0].name

    def compute_fingerprint(self) -> str:
        digest = xxhash.xxh3_128(self.layout.cache_key)
        for array in self.arrays:
            values = np.ascontiguousarray(array.values)
            labels = (array.column_labels, array.row_labels, array.metadata_columns)
            digest.update(repr((values.shape, values.dtype.str, labels)).encode())
            digest.update(values.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def read(self) -> ScanRuns:
        return self.layout.conform_runs([normalize_labels(array) for array in self.arrays])


@dataclass(frozen=True)
class ReorderedScan:
    scan: Scan
    order: list[int]  # -1 for a region that the scan lacks
    is_matrix: bool

    @property
    def name(self) -> str:
        return self.scan.name

    def compute_fingerprint(self) -> str:
        return compute_digest(self.scan.compute_fingerprint(), self.order)

    def read(self) -> ScanRuns:
        original = self.scan.read()
        runs = [select_region_columns(run, self.order) for run in original]
        if self.is_matrix:
            runs = [select_region_columns(run.T, self.order) for run in runs]
        return ScanRuns(runs, original.censored_count)
