"""Identify a scan file with the first pipeline whose naming it follows."""

from pathlib import Path

from neurosite.io.formats.registry import PARQUET_EXTENSION, get_scan_extension
from neurosite.io.pipelines import (
    abide,
    athena,
    bids,
    conn,
    dcan,
    dpabi,
    generic_layout,
    xcpd,
    xcpengine,
)
from neurosite.io.pipelines.base import ContentKind, ScanFile

PATH_PARSERS = (
    abide.parse_scan_path,
    xcpd.parse_scan_path,
    bids.parse_scan_path,
    dcan.parse_scan_path,
    athena.parse_scan_path,
    conn.parse_scan_path,
    dpabi.parse_scan_path,
    xcpengine.parse_scan_path,
)


def identify_scan_file(
    root: Path, relative_path: str, *, is_user_selected: bool = False
) -> ScanFile | None:
    """Return the `ScanFile`, or None for other files. `is_user_selected` allows any name."""
    if not (extension := get_scan_extension(relative_path)):
        return None
    file = ScanFile(root, relative_path, extension)
    for parse_path in () if extension == PARQUET_EXTENSION else PATH_PARSERS:
        if parsed := parse_path(file):
            return None if parsed.content == ContentKind.NO_SCAN else parsed
    if not is_user_selected and generic_layout.is_non_scan_file(file):
        return None
    return generic_layout.parse_scan_path(file)
