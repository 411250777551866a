"""The coordinates and anatomical names of a view's regions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from neurosite.io.atlases import NUMBERED_REGION_PATTERN
from neurosite.quality.summary import ViewSummary
from neurosite.results.region_tables import build_region_table, read_recorded_parcellation
from neurosite.support.errors import NeurositeError
from neurosite.support.records import to_json_value

if TYPE_CHECKING:
    from nibabel import Nifti1Image

MIN_UNQUALIFIED_OVERLAP = 0.25  # below this fraction, the name is prefixed with "near"


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The names, coordinates and voxels of a view's regions.

    Attributes
    ----------
    regions : DataFrame
        A row for each region, in the view's order: `region`, `name` (empty if unknown), `overlap`
        (the fraction of its voxels in the AAL region that it is named after), its centre of mass
        `x`, `y`, `z` in millimetres (NaN if unknown), and `network` if the view has any.
    voxels, affine : arrays or None
        The row index of `regions` at each voxel, or -1; and the image's affine.
    problem : str
        The reason why there is no image; empty if there is one.
    """

    regions: pd.DataFrame
    voxels: NDArray[np.integer] | None = None
    affine: NDArray[np.float64] | None = None
    problem: str = ""

    @property
    def named_by_overlap(self) -> bool:
        return bool(self.regions["overlap"].notna().any())

    @cached_property
    def labels(self) -> list[str]:
        """Display names such as `Precuneus_L (174)`, which are unique even if names repeat."""
        names = self.regions["name"]
        names = names.mask(self.regions["overlap"] < MIN_UNQUALIFIED_OVERLAP, "near " + names)
        return list(map(_format_label, self.regions["region"], names))

    def image(self, values: ArrayLike) -> "Nifti1Image":
        """Return a NIfTI image with each region's value in its voxels, and 0 elsewhere."""
        from nibabel import Nifti1Image

        if self.voxels is None:
            raise NeurositeError(f"Cannot make a brain map. {self.problem}")
        padded = np.append(np.asarray(values, dtype=np.float32), np.float32(0))
        image = Nifti1Image(np.nan_to_num(padded)[self.voxels], self.affine)
        image.header.set_xyzt_units("mm")
        return image


def _format_label(region: str, name: str) -> str:
    if name in ("", region):
        return region
    number = NUMBERED_REGION_PATTERN.fullmatch(region)
    return f"{name} ({number[1] if number else region})"


def read_anatomy(view: Mapping[str, object]) -> Anatomy:
    """Read the names, coordinates and voxels of a view's regions from its atlas image.

    Parameters
    ----------
    view : mapping
        An entry of `result.run.cohort.views`, or of the same list in `run.json`.

    Returns
    -------
    Anatomy
        If the image is missing or unusable, its `problem` gives the reason.
    """
    view = ViewSummary.from_json(to_json_value(view))
    try:
        parcellation = read_recorded_parcellation(view)
    except NeurositeError as error:
        return Anatomy(build_region_table(view, None), problem=str(error))
    image = parcellation.merge_volumes()
    return Anatomy(build_region_table(view, parcellation), image.voxels, image.affine)
