"""Map the scans of a view from their own parcellation onto another."""

import filecmp
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neurosite.cohort.cohort import AtlasMapping, Cohort, Scan, ScanRuns, View
from neurosite.cohort.manifest import FileEntry, Manifest
from neurosite.io.atlas_overlap import MIN_COVERAGE, AtlasOverlap, compute_atlas_overlap
from neurosite.io.atlases import attach_atlas, read_atlas_values
from neurosite.io.formats.stacks.export import CONNECTOME_STEP
from neurosite.io.parcellations import Parcellation, read_parcellation
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike, compute_digest

SOURCE_ATLAS_STEP = "source atlas"  # a key of `View.preprocessing`
MAPPABLE_CONNECTOMES = ("pearson", "spearman")


@dataclass(frozen=True, eq=False)
class MappedScan:
    scan: Scan
    overlap: AtlasOverlap
    is_matrix: bool

    @property
    def name(self) -> str:
        return self.scan.name

    def compute_fingerprint(self) -> str:
        return compute_digest(self.scan.compute_fingerprint(), self.overlap.digest)

    def read(self) -> ScanRuns:
        runs = self.scan.read()
        map_run = self.overlap.map_matrix if self.is_matrix else self.overlap.map_series
        return ScanRuns(map(map_run, runs), runs.censored_count)


def get_atlas_name(image: Path) -> str:
    """Return the name of the atlas in the file name of `image`."""
    stem = image.name.partition(".nii")[0]
    entity = re.search(r"(?:^|_)(?:atlas|seg)-([^_]+)", stem)
    return entity[1] if entity else stem.removesuffix("_roi_atlas")


def read_view_parcellation(view: View) -> Parcellation:
    """Return the voxels of the regions of `view`. Raise NeurositeError if it has no atlas."""
    if view.atlas is None:
        raise NeurositeError(
            f"To map the scans of {view.name} onto another atlas, give `atlas` the label image "
            "that they were extracted with."
        )
    return read_parcellation(view.atlas, view.region_values or (), view.regions, view.cifti_path)


def map_view(
    view: View, target: Parcellation, target_name: str, regions: Sequence[str], manifest: Manifest
) -> View:
    """Return `view` with its scans mapped onto `target`, whose regions are named `regions`."""
    source = read_view_parcellation(view)
    is_named_partial = any(
        entry.view == view.name and entry.value_kind.startswith("partial")
        for entry in manifest.files
    )
    kind = view.preprocessing.get(CONNECTOME_STEP, "partial" if is_named_partial else "pearson")
    if kind not in MAPPABLE_CONNECTOMES:
        raise NeurositeError(
            f"{view.name} holds {kind} connectomes, which cannot be mapped onto {target_name}. "
            "Give time series or correlations."
        )
    overlap = compute_atlas_overlap(source, target)
    is_mapped = overlap.compute_weights(np.ones(source.region_count, bool)).any(axis=1)
    if is_mapped.sum() < 2:
        raise NeurositeError(
            f"{view.atlas} covers and resolves {is_mapped.sum()} of the {len(regions)} regions of "
            f"{target_name}. Check that both atlases are in one space, and that `atlas` is not "
            "many times coarser."
        )
    coverage = overlap.coverage.sum(axis=1).round(9)
    is_unresolved = ~overlap.is_resolved & (coverage >= MIN_COVERAGE)
    source_name = view.preprocessing.get("atlas") or get_atlas_name(Path(view.atlas or ""))
    mapping = AtlasMapping(
        source_name,
        source.region_count,
        target_name,
        tuple(coverage.round(3).tolist()),
        tuple(np.array(regions)[~is_mapped & ~is_unresolved].tolist()),
        tuple(np.array(regions)[is_unresolved].tolist()),
    )
    scans = tuple(
        MappedScan(scan, overlap, view.kind == "matrix") if is_present else scan
        for scan, is_present in zip(view.scans, view.is_present, strict=True)
    )
    return View(
        f"{view.name}-to-{target_name}",
        view.kind,
        tuple(regions),
        scans,
        preprocessing=view.preprocessing | {"atlas": target_name, SOURCE_ATLAS_STEP: source_name},
        matrix_values=view.matrix_values,
        mapping=mapping,
    )


def map_view_to_image(view: View, image: Path, manifest: Manifest) -> View:
    """Return `view` mapped onto the atlas `image`, or unchanged if that is its own atlas."""
    values = read_atlas_values(image, "to_atlas")
    if view.atlas and not view.cifti_path and filecmp.cmp(view.atlas, image, shallow=False):
        return view
    target = read_parcellation(image, values)
    mapped = map_view(
        view, target, get_atlas_name(image), [str(value) for value in values], manifest
    )
    return attach_atlas(mapped, image, is_user_provided=True)


def map_cohort(cohort: Cohort, images: Sequence[PathLike | None]) -> Cohort:
    """Return `cohort` with each view mapped onto its item of `images`, unless that is None."""
    views, files = list(cohort.views), []
    for index, image in enumerate(images):
        if image is not None:
            views[index] = map_view_to_image(views[index], Path(image), cohort.manifest)
            files.append(FileEntry(Path(image), "atlas", view=views[index].name))
    return replace(
        replace_views(cohort, views),
        sources=(*cohort.sources, *(file.path for file in files)),
        manifest=cohort.manifest + Manifest(tuple(files)),
    )


def replace_views(cohort: Cohort, views: Sequence[View]) -> Cohort:
    """Return `cohort` with `views`, and a note on each that was mapped."""
    notes = (view.mapping.format_summary() for view in views if view.mapping)
    return replace(cohort, views=tuple(views), notes=tuple(dict.fromkeys((*cohort.notes, *notes))))
