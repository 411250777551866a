"""The names that FreeSurfer, ENIGMA's protocols and ABCD give to brain measures."""

import re
from functools import lru_cache

from neurosite.io.column_names import infer_covariate_kind, split_words

FREESURFER_ID_PATTERN = re.compile(r"measure:\w+|[lr]h\.(aparc|ba)[\w.+-]*\.\w+", re.IGNORECASE)
_CORTICAL_REGEX = (
    r"[lr]h_.+_(thickness|thicknessstd|area|volume|meancurv|gauscurv|foldind|curvind)"
    r"|[lr]_.+_(thickavg|surfavg)"
)
_NUCLEI_REGEX = (
    r"(left|right)_(thalamus|caudate|putamen|pallidum|hippocampus|amygdala|accumbens_area"
    r"|ventraldc|cerebellum_(cortex|white_matter))|[lr](thal|caud|put|pal|hippo|amyg|accumb)"
)
KNOWN_MEASURE_PATTERN = re.compile(
    rf"{_CORTICAL_REGEX}|{_NUCLEI_REGEX}|(left|right)_(lateral_ventricle|inf_lat_vent|vessel|choroid_plexus)"
    r"|((left|right)_)?(non_)?wm_hypointensities|x?\d(rd|th)_ventricle|brain_stem|csf|optic_chiasm"
    r"|cc_(mid_)?(posterior|central|anterior)|(ctx|wm)_[lr]h_.+|etiv|([lr]h)?surfaceholes"
    r"|([lr]h)?(brainseg|cortex|cerebralwhitematter|subcortgray|totalgray|supratentorial|mask"
    r"|estimatedtotalintracranial)vol\w*|(smri|dmri)_(?!.*(visit|qc|scanner)).+"
    r"|icv|[lr](latvent|thickness|surfarea)"
)
# A continuous column that only the table of measures holds has no evidence but its name.
NON_BRAIN_WORDS = {
    "a clinical or cognitive score": re.compile(
        r"\b(ados|adir?|srs|scq|aq|rbsr?|cbcl|vineland|vabs|conners|panss|bprs|sans|saps|bdi"
        r"|ham ?[ad]|hdrs|madrs|phq|gad|ymrs|y ?bocs|stai|mmse|mo ?ca|adas|cdr|cdrsb|ravlt|updrs"
        r"|edss|wisc|wais|wasi|nihtbx|severity|symptoms?|(clinical|cognitive|total) score)\b"
    ),
    "a subject's record": re.compile(
        r"\b(bmi|educ(ation)?|income|handedness|dose|onset|illness|date|dob|yob|birth\w*|mrn"
        r"|(scan|image|study|record|subject|patient) u?id)\b"
    ),
    "a measure of scan quality": re.compile(r"\b(euler|t?snr|cnr|qc)\b"),
}
ZERO_IF_ABSENT_PATTERN = re.compile(
    rf"({_CORTICAL_REGEX})(?<!std)(?<!curv)(?<!ind)|{_NUCLEI_REGEX}|.*thickness"
)
# From the names of FreeSurfer 5 and 6 to those of version 7.
FREESURFER_RENAMES = {
    r"thalamus_proper": "thalamus",
    r"corticalwhitemattervol": "cerebralwhitemattervol",
    r"^intracranialvol": "estimatedtotalintracranialvol",
    r"_g_and_s_": "_g_s_",
}


@lru_cache(maxsize=1 << 16)
def get_measure_key(name: str) -> str:
    """Return one key for a measure's name in any version of FreeSurfer, and as R respells it."""
    key = re.sub(r"[-_.& ]+", "_", name.casefold())
    for old, new in FREESURFER_RENAMES.items():
        key = re.sub(old, new, key) if old.lstrip("^") in key else key
    return key


def is_known_measure(name: str) -> bool:
    """Return True if a known tool gives `name` to a brain measure."""
    return bool(KNOWN_MEASURE_PATTERN.fullmatch(get_measure_key(name)))


def find_non_brain_kind(name: str) -> str | None:
    """Return what `name` suggests in place of a brain measure, such as age or a clinical score."""
    words = split_words(name)
    kinds = (kind for kind, pattern in NON_BRAIN_WORDS.items() if pattern.search(words))
    return infer_covariate_kind(name) or next(kinds, None)


def is_zero_if_absent(name: str) -> bool:
    """Return True if 0 in the measure `name` means that the structure was not segmented."""
    return bool(ZERO_IF_ABSENT_PATTERN.fullmatch(get_measure_key(re.sub(r" \(.*\)$", "", name))))
