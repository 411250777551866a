"""The spatial overlap of two parcellations, and its application to time series and matrices."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from neurosite.io.atlases import BACKGROUND_INDEX
from neurosite.io.parcellations import Parcellation
from neurosite.support.arrays import Indices, Mask
from neurosite.support.files import compute_digest

Matrix = NDArray[np.float64]
# A surface atlas is a thin ribbon in a volume, so a voxel this near to a parcel counts as covered.
COVERAGE_DISTANCE_MM = 4.0
MIN_COVERAGE = 0.5  # the fraction of a target region's voxels, below which it is missing
# Two images of one atlas, at different resolutions, give nearly every voxel the same region.
MIN_ATLAS_AGREEMENT = 0.9
# Regions that take most of their signal from one parcel are copies of each other. Beyond this
# many, as in a cerebellum that is one parcel, they are missing.
MAX_REGIONS_PER_PARCEL = 5
MAX_SUBDIVISIONS = 4  # of a target voxel, along each axis


@dataclass(frozen=True, eq=False)
class AtlasOverlap:
    """How each target region (row) is made of source parcels (columns).

    Attributes
    ----------
    weights : array of shape (regions, parcels)
        The fraction of the region's volume that lies in the parcel.
    coverage : array of shape (regions, parcels)
        The fraction of the region's voxels that the parcel covers: they lie in it, or it is the
        nearest within `COVERAGE_DISTANCE_MM`.
    """

    weights: Matrix
    coverage: Matrix

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.weights, self.coverage)

    @cached_property
    def is_resolved(self) -> Mask:
        """Whether each region is not one of too many that a single parcel dominates."""
        is_dominant = 2 * self.weights > self.weights.sum(axis=1, keepdims=True)
        is_coarse = is_dominant.sum(axis=0) > MAX_REGIONS_PER_PARCEL
        return np.asarray(~is_dominant[:, is_coarse].any(axis=1))

    def compute_weights(self, is_present: Mask) -> Matrix:
        """Return the weights of the present parcels. A row sums to 1, or is 0 if it is missing."""
        totals = self.weights @ is_present
        is_covered = (self.coverage @ is_present).round(9) >= MIN_COVERAGE
        is_mapped = is_covered & self.is_resolved & (totals > 0)
        return np.asarray(self.weights * is_present / np.where(is_mapped, totals, np.inf)[:, None])

    def map_series(self, series: NDArray[np.floating]) -> Matrix:
        """Return the weighted means of the columns of `series`, without flat or NaN parcels."""
        is_present = np.asarray((series != series[:1]).any(axis=0) & ~np.isnan(series).any(axis=0))
        weights = self.compute_weights(is_present)
        return np.where(weights.any(axis=1), np.where(is_present, series, 0) @ weights.T, np.nan)

    def map_matrix(self, correlations: NDArray[np.floating]) -> Matrix:
        """Return the correlations of the weighted means of parcels that have equal variance.

        An edge is a mean over the observed pairs of parcels, and NaN if those have less than
        `MIN_COVERAGE` of its weight.
        """
        is_observed = ~np.isnan(correlations)
        weights = self.compute_weights(is_observed.any(axis=0))
        observed_weight = weights @ is_observed @ weights.T
        covariance = weights @ np.nan_to_num(correlations) @ weights.T
        covariance /= np.where(observed_weight.round(9) >= MIN_COVERAGE, observed_weight, np.nan)
        scale = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.nan))
        return np.asarray(np.clip(covariance / np.outer(scale, scale), -1, 1))


def compute_atlas_overlap(source: Parcellation, target: Parcellation) -> AtlasOverlap:
    """Return the overlap of two parcellations in one space, whose grids may differ."""
    from scipy.spatial import KDTree

    shape = target.region_count, source.region_count
    weights, coverage, region_sizes = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])
    source_points, source_parcels = source.list_voxels()
    tree = KDTree(source_points, balanced_tree=False)
    source_voxel_size = min(volume.voxel_sizes.min() for volume in source.volumes)
    for volume in target.volumes:
        points, regions = volume.list_voxels()
        region_sizes += np.bincount(regions, minlength=shape[0])

        parcels = source.find_regions(points)
        is_outside = parcels == BACKGROUND_INDEX
        _, nearest = tree.query(points[is_outside], distance_upper_bound=COVERAGE_DISTANCE_MM)
        parcels[is_outside] = np.append(source_parcels, BACKGROUND_INDEX)[nearest]
        coverage += _count_pairs(regions, parcels, shape)

        # Each voxel is sampled as finely as the source, which its centre alone could miss.
        counts = np.ceil((volume.voxel_sizes / source_voxel_size).round(3))
        counts = counts.clip(1, MAX_SUBDIVISIONS)
        for offset in product(*((np.arange(count) + 0.5) / count - 0.5 for count in counts)):
            parcels = source.find_regions(points + volume.affine[:3, :3] @ offset)
            weights += _count_pairs(regions, parcels, shape) / counts.prod()
    region_sizes = np.maximum(region_sizes, 1)[:, None]
    return AtlasOverlap(weights / region_sizes, coverage / region_sizes)


def _count_pairs(regions: Indices, parcels: Indices, shape: tuple[int, int]) -> NDArray[np.intp]:
    is_labeled = parcels != BACKGROUND_INDEX
    keys = np.ravel_multi_index((regions[is_labeled], parcels[is_labeled]), shape)
    return np.bincount(keys, minlength=shape[0] * shape[1]).reshape(shape)


def compute_agreement(first: Parcellation, second: Parcellation) -> float:
    """Return the fraction of shared voxels, on the coarser grid, that have one region in both."""
    fine, coarse = sorted((first, second), key=lambda item: item.volumes[0].voxel_volume)
    points, regions = coarse.list_voxels()
    other_regions = fine.find_regions(points)
    shared_count = int(np.count_nonzero(other_regions != BACKGROUND_INDEX))
    return float(np.count_nonzero(other_regions == regions) / max(shared_count, 1))
