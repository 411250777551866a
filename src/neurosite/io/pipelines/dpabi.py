"""DPABI and DPARSF: `ROISignals_ID` and `ROICorrelation_[FisherZ_]ID`, as .mat and as .txt."""

import re
from dataclasses import replace

from neurosite.io.options import MatrixValues
from neurosite.io.pipelines.base import PLACEHOLDER, ContentKind, ScanFile

PIPELINE_NAME = "DPABI"
FILE_NAME_PATTERN = re.compile(r"(ROI(Signals|Correlation_FisherZ|Correlation)_)(.+)")
CONTENT_BY_PRODUCT: dict[str, tuple[ContentKind, MatrixValues | None]] = {
    "Signals": (ContentKind.SERIES, None),
    "Correlation": (ContentKind.MATRIX, "correlation"),
    "Correlation_FisherZ": (ContentKind.FISHER_MATRIX, "fisher-z"),
}
# The directory of the first session has no prefix.
SESSION_DIRECTORY_PATTERN = re.compile(r"(?:^|(?<=/))S(\d+)_(?=Results/)")


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    if file.stem.startswith(("ROI_OrderKey", "ROI_CenterOfMass")):
        return replace(file, content=ContentKind.NO_SCAN)
    if not (match := FILE_NAME_PATTERN.fullmatch(file.stem)):
        return None
    prefix, product, subject = match.groups()
    content, values = CONTENT_BY_PRODUCT[product]
    directories = re.sub(
        rf"(?<![^/_]){re.escape(subject)}/",
        f"{PLACEHOLDER}/",
        file.relative_path.removesuffix(file.name),
    )
    name_template = prefix + PLACEHOLDER + file.extension
    session = (
        session_match[1]
        if (session_match := SESSION_DIRECTORY_PATTERN.search(directories))
        else "1"
    )
    return replace(
        file,
        content=content,
        pipeline=PIPELINE_NAME,
        ids=(subject,),
        template=SESSION_DIRECTORY_PATTERN.sub(PLACEHOLDER, directories) + name_template,
        run=session,
        session=session if "Results/" in directories else "",
        preprocessing={"pipeline": PIPELINE_NAME},
        orientation="time-by-region",
        matrix_values=values,
    )


def drop_text_duplicates(files: list[ScanFile]) -> list[ScanFile]:
    """Drop each DPABI text file that has a .mat file of the same name."""
    mat_paths = {file.relative_path for file in files if file.extension == ".mat"}
    return [
        file
        for file in files
        if file.pipeline != PIPELINE_NAME
        or file.extension == ".mat"
        or file.relative_stem + ".mat" not in mat_paths
    ]
