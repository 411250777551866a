"""Infer the `Layout` of a view from a sample of its scans, and conform every scan to it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from neurosite.cohort.cohort import Scan, ScanRuns, View
from neurosite.io import size_limits
from neurosite.io.contents import matrices, non_regions, vectors
from neurosite.io.contents.axis_names import is_sequential_numbering, make_unique_labels
from neurosite.io.contents.orientation import find_axis_label_evidence, infer_orientation
from neurosite.io.contents.regions import (
    MAX_MISSING_REGION_FRACTION,
    merge_region_labels,
    parse_column_selection,
    select_region_columns,
)
from neurosite.io.contents.scan_sample import ArrayLoader, ScanSample, iter_readable_arrays
from neurosite.io.evidence import Evidence, ReadLog, is_true_of_majority
from neurosite.io.formats.labeled_array import AxisLabels, LabeledArray, is_range_index
from neurosite.io.options import MatrixValues, Orientation, ReadOptions
from neurosite.support.errors import NeurositeError, format_list


@dataclass(frozen=True)
class Layout:
    """The kind, orientation, regions and scale that all scans of a view share."""

    kind: Literal["series", "matrix"]
    size: int = 0  # the region count of a file, before `selected` is applied
    labels: AxisLabels = None
    selected: tuple[int, ...] | None = None
    transposed: bool = False
    follows_names: bool = False  # whether a file's labels override `transposed`
    packing: vectors.Packing | None = None
    scale: matrices.Scale = matrices.Scale()  # noqa: RUF009
    has_gaps: bool = False  # whether a file skips a label, so labels are not positional
    column_count: int | None = None  # in a file, without a leading delimiter

    @cached_property
    def cache_key(self) -> bytes:
        return repr(self).encode()

    @property
    def regions(self) -> tuple[str, ...]:
        labels = self.labels or tuple(str(index + 1) for index in range(self.size))
        return labels if self.selected is None else tuple(labels[i] for i in self.selected)

    def build_view(self, scans: tuple[Scan, ...]) -> View:
        """Return an unnamed `View` of `scans`. It is named when it is added to a cohort."""
        values = self.scale.values if self.kind == "matrix" else None
        return View(
            "", self.kind, self.regions, scans, self.labels is not None, matrix_values=values
        )

    def orient_time_by_region(self, array: LabeledArray) -> LabeledArray:
        """Return `array` with one column for each region."""
        array = non_regions.drop_leading_delimiter(array, self.column_count)
        if self.packing:
            return self.packing.to_matrix(array)
        evidence_items = find_axis_label_evidence(array) if self.follows_names else []
        orientations = {evidence.value for evidence in evidence_items}
        transposed = (
            orientations == {"region-by-time"} if len(orientations) == 1 else self.transposed
        )
        return array.transpose() if transposed else array

    def conform_runs(
        self, arrays: Sequence[LabeledArray], censored: Sequence[NDArray[np.bool_] | None] = ()
    ) -> ScanRuns:
        """Conform each run, and return them with the number of volumes that were removed."""
        runs = [self.conform_run(array, mask) for array, mask in zip_longest(arrays, censored)]
        if self.kind == "matrix":
            return ScanRuns(runs)
        volume_count = sum(len(self.orient_time_by_region(array).values) for array in arrays)
        return ScanRuns(runs, volume_count - sum(map(len, runs)))

    def conform_run(
        self, array: LabeledArray, censored: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float64]:
        """Validate `array` against the layout, and return its values in the view's region order."""
        array = self.orient_time_by_region(array)
        order = self._get_column_indices(array)
        size_limits.check_limit(array.name, len(array.values), size_limits.MAX_VOLUMES, "volumes")
        if self.kind == "matrix":
            matrix = matrices.to_correlation_matrix(array, self.scale)
            if order is None:
                return matrix
            return select_region_columns(select_region_columns(matrix, order).T, order)
        if (
            len(array.values) > 4
            and matrices.is_connectivity_matrix(array)
            and np.nanstd(array.values[0])
        ):
            raise NeurositeError(
                f"{array.name} is a connectivity matrix, but the other scans are time series. "
                "Choose files of one kind with `glob`."
            )
        series = array.values if order is None else select_region_columns(array.values, order)
        return _drop_blank_volumes(series if censored is None else series[~censored], array.name)

    def _get_column_indices(self, array: LabeledArray) -> list[int] | None:
        """Return the column index of each region (-1 if absent), or None to keep all columns."""
        labels, size = _get_region_labels(array, self.kind), array.values.shape[1]
        is_positional = labels in (None, self.labels) or (
            self.labels is None and is_range_index(labels)
        )
        if size != self.size and (
            labels is None
            or self.labels is None
            or not (1 - MAX_MISSING_REGION_FRACTION) * self.size <= size < self.size
            or (is_sequential_numbering(labels) and not self.has_gaps)
        ):
            raise NeurositeError(
                f"{array.name} has {size} regions, but the other scans have {self.size}. Extract "
                "it again with every region or with the regions' names in a header, remove it, or "
                "choose files of one atlas with `glob`."
            )
        if is_positional or labels is None:
            return None if self.selected is None else list(self.selected)
        view_labels = set(self.labels or ())
        if unknown_labels := [label for label in labels if label not in view_labels]:
            raise NeurositeError(
                f"{array.name} names regions that the other scans do not: "
                f"{format_list(unknown_labels, 4)}. Give every file the same header, or choose "
                "files of one atlas with `glob`."
            )
        if duplicates := [label for label in self.regions if f"{label} (2)" in view_labels]:
            raise NeurositeError(
                f"The header of {array.name} differs from the other scans', and several regions "
                f"are named {format_list(duplicates, 4)}, so they cannot be matched. Give each its "
                "own name."
            )
        index_by_label = {label: index for index, label in enumerate(labels)}
        return [index_by_label.get(label, -1) for label in self.regions]


@dataclass(frozen=True)
class ViewContext:
    """Information about a view that does not come from the contents of its scans."""

    source: str
    region_count: int | None = None
    default_orientation: Evidence[Orientation] | None = None
    matrix_values_hint: Evidence[MatrixValues] | None = None
    has_matrix_name: bool = False
    model_regions: frozenset[str] = frozenset()  # never dropped as non-regions
    # Yields one loader for each distinct header. If None, the header of every scan is read.
    iter_header_loaders: Callable[[], Iterable[ArrayLoader]] | None = None


def infer_layout(
    loaders: Sequence[ArrayLoader], options: ReadOptions, context: ViewContext, read_log: ReadLog
) -> Layout:
    """Return the layout of the scans of `loaders`, and record each decision in `read_log`."""
    sample, source = ScanSample(loaders), context.source
    column_count = non_regions.count_columns(sample.cached_arrays, context.region_count)
    if column_count and any(array.has_blank_first_column for array in sample.cached_arrays):
        read_log.record_decision(
            "Leading delimiter", "ignored", "the first cell of every line is blank"
        )
        sample = ScanSample([partial(_load_columns, load, column_count) for load in loaders])

    arrays = sample.cached_arrays
    is_oriented = options.orientation or arrays[0].orientation
    is_square = is_true_of_majority(lambda array: len(set(array.values.shape)) == 1, arrays)
    is_named_matrix = is_square and context.has_matrix_name
    if is_true_of_majority(vectors.is_vector, arrays) and not is_oriented:
        packing = vectors.infer_packing(sample, source, options.edge_order)
        read_log.record_decision("Order of edges", str(packing.value), packing.reason)
        if options.matrix_values is None:
            vectors.check_off_diagonal_scale(packing.value, sample, source)
        layout = _infer_matrix_layout(
            Layout("matrix", packing=packing.value), sample, options, context, read_log
        )
    elif is_named_matrix or is_true_of_majority(matrices.is_connectivity_matrix, arrays):
        layout = _infer_matrix_layout(Layout("matrix"), sample, options, context, read_log)
    else:
        layout = _infer_series_layout(sample, options, context, read_log)

    arrays = list(map(layout.orient_time_by_region, arrays))
    headers = [_get_region_labels(array, layout.kind) for array in arrays]
    size = Counter(array.values.shape[1] for array in arrays).most_common(1)[0][0]
    if any(headers) and not layout.packing:
        iter_loaders = None if layout.transposed else context.iter_header_loaders
        header_loaders = iter_loaders() if iter_loaders else loaders
        headers += [
            _get_region_labels(layout.orient_time_by_region(array), layout.kind)
            for array in iter_readable_arrays(header_loaders)
        ]
    labels = merge_region_labels(headers)
    size = len(labels) if labels else size
    layout = replace(layout, size=size, labels=labels, column_count=column_count)
    selected = parse_column_selection(options.columns, size, source)
    selected = selected or _select_regions(layout, arrays, context, read_log)
    region_count = size if selected is None else len(selected)
    size_limits.check_limit(source, region_count, size_limits.MAX_REGIONS, "regions")
    if region_count < 2:
        raise NeurositeError(f"The scans of {source} need two regions or more. Check the files.")
    has_gaps = any(not is_sequential_numbering(header) for header in set(headers) if header)
    read_log.record_decision(
        "Regions",
        f"{size}" + (f", of which {len(selected)} are kept" if selected else ""),
        f"matched by label: {format_list(labels, 2)}" if labels else "matched by position",
    )
    metadata_names = list(filter(None, sample.cached_arrays[0].metadata_columns))
    if metadata_names and layout.kind == "series":
        read_log.record_decision(
            "Columns left out", format_list(metadata_names), "they hold metadata"
        )
        read_log.record_columns(source, dict.fromkeys(metadata_names, non_regions.NON_REGION_ROLE))
    layout = replace(layout, selected=selected, has_gaps=has_gaps)
    read_log.record_columns(source, dict.fromkeys(layout.regions, "region"))
    return layout


def _load_columns(load: ArrayLoader, column_count: int) -> LabeledArray:
    return non_regions.drop_leading_delimiter(load(), column_count)


def _select_regions(
    layout: Layout, arrays: Sequence[LabeledArray], context: ViewContext, read_log: ReadLog
) -> tuple[int, ...] | None:
    """Return the indices of the signals that are regions, or None if all are."""
    if context.region_count == layout.size and not context.model_regions:
        return None  # the atlas has a label for each, such as CSF
    labels = layout.regions
    reasons = non_regions.find_non_regions(labels, arrays)
    if layout.kind == "series" and (index := non_regions.find_mean_column(arrays)) is not None:
        names = _get_region_labels(arrays[0], layout.kind) or labels
        if len(names) == arrays[0].values.shape[1] and names[index] in labels:
            reasons.setdefault(names[index], "it is the mean of the other signals")
    reasons = {
        label: reason for label, reason in reasons.items() if label not in context.model_regions
    }
    if not reasons:
        return None
    for label, reason in reasons.items():
        read_log.record_columns(context.source, {label: non_regions.NON_REGION_ROLE}, reason)
    read_log.notes.append(
        f"Signals of {context.source} that are not regions are left out: {format_list(reasons)}. "
        "To choose the signals yourself, give `columns`."
    )
    return tuple(index for index, label in enumerate(labels) if label not in reasons)


def _infer_series_layout(
    sample: ScanSample, options: ReadOptions, context: ViewContext, read_log: ReadLog
) -> Layout:
    requested = options.orientation
    evidence = infer_orientation(
        sample, context.source, requested, context.region_count, context.default_orientation
    )
    read_log.record_decision("Values", f"time series, {evidence.value}", evidence.reason)
    for label_evidence in find_axis_label_evidence(sample.cached_arrays[0]) if requested else ():
        if label_evidence.value != requested:
            read_log.notes.append(
                f"`orientation={requested!r}` is followed, although {sample.cached_arrays[0].name} "
                f"seems to be {label_evidence.value}: {label_evidence.reason}."
            )
    return Layout(
        "series", transposed=evidence.value == "region-by-time", follows_names=not requested
    )


def _infer_matrix_layout(
    layout: Layout,
    sample: ScanSample,
    options: ReadOptions,
    context: ViewContext,
    read_log: ReadLog,
) -> Layout:
    scale, reason, is_conclusive = matrices.infer_scale(
        list(map(layout.orient_time_by_region, sample.cached_arrays)),
        lambda: map(layout.orient_time_by_region, sample.iter_arrays()),
        context.source,
        options.matrix_values,
        context.matrix_values_hint,
        next(iter(options.trained_matrix_values), None),
    )
    read_log.record_decision("Values", f"matrices of {scale.values}", reason)
    if not is_conclusive:
        alternative = "correlation" if scale.values == "fisher-z" else "fisher-z"
        read_log.record_assumption(
            f"The matrices of {context.source} are read as {scale.values}: {reason}. "
            f"If that is wrong, give `matrix_values={alternative!r}`."
        )
    return replace(layout, scale=scale)


def _get_region_labels(array: LabeledArray, kind: str) -> AxisLabels:
    return make_unique_labels(
        array.column_labels or (array.row_labels if kind == "matrix" else None)
    )


def _drop_blank_volumes(values: NDArray[Any], name: str) -> NDArray[np.float64]:
    """Drop censored and padding volumes. A region with other missing values becomes NaN."""
    series = np.array(values, dtype=np.float64, order="C")
    if np.isfinite(series).all():
        has_signal = series.any(axis=1)
        return series if has_signal.all() or not has_signal.any() else series[has_signal]
    if np.isinf(series).any():
        raise NeurositeError(
            f"{name} holds an infinite value in volume {np.argwhere(np.isinf(series))[0, 0] + 1}. "
            "Extract it again, or write n/a for a missing value."
        )
    series = series[np.nan_to_num(series).any(axis=1)]
    series[:, np.isnan(series).any(axis=0)] = np.nan
    return series
