"""Index edges by their regions, from two columns or from names such as `Insula--Amygdala`."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.support.errors import NeurositeError

MIN_EDGE_COUNT = 6  # the edge count of four regions
EDGE_NAME_SEPARATOR = "--"
SEPARATOR_PATTERN = re.compile(r"[_ ](?:to|x|vs|and)[_ ]|[\W_]+")
DIGITS_PATTERN = re.compile(r"\d+")


def compute_max_region_count(edge_count: int) -> int:
    """Return the largest n with n * (n - 1) / 2 <= `edge_count`."""
    return (1 + math.isqrt(1 + 8 * edge_count)) // 2


def is_edge_count(length: int) -> bool:
    """Return whether a triangle or a square matrix can have `length` values."""
    is_triangle = math.comb(compute_max_region_count(length), 2) == length
    return length >= MIN_EDGE_COUNT and (is_triangle or math.isqrt(length) ** 2 == length)


def mask_digits(text: str) -> str:
    """Return `text` with each number replaced by "#"."""
    return DIGITS_PATTERN.sub("#", text)


def get_natural_sort_key(text: str) -> str:
    return DIGITS_PATTERN.sub(lambda number: number[0].zfill(12), text)


@dataclass(frozen=True, eq=False)
class EdgeIndex:
    """The matrix row and column of each edge of a list."""

    regions: tuple[str, ...]
    row_indices: NDArray[np.intp]
    column_indices: NDArray[np.intp]

    @classmethod
    def from_endpoints(cls, first: Sequence[Any], second: Sequence[Any]) -> "EdgeIndex":
        codes, labels = pd.factorize(np.concatenate([first, second]))
        return cls.from_codes(codes, list(map(str, labels)))

    @classmethod
    def from_codes(cls, codes: NDArray[np.intp], names: Sequence[str]) -> "EdgeIndex":
        """Build from `codes` into `names`: all first endpoints, then all second endpoints."""
        rows, columns = np.split(codes, 2)
        order = sorted(range(len(names)), key=lambda index: get_natural_sort_key(names[index]))
        # In a triangle, the number of edges that start at a region gives the atlas's order.
        out_degrees = np.bincount(rows, minlength=len(names))
        degree_order = np.argsort(out_degrees).tolist()
        if len(set(out_degrees)) < len(names):
            order = order if all(map(str.isdigit, names)) else list(range(len(names)))
        elif order not in (degree_order, degree_order[::-1]) and not all(map(str.isdigit, names)):
            is_lower = out_degrees[rows[0]] <= out_degrees[rows[-1]]
            order = degree_order if is_lower else degree_order[::-1]
        ranks = np.argsort(order)
        return cls(tuple(names[index] for index in order), ranks[rows], ranks[columns])

    @property
    def is_unique(self) -> bool:
        return bool(
            np.diff(np.sort(self.row_indices * len(self.regions) + self.column_indices)).all()
        )

    def to_matrix(self, name: str, values: NDArray[Any]) -> LabeledArray:
        size = len(self.regions)
        size_limits.check_limit(name, size, size_limits.MAX_REGIONS, "regions")
        matrix, is_listed = np.full((size, size), np.nan), np.eye(size, dtype=bool)
        for flat_indices in (
            self.column_indices * size + self.row_indices,
            self.row_indices * size + self.column_indices,
        ):
            matrix.ravel()[flat_indices], is_listed.ravel()[flat_indices] = values, True
        if not is_listed.all():
            raise NeurositeError(
                f"{name} lacks {(~is_listed).sum() // 2} of the {math.comb(size, 2)} edges between "
                f"its {size} regions. Export every edge, without a threshold."
            )
        return LabeledArray(name, matrix, self.regions, self.regions)


@lru_cache(maxsize=4)
def parse_edge_names(names: tuple[str, ...]) -> tuple[list[int], EdgeIndex] | None:
    """Return the indices of the `names` that are edges and their `EdgeIndex`, or None."""
    if len(names) < MIN_EDGE_COUNT:
        return None
    for split in (_split_at_dashes, _split_at_separator, _extract_number_pairs):
        pairs = split(names)
        if len(pairs) >= max(MIN_EDGE_COUNT, len(names) / 2):
            edges = EdgeIndex.from_endpoints(*zip(*pairs.values(), strict=True))
            # Regions such as Network1_Parcel2 also hold two numbers, but make no whole triangle.
            distinct_pairs = {frozenset(pair) for pair in pairs.values() if pair[0] != pair[1]}
            if edges.is_unique and len(distinct_pairs) == math.comb(len(edges.regions), 2):
                return list(pairs), edges
    return None


def _split_at_dashes(names: Sequence[str]) -> dict[int, tuple[str, str]]:
    """Split names at `EDGE_NAME_SEPARATOR`. Adjacent punctuation belongs to the regions."""
    halves = (name.partition(EDGE_NAME_SEPARATOR) for name in names)
    return {
        index: (first, second)
        for index, (first, _, second) in enumerate(halves)
        if first and second
    }


def _split_at_separator(names: Sequence[str]) -> dict[int, tuple[str, str]]:
    """Split names at any separator, into halves that each occur once per other region."""
    splits = [
        [(name[: match.start()], name[match.end() :]) for match in SEPARATOR_PATTERN.finditer(name)]
        for name in names
    ]
    counts = Counter(half for candidates in splits for pair in candidates for half in pair)
    min_count = compute_max_region_count(len(names)) - 2
    splits = [
        [p for p in candidates if min(counts[p[0]], counts[p[1]]) >= min_count]
        for candidates in splits
    ]
    pairs = [pair for candidates in splits for pair in candidates]
    # All regions except the first and the last occur on both sides; fragments of names do not.
    inner_regions = {left for left, _ in pairs} & {right for _, right in pairs}
    regions = {half for pair in pairs if inner_regions.intersection(pair) for half in pair}
    return {
        p: pair
        for p, candidates in enumerate(splits)
        for pair in candidates
        if regions.issuperset(pair)
    }


def _extract_number_pairs(names: Sequence[str]) -> dict[int, tuple[str, str]]:
    numbers = {index: DIGITS_PATTERN.findall(name) for index, name in enumerate(names)}
    return {index: (n[0], n[1]) for index, n in numbers.items() if len(n) == 2}
