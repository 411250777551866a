"""Compute the mean signal of each region of a 4D image, reading it in blocks of volumes."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.atlases import load_image
from neurosite.support.arrays import Indices
from neurosite.support.errors import NeurositeError

BLOCK_BYTES = 1 << 21  # small enough to stay in the processor's cache
TimeSeries = NDArray[np.float64]  # volumes by regions
_RESAMPLING_LOCK = threading.Lock()


@dataclass(frozen=True)
class ResampledAtlas:
    """An atlas on a scan's grid, with `voxel_indices` sorted by the `label_values` present."""

    voxel_indices: Indices
    label_values: tuple[int, ...]
    region_offsets: Indices
    voxel_counts: Indices

    def compute_means(self, volumes: NDArray) -> TimeSeries:
        voxel_values = volumes.take(self.voxel_indices, axis=1)
        with np.errstate(invalid="ignore"):
            sums: TimeSeries = np.add.reduceat(
                voxel_values, self.region_offsets, axis=1, dtype=np.float64
            )
        if not np.isfinite(sums).all():  # such voxels count as 0, as in nilearn
            voxel_values[~np.isfinite(voxel_values)] = 0
            sums = np.add.reduceat(voxel_values, self.region_offsets, axis=1, dtype=np.float64)
        return sums / self.voxel_counts


def _get_file_version(path: Path) -> tuple[int, ...]:
    """Return values that change whenever `path` is rewritten or replaced."""
    with size_limits.translate_read_errors(path, "a NIfTI image"):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=16)
def _resample_atlas(
    atlas: Path, version: tuple[int, ...], shape: tuple[int, ...], affine: bytes
) -> ResampledAtlas:
    """Resample `atlas` to a scan's grid. `version` invalidates the cache if it is replaced."""
    image, target = load_image(atlas), np.frombuffer(affine).reshape(4, 4)
    labels = np.nan_to_num(image.get_fdata()).round().astype(np.int32).reshape(image.shape[:3])
    if labels.shape != shape or not np.allclose(image.affine, target):
        from nilearn.image import new_img_like, resample_img

        try:
            resampled = resample_img(new_img_like(image, labels), target, shape, "nearest")
            labels = np.asarray(resampled.dataobj)
        except ValueError:  # nilearn's error for boxes that do not meet
            labels = np.zeros(shape, dtype=np.int32)
    labels = labels.ravel(order="F")
    voxels = np.flatnonzero(labels)
    voxels = voxels[np.argsort(labels[voxels], kind="stable")]
    values, starts, sizes = np.unique(labels[voxels], return_index=True, return_counts=True)
    return ResampledAtlas(voxels, tuple(values.tolist()), starts, sizes)


def _iter_volume_blocks(path: Path, proxy: Any) -> Iterator[NDArray]:
    """Yield blocks of volumes by voxels, in the stored dtype. All blocks share one buffer."""
    voxel_count, volume_count = math.prod(proxy.shape[:3]), proxy.shape[3]
    step = max(BLOCK_BYTES // (voxel_count * proxy.dtype.itemsize), 1)
    buffer = np.empty((step, voxel_count), proxy.dtype)
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(proxy.offset)
        for start in range(0, volume_count, step):
            block = buffer[: volume_count - start]
            if file.readinto(block.reshape(-1).view(np.uint8).data) != block.nbytes:
                raise EOFError(f"it ends before volume {start + len(block)} of {volume_count}")
            yield block
        file.read(1)  # the checksum is tested at the end


def extract_region_means(path: Path, atlases: Sequence[Path]) -> list[dict[int, TimeSeries]]:
    """Return, for each atlas, the mean signal by label of each region within the image."""
    image = load_image(path)
    if len(image.shape) != 4:
        raise NeurositeError(
            f"{path} has shape {image.shape}, so it is not a 4D scan. "
            "Choose the BOLD images with `glob`."
        )
    grid, proxy = (image.shape[:3], image.affine.astype(float).tobytes()), image.dataobj
    with size_limits.translate_read_errors(path, "a NIfTI image"):
        with _RESAMPLING_LOCK:
            resampled_atlases = [
                _resample_atlas(atlas, _get_file_version(atlas), *grid) for atlas in atlases
            ]
        for atlas, regions in zip(atlases, resampled_atlases, strict=True):
            if not regions.label_values:
                raise NeurositeError(
                    f"No region of {atlas} lies within {path}. "
                    "Give `atlas` an image in the same space as the scans."
                )
        blocks = [
            [regions.compute_means(block) for regions in resampled_atlases]
            for block in _iter_volume_blocks(path, proxy)
        ]
        means = [
            np.vstack(signals) * proxy.slope + proxy.inter for signals in zip(*blocks, strict=True)
        ]
        return [
            dict(zip(r.label_values, signals.T, strict=True))
            for r, signals in zip(resampled_atlases, means, strict=True)
        ]


@dataclass(eq=False)
class SharedImage:
    """An image that several views read. The first read caches the means for the other atlases."""

    path: Path
    pending_atlases: list[Path] = field(default_factory=list)  # the atlases of views yet to read it
    _cached_means: dict[object, dict[int, TimeSeries]] = field(default_factory=dict)

    def _build_key(self, atlas: Path) -> object:
        """Return a key of `_cached_means` that no longer matches once either file is rewritten."""
        return atlas, _get_file_version(atlas), _get_file_version(self.path)

    def get_region_means(self, atlas: Path) -> dict[int, TimeSeries]:
        if (cached := self._cached_means.pop(self._build_key(atlas), None)) is not None:
            return cached
        other_atlases = [other for other in self.pending_atlases if other != atlas]
        keys = [self._build_key(other) for other in other_atlases]
        means, *other_means = extract_region_means(self.path, [atlas, *other_atlases])
        self._cached_means.update(zip(keys, other_means, strict=True))
        self.pending_atlases = []
        return means
