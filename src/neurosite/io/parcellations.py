"""The voxels of a view's regions, from an atlas image and a CIFTI header."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosite.io.atlases import BACKGROUND_INDEX, map_voxels_to_regions
from neurosite.io.formats.cifti import read_volume_parcels
from neurosite.support.arrays import Indices

Points = NDArray[np.float64]  # shape (points, 3)
# Added to world coordinates, so that a point between two voxels gets the same in any orientation.
TIE_BREAK_MM = 1e-3


def apply_affine(affine: NDArray[np.floating], points: NDArray[np.number]) -> Points:
    return np.asarray(points @ affine[:3, :3].T + affine[:3, 3])


@dataclass(frozen=True, eq=False)
class LabelVolume:
    """A grid with the region index of each voxel, or `BACKGROUND_INDEX`, and its affine."""

    voxels: NDArray[np.integer]
    affine: NDArray[np.float64]

    @property
    def voxel_sizes(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_volume(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    def list_voxels(self) -> tuple[Points, Indices]:
        """Return the world coordinates and the region of each labelled voxel."""
        indices = np.nonzero(self.voxels != BACKGROUND_INDEX)
        coordinates = apply_affine(self.affine, np.transpose(indices))
        return coordinates, self.voxels[indices].astype(np.intp)

    def find_regions(self, points: Points) -> Indices:
        """Return the region at each of `points`, which are world coordinates."""
        indices = apply_affine(np.linalg.inv(self.affine), points + TIE_BREAK_MM).round()
        is_in_bounds = ((indices >= 0) & (indices < self.voxels.shape)).all(axis=1)
        regions = np.full(len(points), BACKGROUND_INDEX)
        regions[is_in_bounds] = self.voxels[tuple(indices[is_in_bounds].astype(int).T)]
        return regions

    def crop(self) -> "LabelVolume":
        """Return the bounding box of the labelled voxels, as int16."""
        indices = np.argwhere(self.voxels != BACKGROUND_INDEX)
        start, stop = indices.min(axis=0), indices.max(axis=0) + 1
        affine = self.affine.astype(np.float64)
        affine[:3, 3] = apply_affine(affine, start)
        return LabelVolume(self.voxels[tuple(map(slice, start, stop))].astype(np.int16), affine)


@dataclass(frozen=True, eq=False)
class Parcellation:
    """The regions of a view in space. Where `volumes` overlap, the first takes precedence."""

    volumes: tuple[LabelVolume, ...]
    region_count: int

    def list_voxels(self) -> tuple[Points, Indices]:
        """Return the world coordinates and the region of each labelled voxel."""
        points, regions = zip(*(volume.list_voxels() for volume in self.volumes), strict=True)
        return np.vstack(points), np.concatenate(regions)

    def find_regions(self, points: Points) -> Indices:
        """Return the region at each of `points`, or `BACKGROUND_INDEX`."""
        regions = np.full(len(points), BACKGROUND_INDEX)
        for volume in self.volumes:
            is_unassigned = regions == BACKGROUND_INDEX
            regions[is_unassigned] = volume.find_regions(points[is_unassigned])
        return regions

    def merge_volumes(self) -> LabelVolume:
        """Return every region on the grid of the first volume."""
        first = self.volumes[0]
        if len(self.volumes) == 1:
            return first
        voxels = first.voxels.copy()
        plane = np.argwhere(np.ones((1, *voxels.shape[1:]), bool))
        for index in range(len(voxels)):  # by plane, which bounds the memory
            points = apply_affine(first.affine, plane + np.array([index, 0, 0]))
            voxels[index] = self.find_regions(points).reshape(voxels.shape[1:])
        return LabelVolume(voxels, first.affine)

    def crop(self) -> "Parcellation":
        return Parcellation(tuple(volume.crop() for volume in self.volumes), self.region_count)

    def select_regions(self, order: Sequence[int]) -> "Parcellation":
        """Return the regions at the indices `order`. An index of -1 gives an empty region."""
        # The last item is read for the background, and written for the empty regions.
        new_indices = np.full(self.region_count + 1, BACKGROUND_INDEX, np.int32)
        new_indices[list(order)] = range(len(order))
        new_indices[BACKGROUND_INDEX] = BACKGROUND_INDEX
        volumes = (LabelVolume(new_indices[item.voxels], item.affine) for item in self.volumes)
        return Parcellation(tuple(volumes), len(order))


def read_parcellation(
    atlas: Path, values: Sequence[int], regions: Sequence[str] = (), cifti_path: Path | None = None
) -> Parcellation:
    """Read the voxels of each region.

    Parameters
    ----------
    atlas : Path
        A label image.
    values : sequence of int
        Each region's label in `atlas`, or 0 if its voxels are in the header of `cifti_path`.
    regions : sequence of str
        Each region's name in that header.
    cifti_path : Path, optional

    Returns
    -------
    Parcellation
    """
    volumes = [LabelVolume(*map_voxels_to_regions(atlas, values))]
    if cifti_path and (parcels := read_volume_parcels(cifti_path)):
        voxels = np.full(parcels.shape, BACKGROUND_INDEX, np.int32)
        for index, region in enumerate(regions):
            if not values[index] and region in parcels.voxel_indices:
                voxels[tuple(parcels.voxel_indices[region].T)] = index
        volumes.append(LabelVolume(voxels, parcels.affine))
    return Parcellation(tuple(volumes), len(values))
