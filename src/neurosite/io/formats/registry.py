"""Select the reader of a file by its extension."""

import re
from collections.abc import Callable
from pathlib import Path

from neurosite.io import size_limits
from neurosite.io.formats.afni import read_netcc, read_netts
from neurosite.io.formats.cifti import read_cifti
from neurosite.io.formats.connectome_table import is_connectome_table
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.matlab import read_matlab
from neurosite.io.formats.npy import read_npy, read_npz
from neurosite.io.formats.stacks.arrays import parse_array_stack
from neurosite.io.formats.stacks.base import ScanStack, StackHints
from neurosite.io.formats.stacks.export import read_exported_stack
from neurosite.io.formats.stacks.wide_table import parse_table_stack
from neurosite.io.formats.text import read_text
from neurosite.io.formats.variables import NamedArrays, extract_single_scan

TEXT_EXTENSIONS = tuple(
    f".{name}{suffix}" for name in ("1d", "csv", "tsv", "txt", "dat") for suffix in ("", ".gz")
)
CIFTI_EXTENSIONS = (".ptseries.nii", ".pconn.nii")
PARQUET_EXTENSION = ".parquet"  # always a stack
IMAGE_EXTENSIONS = (".nii", ".nii.gz")
LABELED_ARRAY_READERS: dict[str, Callable[[Path], LabeledArray]] = {
    **dict.fromkeys(TEXT_EXTENSIONS, read_text),
    **dict.fromkeys(CIFTI_EXTENSIONS, read_cifti),
    ".netts": read_netts,
    ".netcc": read_netcc,
}
ARRAY_READERS: dict[str, Callable[[Path], NamedArrays]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_matlab,
}
SCAN_EXTENSIONS = (*LABELED_ARRAY_READERS, *ARRAY_READERS, *IMAGE_EXTENSIONS, PARQUET_EXTENSION)
EXTENSION_PATTERN = re.compile(f"({'|'.join(map(re.escape, SCAN_EXTENSIONS))})$", re.I)


def get_scan_extension(name: str) -> str:
    """Return the lower-case extension of `name`, or "" if it is not that of a scan."""
    return match[0].lower() if (match := EXTENSION_PATTERN.search(name)) else ""


def read_labeled_array(path: Path, variable: str | None = None) -> LabeledArray:
    """Read a file that holds a single scan."""
    size_limits.check_file_size(path)
    extension = get_scan_extension(path.name)
    if extension in ARRAY_READERS:
        return extract_single_scan(ARRAY_READERS[extension](path), path, variable)
    return LABELED_ARRAY_READERS[extension](path)


def read_stack(path: Path, variable: str | None, hints: StackHints) -> ScanStack | None:
    """Read a file of several subjects' scans. Return None if it holds a single scan."""
    if is_connectome_table(path):
        return read_exported_stack(path, variable)
    extension = get_scan_extension(path.name)
    if extension in ARRAY_READERS:
        return parse_array_stack(ARRAY_READERS[extension](path), path, variable, hints)
    return parse_table_stack(read_text(path), hints) if extension in TEXT_EXTENSIONS else None
