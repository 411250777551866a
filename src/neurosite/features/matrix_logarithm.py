"""The matrix logarithm from one inverse and a few products, in place of an eigendecomposition."""

import numpy as np
from scipy.linalg import lapack

from neurosite.support.arrays import Floats
from neurosite.support.cholesky import compute_inverse_cholesky

MIN_REGION_COUNT = 32  # with fewer, an eigendecomposition is as fast
MAX_TERM_COUNT = 17
TOLERANCE = 1e-5  # on an eigenvalue's logarithm; an edge's error is about a tenth of it
EIGENVALUE_TOLERANCE = 1e-4  # an eigenvalue may lie this far below 0


def _build_odd_chebyshev() -> Floats:
    """Return a table whose row `j` holds `T_(2j+1)(x) / x`, in powers of `u = 2 x^2 - 1`."""
    table = np.zeros((MAX_TERM_COUNT, MAX_TERM_COUNT))
    table[0, 0], table[1, :2] = 1, (-1, 2)
    for row in range(2, MAX_TERM_COUNT):
        table[row] = 2 * np.roll(table[row - 1], 1) - table[row - 2]
    return table


ODD_CHEBYSHEV = _build_odd_chebyshev()


def compute_series_logarithm(
    correlation: Floats, shrinkage: float, *, is_gram: bool = False
) -> Floats | None:
    """Return the logarithm of `A = (1 - s) C + s I`, or None if the series is not applicable.

    With `m` the geometric mean of the eigenvalues' range, `log A = log m + 2 artanh Z`, where
    `Z = (A - m)(A + m)^-1`. The Chebyshev series of artanh has odd terms only, and they decay fast.
    `is_gram` says that `C` is the inner products of one run, so has no negative eigenvalue.
    """
    if len(correlation) < MIN_REGION_COUNT or (
        not is_gram and _has_negative_eigenvalue(correlation)
    ):
        return None
    max_eigenvalue = (1 - shrinkage) * float(
        np.linalg.norm(correlation)
    ) + shrinkage  # an upper bound
    center, condition = (max_eigenvalue * shrinkage) ** 0.5, max_eigenvalue / shrinkage
    if (coefficients := _compute_coefficients(condition)) is None:
        return None
    radius = (max_eigenvalue - center) / (max_eigenvalue + center)

    # NumPy halves the work for a matrix and its own transpose.
    factor = compute_inverse_cholesky((1 - shrinkage) * correlation, shrinkage + center)
    x = _scale_and_shift(factor.T @ factor, -2 * center / radius, 1 / radius)
    u = _scale_and_shift(x @ x.T, 2, -1)
    square = u @ u.T
    total = coefficients.pop() * square
    while coefficients:  # Horner's rule, two powers at a time
        total += _scale_and_shift(u.copy(), coefficients.pop(), coefficients.pop())
        total = total @ (square if coefficients else x)
    return _scale_and_shift(total, 1, float(np.log(center)))


def _scale_and_shift(matrix: Floats, slope: float, intercept: float) -> Floats:
    """Return `slope * matrix + intercept * I`, in place."""
    matrix *= slope
    matrix.reshape(-1)[:: len(matrix) + 1] += intercept
    return matrix


def _has_negative_eigenvalue(correlation: Floats) -> bool:
    shifted = _scale_and_shift(correlation.copy(), 1, EIGENVALUE_TOLERANCE).T
    return bool(lapack.spotrf(shifted, lower=True, overwrite_a=True, clean=False)[1])


def _compute_coefficients(condition: float) -> list[float] | None:
    """Return the coefficients of the polynomial `p` with `x p(u) = 2 artanh Z`, or None."""
    ratio = (condition**0.25 - 1) / (condition**0.25 + 1)
    degrees = np.arange(1, 2 * MAX_TERM_COUNT + 2, 2)
    series = 4 * ratio**degrees / degrees
    for term_count in range(3, MAX_TERM_COUNT + 1, 2):
        if series[term_count] < TOLERANCE * (1 - ratio**2):
            return list((series[:term_count] @ ODD_CHEBYSHEV[:term_count, :term_count]).tolist())
    return None
