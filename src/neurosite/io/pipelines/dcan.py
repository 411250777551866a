"""DCAN's ABCD-HCP pipeline: its parcellated series and its motion masks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.formats.matlab import read_matlab
from neurosite.io.pipelines import bids
from neurosite.io.pipelines.base import ScanFile
from neurosite.support.errors import NeurositeError

MASK_SUFFIX = "_desc-filtered_motion_mask.mat"
MASK_VARIABLE = "motion_data"
MASK_FIELDS = ("FD_threshold", "frame_removal", "remaining_frame_mean_FD")
CENSORING_THRESHOLD = 0.3  # mm; the default with which the pipeline itself denoises


@dataclass(frozen=True)
class MotionMask:
    """The volumes that one threshold of FD censors, and the mean FD of the others."""

    threshold: float
    is_censored: NDArray[np.bool_]
    retained_mean_fd: float


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    """Parse a name that follows BIDS, except that `_bold` precedes the atlas."""
    if "_bold_atlas-" not in file.name:
        return None
    bids_path = file.relative_path.replace("_bold_atlas-", "_atlas-")
    if (parsed := bids.parse_scan_path(replace(file, relative_path=bids_path))) is None:
        return None
    return replace(
        parsed,
        relative_path=file.relative_path,
        template=parsed.template.replace("_atlas-", "_bold_atlas-"),
        preprocessing={"pipeline": "DCAN", **parsed.preprocessing},
    )


def read_motion_masks(path: Path) -> list[MotionMask]:
    """Return the entries of `motion_data`, a cell array of structs, by increasing threshold."""
    variables = read_matlab(path)
    with size_limits.translate_read_errors(path, "a motion mask of DCAN"):
        if MASK_VARIABLE in variables:
            cells = variables[MASK_VARIABLE].flat
            entries = [[cell[name].item() for name in MASK_FIELDS] for cell in cells]
        else:  # `read_matlab` returns each field of a struct array as a variable
            fields = (variables[f"{MASK_VARIABLE}.{name}"] for name in MASK_FIELDS)
            columns = (field.flat if field.dtype == object else [field] for field in fields)
            entries = [list(entry) for entry in zip(*columns, strict=True)]
        return sorted((_parse_entry(*entry) for entry in entries), key=lambda m: m.threshold)


def _parse_entry(threshold: NDArray[Any], flags: NDArray[Any], mean_fd: NDArray[Any]) -> MotionMask:
    return MotionMask(float(threshold.item()), flags.ravel() > 0, float(mean_fd.item()))


def read_censoring_flags(path: Path) -> NDArray[np.bool_]:
    """Return the flags of the highest threshold that is at most `CENSORING_THRESHOLD`."""
    masks = [m for m in read_motion_masks(path) if round(m.threshold, 6) <= CENSORING_THRESHOLD]
    if not masks:
        raise NeurositeError(
            f"{path} has no FD_threshold of {CENSORING_THRESHOLD} mm or less. Copy it again."
        )
    return masks[-1].is_censored


def read_mean_fd(path: Path) -> float:
    """Return the mean FD under the highest threshold. The file has no mean of all volumes."""
    return read_motion_masks(path)[-1].retained_mean_fd
