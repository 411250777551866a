"""The names and coordinates of regions, as columns of a result's tables."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from neurosite.io.atlases import find_names_by_overlap, read_borrowed_names
from neurosite.io.parcellations import Parcellation, read_parcellation
from neurosite.quality.summary import ViewSummary
from neurosite.support.errors import NeurositeError

AXES = ["x", "y", "z"]
NAME_COLUMNS = ["name", "overlap"]


def read_recorded_parcellation(view: ViewSummary) -> Parcellation:
    """Return the voxels of `view`. Raise NeurositeError if its atlas image is unusable."""
    if not view.atlas:
        raise NeurositeError("No atlas image was found or provided.")
    atlas, values = Path(view.atlas), view.region_values or ()
    if view.cifti_path:
        with suppress(NeurositeError):  # the scans may have moved since the analysis
            return read_parcellation(atlas, values, view.regions, Path(view.cifti_path))
    try:
        return read_parcellation(atlas, values)
    except NeurositeError as error:
        raise NeurositeError(f"The atlas image is missing or unusable. {error}") from error


def build_region_table(view: ViewSummary, parcellation: Parcellation | None) -> pd.DataFrame:
    """Return the `region`, `name`, `overlap` and coordinates of each region, and any `network`."""
    regions = pd.DataFrame({"region": view.regions, "name": view.region_names or ""})
    regions[["overlap", *AXES]] = np.nan
    if view.networks:
        regions["network"] = view.networks
    if parcellation is None:
        return regions
    atlas, image = Path(view.atlas or ""), parcellation.volumes[0]
    coordinates, indices = parcellation.list_voxels()
    regions[AXES] = pd.DataFrame(coordinates, columns=AXES).groupby(indices).mean().round(1)
    if view.region_names:
        with suppress(NeurositeError):
            borrowed = (
                read_borrowed_names(atlas).reindex(view.region_values).set_axis(regions.index)
            )
            regions["overlap"] = borrowed["overlap"].where(borrowed["name"] == regions["name"])
    else:
        borrowed = find_names_by_overlap(atlas, image.voxels, image.affine)
        regions["name"] = borrowed["name"].reindex(regions.index, fill_value="")
        regions["overlap"] = borrowed["overlap"].round(2)
    return regions


def add_region_names(table: pd.DataFrame, views: Sequence[ViewSummary]) -> pd.DataFrame:
    """Append the names of the regions in `table`, unless no view has an atlas or names.

    A table with `view` and `region` gains `name`, `overlap`, `x`, `y` and `z`. One with `view`,
    `region_a` and `region_b` gains `name_a`, `overlap_a`, `name_b` and `overlap_b`.
    """
    if not any(view.atlas or view.region_names for view in views):
        return table
    tables = {}
    for view in views:
        parcellation = None
        with suppress(NeurositeError):  # names from the lookup table are recorded in `view`
            parcellation = read_recorded_parcellation(view)
        tables[view.name] = build_region_table(view, parcellation).set_index("region")
    regions = pd.concat(tables)
    if "region" in table:
        return table.join(regions[[*NAME_COLUMNS, *AXES]], on=["view", "region"])
    for suffix in ("_a", "_b"):
        table = table.join(regions[NAME_COLUMNS].add_suffix(suffix), on=["view", f"region{suffix}"])
    return table
