"""Infer whether the rows of a time series are volumes or regions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from neurosite.io.contents.axis_names import infer_axis_kind
from neurosite.io.contents.scan_sample import ScanSample
from neurosite.io.evidence import Evidence, build_option_evidence, resolve_evidence
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.options import Orientation
from neurosite.support.errors import NeurositeError, format_list

ORIENTATION_BY_TIME_AXIS: tuple[Orientation, Orientation] = ("time-by-region", "region-by-time")
AXIS_NAMES = ("rows", "columns")
MIN_VOLUME_COUNT = 20  # fewer are too few to estimate a connectome
# Heuristic thresholds: the fraction of scans that must have the same region count, and the lag-1
# correlation that the time axis must reach and by which it must exceed the region axis.
MIN_SHARED_SIZE_FRACTION = 0.8
MIN_LAG_CORRELATION, MIN_LAG_MARGIN = 0.1, 0.2
ORIENTATION_HINT = (
    "Give `orientation='time-by-region'` if each row is a volume, or "
    "`orientation='region-by-time'` if each row is a region."
)
Shape = tuple[int, ...]


def infer_orientation(
    sample: ScanSample,
    source: str,
    requested: Orientation | None,
    region_count: int | None,
    default: Evidence[Orientation] | None,
) -> Evidence[Orientation]:
    """Return the orientation of `sample`. `default` applies if there is no other evidence."""
    question = f"whether the rows or the columns of the scans in {source} are regions"
    get_shapes = cache(lambda: [array.values.shape for array in sample.iter_arrays()])

    def iter_value_evidence() -> Iterator[Evidence[Orientation]]:
        shapes = [array.values.shape for array in sample.cached_arrays]
        axis = _find_autocorrelated_axis(sample.cached_arrays)
        items = [
            *_find_region_count_evidence(shapes, region_count),
            *_find_length_evidence(shapes, axis),
        ]
        items = (
            items or [*_find_length_evidence(get_shapes(), axis)] or ([default] if default else [])
        )
        yield from items
        if items and axis is not None:
            reason = f"neighbouring {AXIS_NAMES[axis]} are alike, as volumes are"
            yield Evidence(ORIENTATION_BY_TIME_AXIS[axis], reason)

    evidence = resolve_evidence(
        question,
        ORIENTATION_HINT,
        lambda: build_option_evidence("orientation", requested),
        lambda: (
            find_axis_label_evidence(sample.cached_arrays[0])
            or [item for array in sample.cached_arrays for item in find_axis_label_evidence(array)]
        ),
        iter_value_evidence,
    )
    if evidence is None:
        shape_names = [
            f"{rows} × {columns}" for (rows, columns), _ in Counter(get_shapes()).most_common()
        ]
        explanation = ""
        if len(shape_names) > 1:
            explanation = (
                " Either the scans differ in length, or some lack a region. If they do, extract "
                "them again with every region, or with the regions' names in a header."
            )
        elif len(set(get_shapes()[0])) == 1:
            explanation = " They are not symmetric, so they are not connectivity matrices."
        raise NeurositeError(
            f"Cannot tell {question} (rows × columns: {format_list(shape_names, 4)}).{explanation} "
            f"{ORIENTATION_HINT}"
        )
    return evidence


def find_axis_label_evidence(array: LabeledArray) -> list[Evidence[Orientation]]:
    """Return the orientations that the format and the axis labels of `array` indicate."""
    evidence_items = []
    if array.orientation:
        evidence_items.append(Evidence(array.orientation, "the format prescribes it"))
    if array.row_labels == array.column_labels:
        return evidence_items
    for axis, kind in enumerate(
        (infer_axis_kind(array.row_labels, array.row_title), infer_axis_kind(array.column_labels))
    ):
        if kind:
            time_axis = axis if kind == "time" else 1 - axis
            description = "times" if kind == "time" else "names of regions"
            reason = f"the {AXIS_NAMES[axis]} are labelled with {description}"
            evidence_items.append(Evidence(ORIENTATION_BY_TIME_AXIS[time_axis], reason))
    return evidence_items


def _find_region_count_evidence(
    shapes: Sequence[Shape], region_count: int | None
) -> Iterator[Evidence[Orientation]]:
    match_counts = [sum(shape[axis] == region_count for shape in shapes) for axis in (0, 1)]
    if match_counts[0] != match_counts[1] and 2 * max(match_counts) > len(shapes):
        axis = match_counts.index(max(match_counts))
        yield Evidence(
            ORIENTATION_BY_TIME_AXIS[1 - axis],
            f"there are {region_count} {AXIS_NAMES[axis]}, one for each region",
        )


def _find_length_evidence(
    shapes: Sequence[Shape], autocorrelated_axis: int | None
) -> Iterator[Evidence[Orientation]]:
    """Yield as time the axis whose length varies, unless dropped regions could explain that."""
    for time_axis in (0, 1):
        size, scan_count = Counter(shape[1 - time_axis] for shape in shapes).most_common(1)[0]
        lengths = np.array([shape[time_axis] for shape in shapes if shape[1 - time_axis] == size])
        if scan_count < MIN_SHARED_SIZE_FRACTION * len(shapes) or len(set(lengths)) == 1:
            continue
        if autocorrelated_axis == time_axis or _is_scan_length_variation(lengths, size):
            yield Evidence(
                ORIENTATION_BY_TIME_AXIS[time_axis],
                f"the scans share {size} {AXIS_NAMES[1 - time_axis]} and have {lengths.min()} to "
                f"{lengths.max()} {AXIS_NAMES[time_axis]}",
            )


def _is_scan_length_variation(lengths: NDArray[np.intp], shared_size: int) -> bool:
    """Return whether `lengths` vary too much to result from a masker dropping empty regions."""
    distinct_count, longest = len(set(lengths)), lengths.max()
    are_longer = lengths.min() > shared_size
    short_fraction = np.mean(lengths <= longest - max(6, longest / 10))
    is_varied = distinct_count > 2 or are_longer
    if short_fraction >= 1 / 4 and lengths.min() >= MIN_VOLUME_COUNT and is_varied:
        return True
    is_longest_rare = distinct_count > 3 and np.mean(lengths == longest) < 0.3
    return bool(are_longer and (shared_size < MIN_VOLUME_COUNT or is_longest_rare))


def _find_autocorrelated_axis(arrays: Sequence[LabeledArray]) -> int | None:
    """Return the axis whose successive entries all correlate, as BOLD volumes do, or None.

    Simulated signals can lack autocorrelation, so this only confirms or contradicts other evidence.
    """
    finite = (np.nan_to_num(array.values.astype(float), posinf=0, neginf=0) for array in arrays)
    correlations = [
        [_compute_min_lag_correlation(values), _compute_min_lag_correlation(values.T)]
        for values in finite
        if min(values.shape) >= MIN_VOLUME_COUNT
    ]
    if not correlations:
        return None
    medians = np.median(correlations, axis=0)
    axis = int(medians.argmax())
    threshold = max(MIN_LAG_CORRELATION, medians[1 - axis] + MIN_LAG_MARGIN)
    return axis if medians[axis] > threshold else None


def _compute_min_lag_correlation(values: NDArray[np.float64]) -> float:
    """Return the 2nd percentile of the correlations between successive rows."""
    values = values[np.ptp(values, axis=1) > 0]
    for axis in (0, 1):
        if len(values) < 3:
            return 0
        values = values - values.mean(axis=axis, keepdims=True)
        norms = np.linalg.norm(values, axis=axis, keepdims=True)
        values = values / np.where(norms > 0, norms, 1)
    return float(np.quantile((values[1:] * values[:-1]).sum(axis=1), 0.02))
