"""Check the space of fMRIPrep's images, and load their confounds."""

import io
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neurosite.io import size_limits
from neurosite.io.column_names import get_column_key
from neurosite.io.pipelines import bids
from neurosite.io.pipelines.base import ScanFile
from neurosite.support.errors import NeurositeError

AROMA_DESCRIPTION = "smoothAROMAnonaggr"
DEFAULT_DENOISING = {"preproc": "simple", AROMA_DESCRIPTION: "ica_aroma"}
NATIVE_SPACES = ("T1w", "T2w", "anat", "func", "boldref", "native", "orig", "individual", "scanner")
MOTION_COLUMNS = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
EXPANDED_COLUMNS = (*MOTION_COLUMNS, "csf", "white_matter")
# The current names of fMRIPrep 1.0's columns, by `get_column_key` without any trailing index.
CURRENT_COLUMN_NAMES = {
    get_column_key(name).removeprefix("trans"): name
    for name in (
        *EXPANDED_COLUMNS,
        *("framewise_displacement", "std_dvars", "cosine"),
        *("a_comp_cor_", "non_steady_state_outlier"),
    )
}


def get_default_denoising(file: ScanFile) -> str:
    return DEFAULT_DENOISING.get(file.entities.get("desc", ""), "none")


def get_atlas_space(atlas: Path) -> str:
    match = re.search(r"(?:^|_)(?:tpl|space)-([A-Za-z0-9]+)", atlas.name)
    return match[1] if match else ""


def select_compatible_images(
    files: list[ScanFile], atlas: Path | None, denoise: str | None
) -> list[ScanFile]:
    """Return the versions of each image that match `denoise` and the space of `atlas`."""
    if denoise:
        aroma_files = {file for file in files if file.entities.get("desc") == AROMA_DESCRIPTION}
        files = [f for f in files if (f in aroma_files) == (denoise == "ica_aroma")] or files
    if atlas:
        space = get_atlas_space(atlas)
        files = [file for file in files if file.entities.get("space") == space] or files
        files = [file for file in files if not _has_space_conflict(file, atlas)] or files
    return files


def check_space(file: ScanFile, atlas: Path, subject_count: int) -> list[str]:
    """Raise if the spaces of `file` and `atlas` conflict. Return notes on a minor mismatch."""
    space, template = file.entities.get("space", ""), get_atlas_space(atlas)
    if _has_space_conflict(file, atlas) and (template or subject_count > 1):
        raise NeurositeError(
            f"{file.path} is in the space {space or 'of the scanner'}, but {atlas} is "
            + (f"in {template}" if template else "one image for all participants")
            + ". Give images and an `atlas` in the same template space."
        )
    if space and template and space != template:
        return [f"The images are in {space} and the atlas in {template}, which differ slightly."]
    return []


def _has_space_conflict(file: ScanFile, atlas: Path) -> bool:
    space, template = file.entities.get("space", ""), get_atlas_space(atlas)
    if not space:  # fMRIPrep names every space but the scanner's
        return bool(template) and file.entities.get("desc") == "preproc"
    if not template:
        return space in NATIVE_SPACES
    are_adult_mni = all(re.fullmatch(r"MNI(152.*)?", name) for name in (space, template))
    return space != template and not are_adult_mni


def find_confound_files(file: ScanFile, denoise: str) -> tuple[Path, ...]:
    """Return the confounds table and its JSON sidecar, or nothing if `denoise` is "none"."""
    if denoise == "none":
        return ()
    if denoise == "ica_aroma" and file.entities.get("desc") != AROMA_DESCRIPTION:
        raise NeurositeError(
            f"`denoise='ica_aroma'` needs desc-{AROMA_DESCRIPTION} images, not {file.path}."
        )
    prefixes = [
        "".join(f"{key}-{value}_" for key, value in file.entities.items() if key in keys)
        for keys in ((*bids.ACQUISITION_ENTITIES, "part"), bids.ACQUISITION_ENTITIES)
    ]
    suffixes = ("desc-confounds_timeseries", "desc-confounds_regressors", "bold_confounds")
    for name in (f"{prefix}{suffix}.tsv" for prefix in prefixes for suffix in suffixes):
        if os.path.lexists(table := file.path.with_name(name)):
            return tuple(filter(os.path.lexists, (table, table.with_suffix(".json"))))
    raise NeurositeError(
        f"{file.path} has no {prefixes[0]}{suffixes[0]}.tsv beside it, so it cannot be denoised. "
        "Copy that file from fMRIPrep's output. Only if the image is already denoised, as C-PAC's "
        "are, give `denoise='none'`."
    )


def load_confounds(files: Sequence[Path], denoise: str) -> tuple[Any, Any]:
    """Return nilearn's confounds and sample mask for the strategy `denoise`.

    nilearn takes only an image's name, and finds the wrong files where one name is part of another.
    It is therefore given copies of `files` in a temporary directory.
    """
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    # It replaces "tsv" anywhere in the path, which tempfile's random names could hold.
    directory = Path(tempfile.gettempdir()) / f"neurosite-{uuid.uuid4().hex}"
    directory.mkdir(mode=0o700)
    try:
        contents = {path.suffix: size_limits.read_limited_bytes(path) for path in files}
        if b"_derivative1" not in contents[".tsv"].partition(b"\n")[0]:
            table, description = _upgrade_confounds(contents[".tsv"])
            contents = {".json": description} | contents | {".tsv": table}
        for suffix, content in contents.items():
            (directory / f"sub-1_desc-confounds_timeseries{suffix}").write_bytes(content)
        image = (
            f"sub-1_desc-{AROMA_DESCRIPTION if denoise == 'ica_aroma' else 'preproc'}_bold.nii.gz"
        )
        confounds, sample_mask = load_confounds_strategy(
            str(directory / image), denoise_strategy=denoise
        )
    finally:
        shutil.rmtree(directory)
    return confounds, sample_mask


def _upgrade_confounds(content: bytes) -> tuple[bytes, bytes]:
    """Return a confounds table from before fMRIPrep 1.4, and its JSON, in the current format.

    Those versions write no derivatives or squares, which are computed as later versions define
    them. Their anatomical CompCor components all come from the combined white matter and CSF mask.
    """
    table = pd.read_csv(io.BytesIO(content), sep="\t")
    columns = {}
    for name, values in table.items():
        stem = (key := get_column_key(str(name))).rstrip("0123456789")
        if current := CURRENT_COLUMN_NAMES.get(stem.removeprefix("trans")):
            columns[current + key.removeprefix(stem)] = values
    for name in [name for name in EXPANDED_COLUMNS if name in columns]:
        derivative = columns[f"{name}_derivative1"] = columns[name].diff()
        columns[f"{name}_power2"] = columns[name] ** 2
        columns[f"{name}_derivative1_power2"] = derivative**2
    masks = {name: {"Mask": "combined"} for name in columns if name.startswith("a_comp_cor")}
    upgraded = pd.DataFrame(columns).to_csv(sep="\t", index=False, na_rep="n/a")
    return upgraded.encode(), json.dumps(masks).encode()
