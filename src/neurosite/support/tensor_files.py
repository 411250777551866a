"""Arrays and a JSON header in one safetensors file, which runs no code when it is read."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from neurosite.support.files import compute_digest, write_bytes
from neurosite.support.records import to_json_value

Arrays = dict[str, NDArray]
HEADER_KEY, CHECKSUM_KEY = "neurosite", "checksum"


def compute_checksum(arrays: Arrays, *extra_parts: str) -> str:
    parts = (part for name in sorted(arrays) for part in (name, np.ravel(arrays[name])))
    return compute_digest(*parts, *extra_parts)


def write_arrays(path: Path, arrays: Arrays, header: Mapping[str, object]) -> None:
    contiguous = {name: np.require(values, requirements="C") for name, values in arrays.items()}
    text = json.dumps(to_json_value(header))
    write_bytes(
        path, save(contiguous, {HEADER_KEY: text, CHECKSUM_KEY: compute_checksum(arrays, text)})
    )


def read_arrays(path: Path) -> tuple[Arrays, dict[str, object], bool]:
    """Return the arrays, the header, and whether their checksum matches.

    Raises ValueError for a file that is truncated or has another format.
    """
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        is_intact = metadata.get(CHECKSUM_KEY) == compute_checksum(arrays, metadata[HEADER_KEY])
        return arrays, dict(json.loads(metadata[HEADER_KEY])), is_intact
    except (SafetensorError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from error
