"""Conventional column names, and the key under which two spellings compare equal."""

import re
from functools import lru_cache

from neurosite.cohort.cell_parsing import normalize_text
from neurosite.cohort.covariates import COVARIATES

# fmt: off
SUBJECT_COLUMNS = (
    "sub_id", "participant_id", "subject_id", "subject", "participant", "subj_id", "subj", "sub",
    "id", "src_subject_id", "scandir_id",
)
LABEL_COLUMNS = ("dx_group", "diagnosis", "dx", "group", "label", "class")
SITE_COLUMNS = ("site_id", "site", "site_name", "centre", "center", "institution")
FAMILY_COLUMNS = (
    "family_id", "rel_family_id", "fam_id", "family", "fam", "family_number", "family_no",
    "twin_pair_id", "twin_pair", "sibship_id", "sibship", "pair_id", "fid",
)
VISIT_COLUMNS = (
    "session_id", "session", "ses", "visit_id", "visit", "timepoint", "wave", "eventname",
)
KNOWN_COLUMNS = (
    *SUBJECT_COLUMNS, *LABEL_COLUMNS, *SITE_COLUMNS, *FAMILY_COLUMNS, *VISIT_COLUMNS,
    *(name for covariate in COVARIATES.values() for name in covariate.column_aliases),
)
# fmt: on
COVARIATE_NAME_PATTERN = re.compile(
    r"\b(?:(?P<age>age(?:sq|sqr|squared|at\w+|(?:in)?(?:years?|yrs?|months?|mos?|weeks|days))?)"
    r"|(?P<IQ>(?:f|fs|v|p|nv)?iq|fsiq\w+)"
    r"|(?P<motion>(?:mean|avg|median|max|num|perc) ?(?:fd|rms)|fd ?(?:mean|avg|power|jenkinson)"
    r"|framewise\w*|dvars|motion)"
    r"|(?P<sex>sex|gender|male|female))\b"
)


def split_words(name: str) -> str:
    """Return the words and numbers of `name` in lower case, with a space between each two."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+", name)).casefold()


def infer_covariate_kind(name: str) -> str | None:
    """Return the kind of covariate that a column's name suggests, such as IQ for WISC_FSIQ."""
    match = COVARIATE_NAME_PATTERN.search(split_words(name))
    return match and match.lastgroup


@lru_cache(maxsize=1 << 16)
def get_column_key(name: str) -> str:
    """Return `name` in lower case, without punctuation or spaces."""
    return re.sub(r"[\W_]+", "", normalize_text(name)).casefold() or name


SUBJECT_KEYS = frozenset(map(get_column_key, SUBJECT_COLUMNS))
KNOWN_KEYS = frozenset(map(get_column_key, KNOWN_COLUMNS))
