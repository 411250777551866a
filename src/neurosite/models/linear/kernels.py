"""Computation of a fold's kernel from a whole cohort's Gram matrix."""

import numpy as np

from neurosite.support.arrays import Floats, Indices

ROWS_PER_BLOCK = 256
# From this size single precision saves time, and from this penalty it keeps five digits.
FLOAT32_MIN_SUBJECT_COUNT, FLOAT32_MIN_PENALTY = 400, 0.5


def allocate_kernel(subject_count: int, penalty: float) -> Floats:
    use_float32 = subject_count >= FLOAT32_MIN_SUBJECT_COUNT and penalty >= FLOAT32_MIN_PENALTY
    return np.zeros((subject_count, subject_count), np.float32 if use_float32 else np.float64)


def add_view_kernel(
    kernel: Floats, gram: Floats, rows: Indices, coordinates: Floats, view_weight: float
) -> float:
    """Add a view's centred kernel, minus the Gram matrix of `coordinates`. Return its scale."""
    means = compute_row_means(gram, rows)
    variance = np.diagonal(gram)[rows].mean(dtype=float) - means.mean()
    scale = compute_kernel_scale(view_weight, variance - np.square(coordinates).sum() / len(rows))
    left = np.column_stack([coordinates, means - means.mean(), np.ones(len(rows))]).astype(
        kernel.dtype
    )
    right = np.column_stack([coordinates, np.ones(len(rows)), means]).astype(kernel.dtype)
    for block in _build_block_slices(len(rows)):
        part = left[block] @ right.T
        part -= gram[rows[block]].take(rows, axis=1)
        part *= scale
        kernel[block] -= part
    return scale


def compute_kernel_scale(view_weight: float, variance: float) -> float:
    return float(view_weight / variance) if variance > 1e-12 else 0.0


def _build_block_slices(count: int, size: int = ROWS_PER_BLOCK) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def compute_row_means(gram: Floats, rows: Indices) -> Floats:
    """Return the row means of `gram[rows][:, rows]`, without copying it."""
    weights = np.zeros(len(gram), dtype=np.float32)
    weights[rows] = 1 / len(rows)
    return np.asarray((weights @ gram)[rows], dtype=np.float64)
