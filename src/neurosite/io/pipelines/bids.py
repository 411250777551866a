"""BIDS derivatives: the naming that XCP-D, giga_connectome, HALFpipe, fMRIPrep and C-PAC share."""

import re
from dataclasses import replace

from neurosite.io.formats.registry import IMAGE_EXTENSIONS
from neurosite.io.pipelines.base import PLACEHOLDER, ContentKind, ScanFile

PIPELINE_NAME = "BIDS"
LABEL_REGEX = r"[A-Za-z0-9+.]+"  # giga_connectome's strategies have dots
FILE_NAME_PATTERN = re.compile(rf"(sub-{LABEL_REGEX}(?:_[a-z]+-{LABEL_REGEX})*)_([A-Za-z0-9]+)")
# fMRIPrep 1.0 and 1.1 put `bold` before the space, and the description last.
LEGACY_FMRIPREP_PATTERN = re.compile(
    rf"(.+)_bold(_space-{LABEL_REGEX})?(?:_variant-({LABEL_REGEX}))?_preproc"
)
# These entities identify an acquisition. All others describe its processing.
ACQUISITION_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
# `cohort` is the age group of an infant template, and `part-mag` is the ordinary image.
IGNORED_ENTITIES = ("cohort", "part")
RUN_PATTERN = re.compile(
    rf"(?<![^/_])(?:sub|ses|acq|ce|dir|run|cohort|part)-{LABEL_REGEX}|(?<=task-rest)\d+", re.I
)
PROTOCOL = ("acq", "ce", "rec")
REST_TASK_PATTERN = re.compile(r"rest(ing)?(state)?\d*", re.IGNORECASE)
CONTENT_BY_SUFFIX = {
    "timeseries": ContentKind.SERIES,
    **dict.fromkeys(["relmat", "conmat", "matrix", "correlations"], ContentKind.MATRIX),
    "bold": ContentKind.IMAGE,
}
CONTENT_BY_CIFTI_EXTENSION = {
    ".ptseries.nii": ContentKind.CIFTI_SERIES,
    ".pconn.nii": ContentKind.CIFTI_MATRIX,
}


def parse_entities(stem: str) -> tuple[dict[str, str], str]:
    """Return the entities and the suffix of a BIDS name. Both are empty for other names."""
    if legacy_match := LEGACY_FMRIPREP_PATTERN.fullmatch(stem):
        stem = f"{legacy_match[1]}{legacy_match[2] or ''}_desc-{legacy_match[3] or 'preproc'}_bold"
    if not (match := FILE_NAME_PATTERN.fullmatch(stem)):
        return {}, ""
    return dict(pair.split("-") for pair in match[1].split("_")), match[2]


def parse_scan_path(file: ScanFile) -> ScanFile | None:
    entities, suffix = parse_entities(file.stem)
    content = CONTENT_BY_CIFTI_EXTENSION.get(file.extension, CONTENT_BY_SUFFIX.get(suffix))
    if not entities or content is None:
        return None
    measure = "".join(entities.get(key, "") for key in ("desc", "meas", "stat")).casefold()
    if (
        (file.extension in IMAGE_EXTENSIONS) != (content == ContentKind.IMAGE)
        or re.search("confounds|variance|^(motion(param.*)?|fd|physio)$", measure)
        or entities.get("part", "mag") != "mag"
    ):
        return replace(file, content=ContentKind.NO_SCAN)
    steps = {
        "atlas" if key == "seg" else key: value
        for key, value in entities.items()
        if key not in ACQUISITION_ENTITIES + IGNORED_ENTITIES
    }
    task = entities.get("task", "")
    is_correlation = "correlation" in measure and not re.search("fisher|z$", measure)
    return replace(
        file,
        content=content,
        pipeline=PIPELINE_NAME,
        ids=(f"sub-{entities['sub']}",),
        template=RUN_PATTERN.sub(PLACEHOLDER, file.relative_path),
        run="_".join(entities.get(key, "") for key in ACQUISITION_ENTITIES),
        session=entities.get("ses", ""),
        variant={"task": "rest" if REST_TASK_PATTERN.fullmatch(task) else task, **steps},
        preprocessing=steps,
        entities=entities,
        orientation="time-by-region" if steps and file.extension.startswith(".tsv") else None,
        matrix_values="correlation" if is_correlation and content == ContentKind.MATRIX else None,
    )


def restore_protocol(file: ScanFile) -> ScanFile:
    """Return `file` with the entities of `PROTOCOL` in its template, for a `glob` to name them."""
    if not file.entities:
        return file
    template = RUN_PATTERN.sub(
        lambda m: m[0] if m[0].split("-")[0] in PROTOCOL else PLACEHOLDER, file.relative_path
    )
    return replace(file, template=template)
