"""A hash of the package's source code, so that stored values never outlive the code."""

from functools import cache
from pathlib import Path

import xxhash

PACKAGE_DIRECTORY = Path(__file__).parents[1]


@cache
def compute_code_fingerprint(*subpackages: str) -> str:
    """Hash the modules of `subpackages`, or of the whole package if none is given.

    The hash depends on relative paths and contents, not on the installation directory, timestamps,
    bytecode or line endings.
    """
    hasher = xxhash.xxh3_128()
    for subpackage in subpackages or ("",):
        paths = (PACKAGE_DIRECTORY / subpackage).rglob("*.py")
        modules = {
            path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts: path for path in paths
        }
        if not modules:
            raise FileNotFoundError(f"{PACKAGE_DIRECTORY / subpackage} has no source files.")
        for parts, path in sorted(modules.items()):
            if all(map(str.isidentifier, parts)):  # skips the temporary files of editors
                source = path.read_bytes().replace(b"\r", b"")
                hasher.update(b"\0".join([".".join(parts).encode(), source, b""]))
    return hasher.hexdigest()


# Computed at import, since an editable installation may change while the process runs.
CODE_FINGERPRINT = compute_code_fingerprint()
