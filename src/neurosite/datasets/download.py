"""Download the preprocessed time series of ABIDE I and II, in the layout of their public bucket."""

import gzip
import io
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import get_args

from neurosite.datasets import dcan_download
from neurosite.datasets.transfer import MAX_DOWNLOAD_BYTES, Downloader, DownloadSummary
from neurosite.io import size_limits
from neurosite.io.formats.tables import read_table
from neurosite.io.formats.text import parse_text
from neurosite.io.options import AbideSubset
from neurosite.io.pipelines import abide
from neurosite.support.errors import NeurositeError, format_list

DEFAULT_DOWNLOAD_JOBS = 8
BUCKET_URL = "https://s3.amazonaws.com/fcp-indi"
ABIDE_PREFIX = "data/Projects/ABIDE_Initiative"
ABIDE_DCAN_PREFIX, ABIDE2_PREFIX = "data/Projects/ABIDE", "data/Projects/ABIDE2"
ABIDE_BUCKET_URL = f"{BUCKET_URL}/{ABIDE_PREFIX}"
DCAN = "dcan"
ABIDE_TABLE_GLOB, ABIDE2_TABLE_GLOB = "Phenotypic_V1_0b*.csv", "ABIDEII_*_Phenotypic.csv"
ABIDE_TERMS_OF_USE = """\
ABIDE is shared for non-commercial research (Creative Commons BY-NC-SA 3.0). The terms that bind
you are at https://fcon_1000.projects.nitrc.org/indi/abide/. If you use the data, cite:
  Di Martino et al. (2014), Molecular Psychiatry 19:659-667, for ABIDE I
  Di Martino et al. (2017), Scientific Data 4:170010, for ABIDE II
  Craddock et al. (2013), Frontiers in Neuroinformatics, for the pipelines other than DCAN's
  Craddock et al. (2012), Human Brain Mapping 33:1914-1928, for the CC200 and CC400 atlases"""
CIFTI_MAGIC, MATLAB_MAGIC = b"n+2", b"MATLAB"
SAFE_FILE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


def fetch_abide(
    dest: str | Path,
    *,
    atlas: str | None = None,
    pipeline: str = "cpac",
    strategy: str | None = None,
    base_url: str = ABIDE_BUCKET_URL,
    subset: AbideSubset = "papers",
    jobs: int = DEFAULT_DOWNLOAD_JOBS,
    timeout: float = 30,
    attempts: int = 5,
    pause: float = 0.5,
) -> DownloadSummary:
    """Download ABIDE I time series, their table, and the atlas with its region names.

    Files that `dest` already has are skipped, so calling it again resumes a download.

    Parameters
    ----------
    dest : str or Path
        The destination directory.
    atlas : str, optional
        One of "aal", "cc200" (the default), "cc400", "dosenbach160", "ez", "ho" and "tt". For
        "dcan", as in `fetch_abide2`.
    pipeline : {"ccs", "cpac", "dparsf", "niak", "dcan"}
        "dcan" is the pipeline of `fetch_abide2`. It has motion masks, and no atlas image.
    strategy : {"filt_global", "filt_noglobal", "nofilt_global", "nofilt_noglobal"}, optional
        Whether band-pass filtering and global signal regression were applied. By default, both.
        "dcan" has no strategies.
    base_url : str
        The public bucket, or a mirror of it. For "dcan", it may be the root of the bucket.
    subset : {"papers", "all", "quality-checked"}
        Only participants with a FILE_ID can be downloaded, so "all" equals "papers". For "dcan",
        all are downloaded, and `abide_subset` selects among them when they are read.
    jobs : int
        The number of concurrent downloads.
    timeout : float
        The seconds without a response after which a request fails.
    attempts : int
        The maximum number of requests for each file.
    pause : float
        The seconds before the first retry. The delay doubles with each further one.

    Returns
    -------
    DownloadSummary
        The `directory` of the scans, `downloaded_count` and `existing_count`.
    """
    size_limits.check_choice("pipeline", pipeline, (*abide.PIPELINES, DCAN))
    size_limits.check_choice("abide_subset", subset, get_args(AbideSubset))
    dest, jobs = Path(dest), _resolve_job_count(jobs, attempts)
    _check_other_release_absent(dest, ABIDE2_TABLE_GLOB)
    if pipeline == DCAN:
        if strategy is not None:
            raise NeurositeError(f"`pipeline={DCAN!r}` has no `strategy`. Leave it out.")
        atlas = dcan_download.resolve_atlas_name(atlas or dcan_download.ATLASES[0])
        bucket = _build_bucket_downloader(base_url, dest, timeout, attempts, pause)
        table_count = bucket.with_prefix(ABIDE_PREFIX).fetch_missing([abide.PHENOTYPE_FILE_NAME], 1)
        scans = dcan_download.fetch_scans(bucket, ABIDE_DCAN_PREFIX, atlas, jobs)
        return _count_table(scans, is_downloaded=bool(table_count))

    atlas, strategy = atlas or "cc200", strategy or "filt_global"
    size_limits.check_choice("atlas", atlas, abide.ATLASES)
    size_limits.check_choice("strategy", strategy, abide.STRATEGIES)
    scan_directory = f"Outputs/{pipeline}/{strategy}/rois_{atlas}"
    downloader = Downloader(
        base_url, dest, _is_valid_download, timeout=timeout, attempts=attempts, pause=pause
    )
    table_count = downloader.fetch_missing([abide.PHENOTYPE_FILE_NAME], 1)
    file_ids = _read_file_ids(dest / abide.PHENOTYPE_FILE_NAME, subset)
    names = [
        abide.get_atlas_path(atlas),
        *(f"{scan_directory}/{name}_rois_{atlas}.1D" for name in file_ids),
    ]
    optional = {abide.get_region_table_path(atlas): "regions will have no names"}
    downloaded_count = downloader.fetch_missing(names, jobs, optional)
    scans = DownloadSummary(dest / scan_directory, downloaded_count, len(names) - downloaded_count)
    return _count_table(scans, is_downloaded=bool(table_count))


def fetch_abide2(
    dest: str | Path,
    *,
    atlas: str = "Gordon2014",
    base_url: str = BUCKET_URL,
    jobs: int = DEFAULT_DOWNLOAD_JOBS,
    timeout: float = 30,
    attempts: int = 5,
    pause: float = 0.5,
) -> DownloadSummary:
    """Download ABIDE II's time series from DCAN's pipeline, their motion masks and their table.

    Follow-up sessions are not downloaded, nor are the sites UCLA_Long and UPSM_Long, which
    rescanned participants of ABIDE I. Calling it again resumes a download.

    Parameters
    ----------
    dest : str or Path
        The destination directory. It may not hold ABIDE I.
    atlas : {"Gordon2014", "HCP2016", "Power2011", "Markov2012"}
        The parcellation, to which subcortical parcels are added. The year is optional.
    base_url : str
        The root of the public bucket, or of a mirror that answers S3's listing requests.
    jobs, timeout, attempts, pause
        As in `fetch_abide`.

    Returns
    -------
    DownloadSummary
        The `directory` of the scans, `downloaded_count` and `existing_count`.
    """
    dest, jobs = Path(dest), _resolve_job_count(jobs, attempts)
    atlas = dcan_download.resolve_atlas_name(atlas)
    _check_other_release_absent(dest, ABIDE_TABLE_GLOB)
    bucket = _build_bucket_downloader(base_url, dest, timeout, attempts, pause)
    needs_table = not any(dest.glob(ABIDE2_TABLE_GLOB))
    if needs_table:
        dcan_download.fetch_site_tables(bucket, ABIDE2_PREFIX, jobs)
    scans = dcan_download.fetch_scans(bucket, ABIDE2_PREFIX, atlas, jobs)
    return _count_table(scans, is_downloaded=needs_table)


def _resolve_job_count(jobs: int, attempts: int) -> int:
    jobs = DEFAULT_DOWNLOAD_JOBS if jobs == -1 else jobs
    if jobs < 1 or attempts < 1:
        raise NeurositeError(f"`jobs` ({jobs}) and attempts ({attempts}) must be at least 1.")
    return jobs


def _build_bucket_downloader(
    base_url: str, dest: Path, timeout: float, attempts: int, pause: float
) -> Downloader:
    """Return a downloader for the bucket's root. `base_url` may end with `ABIDE_PREFIX`."""
    root_url = base_url.rstrip("/").removesuffix(f"/{ABIDE_PREFIX}")
    return Downloader(
        root_url, dest, _is_valid_download, timeout=timeout, attempts=attempts, pause=pause
    )


def _check_other_release_absent(dest: Path, table_glob: str) -> None:
    for path in dest.glob(table_glob):
        raise NeurositeError(
            f"{dest} holds the other release of ABIDE ({path.name}), and a directory can have "
            "only one table. Choose another directory."
        )


def _count_table(scans: DownloadSummary, *, is_downloaded: bool) -> DownloadSummary:
    if is_downloaded:
        return replace(scans, downloaded_count=scans.downloaded_count + 1)
    return replace(scans, existing_count=scans.existing_count + 1)


def _is_valid_download(name: str, content: bytes) -> bool:
    """Return True if `content` has the format of `name`, and is not a login page or truncated."""
    try:
        if name.endswith(".gz"):
            with gzip.open(io.BytesIO(content)) as image:
                return 0 < len(image.read(MAX_DOWNLOAD_BYTES)) < MAX_DOWNLOAD_BYTES
        if name.endswith(".1D"):
            return content.endswith(b"\n") and parse_text(content, name).values.size > 0
    except (OSError, EOFError, zlib.error, NeurositeError):
        return False
    if name.endswith(".nii"):
        return content.startswith(CIFTI_MAGIC, 4)
    if name.endswith(".mat"):
        return content.startswith(MATLAB_MAGIC)
    header = content.partition(b"\n")[0]
    if name.endswith(".tsv"):
        return b"\t" in header
    return (
        b"FILE_ID" in header and content.endswith(b"\n")
        if name == abide.PHENOTYPE_FILE_NAME
        else b"," in header
    )


def _read_file_ids(path: Path, subset: AbideSubset) -> list[str]:
    table = read_table(path, ["FILE_ID"])
    if "FILE_ID" not in table.columns:
        raise NeurositeError(f"{path} has no column FILE_ID. Delete it and run the command again.")
    exclusion_reasons = abide.list_subset_exclusions(table, subset, str(path))
    pairs = zip(table["FILE_ID"].tolist(), exclusion_reasons, strict=True)
    file_ids = sorted(
        {file_id for file_id, reason in pairs if not reason} - {abide.MISSING_FILE_ID}
    )
    if unsafe := [repr(file_id) for file_id in file_ids if not SAFE_FILE_ID.fullmatch(file_id)]:
        raise NeurositeError(
            f"{path} has a FILE_ID that is not a plain name: {format_list(unsafe, 3)}. "
            "Delete the table, check `base_url`, and run the command again."
        )
    return file_ids
