"""xcpEngine: `fcon/ATLAS/PREFIX_ATLAS_ts.1D`, among many files that are not scans."""

import re
from dataclasses import replace

from neurosite.io.pipelines import generic_layout
from neurosite.io.pipelines.base import ScanFile

PIPELINE_NAME = "xcpEngine"
SERIES_PATH_PATTERN = re.compile(r"(?:^|/)fcon/([^/]+)/[^/]+_ts\.1D$")


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    """Parse an xcpEngine path. Its prefix is arbitrary, so the ID is found as in generic names."""
    if not (match := SERIES_PATH_PATTERN.search(file.relative_path)):
        return None
    file = generic_layout.parse_scan_path(file)
    return replace(
        file,
        pipeline=PIPELINE_NAME,
        variant={**file.variant, "atlas": match[1]},
        preprocessing={"pipeline": PIPELINE_NAME, "atlas": match[1]},
        orientation="time-by-region",
    )
