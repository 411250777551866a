"""Parcellated CIFTI-2 files: `.ptseries.nii` and `.pconn.nii`.

`nibabel.load` converts every parcel's vertex and voxel indices, which takes some 40 times as
long as this module. A scan needs only the parcel names, which are read from its own XML.
"""

from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.support.errors import NeurositeError

CIFTI_EXTENSION_CODE = 32
RESERVED_DIMENSIONS = (1, 1, 1, 1)  # NIfTI's space and time, which precede the CIFTI matrix


def read_cifti(path: Path) -> LabeledArray:
    """Read the matrix of a parcellated CIFTI file, with the parcel names of each axis."""
    from nibabel.nifti2 import Nifti2Header

    size_limits.check_file_size(path)
    with size_limits.translate_read_errors(path, "a CIFTI file"), path.open("rb") as file:
        header = Nifti2Header.from_fileobj(file, check=False)
        extensions = [e for e in header.extensions if e.get_code() == CIFTI_EXTENSION_CODE]
        shape = header.get_data_shape()
        if not extensions or shape[:-2] != RESERVED_DIMENSIONS:
            raise ValueError("it has no two-dimensional CIFTI-2 matrix")
        size_limits.check_limit(
            path, 8 * size_limits.count_values(shape), size_limits.MAX_SCAN_BYTES, "bytes"
        )
        parcel_names = _parse_parcel_names(extensions[0].content)
        if not parcel_names:
            raise NeurositeError(f"{path} has no parcels. Run wb_command -cifti-parcellate on it.")
        values = header.data_from_fileobj(file).reshape(shape[-2:], order="F")
        for axis, names in parcel_names.items():
            if len(names) != values.shape[axis]:
                raise ValueError(f"it names {len(names)} parcels for a matrix of {values.shape}")
    rows, columns = parcel_names.get(0), parcel_names.get(1)
    if rows and columns:
        return LabeledArray(str(path), values, columns, rows)
    return LabeledArray(
        str(path), values, columns, rows, orientation="region-by-time" if rows else "time-by-region"
    )


class VolumeParcels(NamedTuple):
    """The parcels of a CIFTI header that consist of voxels, and the grid of those voxels."""

    voxel_indices: dict[str, NDArray[np.intp]]  # by parcel name, each of shape (voxels, 3)
    shape: tuple[int, ...]
    affine: NDArray[np.float64]


def read_volume_parcels(path: Path) -> VolumeParcels | None:
    """Return the parcels of `path` that have voxels and no vertices, or None if it has none."""
    from nibabel.cifti2 import Cifti2Image, ParcelsAxis

    size_limits.check_file_size(path)
    with size_limits.translate_read_errors(path, "a CIFTI file"):
        header: Any = Cifti2Image.from_filename(path).header
        axis: Any = header.get_axis(1)
        axis = axis if isinstance(axis, ParcelsAxis) else header.get_axis(0)
        voxel_indices = {
            str(name): np.array(voxels, np.intp)
            for name, voxels, vertices in zip(axis.name, axis.voxels, axis.vertices, strict=True)
            if len(voxels) and not vertices
        }
        if not voxel_indices:
            return None
        voxel_count = size_limits.count_values(axis.volume_shape)
        size_limits.check_limit(path, voxel_count, size_limits.MAX_IMAGE_VALUES, "voxels")
        np.ravel_multi_index(np.vstack(list(voxel_indices.values())).T, axis.volume_shape)  # bounds
        np.linalg.inv(np.asarray_chkfinite(axis.affine))
    return VolumeParcels(voxel_indices, tuple(axis.volume_shape), axis.affine)


def _parse_parcel_names(xml: bytes) -> dict[int, tuple[str, ...]]:
    """Return the parcel names by matrix dimension. Dimensions without parcels are omitted."""
    index_maps: list[tuple[str, list[str]]] = []

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        if tag == "MatrixIndicesMap":
            index_maps.append((attributes["AppliesToMatrixDimension"], []))
        elif tag == "Parcel":
            index_maps[-1][1].append(attributes["Name"])

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.Parse(xml.rstrip(b"\0"), True)
    return {
        int(dimension): tuple(names)
        for dimensions, names in index_maps
        for dimension in dimensions.split(",")
        if names
    }
