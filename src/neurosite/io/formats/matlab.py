"""Read MATLAB files. Their tags are validated first, since SciPy crashes on damaged ones."""

import io
import mmap
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosite.io import size_limits
from neurosite.io.formats.matlab_hdf5 import read_matlab_hdf5
from neurosite.io.formats.variables import OPAQUE_CLASSES, OPAQUE_PLACEHOLDER

HEADER_BYTES = 128
# Type and class codes of the level 5 MAT-file format.
DATA_TYPES = frozenset({1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18})
MATRIX_TYPE, COMPRESSED_TYPE = 14, 15
CELL_CLASS, STRUCT_CLASS, PRIMITIVE_CLASSES, COMPLEX_FLAG = 1, 2, (4, *range(6, 16)), 0x800
CHAR_CLASS, OPAQUE_CLASS = 4, 17
INT8, INT32, UINT32, UTF8 = 1, 5, 6, 16


def read_matlab(path: Path) -> dict[str, NDArray[Any]]:
    """Return numeric, text and cell arrays by name. Struct fields are named `struct.field`."""
    from scipy.io import loadmat

    with size_limits.translate_read_errors(path, "a .mat file"), path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        size_limits.check_limit(path, len(content), size_limits.MAX_ARCHIVE_BYTES, "bytes")
        if (version := _get_major_version(content)) == 2:
            return read_matlab_hdf5(path)
        rewritten = _rewrite_variables(content, path) if version == 1 else None
        variables = loadmat(file if rewritten is None else io.BytesIO(rewritten))
        return {
            name: array
            for variable, value in variables.items()
            if isinstance(value, np.ndarray) and variable[:2] != "__"
            for name, array in _flatten_struct(variable, value)
        }


def _get_major_version(content: memoryview) -> int:
    """Return 0 for level 4, 1 for level 5 and 2 for MATLAB 7.3.

    SciPy's `matfile_version` gives the same, but takes a quarter as long as reading a whole scan.
    """
    if 0 in content[:4] or len(content) < HEADER_BYTES:
        return 0  # `loadmat` refuses a truncated header
    return content[125 if content[126] == ord("I") else 124]


def _flatten_struct(name: str, array: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each field of `array` by dotted name. A struct array's fields become cell arrays."""
    if array.dtype.names is None:
        yield name, array
    for field in array.dtype.names or ():
        yield from _flatten_struct(
            f"{name}.{field}", array[field].item() if array.size == 1 else array[field]
        )


def _rewrite_variables(content: memoryview, path: Path) -> bytes | None:
    """Return the file decompressed and without unsafe variables; None if it needs no change."""
    byte_order = "<" if content[HEADER_BYTES - 2 : HEADER_BYTES] == b"IM" else ">"
    parts: list[bytes | memoryview] = [content[:HEADER_BYTES]]
    unpacked_bytes, is_changed = 0, False
    for type_code, body in _iter_elements(content[HEADER_BYTES:], byte_order):
        if type_code == COMPRESSED_TYPE:
            max_bytes = size_limits.get_unpacked_size_limit(path, size_limits.MAX_ARCHIVE_BYTES)
            stream = zlib.decompressobj()
            decompressed = stream.decompress(body, max_bytes - unpacked_bytes + 1)
            unpacked_bytes += len(decompressed)
            size_limits.check_limit(path, unpacked_bytes, max_bytes, "bytes or more when unpacked")
            if not stream.eof:
                raise ValueError("a variable is cut short")
            ((type_code, body),) = _iter_elements(memoryview(decompressed), byte_order)
        if sanitized := _sanitize_element(type_code, body, byte_order):
            parts += [struct.pack(f"{byte_order}II", MATRIX_TYPE, len(sanitized)), sanitized]
        is_changed |= sanitized is not body
    return b"".join(parts) if is_changed or unpacked_bytes else None


def _iter_elements(content: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    offset = 0
    while offset < len(content):
        type_code, size = struct.unpack_from(f"{byte_order}II", content, offset)
        if type_code >> 16:  # up to four bytes of data share the tag
            type_code, size, start, end = (
                type_code & 0xFFFF,
                type_code >> 16,
                offset + 4,
                offset + 8,
            )
        else:
            padding = 0 if type_code == COMPRESSED_TYPE else -size % 8
            start, end = offset + 8, offset + 8 + size + padding
        if start + size > min(end, len(content)):
            raise ValueError("a variable is cut short")
        yield type_code, content[start : start + size]
        offset = end


def _sanitize_element(type_code: int, body: memoryview, byte_order: str) -> bytes | memoryview:
    """Validate an array, and return it with objects, functions and sparse matrices emptied."""
    if type_code != MATRIX_TYPE:
        raise ValueError(f"unknown element {type_code}")
    if not body:
        return b""
    elements = list(_iter_elements(body, byte_order))
    bits, _ = struct.unpack(f"{byte_order}II", elements[0][1])
    array_class = bits & 0xFF
    if array_class == OPAQUE_CLASS and bytes(elements[3][1]) in OPAQUE_CLASSES:
        # Its elements are the flags, the variable's name, "MCOS" and the name of the class.
        flags = struct.pack(f"{byte_order}II", CHAR_CLASS, 0)
        shape = struct.pack(f"{byte_order}ii", 1, len(OPAQUE_PLACEHOLDER))
        name, text = elements[1][1], OPAQUE_PLACEHOLDER.encode()
        return _pack_elements(
            [(UINT32, flags), (INT32, shape), (INT8, name), (UTF8, text)], byte_order
        )
    if array_class not in (CELL_CLASS, STRUCT_CLASS, *PRIMITIVE_CLASSES):
        return b""
    value_count = size_limits.count_values(
        np.frombuffer(elements[1][1], f"{byte_order}u4").tolist()
    )
    header_count = 3  # by flags, shape and name
    if array_class == STRUCT_CLASS:
        (name_length,) = struct.unpack(f"{byte_order}I", elements[3][1])
        header_count, value_count = 5, value_count * (len(elements[4][1]) // max(name_length, 1))
    data = elements[header_count:]
    if array_class in PRIMITIVE_CLASSES:
        # MATLAB stores no data for a lone space.
        is_valid = all(
            code in DATA_TYPES and value_count <= max(len(part), 1) for code, part in data
        )
        if is_valid and len(data) == 1 + bool(bits & COMPLEX_FLAG):
            return body
    elif value_count == len(data):
        members = [(MATRIX_TYPE, _sanitize_element(*member, byte_order)) for member in data]
        return _pack_elements([*elements[:header_count], *members] if members else [], byte_order)
    raise ValueError("an array does not match its description")


def _pack_elements(elements: Iterable[tuple[int, bytes | memoryview]], byte_order: str) -> bytes:
    return b"".join(
        struct.pack(f"{byte_order}II", code, len(part)) + bytes(part) + bytes(-len(part) % 8)
        for code, part in elements
    )
