"""Download ABIDE I and II as DCAN's pipeline processed them, by listing their public bucket."""

import re
from pathlib import Path

import pandas as pd

from neurosite.datasets.transfer import Downloader, DownloadSummary, is_nonempty_file
from neurosite.io.column_names import SUBJECT_COLUMNS
from neurosite.io.formats.tables import read_table
from neurosite.io.pipelines import abide, dcan
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import encode_csv, write_bytes
from neurosite.support.progress import logger

ATLASES = ("Gordon2014", "HCP2016", "Power2011", "Markov2012")
SCAN_DIRECTORY = "Derivatives/DCAN"
SERIES_SUFFIX = "FreeSurferSubcortical_desc-filtered_timeseries.ptseries.nii"
# A key becomes a path, so it may have no ".." and no further directory.
SESSION_FILE_PATTERN = re.compile(
    rf"{SCAN_DIRECTORY}/sub-\w+/ses-(?P<session>[\w-]+)/func/sub-[\w-]+_task-rest_[\w.-]+", re.ASCII
)
LATER_SESSION_PATTERN = re.compile(r"followup|(UCLA|UPSM)_?Long", re.IGNORECASE)
SITE_TABLE_PATTERN = re.compile(r"RawData/[\w-]+/participants\.tsv", re.ASCII)
MERGED_TABLE_NAME = "ABIDEII_Merged_Phenotypic.csv"


def resolve_atlas_name(atlas: str) -> str:
    """Return the item of `ATLASES` that `atlas` names, in any case and with or without the year."""
    key = atlas.casefold().removesuffix("freesurfersubcortical")
    for name in ATLASES:
        if key in (name.casefold(), name.casefold()[:-4]):
            return name
    raise NeurositeError(
        f"`atlas` is {atlas!r}; for DCAN's pipeline, choose from {format_list(ATLASES)}."
    )


def fetch_scans(downloader: Downloader, prefix: str, atlas: str, jobs: int) -> DownloadSummary:
    """Download the series of `atlas` and the motion masks of each subject's first session.

    The list of files is stored, so that a complete directory needs no request.
    """
    listing_path = downloader.destination / f"Resources/dcan_{atlas}_files.txt"
    names = listing_path.read_text().split() if is_nonempty_file(listing_path) else []
    if not names or not all(is_nonempty_file(downloader.destination / name) for name in names):
        logger.info("Listing the files in %s/%s.", prefix, SCAN_DIRECTORY)
        names = _select_scan_files(downloader.list_names(prefix, SCAN_DIRECTORY), atlas)
    downloaded_count = downloader.with_prefix(prefix).fetch_missing(names, jobs)
    if not is_nonempty_file(listing_path) or downloaded_count:
        write_bytes(listing_path, "\n".join([*names, ""]).encode())
    return DownloadSummary(
        downloader.destination / SCAN_DIRECTORY, downloaded_count, len(names) - downloaded_count
    )


def _select_scan_files(names: list[str], atlas: str) -> list[str]:
    sessions = {n: m["session"] for n in names if (m := SESSION_FILE_PATTERN.fullmatch(n))}
    series = [name for name in sessions if name.endswith(f"_atlas-{atlas}{SERIES_SUFFIX}")]
    retained = [name for name in series if not LATER_SESSION_PATTERN.search(sessions[name])]
    if not retained:
        raise NeurositeError(
            f"The server lists {len(names)} files in {SCAN_DIRECTORY}, and no series of "
            f"`atlas={atlas!r}` among them. Check `base_url`."
        )
    if len(retained) < len(series):
        logger.warning(
            "%d scans are not downloaded: follow-up sessions, and those of UCLA_Long and "
            "UPSM_Long, whose participants are in ABIDE I.", len(series) - len(retained)
        )  # fmt: skip
    masks = [
        name.partition("_task-rest_")[0] + f"_task-rest{dcan.MASK_SUFFIX}" for name in retained
    ]
    if missing_count := sum(name not in sessions for name in masks):
        logger.warning("%d scans have no motion mask, and will not be censored.", missing_count)
    return sorted({*retained, *(name for name in masks if name in sessions)})


def fetch_site_tables(downloader: Downloader, prefix: str, jobs: int) -> None:
    """Download ABIDE II's table of each site, and merge them as `MERGED_TABLE_NAME`."""
    names = downloader.list_names(prefix, "RawData")
    tables = [name for name in names if SITE_TABLE_PATTERN.fullmatch(name)]
    if not tables:
        raise NeurositeError(
            f"The server lists no participants.tsv in {prefix}/RawData. Check `base_url`, or copy "
            f"ABIDEII_Composite_Phenotypic.csv into {downloader.destination}."
        )
    sites = {name.split("/")[1] for name in names if name.startswith("RawData/ABIDEII-")}
    if sites_without_table := sorted(sites - {name.split("/")[1] for name in tables}):
        logger.warning(
            "The bucket has no table for %s, so those scans will have no label. "
            "ABIDEII_Composite_Phenotypic.csv, from ABIDE's website, can replace %s.",
            format_list(sites_without_table), MERGED_TABLE_NAME,
        )  # fmt: skip
    tables = [name for name in tables if not abide.is_longitudinal_site(name.split("/")[1])]
    directory = downloader.destination / "Resources"
    downloader.with_prefix(prefix, directory).fetch_missing(tables, jobs)
    merged = pd.concat([_read_site_table(directory / name) for name in tables]).fillna("")
    write_bytes(downloader.destination / MERGED_TABLE_NAME, encode_csv(merged))


def _read_site_table(path: Path) -> pd.DataFrame:
    """Return the table with the column names of ABIDE II's composite table."""
    table = read_table(path, SUBJECT_COLUMNS).rename(columns=str.upper)
    table = table.rename(columns={"PARTICIPANT_ID": "SUB_ID"})
    table = table.loc[:, ~table.columns.duplicated()]
    if missing := [name for name in ("SUB_ID", "DX_GROUP") if name not in table]:
        raise NeurositeError(
            f"{path} has no column {missing[0]}. Delete it and run the command again."
        )
    return table if "SITE_ID" in table else table.assign(SITE_ID=path.parent.name)
