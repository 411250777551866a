"""Size limits, and the errors for input that cannot be read."""

import errno
import math
import os
import re
import shlex
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from isal import igzip

from neurosite.io.options import OPTION_SPECS, ReadOptions
from neurosite.support.errors import NeurositeError, format_list

MAX_SUBJECTS = 200_000
MAX_REGIONS = 5_000
MAX_VOLUMES = 100_000
MAX_SCAN_BYTES = 1 << 30
MAX_ARCHIVE_BYTES = 1 << 34  # .npz and .mat files, once unpacked
MAX_IMAGE_VALUES = 1 << 32
MAX_IMAGE_BYTES = 8 * MAX_IMAGE_VALUES
MAX_COMPRESSION_RATIO = 100  # signals shrink by far less, so only small files may exceed it
SMALL_FILE_BYTES = 1 << 28
MAX_TABLE_BYTES = 1 << 29
MAX_TABLE_CELLS = 50_000_000
MAX_POINTER_BYTES = 1024
LFS_POINTER_PATTERN = re.compile(rb"version https://git-lfs\.github\.com/spec/")
# An unlocked file's content, or a link's target, which some archives store as the content.
ANNEX_POINTER_PATTERN = re.compile(rb"(\S*\.git(/modules/\S+)?)?/annex/objects/")


def check_limit(name: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise NeurositeError(
            f"{name} has {count:,} {unit}, and the limit is {limit:,}. "
            "Check that it is the right file and is not damaged, or divide it."
        )


def count_values(shape: Sequence[int]) -> int:
    return math.prod(map(int, shape))  # Python's integers cannot overflow


def check_unpacked_size(path: Path, limit: int) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_limit(path, size, get_unpacked_size_limit(path, limit), "bytes when unpacked")


def get_unpacked_size_limit(path: Path, limit: int) -> int:
    return min(limit, max(MAX_COMPRESSION_RATIO * path.stat().st_size, SMALL_FILE_BYTES))


def check_choice(keyword: str, value: object, allowed: Sequence[object]) -> None:
    if value is not None and value not in allowed:
        raise NeurositeError(f"`{keyword}` is {value!r}; choose from {format_list(allowed)}.")


def check_options(options: ReadOptions) -> None:
    """Raise if an option that declares choices has another value."""
    for name, spec in OPTION_SPECS.items():
        if spec.choices:
            check_choice(name, getattr(options, name), spec.choices)


def format_error_cause(error: Exception) -> str:
    """Return the message of `error` on one line, truncated to 200 characters."""
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


def check_downloaded(path: Path) -> None:
    """Raise if `path` is a Git LFS pointer, a git-annex pointer or a dangling symbolic link."""
    content = link_target = b""
    with suppress(OSError):  # reported by whatever opens the file
        try:
            if path.stat().st_size < MAX_POINTER_BYTES and path.is_file():
                content = path.read_bytes()
        except FileNotFoundError:
            link_target = os.fsencode(os.readlink(path))
    if LFS_POINTER_PATTERN.match(content):
        raise NeurositeError(
            f"{path} is a Git LFS pointer: its content has not been downloaded. "
            f"Run: git -C {shlex.quote(str(path.parent))} lfs pull"
        )
    if ANNEX_POINTER_PATTERN.match(content) or b"/annex/objects/" in link_target:
        raise NeurositeError(
            f"{path} is a git-annex {'link' if link_target else 'pointer'}: its content has not "
            f"been downloaded. Run: git -C {shlex.quote(str(path.parent))} annex get "
            f"{shlex.quote(path.name)} (or datalad get). Repeat for the other input files."
        )
    if link_target:
        raise NeurositeError(
            f"{path} is a dangling symbolic link: its target {os.fsdecode(link_target)} does not "
            "exist. Restore or mount the target, or copy the data again with cp -L or rsync -L."
        )


@contextmanager
def translate_read_errors(path: object, format_name: str) -> Iterator[None]:
    """Convert any exception to a `NeurositeError` that names `path` and its expected format."""
    if isinstance(path, Path):
        check_downloaded(path)
    try:
        yield
    except NeurositeError:
        raise
    except UnicodeDecodeError as error:
        raise NeurositeError(
            f"{path} is not {format_name} in UTF-8. Save it again with that encoding "
            "(in Excel, as 'CSV UTF-8')."
        ) from error
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            problem = "there is not enough memory. Request more, or split the file"
        elif isinstance(error, OSError) and error.strerror:
            problem = f"{error.strerror}. Check the path and its permissions"
        else:
            cause = format_error_cause(error)
            problem = f"it is damaged or is not {format_name} ({cause}). Save or copy it again"
        raise NeurositeError(f"Cannot read {path}: {problem}.") from error


def check_file_size(path: Path, limit: int = MAX_SCAN_BYTES) -> None:
    """Raise if `path` exceeds `limit` bytes, is unreadable, or has not been downloaded."""
    with suppress(OSError):  # reported below
        if MAX_POINTER_BYTES <= path.stat().st_size <= limit:
            return
    with translate_read_errors(path, "a file"):
        check_limit(path, path.stat().st_size, limit, "bytes")


def read_limited_bytes(path: Path, limit: int = MAX_SCAN_BYTES) -> bytes:
    """Return the bytes of `path`, decompressed if it ends in .gz. Raise above `limit`."""
    check_file_size(path, limit)
    if path.suffix.lower() != ".gz":
        with translate_read_errors(path, "a file"):
            return path.read_bytes()
    with translate_read_errors(path, "a gzip file"), igzip.open(path) as file:
        limit, content = get_unpacked_size_limit(path, limit), bytearray()
        while chunk := file.read(1 << 20):
            content += chunk
            check_limit(path, len(content), limit, "bytes or more when unpacked")
    return bytes(content)


def read_first_line(path: Path) -> bytes:
    """Return the first line of `path`, or b"" if it is unreadable; a full read reports that."""
    open_file = igzip.open if path.suffix.lower() == ".gz" else open
    with (
        suppress(NeurositeError),
        translate_read_errors(path, "a file"),
        open_file(path, "rb") as file,
    ):
        return bytes(file.readline(1 << 20))
    return b""
