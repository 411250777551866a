"""Write small label images, and cohorts that were extracted with them."""

import nibabel as nib
import numpy as np
from testing.writers import write_table

SHAPE = (24, 4, 4)
AFFINE = np.diag([5.0, 5.0, 5.0, 1.0])  # no voxel is near enough to cover its neighbour


def build_slab_labels(widths, values=None):
    """Return a volume of consecutive slabs along x, labelled 1, 2, ... or with `values`."""
    values = range(1, len(widths) + 1) if values is None else values
    row = np.pad(np.repeat(values, widths), (0, SHAPE[0] - sum(widths)))
    return np.broadcast_to(row[:, None, None], SHAPE).astype(np.int16)


def write_atlas(path, labels, affine=AFFINE):
    nib.Nifti1Image(labels, affine).to_filename(path)
    return path


def write_scans(directory, study, scans=None):
    """Write the table of `study`, and each of `scans` (by default its series) without a header."""
    write_table(directory, study)
    for subject, scan in zip(study.ids, study.series if scans is None else scans, strict=True):
        np.save(directory / f"{subject}.npy", scan)
    return directory


def write_cifti_scans(directory, study, voxels_by_name):
    """Write CIFTI series whose last parcels have `voxels_by_name`, and the others vertices."""
    axis_type = nib.cifti2.BrainModelAxis
    cortex_count = study.series[0].shape[1] - len(voxels_by_name)
    models = [
        (f"{index + 1}_L_Default", axis_type.from_surface([index], 99, "CortexLeft"))
        for index in range(cortex_count)
    ]
    models += [
        (name, axis_type.from_mask(mask, name, AFFINE)) for name, mask in voxels_by_name.items()
    ]
    parcels = nib.cifti2.ParcelsAxis.from_brain_models(models)
    write_table(directory, study)
    for subject, series in study.scans:
        image = nib.Cifti2Image(series, (nib.cifti2.SeriesAxis(0, 2, len(series)), parcels))
        image.to_filename(directory / f"{subject}.ptseries.nii")
    return directory
