"""Read BIDS JSON sidecars."""

import json
from pathlib import Path
from typing import Any

from neurosite.io import size_limits


def read_json(path: Path) -> dict[str, Any]:
    with size_limits.translate_read_errors(path, "JSON"):
        record = json.loads(size_limits.read_limited_bytes(path))
    return record if isinstance(record, dict) else {}
