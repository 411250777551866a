"""Extract the region means of 4D NIfTI images, and denoise them with fMRIPrep's confounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurosite.cohort.cohort import Scan, ScanRuns, View
from neurosite.io import size_limits
from neurosite.io.atlas_mapping import MappedScan
from neurosite.io.atlases import load_image, read_atlas_values
from neurosite.io.contents.layout import Layout
from neurosite.io.contents.regions import parse_column_selection
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import fmriprep
from neurosite.io.region_means import SharedImage
from neurosite.io.runs import RunSource
from neurosite.io.scans import hash_files
from neurosite.support.errors import NeurositeError


def build_image_view(
    subject_runs: list[list[RunSource]],
    read_log: ReadLog,
    *,
    options: ReadOptions,
    atlas: Path,
    denoise: str,
) -> View:
    files = [[run.file for run in runs if run.file] for runs in subject_runs]
    first = files[0][0]
    read_log.notes += fmriprep.check_space(first, atlas, len(files))
    labels = tuple(map(str, read_atlas_values(atlas)))
    layout = Layout(
        "series",
        len(labels),
        labels,
        parse_column_selection(options.columns, len(labels), str(atlas)),
    )
    evidence = "`denoise` says so" if options.denoise else f"the images are named like {first.name}"
    read_log.record_decision("Denoising", denoise, evidence)
    if denoise == "none" and options.denoise is None:
        read_log.notes.append(
            f"The images in {first.root} are taken as denoised and in the space of {atlas}."
        )
    scans = tuple(
        ImageScan(
            tuple(SharedImage(file.path) for file in run_files),
            tuple(fmriprep.find_confound_files(file, denoise) for file in run_files),
            atlas,
            layout,
            denoise,
        )
        for run_files in files
    )
    return layout.build_view(scans)


def share_image_reads(views: Sequence[View]) -> tuple[View, ...]:
    """Return `views` with shared images, so that each is decompressed once for all atlases."""
    shared: dict[Path, SharedImage] = {}

    def with_shared_images(scan: Scan) -> Scan:
        if not isinstance(scan, ImageScan):
            return scan
        images = tuple(shared.setdefault(image.path, image) for image in scan.images)
        for image in images:
            image.pending_atlases.append(scan.atlas)
        return replace(scan, images=images)

    return tuple(replace(view, scans=tuple(map(with_shared_images, view.scans))) for view in views)


def enable_detrending(view: View) -> View:
    """Return `view` with linear detrending added to its denoising, as in models up to format 2."""

    def add_detrending(scan: Scan) -> Scan:
        if isinstance(scan, MappedScan):
            return replace(scan, scan=add_detrending(scan.scan))
        if isinstance(scan, ImageScan) and scan.denoise != "none":
            return replace(scan, detrend=True)
        return scan

    return replace(view, scans=tuple(map(add_detrending, view.scans)))


@dataclass(frozen=True)
class ImageScan:
    images: tuple[SharedImage, ...]
    confound_paths: tuple[tuple[Path, ...], ...]  # the files of each run
    atlas: Path
    layout: Layout  # its labels are the atlas's values
    denoise: str
    detrend: bool = False

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(image.path for image in self.images)

    @property
    def name(self) -> str:
        return str(self.paths[0])

    def compute_fingerprint(self) -> str:
        for path in self.paths:
            if path.is_file() and path.stat().st_size > size_limits.SMALL_FILE_BYTES:
                load_image(path)  # which refuses a file that is larger than its header allows
        settings = self.layout.cache_key + repr((self.denoise, self.detrend)).encode()
        auxiliary_hash = hash_files(settings, (*chain(*self.confound_paths), self.atlas))
        return hash_files(auxiliary_hash.encode(), self.paths, size_limits.MAX_IMAGE_BYTES)

    def read(self) -> ScanRuns:
        series = [self._extract_time_series(image) for image in self.images]
        runs = list(map(self._denoise_run, series, self.paths, self.confound_paths))
        return ScanRuns(runs, sum(map(len, series)) - sum(map(len, runs)))

    def _extract_time_series(self, image: SharedImage) -> NDArray[np.float64]:
        means = image.get_region_means(self.atlas)
        missing = np.full_like(next(iter(means.values())), np.nan)
        return np.column_stack([means.get(int(n), missing) for n in self.layout.labels or ()])

    def _denoise_run(
        self, series: NDArray[np.float64], path: Path, files: tuple[Path, ...]
    ) -> NDArray[np.float64]:
        if self.denoise != "none":
            from nilearn.signal import clean

            # Regression would turn a flat region into rounding noise, which looks like signal.
            is_varying = np.ptp(series, axis=0) > 0
            try:
                confounds, sample_mask = fmriprep.load_confounds(files, self.denoise)
                if len(confounds) != len(series):
                    raise ValueError(f"{len(confounds)} rows for {len(series)} volumes")
                volume_count = len(series) if sample_mask is None else len(sample_mask)
                if volume_count <= confounds.shape[1] + 1 or not is_varying.any():
                    return np.empty((0, len(self.layout.regions)))  # no signal would remain
                cleaned = clean(
                    series[:, is_varying],
                    detrend=self.detrend,
                    confounds=confounds,
                    sample_mask=sample_mask,
                    standardize=None,
                )
            except (ValueError, KeyError, OSError, TypeError) as error:
                raise NeurositeError(
                    f"The confounds of {path} do not serve `denoise={self.denoise!r}` "
                    f"({size_limits.format_error_cause(error)}). Choose another strategy, or copy "
                    "them again."
                ) from error
            series = np.full((volume_count, len(is_varying)), np.nan)
            series[:, is_varying] = cleaned
        return self.layout.conform_run(LabeledArray(str(path), series))
