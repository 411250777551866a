"""Read MATLAB 7.3 files, which are HDF5 with the axes reversed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.formats.variables import OPAQUE_CLASSES, OPAQUE_PLACEHOLDER

BYTES_PER_ARRAY = 1024  # so that references which loop or fan out also reach the limit


def read_matlab_hdf5(path: Path) -> dict[str, NDArray[Any]]:
    import h5py

    max_bytes = size_limits.get_unpacked_size_limit(path, size_limits.MAX_ARCHIVE_BYTES)
    unpacked_bytes = 0

    def count_bytes(size: int) -> None:
        nonlocal unpacked_bytes
        unpacked_bytes += size + BYTES_PER_ARRAY
        size_limits.check_limit(path, unpacked_bytes, max_bytes, "bytes or more when unpacked")

    def iter_fields(group: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        count_bytes(0)
        for name in group:
            # Other links could lead to other files.
            if name[0] == "#" or not isinstance(group.get(name, getlink=True), h5py.HardLink):
                continue
            if isinstance(node := group[name], h5py.Dataset):
                yield prefix + name, read_array(node)
            elif "MATLAB_sparse" not in node.attrs:
                yield from iter_fields(node, f"{prefix}{name}.")

    def read_array(node: Any) -> NDArray[Any]:
        count_bytes(0)
        if not isinstance(node, h5py.Dataset) or node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        if np.bytes_(node.attrs.get("MATLAB_class", b"")) in OPAQUE_CLASSES:
            return np.array([OPAQUE_PLACEHOLDER])
        if node.external or node.is_virtual or "MATLAB_object_decode" in node.attrs:
            return np.empty((0, 0))
        count_bytes(size_limits.count_values(node.shape) * node.dtype.itemsize)
        values = np.asarray(node[()]).T
        if h5py.check_ref_dtype(node.dtype):
            cells = np.empty(values.shape, dtype=object)
            for index, reference in np.ndenumerate(values):
                cells[index] = read_array(file[reference])
            return cells
        if node.attrs.get("MATLAB_class") in (b"char", "char"):
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
        return values

    with h5py.File(path, "r", locking=False) as file:
        return dict(iter_fields(file, ""))
