"""Atomic file output, CSV with escaped formulas, and digests."""

import io
import json
import os
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import xxhash

from neurosite.support.errors import NeurositeError
from neurosite.support.output_signatures import has_output_signature
from neurosite.support.records import to_json_value

PathLike = str | os.PathLike[str]
PARTIAL_FILE_GLOB = ".neurosite-*.part"
# Spreadsheets evaluate such cells. Matching leading apostrophes makes the escaping reversible.
FORMULA_START = re.compile(r"^(?='*[=+\-@\t\r])")
ESCAPED_FORMULA = re.compile(r"^'(?='*[=+\-@\t\r])")


@contextmanager
def write_atomically(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` only if the block succeeds.

    `durable` also calls `fsync`, so that the file survives a power failure.
    """
    temporary_path = target.with_name(PARTIAL_FILE_GLOB.replace("*", uuid.uuid4().hex))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        if durable:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise NeurositeError(
            f"Cannot write {target}: {error.strerror or error}. Finished files are intact; "
            "free some space or choose another location, then run the command again."
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_bytes(target: Path, content: bytes) -> None:
    with write_atomically(target) as temporary_path:
        temporary_path.write_bytes(content)


def check_output_file(target: Path, *, overwrite: bool) -> None:
    """Raise NeurositeError unless `target` is absent, or is an output that `overwrite` replaces."""
    if target.is_dir():
        raise NeurositeError(f"{target} is a directory. Give the name of a file.")
    if not target.exists():
        return
    if not (target.is_file() and (not target.stat().st_size or has_output_signature(target))):
        raise NeurositeError(
            f"{target} exists, and is not a model, predictions or an export as neurosite writes "
            "them, so it is never replaced. Move that file away, or choose another name."
        )
    if not overwrite:
        raise NeurositeError(f"{target} exists. Choose another name, or add `overwrite=True`.")


def check_inputs_not_overwritten(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise NeurositeError if one of `targets` is the same file as one of `inputs`."""

    def get_file_id(path: Path) -> tuple[int, int] | None:
        with suppress(OSError):
            status = path.stat()
            return status.st_dev, status.st_ino
        return None

    targets_by_id = {file_id: target for target in targets if (file_id := get_file_id(target))}
    for file_id in map(get_file_id, inputs) if targets_by_id else ():
        if file_id in targets_by_id:
            raise NeurositeError(
                f"{targets_by_id[file_id]} is an input of this command, which would replace it. "
                "Choose another `out`, or give a copy of that file from elsewhere."
            )


def write_output_file(target: Path, content: bytes, *, overwrite: bool) -> None:
    """Write `content` to `target`. Replacing different content requires `overwrite`."""
    if not (target.is_file() and target.read_bytes() == content):
        check_output_file(target, overwrite=overwrite)
    write_bytes(target, content)


def encode_json(content: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(to_json_value(content)), indent=1) + b"\n"


def write_json(target: Path, content: object) -> None:
    write_bytes(target, encode_json(content))


def _replace_in_text_cells(
    table: pd.DataFrame, pattern: re.Pattern[str], replacement: str
) -> pd.DataFrame:
    def replace_cell(cell: Any) -> Any:
        return pattern.sub(replacement, cell) if isinstance(cell, str) else cell

    text_columns = table.select_dtypes(exclude=["number", "bool"]).columns
    result = table.copy()
    for column in text_columns:
        result[column] = table[column].map(replace_cell)
    return result.rename(columns=replace_cell)


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` without spreadsheet formulas: `=1+1` becomes `'=1+1`."""
    return _replace_in_text_cells(table, FORMULA_START, "'")


def encode_csv(table: pd.DataFrame) -> bytes:
    text: str = escape_formulas(table).to_csv(index=False, lineterminator="\n")
    return text.encode()


def write_csv(target: Path, table: pd.DataFrame) -> None:
    write_bytes(target, encode_csv(table))


def unescape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Undo the escaping of `write_csv`."""
    return _replace_in_text_cells(table, ESCAPED_FORMULA, "")


def parse_csv(content: bytes, text_columns: Collection[str]) -> pd.DataFrame:
    """Invert `encode_csv`. An empty cell is "" in `text_columns`, and NaN in the other columns."""
    cells = pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False)
    table = pd.read_csv(
        io.BytesIO(content),
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values={name: [""] for name in cells if name not in text_columns},
    )
    for name in table.select_dtypes("float"):  # older pandas rounds the last digit; NumPy does not
        table[name] = np.array([cell or "nan" for cell in cells[name].tolist()], dtype=np.float64)
    return unescape_formulas(table)


def compute_digest(*parts: Any) -> str:
    """Return the hexadecimal hash of `parts`, which are arrays or JSON-serialisable values."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(part.tobytes())
        else:
            hasher.update(json.dumps(to_json_value(part), sort_keys=True).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()
