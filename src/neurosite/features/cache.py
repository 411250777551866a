"""The disk cache of features, keyed by each scan's contents and settings."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from neurosite.support.code_fingerprint import compute_code_fingerprint
from neurosite.support.errors import NeurositeError
from neurosite.support.files import write_atomically
from neurosite.support.progress import logger
from neurosite.support.version import __version__

CHECKSUM_BYTES = 8
# The subpackages whose code turns a scan's bytes into features. Other code has another cache.
FEATURE_CODE_FINGERPRINT = compute_code_fingerprint("features", "datasets", "io")


def get_cache_directory() -> Path:
    if override := os.environ.get("NEUROSITE_CACHE"):
        return Path(override)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "neurosite"


class FeatureCache:
    """A file for each scan and feature, or Gram matrix: its float32 values, then a checksum."""

    def __init__(self) -> None:
        self.directory = get_cache_directory() / f"{__version__}-{FEATURE_CODE_FINGERPRINT[:12]}"
        self.is_writable = True

    def load(self, fingerprint: str, key: str, out: NDArray[np.float32]) -> bool:
        """Read an entry into `out`, and return whether it exists and its checksum matches."""
        try:
            with open(f"{self.directory}/{key}/{fingerprint}", "rb", buffering=0) as file:
                file.readinto(out.data)
                return file.read(CHECKSUM_BYTES + 1) == xxhash.xxh3_64_digest(out.data)
        except OSError:
            return False

    def save(self, fingerprint: str, key: str, values: NDArray[np.float32]) -> None:
        if not self.is_writable:
            return
        content = values.tobytes()
        try:
            with suppress(FileExistsError):
                self.directory.mkdir(mode=0o700, parents=True)  # connectomes are personal data
            with write_atomically(
                self.directory / key / fingerprint, durable=False
            ) as temporary_path:
                temporary_path.write_bytes(content + xxhash.xxh3_64_digest(content))
        except (NeurositeError, OSError):
            self.is_writable = False
            logger.warning(
                "Cannot write to the cache in %s; continuing without it.", self.directory
            )
