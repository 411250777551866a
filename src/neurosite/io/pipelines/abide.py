"""The names, codes and subsets of ABIDE."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from neurosite.cohort.criteria import Criterion
from neurosite.io.evidence import is_true_of_majority
from neurosite.io.formats.tables import match_columns
from neurosite.io.options import AbideSubset
from neurosite.io.pipelines.base import ScanFile
from neurosite.support.errors import NeurositeError

PIPELINE_NAME = "ABIDE"
TABLE_NAME_PATTERN = re.compile(r"Phenotypic_V1_0b|ABIDEII_\w+_Phenotypic", re.IGNORECASE)
SUBJECT_ID_PATTERN = re.compile(r"0*(5[01]\d|2[89]\d|30[0-2])\d\d(\.0)?")
# fmt: off
SITES = frozenset({
    "CALTECH", "CMU", "KKI", "LEUVEN_1", "LEUVEN_2", "MAX_MUN", "NYU", "OHSU", "OLIN", "PITT",
    "SBL", "SDSU", "STANFORD", "TRINITY", "UCLA_1", "UCLA_2", "UM_1", "UM_2", "USM", "YALE",
})
# fmt: on
PHENOTYPE_FILE_NAME = "Phenotypic_V1_0b_preprocessed1.csv"
PIPELINES = ("ccs", "cpac", "dparsf", "niak")
STRATEGIES = ("filt_global", "filt_noglobal", "nofilt_global", "nofilt_noglobal")
ATLASES = ("aal", "cc200", "cc400", "dosenbach160", "ez", "ho", "tt")
FILE_NAME_PATTERN = re.compile(
    r"(?P<file_id>(?:.+_)?0*(?P<subject>\d{5,}))_rois_(?P<atlas>\w+)\.1[Dd](\.gz)?"
)
NO_FILE_ID = "no FILE_ID in ABIDE's table (see `abide_subset`)"
FAILED_QUALITY_CHECK = "did not pass ABIDE's quality check"
MISSING_FILE_ID = "no_filename"
DIAGNOSIS_CODES = {"1": "autism", "2": "control"}
SEX_CODES = {"1": "male", "2": "female"}
PASSING_RATINGS = {
    "qc_rater_1": ("ok",),
    "qc_anat_rater_2": ("ok", "maybe"),
    "qc_func_rater_2": ("ok", "maybe"),
    "qc_anat_rater_3": ("ok",),
    "qc_func_rater_3": ("ok",),
}


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    if not (match := FILE_NAME_PATTERN.fullmatch(file.name)):
        return None
    steps = {
        **_parse_preprocessing(file.root, file.relative_path.rpartition("/")[0]),
        "atlas": match["atlas"],
    }
    return replace(
        file,
        pipeline=PIPELINE_NAME,
        ids=(match["subject"], match["file_id"]),
        template=file.build_template(match["file_id"]),
        variant=steps,
        preprocessing=steps,
        orientation="time-by-region",
    )


@lru_cache(maxsize=256)
def _parse_preprocessing(root: Path, directory: str) -> dict[str, str]:
    """Return the pipeline and the strategy that the last directories of the path name."""
    directories = (root / directory).absolute().parts[-3:]
    kinds = (("pipeline", PIPELINES), ("strategy", STRATEGIES))
    return {
        key: directory for key, names in kinds for directory in directories if directory in names
    }


def find_table_evidence(table: pd.DataFrame, source: str, *, has_abide_scans: bool) -> str:
    """Return why `table` is ABIDE's, or "". Other tables reuse its columns but not its codes."""
    if not match_columns(table, ["DX_GROUP"]):
        return ""
    if TABLE_NAME_PATTERN.match(Path(source).name):
        return "the table has the name of ABIDE's"

    subjects: list[str]
    sites: list[str]
    subjects, sites = (
        table[columns[0]].tolist() if (columns := match_columns(table, [name])) else []
        for name in ("SUB_ID", "SITE_ID")
    )
    indicators = {
        "IDs": is_true_of_majority(SUBJECT_ID_PATTERN.fullmatch, subjects),
        "sites": is_true_of_majority(_is_abide_site, sites),
        "column FILE_ID": bool(match_columns(table, ["FILE_ID"])),
        "file names": has_abide_scans,
    }
    present = [indicator for indicator, is_present in indicators.items() if is_present]
    return f"the {' and '.join(present)} are ABIDE's" if len(present) > 1 else ""


def get_institution(site: str) -> str:
    """Return an ABIDE `site` without its sample number, as UCLA for UCLA_1."""
    return re.sub(r"^ABIDEII-|_\d$", "", site) if _is_abide_site(site) else site


def is_longitudinal_site(site: str) -> bool:
    """Return whether `site` is one of ABIDE II that rescanned subjects of ABIDE I."""
    return site.removeprefix("ABIDEII-").upper() in ("UCLA_LONG", "UPSM_LONG")


def _is_abide_site(site: str) -> bool:
    return site.startswith("ABIDEII-") or site.upper() in SITES


def get_atlas_path(atlas: str) -> str:
    return f"Resources/{atlas.replace('dosenbach', 'dos')}_roi_atlas.nii.gz"


def get_region_table_path(atlas: str) -> str:
    if atlas.startswith("cc"):
        return f"Resources/{atlas.upper()}_ROI_labels.csv"
    return get_atlas_path(atlas).replace("_roi_atlas.nii.gz", "_labels.csv")


def list_subset_criteria(table: pd.DataFrame, subset: AbideSubset) -> list[Criterion]:
    """Return the record of `subset`, or an empty list if it cannot exclude a row of `table`."""
    reasons = [NO_FILE_ID] if subset != "all" and match_columns(table, ["FILE_ID"]) else []
    reasons += [FAILED_QUALITY_CHECK] if subset == "quality-checked" else []
    return [Criterion("abide_subset", subset, tuple(reasons))] if reasons else []


def list_subset_exclusions(table: pd.DataFrame, subset: AbideSubset, source: str) -> list[str]:
    """Return the reason why each row of ABIDE's table is outside `subset`, or ""."""
    reasons = [""] * len(table)
    if subset == "quality-checked":
        for name, passing in PASSING_RATINGS.items():
            columns = match_columns(table, [name])
            if not columns:
                raise NeurositeError(
                    f"`abide_subset='quality-checked'` needs the column {name}, which {source} "
                    f"lacks. Give `participants={PHENOTYPE_FILE_NAME!r}`."
                )
            for row, rating in enumerate(table[columns[0]].tolist()):
                if rating.casefold() not in passing:
                    reasons[row] = FAILED_QUALITY_CHECK
    if subset != "all":
        for column in match_columns(table, ["FILE_ID"]):
            for row, file_id in enumerate(table[column].tolist()):
                if file_id.casefold() == MISSING_FILE_ID:
                    reasons[row] = NO_FILE_ID
    return reasons
