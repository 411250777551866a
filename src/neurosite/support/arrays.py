"""Type aliases for arrays, and slices of their blocks."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def make_slices(sizes: list[int], start: int = 0) -> list[slice]:
    """Return consecutive slices of length `sizes`, beginning at `start`."""
    ends = (start + np.cumsum(sizes)).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
