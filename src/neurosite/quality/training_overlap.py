"""Detect a model's training subjects among new scans."""

import hashlib
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from neurosite.features.imputation import impute_means
from neurosite.support.arrays import Floats, Indices, Mask

HASHED_EDGE_COUNT = 24
QUANTIZATION_STEP = 0.01  # correlations are rounded to this before they are hashed
ROUNDING_TOLERANCE = 0.06  # of a step: more than a matrix saved with three decimals moves
MAX_CANDIDATE_HASHES = 4096  # tried for each scan
NEIGHBOR_RANK = 5
# Empirical: across pipelines, one subject's similarity is about 0.3, or 20 robust standard
# deviations, above that of the neighbor of rank `NEIGHBOR_RANK`. Other pairs are under 0.1, or 3.
MIN_SIMILARITY_GAP, MIN_ROBUST_Z = 0.15, 6
MIN_DISTINCT_VALUES = 10  # different values in a row of measures
SMALL_SAMPLE_INFLATION = 20  # empirical; few training rows give a noisy standard deviation
ROWS_PER_BLOCK = 512


class ScanHasher:
    """One-way hashes that recognise a scan in any file format, from a few rounded correlations.

    `mean_connectome`, of the training cohort, salts the hashes, so that those of two models cannot
    be compared.
    """

    def __init__(self, mean_connectome: Floats) -> None:
        self._salt = hashlib.blake2b(mean_connectome.tobytes(), digest_size=32).digest()
        # This generator is frozen, so a saved model chooses the same edges in any later NumPy.
        self._edge_order = np.random.RandomState(0).permutation(len(mean_connectome))
        # Fewer edges need more digits.
        self._step = QUANTIZATION_STEP * min(len(mean_connectome) / HASHED_EDGE_COUNT, 1) ** 2

    def _scale_edges(self, edges: Floats) -> Floats:
        values = np.nan_to_num(edges[self._edge_order])
        if np.mean(values[:HASHED_EDGE_COUNT] == 0) > 1 / 3:  # missing edges are equal in all scans
            values = values[values != 0]
        return values[:HASHED_EDGE_COUNT].astype(np.float64) / self._step

    def _hash_bins(self, rounded: object) -> int:
        content = np.asarray(rounded, dtype="<i8").tobytes()
        return int.from_bytes(hashlib.blake2b(content, digest_size=8, key=self._salt).digest())

    def hash_scans(self, scans: Floats) -> NDArray[np.uint64]:
        """Return the hashes of `scans`, sorted so that their order reveals no row."""
        hashes = [self._hash_bins(np.rint(self._scale_edges(edges))) for edges in scans]
        return np.unique(np.array(hashes, dtype=np.uint64))

    def find_scans(self, scans: Floats, hashes: NDArray[np.uint64]) -> Mask:
        """Return whether each scan is in `hashes`. A value near a boundary is rounded both ways."""
        known_hashes, is_match = set(hashes.tolist()), []
        for scaled in map(self._scale_edges, scans):
            nearby = np.rint(
                [scaled, scaled - ROUNDING_TOLERANCE, scaled + ROUNDING_TOLERANCE]
            ).T.tolist()
            roundings = islice(product(*map(dict.fromkeys, nearby)), MAX_CANDIDATE_HASHES)
            is_match.append(any(self._hash_bins(rounded) in known_hashes for rounded in roundings))
        return np.array(is_match, dtype=bool)


def hash_exact_rows(values: Floats) -> NDArray[np.uint64]:
    """Return each row's hash, or 0 if it has under `MIN_DISTINCT_VALUES` distinct values."""
    hashes = [
        int.from_bytes(hashlib.blake2b(row.tobytes(), digest_size=8).digest())
        if len(np.unique(row)) >= MIN_DISTINCT_VALUES
        else 0
        for row in np.nan_to_num(values).astype("<f4")
    ]
    return np.array(hashes, dtype=np.uint64)


def match_subjects(new: Floats, training: Floats) -> Indices:
    """Return, for each row of matrix logarithms, the same subject's training row, or -1.

    Pipelines differ mostly in the mean of all edges and in the size of the mean connectome, so
    rows are compared without those two directions. Each row of `new` is matched independently.
    """
    imputed = impute_means(training)
    training, new = imputed.to_array(), np.where(np.isnan(new), imputed.mean, new)
    pipeline_directions = np.column_stack([np.ones(training.shape[1]), imputed.mean])
    basis = np.linalg.qr(pipeline_directions)[0].astype(np.float32)

    def normalize_residuals(rows: Floats) -> Floats:
        residuals = rows - rows @ basis @ basis.T
        return residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-12)

    references, matches = normalize_residuals(training), []
    for block in np.split(new, range(ROWS_PER_BLOCK, len(new), ROWS_PER_BLOCK)):
        similarity = np.arctanh(
            np.clip(normalize_residuals(block) @ references.T, -0.999999, 0.999999)
        )
        centered = similarity - np.median(similarity, axis=1, keepdims=True)
        # Unrelated directions in this many dimensions differ by at least the second term.
        std = np.maximum(np.median(np.abs(centered), axis=1) / 0.6745, new.shape[1] ** -0.5)
        baseline = np.sort(similarity, axis=1)[:, -min(NEIGHBOR_RANK, len(references))]
        std *= 1 + SMALL_SAMPLE_INFLATION / len(references)
        is_match = similarity.max(1) - baseline > np.maximum(MIN_ROBUST_Z * std, MIN_SIMILARITY_GAP)
        matches.append(np.where(is_match, similarity.argmax(axis=1), -1))
    return np.concatenate(matches)
