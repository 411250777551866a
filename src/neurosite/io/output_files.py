"""Exclude neurosite's output files from the scans. A directory may hold both."""

import re
from collections.abc import Iterable

from neurosite.io import size_limits
from neurosite.io.formats.connectome_table import is_connectome_table
from neurosite.io.formats.registry import TEXT_EXTENSIONS
from neurosite.io.pipelines.base import ScanFile

RESULT_MARKER_PATTERN = re.compile(r"(.*/)?(?:(?:run|contrast)\.json|report\.html)")
RESULT_FILE_PATTERN = re.compile(
    r"(predictions|splits|edges|regions|networks|components)\.csv|(tables|figures|maps)/[^/]*"
)
RESULT_HEADER_PATTERN = re.compile(
    rb"(?=.*\bsubject\b)(?=.*\b(probability|predicted|prediction|fold)\b)"
)


def drop_output_files(files: list[ScanFile], names: Iterable[str]) -> list[ScanFile]:
    output_directories = {
        match[1] or "" for name in names if (match := RESULT_MARKER_PATTERN.fullmatch(name))
    }

    def is_output(file: ScanFile) -> bool:
        path = file.relative_path
        offsets = [0, *(slash.end() for slash in re.finditer("/", path))]
        if any(
            RESULT_FILE_PATTERN.fullmatch(path, i)
            for i in offsets
            if path[:i] in output_directories
        ):
            return True
        return file.extension in TEXT_EXTENSIONS and bool(
            RESULT_HEADER_PATTERN.match(size_limits.read_first_line(file.path)[:500])
        )

    # Exported connectomes are read only if there are no other scans.
    exports = [file for file in files if not file.pipeline and is_connectome_table(file.path)]
    scans = [file for file in files if file.pipeline or not (file in exports or is_output(file))]
    return scans or exports
