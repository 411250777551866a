"""The inverse of a Cholesky factor, from matrix products.

SciPy's LAPACK holds the GIL, which serialises threads, so it is called on small blocks only.
"""

import numpy as np
from scipy.linalg import lapack

from neurosite.support.arrays import Floats

BLOCK_SIZE = 128


def compute_inverse_cholesky(matrix: Floats, ridge: float) -> Floats:
    """Overwrite `matrix` with L^-1, where L L' = matrix + ridge I, and return it."""
    np.einsum("ii->i", matrix)[:] += ridge
    _factor_and_invert(matrix)
    return matrix


def _factor_and_invert(matrix: Floats) -> None:
    """Recurse on the diagonal blocks. Blockwise products skip the zeros of triangular factors."""
    if len(matrix) <= BLOCK_SIZE:
        cholesky, invert = lapack.get_lapack_funcs(("potrf", "trtri"), (matrix,))
        factor, status = cholesky(matrix, lower=True)
        if status:
            raise np.linalg.LinAlgError("the kernel is singular; raise the setting penalty")
        matrix[:] = invert(factor, lower=True, overwrite_c=True)[0]
        return
    half = len(matrix) // 2
    first, corner, second = matrix[:half, :half], matrix[half:, :half], matrix[half:, half:]
    blocks = [(start, start + BLOCK_SIZE) for start in range(0, len(second), BLOCK_SIZE)]
    _factor_and_invert(first)
    lower_left = np.hstack([corner[:, :end] @ first[start:end, :end].T for start, end in blocks])
    second -= lower_left @ lower_left.T
    _factor_and_invert(second)
    lower_left = np.hstack(
        [lower_left[:, start:] @ -first[start:, start:end] for start, end in blocks]
    )
    for start, end in blocks:
        np.matmul(second[start:end, :end], lower_left[:end], out=corner[start:end])
    matrix[:half, half:] = 0
