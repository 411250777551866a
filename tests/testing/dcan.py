"""Write scans and motion masks as DCAN's pipeline does."""

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, SeriesAxis
from scipy.io import savemat
from testing.writers import ensure_parent


def make_displacements(volume_count):
    """Return FD in mm, with one volume in each of 0.2 to 0.3, 0.3 to 0.5, and over 0.5."""
    displacements = np.full(volume_count, 0.1)
    displacements[[2, 5, 9]] = 0.25, 0.4, 2
    return displacements


def write_motion_mask(path, displacements, thresholds=(0, 0.2, 0.1 + 0.2, 0.5), as_cells=True):
    fields = ("FD_threshold", "frame_removal", "remaining_frame_mean_FD", "format_string")
    entries = np.empty(len(thresholds), object if as_cells else [(name, "O") for name in fields])
    for index, threshold in enumerate(thresholds):
        is_censored = displacements > threshold
        mean_fd = np.nan if is_censored.all() else displacements[~is_censored].mean()
        values = (threshold, is_censored[:, None], mean_fd, "5x10+")
        entries[index] = dict(zip(fields, values, strict=True)) if as_cells else values
    savemat(path, {"motion_data": entries}, do_compression=True)
    return path


def write_dcan_session(directory, subject, session, series, atlas="Gordon2014"):
    """Write one session's series and motion mask, and return their paths."""
    stem = f"sub-{subject}/ses-{session}/func/sub-{subject}_ses-{session}_task-rest"
    suffix = f"bold_atlas-{atlas}FreeSurferSubcortical_desc-filtered_timeseries.ptseries.nii"
    parcels = ParcelsAxis.from_brain_models(
        [
            (f"Parcel_{index + 1}", BrainModelAxis.from_surface([index], 99, "CortexLeft"))
            for index in range(series.shape[1])
        ]
    )
    path = ensure_parent(directory / f"{stem}_{suffix}")
    nib.Cifti2Image(series, (SeriesAxis(0, 2, len(series)), parcels)).to_filename(path)
    mask_path = directory / f"{stem}_desc-filtered_motion_mask.mat"
    return path, write_motion_mask(mask_path, make_displacements(len(series)))
