"""Salted one-way hashes that recognise a row of measures after rounding or with missing cells."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from neurosite.support.arrays import Floats, Indices, Mask

BAND_WIDTH = 20  # columns in one hash
MAX_BAND_COUNT = 6
MIN_COLUMN_COUNT = 10
MIN_DISTINCT_VALUES = 8  # in a hashed band; two subjects could share fewer by chance
MAX_STEP = 0.25  # standard deviations of a column
STEPS_TO_NEIGHBOR = 4  # the minimum number of bins between a row and its nearest neighbour
MAX_NEIGHBOR_ROWS = 400  # rows whose nearest neighbours are searched
MISSING_RANGE = 4  # standard deviations from the mean, within which a missing cell is searched
MAX_CANDIDATES = 4096  # hashes tried for one band of one row
MISSING_BIN = np.iinfo(np.int64).min


@dataclass(frozen=True)
class RowHasher:
    """Quantises each column of a table, and hashes several overlapping bands of columns.

    A row is recognised if one of its bands is. Each cell is tried in every bin that rounding could
    have moved it from, and a missing cell in every plausible bin.

    Attributes
    ----------
    grid : array of shape (4, columns)
        Each column's mean, standard deviation, bin width and rounding error in training. These
        also salt the hashes, so that those of two models cannot be compared.
    """

    grid: NDArray[np.float64]

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Choose bins that are narrow enough to separate the distinct rows of `values`."""
        observed = np.ma.masked_invalid(values.astype(np.float64))
        mean, std = observed.mean(axis=0).filled(0), observed.std(axis=0).filled(0)
        std[std <= 1e-6 * np.abs(mean)] = 0
        errors = np.ma.masked_invalid(compute_rounding_errors(values))
        grid = np.array([mean, std, std * MAX_STEP, np.ma.median(errors, axis=0).filled(0)])
        standardized = (values - mean) / np.where(std > 0, std, 1)
        distances = [_compute_neighbor_distance(standardized[:, band]) for band in _list_bands(std)]
        grid[2] = std * min([MAX_STEP, *(distance / STEPS_TO_NEIGHBOR for distance in distances)])
        return cls(grid)

    def hash_rows(self, values: Floats) -> NDArray[np.uint64]:
        """Return the hashes of all bands, sorted so that their order reveals no row."""
        bins, hashes = self._quantize(values), []
        for band in _list_bands(self.grid[1]):
            salted = self._start_hash(band)
            hashes += [
                _finish_hash(salted, row.astype("<i8").tobytes())
                for row in bins[np.ix_(_has_distinct_values(values[:, band]), band)]
            ]
        return np.unique(np.array(hashes, dtype=np.uint64))

    def find_rows(self, values: Floats, hashes: NDArray[np.uint64]) -> Mask:
        """Return whether each row of `values` is one of those from which `hashes` were made."""
        mean, std, step, training_error = self.grid
        errors = np.minimum(np.fmax(compute_rounding_errors(values), training_error), step / 2)
        errors += np.abs(values) * np.finfo(np.float32).eps
        is_missing = np.isnan(values)
        lowest = self._quantize(np.where(is_missing, mean - MISSING_RANGE * std, values - errors))
        highest = self._quantize(np.where(is_missing, mean + MISSING_RANGE * std, values + errors))
        cells = np.stack([self._quantize(values), lowest, highest], axis=-1)
        known_hashes, is_found = set(hashes.tolist()), np.zeros(len(values), dtype=bool)
        for band in _list_bands(std):
            salted = self._start_hash(band)
            for row in np.flatnonzero(~is_found):
                candidates = _generate_candidates(cells[row, band].tolist())
                is_found[row] = any(
                    _finish_hash(salted, b"".join(bins)) in known_hashes for bins in candidates
                )
        return is_found

    def _quantize(self, values: Floats) -> NDArray[np.int64]:
        mean, _, step, _ = self.grid
        bins = np.floor((values - mean) / np.where(step > 0, step, 1)).clip(-(2**62), 2**62)
        return np.where(np.isnan(bins), MISSING_BIN, bins).astype(np.int64)

    def _start_hash(self, band: Indices) -> "hashlib.blake2b":
        salt = hashlib.blake2b(self.grid.astype("<f8").tobytes(), digest_size=32).digest()
        return hashlib.blake2b(band.astype("<i8").tobytes(), digest_size=8, key=salt)


def compute_rounding_errors(values: Floats) -> NDArray[np.float64]:
    """Return half a unit in the last decimal of each cell; 0 if unrounded, and NaN if missing."""
    values = values.astype(np.float64)
    errors, precision = values * 0, np.abs(values) * np.finfo(np.float32).eps
    for decimals in range(12, -7, -1):
        errors[np.abs(values.round(decimals) - values) <= precision] = 0.5 * 10.0**-decimals
    return errors


def _finish_hash(salted: "hashlib.blake2b", content: bytes) -> int:
    hasher = salted.copy()
    hasher.update(content)
    return int.from_bytes(hasher.digest())


def _generate_candidates(cells: list[list[int]]) -> Iterator[Sequence[bytes]]:
    """Yield the bins that a band may have had in training, from each cell's bin and its range."""
    exact_bins = [_encode_bin(cell[0]) for cell in cells]
    yield exact_bins
    for index in range(len(cells)):  # one cell was missing in training
        yield [*exact_bins[:index], _encode_bin(MISSING_BIN), *exact_bins[index + 1 :]]
    if math.prod(highest - lowest + 1 for _, lowest, highest in cells) <= MAX_CANDIDATES:
        choices = ({exact, *range(lowest, highest + 1)} for exact, lowest, highest in cells)
        yield from product(*(map(_encode_bin, bins) for bins in choices))


def _encode_bin(value: int) -> bytes:
    return value.to_bytes(8, "little", signed=True)


def _list_bands(std: Floats) -> list[Indices]:
    """Return evenly spaced, cyclic windows over a shuffle of the columns that vary."""
    # This generator is frozen, so a saved model has the same bands in any later NumPy.
    columns = np.random.RandomState(0).permutation(np.flatnonzero(std > 0))
    if len(columns) <= BAND_WIDTH:
        return [columns] if len(columns) >= MIN_COLUMN_COUNT else []
    starts = np.arange(MAX_BAND_COUNT) * len(columns) // MAX_BAND_COUNT
    return [np.roll(columns, -start)[:BAND_WIDTH] for start in starts]


def _has_distinct_values(values: Floats) -> Mask:
    """Return whether each row has `MIN_DISTINCT_VALUES` distinct observed values."""
    distinct_counts = 1 + (np.diff(np.sort(values, axis=1), axis=1) > 0).sum(axis=1)
    return np.asarray(distinct_counts >= MIN_DISTINCT_VALUES)


def _compute_neighbor_distance(standardized: Floats) -> float:
    """Return the 5th percentile of the Chebyshev distance from a row to the nearest other row."""
    rows = np.unique(np.nan_to_num(standardized), axis=0)
    if len(rows) < 2:
        return np.inf
    distances = [
        np.partition(np.abs(rows - row).max(axis=1), 1)[1]
        for row in rows[:: math.ceil(len(rows) / MAX_NEIGHBOR_ROWS)]
    ]
    return float(np.quantile(distances, 0.05))
