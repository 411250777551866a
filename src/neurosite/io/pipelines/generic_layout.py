"""Parse paths that follow no pipeline's naming. Their IDs come from `subjects.matching`."""

import re
from dataclasses import replace

from neurosite.io import size_limits
from neurosite.io.formats.registry import IMAGE_EXTENSIONS, TEXT_EXTENSIONS
from neurosite.io.formats.tables import TABLE_NAME_PATTERN
from neurosite.io.pipelines.base import PLACEHOLDER, ContentKind, ScanFile

NON_SCAN_PATTERN = re.compile(
    r"(^|[\W_])(regressors|outliers|coverage|events|design|physio|dseg|probseg|mask|labels"
    r"|notes|qc|xfm|t1w|t2w|boldref|alff|reho|sessions|[dp](scalar|label)|dtseries|dconn)\."
    r"|_scans\.tsv|confounds|^(readme|license|changes|rp_)|(?<!co)variance|^roi_\d+\.netts",
    re.IGNORECASE,
)
# The word is a directory's name, starts or ends the file's, or precedes "parameters".
MOTION_WORD_REGEX = r"(head[-_ ]?)?(motion|movement|realign(ment)?|confmat|dfile|mcf)"
MOTION_PARAMETERS_PATTERN = re.compile(
    rf"(^|/){MOTION_WORD_REGEX}(/|[-_ ](?!corr|regr|scrub|censor|free|disord)[^/]*$)"
    rf"|(?<![^\W_])(?<!no[-_])(?<!task-){MOTION_WORD_REGEX}(\.[^/]*$|[-_ ]?par(am|s\b)[^/]*$)",
    re.IGNORECASE,
)
MOTION_SUMMARY_PATTERN = re.compile(
    r"(?<![^\W_])(fd(power|jenkinson)?|(framewise|max)?displacement|dvars|(abs|rel)?(mean|max)?rms"
    r"|tmask|censor|enorm)(?![^\W_])",
    re.IGNORECASE,
)
PARTIAL_CORRELATION_PATTERN = re.compile(
    r"partial(?!.?(cover|brain|vol|fov))|(?<![a-z])p(ar|art)?_?cor(?!t)", re.I
)
RUN_PATTERN = re.compile(
    r"(?<![^-_. /])(?:run[-_ ]?\d+|(?:ses|sess|session|visit)[-_ ]?(?P<visit>\d+)"
    r"|ses-(?P<name>[a-z0-9]+)|rest\d_(?:lr|rl|ap|pa))(?=$|[-_. /])",
    re.IGNORECASE,
)
TASK_PATTERN = re.compile(
    r"(?<![^-_. /])(?:task[-_](?P<any>[a-z][a-z0-9]*)|(?P<known>rest(?:ing)?(?:state)?|[n02]back|wm"
    r"|emotion|gambling|movie|stroop|flanker|gonogo|task))(?=$|[-_. /])",
    re.IGNORECASE,
)
MATRIX_NAME_PATTERN = re.compile(
    r"(?<![a-z])(connectivity|connectome|correlation|conmat|relmat|fc)s?(?![a-z])", re.I
)
FISHER_Z_PATTERN = re.compile(r"(?<![a-z])(?<!no.)(fisher_?z?|z_?fc|z_?corr|z_?mat)(?![a-z])", re.I)


def parse_scan_path(file: ScanFile) -> ScanFile:
    path = file.relative_stem
    runs = list(RUN_PATTERN.finditer(path))
    task = next(
        (match["any"] or match["known"] for match in TASK_PATTERN.finditer(file.stem)), ""
    ).casefold()
    return replace(
        file,
        content=ContentKind.IMAGE if file.extension in IMAGE_EXTENSIONS else ContentKind.SERIES,
        template=RUN_PATTERN.sub(PLACEHOLDER, path) + file.relative_path[len(path) :],
        run="_".join(dict.fromkeys(match[0] for match in runs)),
        session=next(filter(None, (match["visit"] or match["name"] for match in runs)), ""),
        variant={"task": "rest" if task.startswith("rest") else task} if task else {},
    )


def is_non_scan_file(file: ScanFile) -> bool:
    """Return whether the name says that the file holds something else, such as motion."""
    if NON_SCAN_PATTERN.search(file.name) or TABLE_NAME_PATTERN.fullmatch(file.name):
        return True
    if file.extension in TEXT_EXTENSIONS and MOTION_SUMMARY_PATTERN.search(file.relative_path):
        # FD and RMS also name groups of patients, whose scans have a column for each region.
        first_line = size_limits.read_first_line(file.path).strip().lower()
        if b"displacement" in first_line or 0 < len(re.split(rb"[\s,;]+", first_line)) <= 2:
            return True
    return file.extension not in IMAGE_EXTENSIONS and bool(
        MOTION_PARAMETERS_PATTERN.search(file.relative_path)
    )
