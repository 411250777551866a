"""Classify an axis as time or regions from its labels."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from neurosite.io.formats.labeled_array import AxisLabels, LabeledArray

AxisKind = Literal["time", "regions"]
TIME_WORD_PATTERN = re.compile(
    r"t|tp|tr|secs?|seconds?|time.*|vols?|volumes?|frames?|samples?|onsets?"
)
REGION_WORD_PATTERN = re.compile(
    r"r|ic|lh|rh|mean|nodes?|.*(roi|region|parcel|area|network|component|cluster).*"
    r"|aal|cc|schaefer|gordon|glasser|power|yeo|shen|difumo"
)
LETTERS_PATTERN = re.compile(r"[^\W\d_]+")
NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+)?")
MIN_INDEX_LENGTH = 8


@lru_cache(maxsize=64)
def infer_axis_kind(labels: AxisLabels, title: str = "") -> AxisKind | None:
    """Return the kind of axis that `labels` or their `title` indicate, or None."""
    if labels is None:
        return None
    if kind := _infer_kind_from_text(title):
        return kind
    if make_unique_labels(labels) is None:
        return None
    stems = {NUMBER_PATTERN.sub("#", label) for label in labels}
    if len(stems) > 2:
        return "regions"
    stem = min(stems)
    if kind := _infer_kind_from_text(stem):
        return kind
    if re.search("#:#|^# ?m?s$", stem):
        return "time"
    if stems == {"#"} and len(labels) > 2:
        steps = np.diff([float(label.replace(",", ".")) for label in labels])
        # Region labels are integers, and have a step of 1 if they start at 0.
        if (steps % 1).any() or (float(labels[0].replace(",", ".")) == 0 and steps.min() > 1):
            return "time"
    return "regions" if len(stems) == 2 and all(map(LETTERS_PATTERN.search, stems)) else None


def make_unique_labels(labels: AxisLabels) -> AxisLabels:
    """Number duplicate labels, as in `Insula (2)`. Return None if most are duplicates."""
    if not labels or len(set(labels)) == len(labels):
        return labels or None
    if 2 * len(set(labels)) < len(labels) or len(set(labels)) == 1:
        return None
    counts: Counter[str] = Counter()
    unique = []
    for label in labels:
        counts[label] += 1
        unique.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
    return tuple(unique)


def _infer_kind_from_text(text: str) -> AxisKind | None:
    words = LETTERS_PATTERN.findall(text.casefold())
    if any(map(REGION_WORD_PATTERN.fullmatch, words)):
        return "regions"
    return "time" if any(map(TIME_WORD_PATTERN.fullmatch, words)) else None


def is_sequential_numbering(labels: tuple[str, ...]) -> bool:
    """Return whether `labels` are positional (ROI_1, ROI_2, ...) and so identify no region."""
    first = re.fullmatch(r"(.*?)0*([01])(\D*)", labels[0])
    return first is not None and all(
        re.fullmatch(f"{re.escape(first[1])}0*{number}{re.escape(first[3])}", label)
        for number, label in enumerate(labels, int(first[2]))
    )


def extract_index_columns(array: LabeledArray) -> LabeledArray:
    """Return `array` with its columns and rows of times or region numbers moved to labels."""
    if min(array.values.shape) < 3:
        return array
    for index in _find_index_columns(array.values, array.column_labels)[::-1]:
        labels = tuple(f"{value:.10g}" for value in array.values[:, index])
        title = array.column_labels[index] if array.column_labels else ""
        if not infer_axis_kind(array.row_labels, array.row_title):
            array = replace(array, row_labels=labels, row_title=title)
        columns = (
            array.column_labels and array.column_labels[:index] + array.column_labels[index + 1 :]
        )
        values = np.delete(array.values, index, axis=1)
        metadata = {**array.metadata_columns, title: labels}
        array = replace(array, values=values, column_labels=columns, metadata_columns=metadata)
    for index in _find_index_columns(array.values.T, array.row_labels)[::-1]:
        labels = tuple(f"{value:.10g}" for value in array.values[index])
        rows = array.row_labels and array.row_labels[:index] + array.row_labels[index + 1 :]
        columns = array.column_labels if infer_axis_kind(array.column_labels) else labels
        array = replace(
            array,
            values=np.delete(array.values, index, axis=0),
            column_labels=columns,
            row_labels=rows,
        )
    return array


def _find_index_columns(values: NDArray[Any], names: AxisLabels) -> list[int]:
    """Return the indices of the columns that hold times or row numbers.

    These are a first column of distinct integers among fractional values, and any increasing column
    that has regular steps or is named as time.
    """
    first = values[:, 0]
    is_unique = len(set(first[np.isfinite(first)])) == len(first)
    is_integer_index = is_unique and (first == np.floor(first)).all()
    indices = [0] if is_integer_index and np.mean(values > np.floor(values)) > 0.25 else []
    # Few signals increase over this many rows, so few columns need the full test.
    first_rows = values[: 3 * MIN_INDEX_LENGTH]
    is_increasing = (first_rows[1:] > first_rows[:-1]).all(axis=0) & (
        len(values) >= MIN_INDEX_LENGTH
    )
    for index in np.flatnonzero(is_increasing).tolist():
        steps = np.diff(values[:, index].astype(float))
        if not (steps > 0).all():
            continue
        multiples = steps / steps.min()
        is_regular = np.allclose(multiples, multiples.round(), rtol=0, atol=0.02)
        if is_regular or (names and _infer_kind_from_text(names[index]) == "time"):
            indices.append(index)
    return sorted(set(indices))
