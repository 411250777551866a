"""Find the files that accompany a scan: motion, censoring flags and the dataset description."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosite.cohort.manifest import FileRole
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.motion import (
    DISPLACEMENT_COLUMN_NAME,
    read_censoring_flags,
    read_displacement,
    read_displacement_file,
)
from neurosite.io.formats.sidecar import read_json
from neurosite.io.pipelines import bids, dcan
from neurosite.io.pipelines.base import ContentKind, ScanFile
from neurosite.io.pipelines.displacement_files import DisplacementFiles
from neurosite.support.errors import NeurositeError

AUXILIARY_FILE_PATTERN = re.compile(
    r"(.+(?:_(outliers|motion)|_desc-(confounds)_\w+))\.tsv(?:\.gz)?|(.+_(timeseries))\.json"
    r"|(.+_bold)_(confounds)\.tsv"  # fMRIPrep 1.0 and 1.1
    r"|(.+_desc-filtered_motion)_(mask)\.mat"  # DCAN
)
MEAN_DISPLACEMENT_KEYS = ("MeanFramewiseDisplacement", "FDMean")  # giga_connectome's, HALFpipe's


class AuxiliaryFiles:
    """An index of the auxiliary files under a directory, by role and acquisition."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self._displacement_files = DisplacementFiles(root, names)
        self._motion_paths: dict[ScanFile, Path] = {}
        self._files: dict[tuple[object, ...], list[tuple[Path, dict[str, str]]]] = defaultdict(list)
        for relative_path in names:
            if match := AUXILIARY_FILE_PATTERN.fullmatch(relative_path.rpartition("/")[2]):
                stem, role = filter(None, match.groups())
                entities = bids.parse_entities(stem)[0]
                key = (role, *map(entities.get, bids.ACQUISITION_ENTITIES))
                self._files[key].append((root / relative_path, entities))

    @property
    def paths(self) -> list[Path]:
        paths = [path for entries in self._files.values() for path, _ in entries]
        return paths + self._displacement_files.paths

    def _find_paths(self, file: ScanFile, role: str) -> list[Path]:
        """Return the paths of `role`, ranked by same directory, then by fewest extra entities."""
        key = (role, *map(file.entities.get, bids.ACQUISITION_ENTITIES))
        entries = self._files.get(key, []) if file.entities else []
        ranked = sorted(
            (path.parent != file.path.parent, len(entities.items() - file.entities.items()), path)
            for path, entities in entries
            if entities.get("hash") in (None, file.entities.get("hash"))
        )
        return [path for *_, path in ranked]

    def find_outliers_file(self, file: ScanFile) -> Path | None:
        paths = self._find_paths(file, "outliers") + self._find_paths(file, "mask")
        return paths[0] if paths and paths[0].parent == file.path.parent else None

    def compute_mean_fd(self, runs: Iterable[ScanFile]) -> float:
        means = [mean for run in runs if (mean := self._compute_run_mean_fd(run)) is not None]
        return float(np.mean(means)) if means else np.nan

    def find_used_paths(self, file: ScanFile) -> dict[FileRole, Path | None]:
        """Return the file of censoring flags, and the file that `compute_mean_fd` has read."""
        flags = self.find_outliers_file(file) if file.content < ContentKind.MATRIX else None
        return {"censoring": flags, "motion": self._motion_paths.get(file)}

    def _compute_run_mean_fd(self, file: ScanFile) -> float | None:
        for path, values in self._read_displacements(file):
            if np.isfinite(values).any():
                self._motion_paths[file] = path
                return float(values[np.isfinite(values)].mean())
        return None

    def _read_displacements(self, file: ScanFile) -> Iterator[tuple[Path, NDArray[np.float64]]]:
        for path in self._find_paths(file, "timeseries"):
            record = read_json(path)
            for key in MEAN_DISPLACEMENT_KEYS:
                if isinstance(record.get(key), int | float) and 0 <= record[key] < 1e6:
                    yield path, np.array([record[key]], dtype=np.float64)
        for path in self._find_paths(file, "motion") + self._find_paths(file, "confounds"):
            yield path, read_displacement(path)
        for path in self._find_paths(file, "mask"):
            yield path, np.array([dcan.read_mean_fd(path)])
        if displacement_path := self._displacement_files.find_path(file):
            yield displacement_path, read_displacement_file(displacement_path)


def read_censoring_mask(path: Path, scan: LabeledArray) -> NDArray[np.bool_] | None:
    """Return the mask of censored volumes, or None if the pipeline has already removed them."""
    if path.name.endswith(dcan.MASK_SUFFIX):
        is_censored = dcan.read_censoring_flags(path)
    elif np.isfinite(flags := read_censoring_flags(path)).any():
        is_censored = flags > 0
    else:
        raise NeurositeError(
            f"{path} flags nothing in a column {DISPLACEMENT_COLUMN_NAME}. Copy it again."
        )
    volume_count = len(scan.values)
    if volume_count not in (len(is_censored), (~is_censored).sum()):
        raise NeurositeError(
            f"{scan.name} has {volume_count} volumes, but {path} lists {len(is_censored)} and "
            f"keeps {(~is_censored).sum()}. Copy both again from the pipeline's output."
        )
    return is_censored if volume_count == len(is_censored) else None


def read_pipeline_name(file: ScanFile) -> dict[str, str]:
    """Return the pipeline that the nearest BIDS dataset description names, if any."""
    for directory in file.path.absolute().parents[:4] if file.entities else ():
        if directory.name == "halfpipe":
            return {"pipeline": "HALFpipe"}
        if (path := directory / "dataset_description.json").is_file():
            with suppress(NeurositeError):  # public derivatives have empty ones; it is only a name
                match read_json(path).get("GeneratedBy"):
                    case [{"Name": str(name)}, *_]:
                        return {"pipeline": name}
            break
    return {}
