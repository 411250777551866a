"""Read framewise displacement and censoring flags from a table or a single-column file."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from neurosite.io import size_limits

DISPLACEMENT_COLUMN_NAME = "framewise_displacement"
# fMRIPrep's and XCP-D's spelling, fMRIPrep 1.0's, and C-PAC's.
DISPLACEMENT_COLUMN_REGEX = r"framewise[_ ]?displacement( power)?"
CENSORING_COLUMN = "denoising"


def read_displacement(path: Path) -> NDArray[np.float64]:
    """Read the column of framewise displacement. It is empty if the table has none."""
    return _read_column(path, DISPLACEMENT_COLUMN_REGEX)


def read_censoring_flags(path: Path) -> NDArray[np.float64]:
    """Read XCP-D's flags. Since 26.2, `denoising` also flags short gaps between outliers."""
    return _read_column(path, CENSORING_COLUMN, DISPLACEMENT_COLUMN_REGEX)


def read_displacement_file(path: Path) -> NDArray[np.float64]:
    """Read a file that is named as displacement. In a single column, a header becomes NaN."""
    with size_limits.translate_read_errors(path, "a column of framewise displacement"):
        lines = size_limits.read_limited_bytes(path).decode("utf-8-sig").strip().splitlines()
        if not lines or len(re.split(r"[\s,;]+", lines[-1].strip())) > 1:
            return _read_column(path, DISPLACEMENT_COLUMN_REGEX, "fd")
        return np.genfromtxt(lines, delimiter="\t", usecols=[-1], ndmin=1)


def _read_column(path: Path, *patterns: str) -> NDArray[np.float64]:
    """Read the column whose name matches the earliest of `patterns`."""
    with size_limits.translate_read_errors(path, "a table of motion"):
        content = size_limits.read_limited_bytes(path)
        header = content.partition(b"\n")[0].decode("utf-8-sig").rstrip("\r")
        delimiter = "\t" if "\t" in header else ","
        names = (
            name
            for pattern in patterns
            for name in header.replace('"', "").split(delimiter)
            if re.fullmatch(rf"{pattern}(_hash-[\w+]+)?", name, re.IGNORECASE)
        )
        if (name := next(names, None)) is None:
            return np.empty(0)
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(include_columns=[name], column_types={name: pa.float64()}),
        )
    return table[name].to_numpy()
