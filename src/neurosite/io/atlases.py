"""Match a view's regions to the labels and the anatomical names of an atlas."""

import csv
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.cohort.cohort import View
from neurosite.io import size_limits
from neurosite.io.column_names import get_column_key
from neurosite.io.contents.axis_names import is_sequential_numbering
from neurosite.io.contents.regions import MAX_MISSING_REGION_FRACTION
from neurosite.io.formats.cifti import read_volume_parcels
from neurosite.io.pipelines import abide
from neurosite.io.subjects.loading import MAX_PARENT_DEPTH
from neurosite.support.errors import NeurositeError

BACKGROUND_INDEX = -1
VALUE_COLUMNS = ("index", "roinumber", "id", "value")
NAME_COLUMNS = ("name", "label", "aal")
NUMBERED_REGION_PATTERN = re.compile(r"(?:Mean_)?(\d{1,9})(?:_[LR]_\w+)?")  # AFNI's; Gordon's
# Craddock's tables list a region's overlaps with AAL as ["Name": fraction], the largest first.
BORROWED_NAME_PATTERN = re.compile(r'\["([^"]*)": *(\d+(?:\.\d+)?)\]')
MIN_NAME_OVERLAP = 0.1  # fraction of a region's voxels, below which it gets no AAL name
# An atlas that is numbered from 1 has all the labels of any smaller one. Scans that are numbered in
# this way may therefore lack only this fraction of an atlas's labels after their highest.
MAX_TRAILING_LABEL_FRACTION = 0.05


def load_image(path: Path) -> Any:
    import nibabel

    size_limits.check_file_size(path, size_limits.MAX_IMAGE_BYTES)
    with size_limits.translate_read_errors(path, "a NIfTI image"):
        image: Any = nibabel.load(path)
        value_count = size_limits.count_values(image.shape)
    size_limits.check_limit(path, value_count, size_limits.MAX_IMAGE_VALUES, "values")
    size_limits.check_file_size(path, 8 * value_count + size_limits.SMALL_FILE_BYTES)
    return image


def read_atlas_values(path: Path, keyword: str = "atlas") -> tuple[int, ...]:
    """Return the sorted nonzero labels of the image at `path`."""
    image = load_image(path)
    with size_limits.translate_read_errors(path, "a NIfTI image"):
        is_volume = len(image.shape) >= 3 and np.prod(image.shape[3:]) == 1
        values = np.unique(np.nan_to_num(np.asarray(image.dataobj))) if is_volume else np.array([])
    values = values[values != 0]
    # A scale factor moves each label a little. Interpolation makes many values near each.
    is_one_to_one = len(set(values.round()) - {0}) == len(values)
    if (
        len(values) < 2
        or (np.abs(values - values.round()) > (0.25 if is_one_to_one else 1e-3)).any()
    ):
        raise NeurositeError(
            f"{path} is not a label image. Give `{keyword}` a 3D image in which each region's "
            "voxels hold one integer."
        )
    size_limits.check_limit(path, len(values), size_limits.MAX_REGIONS, "regions")
    return tuple(dict.fromkeys(int(value) for value in values.round()))


def _read_label_volume(path: Path) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    image = load_image(path)
    with size_limits.translate_read_errors(path, "a label image"):
        labels = np.nan_to_num(np.asarray(image.dataobj)).reshape(image.shape[:3])
        np.linalg.inv(np.asarray_chkfinite(image.affine))
        return labels.round().astype(np.int64), image.affine


def map_voxels_to_regions(
    path: Path, values: Sequence[int]
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return each voxel's index in `values` (or `BACKGROUND_INDEX`), and the affine."""
    labels, affine = _read_label_volume(path)
    present, indices = np.unique(labels, return_inverse=True)
    row_by_value = {value: row for row, value in enumerate(values) if value}
    rows = np.array(
        [row_by_value.get(value, BACKGROUND_INDEX) for value in present.tolist()], dtype=np.int32
    )
    # Small regions can vanish from a resampled atlas, but not half of them.
    if (matched_count := (rows != BACKGROUND_INDEX).sum()) <= len(row_by_value) / 2:
        raise NeurositeError(
            f"{path} holds only {matched_count} of the view's {len(values)} regions."
        )
    return rows[indices].reshape(labels.shape), affine


def compute_overlaps(
    voxels: NDArray[np.integer], affine: NDArray[np.float64], path: Path
) -> pd.DataFrame:
    """Return the fraction of each region's voxels (rows) in each label of `path` (columns)."""
    from nibabel.affines import apply_affine

    (labels, other_affine), region_voxels = (
        _read_label_volume(path),
        np.nonzero(voxels != BACKGROUND_INDEX),
    )
    indices = (
        apply_affine(np.linalg.inv(other_affine) @ affine, np.transpose(region_voxels))
        .round()
        .astype(int)
    )
    is_in_bounds = ((indices >= 0) & (indices < labels.shape)).all(axis=1)
    voxel_labels = np.zeros(len(indices), int)
    voxel_labels[is_in_bounds] = labels[tuple(indices[is_in_bounds].T)]
    counts = pd.Series(voxel_labels).groupby(voxels[region_voxels]).value_counts(normalize=True)
    return counts.unstack(fill_value=0).sort_index(axis=1)


def find_atlas(directory: Path, name: str | None) -> Path | None:
    """Return the image of the atlas `name` in ABIDE's Resources or a BIDS atlas directory."""
    if name is None:
        return None
    patterns = [abide.get_atlas_path(name)] + [
        f"{subdirectory}/*{entity}-{name}_*dseg.nii*"
        for subdirectory in ("atlas", "atlases", "atlases/*", "sourcedata/atlases/*")
        for entity in ("atlas", "seg")
    ]
    for ancestor in [directory, *directory.parents][: MAX_PARENT_DEPTH + 1]:
        for pattern in patterns:
            if images := sorted(ancestor.glob(pattern)):
                # Brain maps are drawn in MNI space.
                return max(images, key=lambda image: "MNI" in image.name)
    return None


def attach_atlas(
    view: View,
    image: Path,
    *,
    is_user_provided: bool,
    is_subset: bool = False,
    cifti_path: Path | None = None,
) -> View:
    """Return `view` with the atlas `image`, and the label value and name of each region.

    Regions that `image` lacks may have their voxels in the header of `cifti_path`. With
    `is_subset`, the user selected the regions, so they may be any part of the atlas. If the regions
    do not match, raise if `is_user_provided`, or else return `view` unchanged.
    """
    names = read_lookup_table(image)
    match_values = partial(
        _match_atlas_values,
        image=image,
        names=names,
        # Opening the image costs more than all the rest of reading ABIDE's directory.
        is_trusted=not is_user_provided and image.parent.name == "Resources",
        # An image that was found has the atlas's name from the scans' own paths.
        allows_subset=is_subset or not is_user_provided,
    )
    values = match_values(view)
    is_image_complete = values is not None
    if values is None and cifti_path and (parcels := read_volume_parcels(cifti_path)):
        cortex = tuple(region for region in view.regions if region not in parcels.voxel_indices)
        if cortex and (values := match_values(replace(view, regions=cortex))):
            value_by_region = dict(zip(cortex, values, strict=True))
            values = [value_by_region.get(region, 0) for region in view.regions]
    if not values:
        if is_user_provided:
            raise _build_mismatch_error(view, image)
        return view
    region_names = tuple(
        names.get(value, str(value)) if value else region
        for region, value in zip(view.regions, values, strict=True)
    )
    return replace(
        view,
        atlas=image,
        region_values=tuple(values),
        region_names=region_names if names else None,
        cifti_path=None if is_image_complete else cifti_path,
    )


def _match_atlas_values(
    view: View, *, image: Path, names: dict[int, str], is_trusted: bool, allows_subset: bool
) -> list[int] | None:
    """Return each region's label in `image`, by number, name or position, or None."""
    value_by_name = {name: value for value, name in names.items()}
    if numbers := _parse_region_numbers(view):
        if is_trusted or _match_numbers(set(numbers), read_atlas_values(image), allows_subset):
            return numbers
    elif all(region in value_by_name for region in view.regions):
        return [value_by_name[region] for region in view.regions]
    has_names = view.has_region_labels and not numbers and not is_sequential_numbering(view.regions)
    for values in (read_atlas_values(image), sorted(set(names) - {0})):
        if len(values) == len(view.regions) and not any(
            has_names and region in value_by_name and region != names.get(value)
            for region, value in zip(view.regions, values, strict=True)
        ):
            return list(values)
    return None


def _parse_region_numbers(view: View) -> list[int]:
    """Return the positive number in each region's label, or nothing unless all have one."""
    numbers = [int(n[1]) for r in view.regions if (n := NUMBERED_REGION_PATTERN.fullmatch(r))]
    is_numbered = view.has_region_labels and len(numbers) == len(view.regions) and all(numbers)
    return numbers if is_numbered else []


def _match_numbers(numbers: set[int], values: Sequence[int], allows_subset: bool) -> bool:
    """Return whether `numbers` are an atlas's `values`, except for regions that scans may lack."""
    if not numbers <= set(values):
        return False
    highest, min_fraction = max(numbers), 1 - MAX_MISSING_REGION_FRACTION
    is_numbered_from_one = len(numbers) >= min_fraction * highest
    trailing_count = sum(value > highest for value in values) * is_numbered_from_one
    return allows_subset or (
        len(numbers) >= min_fraction * len(values)
        and trailing_count <= math.ceil(MAX_TRAILING_LABEL_FRACTION * len(values))
    )


def _build_mismatch_error(view: View, image: Path) -> NeurositeError:
    values, region_count = read_atlas_values(image), len(view.regions)
    message = (
        f"{image} has {len(values)} regions, which do not match the {region_count} of the scans. "
        "Give `atlas` the image that they were extracted with."
    )
    if (numbers := _parse_region_numbers(view)) and set(numbers) <= set(values):
        message += (
            " If it is this image, and only some of its regions were extracted, state that with "
            f"`columns='1-{region_count}'`."
        )
    elif len(values) == region_count:
        message += " Its lookup table has some of the scans' region names in another order."
    return NeurositeError(message)


def read_lookup_table(image: Path) -> dict[int, str]:
    """Return the region names by label value, from the table beside `image`."""
    return {value: _parse_name(cell)[0] for value, cell in _read_name_cells(image).items()}


def read_borrowed_names(image: Path) -> pd.DataFrame:
    """Return the `name` and `overlap` (NaN if not stated) in that table, by label value."""
    names = {value: _parse_name(cell) for value, cell in _read_name_cells(image).items()}
    table = pd.DataFrame(names.values(), index=list(names), columns=["name", "overlap"])
    return table.astype({"overlap": float})


def find_names_by_overlap(
    image: Path, voxels: NDArray[np.integer], affine: NDArray[np.float64]
) -> pd.DataFrame:
    """Return the `name` and `overlap` of each region's AAL region, if AAL is beside `image`."""
    path = image.with_name(Path(abide.get_atlas_path("aal")).name)
    try:
        names, overlaps = read_lookup_table(path), compute_overlaps(voxels, affine, path)
    except NeurositeError:
        names, overlaps = {}, pd.DataFrame()
    overlaps = overlaps.loc[:, overlaps.columns.isin(set(names) - {0})]
    if overlaps.empty:
        return pd.DataFrame(columns=["name", "overlap"]).astype({"overlap": float})
    best_matches = pd.DataFrame(
        {"name": overlaps.idxmax(axis=1).map(names), "overlap": overlaps.max(axis=1)}
    )
    return best_matches[best_matches["overlap"] >= MIN_NAME_OVERLAP]


def _parse_name(cell: str) -> tuple[str, float]:
    """Return the name in a cell of a lookup table, and its overlap or NaN."""
    if not (overlaps := BORROWED_NAME_PATTERN.findall(cell)):
        return cell, np.nan
    return next(
        ((name, float(overlap)) for name, overlap in overlaps if name != "None"), ("", np.nan)
    )


def _find_lookup_table(image: Path) -> Path | None:
    stem = image.name.partition(".nii")[0]
    short_stem = stem.removesuffix("_roi_atlas")
    bids_stem = re.sub(r"(^tpl-[^_]+_|_(space|res|den)-[^_]+)", "", stem)
    names = [f"{stem}.tsv", f"{stem}.csv", f"{bids_stem}.tsv", f"{short_stem}_labels.csv"]
    names.append(f"{short_stem.upper()}_ROI_labels.csv")
    return next((path for name in names if os.path.lexists(path := image.with_name(name))), None)


def _read_name_cells(image: Path) -> dict[int, str]:
    """Return the cells of the lookup table of `image`, by label value.

    Failing a table named after the image, a BIDS table is used if the image's name contains its
    atlas, as gordon333MNI.nii.gz does for atlas-Gordon_dseg.tsv, and both have the same labels.
    """
    if path := _find_lookup_table(image):
        return _parse_lookup_table(path)
    for path in sorted(image.parent.glob("atlas-*_dseg.tsv")):
        if path.name.removeprefix("atlas-").partition("_")[0].casefold() in image.name.casefold():
            cells = _parse_lookup_table(path)
            if cells.keys() - {0} == set(read_atlas_values(image)):
                return cells
    return {}


def _parse_lookup_table(path: Path) -> dict[int, str]:
    with size_limits.translate_read_errors(path, "a table of regions"):
        lines = size_limits.read_limited_bytes(path).decode("utf-8-sig").splitlines()
        rows = list(csv.reader(lines, delimiter="\t" if path.suffix == ".tsv" else ","))
    header = [get_column_key(cell) for cell in rows[0]] if rows else []
    value = next((header.index(key) for key in VALUE_COLUMNS if key in header), 0)
    name = next((header.index(key) for key in NAME_COLUMNS if key in header), 1)
    return {
        int(row[value]): row[name].strip()
        for row in rows
        if len(row) > max(value, name) and row[value].strip().isdecimal()
    }
