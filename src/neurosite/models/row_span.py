"""Coordinates in the span of the training rows.

n rows and their linear combinations span at most n dimensions. A rotation into that subspace
preserves the training data, and makes a neural network's first layer ten to twenty times smaller.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurosite.support.arrays import Floats

# Relative to the largest eigenvalue: the rounding error of a float32 Gram matrix.
EIGENVALUE_TOLERANCE = 1e-7


@dataclass(frozen=True)
class InputSize:
    """The input of a dense layer: `width` coordinates that represent `full_width` edges."""

    width: int
    full_width: int

    @property
    def step_scale(self) -> float:
        return float((self.full_width / self.width) ** 0.5)


class InputSpace:
    """The identity transform of the rows."""

    def __init__(self, rows: Floats) -> None:
        self.coordinates = rows
        self.width = self.full_width = rows.shape[1]

    def project_rows(self, rows: Floats) -> Floats:
        return rows

    def expand_weights(self, weights: Floats) -> Floats:
        """Convert weights on the coordinates to equivalent weights on the original columns."""
        return weights


class RowSpan(InputSpace):
    """Coordinates with the same inner products as the rows.

    They are the symmetric root of the Gram matrix, which does not depend on eigenvector signs,
    rotated at random so that all have similar variance, as edges do. Adam, which scales each
    coordinate separately, then behaves as it does at full width.
    """

    def __init__(self, rows: Floats, rng: np.random.Generator) -> None:
        self._rows = rows
        self.width, self.full_width = rows.shape
        eigenvalues, eigenvectors = np.linalg.eigh((rows @ rows.T).astype(np.float64))
        is_retained = eigenvalues > EIGENVALUE_TOLERANCE * eigenvalues[-1]
        roots, eigenvectors = np.sqrt(eigenvalues[is_retained]), eigenvectors[:, is_retained]
        rotated = eigenvectors.T @ np.linalg.qr(rng.standard_normal((self.width, self.width)))[0]
        self.coordinates = ((eigenvectors * roots) @ rotated).astype(np.float32)
        self._mixing_matrix = ((eigenvectors / roots) @ rotated).astype(np.float32)

    @cached_property
    def _basis(self) -> Floats:
        return self._mixing_matrix.T @ self._rows

    def project_rows(self, rows: Floats) -> Floats:
        return (rows @ self._rows.T) @ self._mixing_matrix

    def expand_weights(self, weights: Floats) -> Floats:
        if len(weights) < self.width:
            return (weights @ self._mixing_matrix.T) @ self._rows
        return weights @ self._basis


def build_smallest_space(rows: Floats, rng: np.random.Generator) -> InputSpace:
    return RowSpan(rows, rng) if is_span_smaller(*rows.shape) else InputSpace(rows)


def is_span_smaller(subject_count: int, column_count: int) -> bool:
    return subject_count < column_count
