"""Recognition of the outputs that are a single file: models, predictions and exports.

They are moved and shared on their own, so they carry their signature, and no manifest lists them.
"""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

MAX_HEADER_BYTES = 1 << 20
EXPORT_COLUMN = "neurosite_connectome"
HEADER_SIGNATURES = (
    rb'(?s:.{8})\{"__metadata__":.*neurosite_model_format',
    rb"MATLAB 5\.0 MAT-file, with connectomes from neurosite",
    rb'"?subject"?,[^\n]*,"?%s"?,' % EXPORT_COLUMN.encode(),
    rb"subject,(probability,predicted|prediction,low,high),note\r?\n",
    rb'subject,"?probability_[^\n]*,predicted,note\r?\n',
)


def has_output_signature(path: Path) -> bool:
    """Return whether `path` is a model, a table of predictions or an export of any release."""
    with suppress(OSError, ValueError, zipfile.BadZipFile):
        with path.open("rb") as file:
            header = file.read(MAX_HEADER_BYTES)
        if header.startswith(b"PAR1"):
            from pyarrow import parquet

            return EXPORT_COLUMN in parquet.read_schema(path).names
        if header.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                return f"{EXPORT_COLUMN}.npy" in archive.namelist()
        return any(re.match(signature, header) for signature in HEADER_SIGNATURES)
    return False
