"""Find the scan files under a directory."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from neurosite.io import globs, size_limits
from neurosite.io.output_files import drop_output_files
from neurosite.io.pipelines import conn, dpabi
from neurosite.io.pipelines.base import ContentKind, ScanFile
from neurosite.io.pipelines.registry import identify_scan_file
from neurosite.support.errors import NeurositeError, format_list

SKIPPED_DIRECTORIES = ("Resources", "phenotype", "__MACOSX", "__pycache__")
SCAN_FORMATS_HINT = (
    "Scans are .1D, .csv, .tsv, .txt, .npy, .npz, .mat, .netts, .netcc, CIFTI or NIfTI files, and "
    "are not named as motion, confounds or variance. Export other formats, such as R's, to .csv."
)


@dataclass(frozen=True)
class FileListing:
    """The scan files of one `data` argument, and the paths of all files under it."""

    data: Path
    root: Path
    scans: list[ScanFile]
    relative_paths: list[str]  # every file, relative to `root`
    notes: list[str]

    @property
    def is_single_file(self) -> bool:
        return self.data != self.root

    @cached_property
    def common_directory(self) -> Path:
        """The deepest directory that contains all scans."""
        directories = {file.relative_path.rpartition("/")[0] for file in self.scans}
        return Path(os.path.abspath(self.root / os.path.commonpath(list(directories))))

    @cached_property
    def candidates(self) -> list[ScanFile]:
        """Every file that could be a scan, regardless of `glob`."""
        return [
            file for name in self.relative_paths if (file := identify_scan_file(self.root, name))
        ]


def discover_scan_files(data: Path, glob: str | None, skip: Collection[Path]) -> FileListing:
    """List the scans of the most useful kind: series, else matrices, else images."""
    size_limits.check_downloaded(data)
    if os.path.isfile(data):
        file = identify_scan_file(data.parent, data.name, is_user_selected=True)
        if file is None:
            raise NeurositeError(f"{data} is not a scan. {SCAN_FORMATS_HINT}")
        with size_limits.translate_read_errors(data.parent, "a directory"):
            return FileListing(data, data.parent, [file], sorted(os.listdir(data.parent)), [])
    if not os.path.isdir(data):
        raise NeurositeError(
            f"The directory {data} does not exist. Give a directory of scans as `data`."
        )

    names = sorted(_walk_directory(str(data), "", {os.path.realpath(path) for path in skip}, set()))
    matching = names if glob is None else list(filter(globs.compile_glob(glob), names))
    files = [file for name in matching if (file := identify_scan_file(data, name))]
    if glob and not files:
        files = [
            file
            for name in matching
            if (file := identify_scan_file(data, name, is_user_selected=True))
        ]
    files = drop_output_files(conn.drop_all_volumes_files(dpabi.drop_text_duplicates(files)), names)
    if not files:
        raise NeurositeError(
            f"Found no scans in {data}"
            + (f" that match `glob={glob!r}`" if glob else "")
            + (f"; it holds {format_list(names, 3)}" if names else "; it is empty")
            + f". {SCAN_FORMATS_HINT}"
        )

    scans = select_preferred_files(files)
    subjects = set(map(_infer_subject_id, scans))
    ignored = [file.relative_path for file in files if _infer_subject_id(file) not in subjects]
    notes = [f"Passed over in {data}, as unlike the other scans: {format_list(ignored, 4)}."]
    return FileListing(data, data, scans, names, notes if ignored else [])


def _infer_subject_id(file: ScanFile) -> str:
    return file.ids[0] if file.ids else file.stem.partition("_")[0]


def select_preferred_files(files: list[ScanFile]) -> list[ScanFile]:
    """Return the pipeline files of the preferred `ContentKind`, or else the generic files."""
    pipeline_files = [file for file in files if file.pipeline]
    generic_files = [
        file for file in files if not file.pipeline and file.content != ContentKind.IMAGE
    ]
    # DPABI's files are often renamed. Other pipelines write many files that are not scans.
    is_dpabi_only = all(file.pipeline == dpabi.PIPELINE_NAME for file in pipeline_files)
    if not is_dpabi_only or len(pipeline_files) >= max(len(generic_files), 1):
        preferred_kind = min(file.content for file in pipeline_files)
        return [file for file in pipeline_files if file.content == preferred_kind]
    return pipeline_files + generic_files or files


def _walk_directory(
    directory: str, prefix: str, skipped: set[str], ancestors: set[str]
) -> Iterator[str]:
    real_path = os.path.realpath(directory)
    if real_path in ancestors or (prefix and real_path in skipped):
        return
    with (
        size_limits.translate_read_errors(directory, "a directory"),
        os.scandir(directory) as iterator,
    ):
        entries = [entry for entry in iterator if not entry.name.startswith((".", "~$"))]
    for entry in entries:
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            if entry.name not in SKIPPED_DIRECTORIES:
                yield from _walk_directory(
                    entry.path, f"{prefix}{entry.name}/", skipped, ancestors | {real_path}
                )
        # A broken link is listed, so that reading it says what is wrong.
        elif (entry.is_file() or not os.path.exists(entry)) and (
            os.path.join(real_path, entry.name) not in skipped
        ):
            yield prefix + entry.name
