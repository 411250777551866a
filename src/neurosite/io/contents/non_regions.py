"""Find the signals that are not regions: background, tissue means and other confounds."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosite.io.column_names import get_column_key
from neurosite.io.formats.labeled_array import LabeledArray

NON_REGION_ROLE = "not a region"
NON_REGION_PATTERNS = {
    "outside the atlas": r"(ctx)?([lr]h?)?(background.*|unknown2?|medialwall2?|\?+)",
    "a global or tissue signal": (
        r"(mean|avg|average)?(glob(al)?|wholebrain|brain(?=mean)|csf|csfwm|wmcsf|ventricles"
        r"|(white|gr[ae]y)matter|(wm|gm|gs)(?=.))(sig(nal)?|mean|avg|ts)*(derivative1)?(power2)?"
        r"|mean(wm|gm|gs|signal)"
    ),
    "a confound": (
        r"[actw]compcor\d+|cosine\d+|motionoutlier\d+|nonsteadystate.*|aromamotion\d+|rmsd"
        r"|framewisedisplacement|(trans|rot)[xyz](derivative1)?(power2)?|(std|nonstd)?dvars"
        r"|effectof.+|(realignment|scrubbing|qctimeseries)(dim)?\d*"
    ),
}
# Among abbreviated names, these could be regions or networks, such as working memory.
CONFOUND_ABBREVIATIONS = frozenset({"gs", "gsr", "wm", "gm", "fd"})
MIN_SIGNALS_FOR_MEAN = 5


def find_non_regions(labels: Sequence[str], arrays: Sequence[LabeledArray]) -> dict[str, str]:
    """Return the reason for each of `labels` that its name or format marks as no region."""
    keys = {label: get_column_key(label) for label in labels}
    covariates = frozenset.intersection(*(array.non_regions for array in arrays))
    reasons = {label: "the file marks it as a covariate" for label in labels if label in covariates}
    for meaning, pattern in NON_REGION_PATTERNS.items():
        is_match = re.compile(pattern).fullmatch
        reasons |= {label: f"named as {meaning}" for label, key in keys.items() if is_match(key)}
    abbreviated_count = sum(key.isalpha() and len(key) < 5 for key in keys.values())
    if "csf" in keys.values() or 2 * abbreviated_count < len(labels):
        reasons |= {
            label: "named as a confound"
            for label in labels
            if keys[label] in CONFOUND_ABBREVIATIONS
        }
    return reasons


def count_columns(arrays: Sequence[LabeledArray], region_count: int | None) -> int | None:
    """Return the width of `arrays` without a leading delimiter, or None if their widths differ.

    A blank first column is a missing region instead if other scans have it, or `region_count` does.
    """
    widths = {array.values.shape[1] - array.has_blank_first_column for array in arrays}
    return widths.pop() if len(widths) == 1 and min(widths) + 1 != region_count else None


def drop_leading_delimiter(array: LabeledArray, column_count: int | None) -> LabeledArray:
    """Drop a blank first column that exceeds `column_count`."""
    if array.has_blank_first_column and array.values.shape[1] - 1 == column_count:
        return replace(array, values=array.values[:, 1:], has_blank_first_column=False)
    return array


def find_mean_column(arrays: Sequence[LabeledArray]) -> int | None:
    """Return the index of the only column that is the mean of the others, in all these series."""
    indices = set()
    for array in arrays:
        values = np.asarray(array.values, dtype=np.float64)
        if min(values.shape) < MIN_SIGNALS_FOR_MEAN or not np.isfinite(values).all():
            return None
        residuals = values - values.mean(axis=1, keepdims=True)
        is_mean = np.abs(residuals).max(axis=0) < 0.01 * values.std(axis=0)
        if is_mean.sum() != 1:
            return None
        indices.add(int(is_mean.argmax()))
    return indices.pop() if len(indices) == 1 else None
