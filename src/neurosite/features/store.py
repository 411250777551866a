"""Computation and storage of features: in memory, and in the disk cache."""

import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurosite.cohort.cohort import MissingScan, Scan, View
from neurosite.features.cache import FeatureCache
from neurosite.features.scan_data import ScanData
from neurosite.features.scan_features import COVERAGE, LOG, PEARSON, Feature
from neurosite.support.files import compute_digest
from neurosite.support.progress import track_progress
from neurosite.support.resource_limits import (
    check_memory,
    limit_threads,
    map_in_threads,
    resolve_core_count,
)

# A Gram matrix is cached if it is slow to compute, and small relative to the features.
MIN_CACHED_SUBJECTS, MAX_GRAM_FRACTION = 300, 0.2
# Every cohort needs these, so they share a cache file: creating one costs more than writing it.
JOINTLY_CACHED_FEATURES = (COVERAGE, PEARSON, LOG)
FINGERPRINT_KEY = "fingerprint"


class RowReference(NamedTuple):
    array: NDArray[Any]
    row: int


# By the `id` of a scan, and then by key. An entry is removed when its scan is garbage-collected.
_ROWS_BY_SCAN: dict[int, dict[Hashable, RowReference]] = {}


@dataclass(frozen=True)
class FeatureStore:
    """Computes the features of views, and owns the resulting arrays and the disk cache.

    Values stay in memory for the lifetime of the scan object, and all stores share them. So they
    are computed once for a cohort and all of its subsets, with or without the disk cache.

    Parameters
    ----------
    jobs : int, optional
        The number of threads. By default, all cores.
    cache : bool
        Whether to read and write the disk cache.
    """

    jobs: int | None = None
    cache: bool = True

    def extract_features(self, view: View, features: Iterable[Feature]) -> None:
        """Compute those of `features` that are not in memory, in one pass over the scans."""
        subject_count, region_count = len(view.scans), len(view.regions)
        widths = {
            feature: feature.count_columns(region_count)
            for feature in features
            if not self.has_feature(view, feature)
        }
        if not widths and _find_rows(view, FINGERPRINT_KEY) is not None:
            return
        check_memory(
            self.count_bytes([view]) + 4 * subject_count * sum(widths.values()),
            f"Holding the connectomes of {subject_count} participants with {region_count} regions",
        )
        arrays = {
            feature: np.empty((subject_count, width), np.float32)
            for feature, width in widths.items()
        }
        cache, fingerprints = FeatureCache() if self.cache else None, []

        def extract_row(row: int) -> str:
            outputs = {feature: array[row] for feature, array in arrays.items()}
            return _extract_scan(view, view.scans[row], outputs, cache)

        with track_progress(f"Connectomes ({view.name})", subject_count) as advance:
            for fingerprint in map_in_threads(extract_row, range(subject_count), self.jobs):
                fingerprints.append(fingerprint)
                advance(1)
        _store_rows(view, FINGERPRINT_KEY, np.array(fingerprints))
        for feature, array in arrays.items():
            _store_rows(view, _make_key(view, feature), array)

    def get_values(self, view: View, feature: Feature) -> NDArray[np.float32]:
        """Return `feature` for each scan of `view`, with shape (subjects, columns)."""
        if not view.scans:
            return np.empty((0, feature.count_columns(len(view.regions))), np.float32)
        self.extract_features(view, [feature])
        return _gather_rows(view, _make_key(view, feature))

    def get_fingerprints(self, view: View) -> NDArray[Any]:
        """Return the hash of each scan of `view`, as it was when first read."""
        self.extract_features(view, [])
        return _gather_rows(view, FINGERPRINT_KEY)

    def get_gram_matrix(self, view: View, feature: Feature) -> NDArray[np.float32]:
        """Return raw inner products. Each depends on two scans only, so all folds can use them."""
        key = "gram", _make_key(view, feature)
        references = _find_rows(view, key)
        if references and all(array is references[0].array for array, _ in references):
            gram, rows = references[0].array, [row for _, row in references]
            return gram if _is_whole_array(references) else gram[np.ix_(rows, rows)]
        values = self.get_values(view, feature)
        gram = np.empty((len(values), len(values)), dtype=np.float32)
        entry = compute_digest(self.get_fingerprints(view).tolist()), f"gram-{feature.key}"
        is_small = MAX_GRAM_FRACTION * values.shape[1] > len(values) > MIN_CACHED_SUBJECTS
        cache = FeatureCache() if self.cache and feature.is_cacheable and is_small else None
        if not (cache and cache.load(*entry, gram.reshape(-1))):
            with limit_threads(resolve_core_count(self.jobs)):
                np.matmul(values, values.T, out=gram)
            if cache:
                cache.save(*entry, gram)
        _store_rows(view, key, gram)
        return gram

    def has_feature(self, view: View, feature: Feature) -> bool:
        """Return whether `feature` is in memory for every scan of `view`."""
        return _find_rows(view, _make_key(view, feature)) is not None

    def count_bytes(self, views: Iterable[View]) -> int:
        """Return the size of the arrays that are in memory for the scans of `views`."""
        sizes = {
            id(array): array.nbytes
            for view in views
            for scan in view.scans
            for array, _ in _ROWS_BY_SCAN.get(id(scan), {}).values()
        }
        return sum(sizes.values())


def _make_key(view: View, feature: Feature) -> Hashable:
    return feature.extractor, len(view.regions)  # a `MissingScan` may be in views of several sizes


def _find_rows(view: View, key: Hashable) -> list[RowReference] | None:
    """Return each scan's reference for `key`, or None if a scan has none."""
    try:
        return [_ROWS_BY_SCAN[id(scan)][key] for scan in view.scans]
    except KeyError:
        return None


def _get_row(scan: Scan, key: Hashable) -> Any:
    reference = _ROWS_BY_SCAN.get(id(scan), {}).get(key)
    return reference and reference.array[reference.row]


def _store_rows(view: View, key: Hashable, array: NDArray[Any]) -> None:
    for row, scan in enumerate(view.scans):
        if id(scan) not in _ROWS_BY_SCAN:
            _ROWS_BY_SCAN[id(scan)] = {}
            weakref.finalize(scan, _ROWS_BY_SCAN.pop, id(scan))
        _ROWS_BY_SCAN[id(scan)][key] = RowReference(array, row)


def _is_whole_array(references: Sequence[RowReference]) -> bool:
    """Return whether `references` are all the rows of one array, in order."""
    first = references[0].array
    return len(first) == len(references) and all(
        array is first and row == index for index, (array, row) in enumerate(references)
    )


def _gather_rows(view: View, key: Hashable) -> NDArray[Any]:
    """Return the stored rows as one array. A copy replaces its source, which can then be freed."""
    references = _find_rows(view, key) or []
    if references and _is_whole_array(references):
        return references[0].array
    gathered = np.array([array[row] for array, row in references])
    _store_rows(view, key, gathered)
    return gathered


def _group_by_cache_file(features: Sequence[Feature]) -> list[Sequence[Feature]]:
    joint = JOINTLY_CACHED_FEATURES if set(JOINTLY_CACHED_FEATURES) <= set(features) else ()
    groups = [joint, *([feature] for feature in features if feature not in joint)]
    return [group for group in groups if group]


def _extract_scan(
    view: View, scan: Scan, outputs: dict[Feature, NDArray[np.float32]], cache: FeatureCache | None
) -> str:
    """Fill `outputs` with the features of `scan`, and return its fingerprint."""
    pearson_edges = _get_row(scan, _make_key(view, PEARSON))
    data = ScanData(scan, view.kind, _get_row(scan, FINGERPRINT_KEY), pearson_edges)
    new_entries = {}
    for features in _group_by_cache_file(list(outputs)):
        key = "+".join(feature.key for feature in features)
        is_cacheable = all(feature.is_cacheable for feature in features)
        values = np.empty(sum(len(outputs[feature]) for feature in features), np.float32)
        if isinstance(scan, MissingScan):
            values[:] = np.nan
        elif not (cache and is_cacheable and cache.load(data.fingerprint, key, values)):
            np.concatenate([feature.compute(data) for feature in features], out=values)
            if is_cacheable:
                new_entries[key] = values
        for feature in features:
            width = len(outputs[feature])
            outputs[feature][:], values = values[:width], values[width:]
    if data.is_loaded:
        data.check_unchanged()
    if cache:
        for key, values in new_entries.items():
            cache.save(data.fingerprint, key, values)
    return data.fingerprint
