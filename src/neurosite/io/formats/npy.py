"""Read NumPy files without unpickling. Sizes are checked before any array is loaded."""

import mmap
import zipfile
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.support.errors import NeurositeError


def read_npy(path: Path) -> dict[str, NDArray[Any]]:
    """Return the file's array, memory-mapped."""
    with size_limits.translate_read_errors(path, "a .npy file"), path.open("rb") as file:
        shape, dtype, order = _read_header(file, path.stat().st_size, path)
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return {"array": np.ndarray(shape, dtype, mapped, file.tell(), order=order)}


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    arrays = {}
    size_limits.check_file_size(path, size_limits.MAX_ARCHIVE_BYTES)
    with size_limits.translate_read_errors(path, "a .npz file"):
        size_limits.check_unpacked_size(path, size_limits.MAX_ARCHIVE_BYTES)
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    _read_header(stream, member.file_size, path)
                    stream.seek(0)
                    array = npy.read_array(stream, allow_pickle=False)
                arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _read_header(
    file: IO[bytes], size: int, path: Path
) -> tuple[tuple[int, ...], np.dtype[Any], Literal["C", "F"]]:
    """Return the shape, dtype and memory order of an array that fits in `size` bytes."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise NeurositeError(
            f"{path} holds pickled objects, which could run code when loaded. Save plain arrays: "
            "a file for each participant, or one .npz with each array under a participant's ID."
        )
    if size_limits.count_values(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise NeurositeError(
            f"{path} claims an array of shape {shape}, which is more than it holds: "
            "it is truncated or damaged. Save or copy it again."
        )
    return shape, dtype, "F" if is_fortran else "C"
