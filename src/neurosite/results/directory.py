"""An output directory: its file names, its lock and its `run.json`."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from neurosite.results.analysis_file import ANALYSIS_FILE
from neurosite.results.output_manifest import MANIFEST_NAME, OutputManifest
from neurosite.results.run import RUN_FORMAT, Run
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PARTIAL_FILE_GLOB, check_inputs_not_overwritten, compute_digest
from neurosite.support.records import to_json_value

RUN_FILE = "run.json"
CONTRAST_FILE = "contrast.json"
TASK_DIRECTORY = "tasks"
PAGE_FILE = "report.html"
RESULT_FILES = ("predictions.csv", "splits.csv", "metrics.json", "interpretation.json")
REPORT_DIRECTORIES = ("figures", "tables", "maps")
LOCK_FILE = ".neurosite.lock"


def check_inputs_preserved(directory: Path, inputs: Iterable[Path]) -> None:
    """Raise NeurositeError if results in `directory` would replace one of `inputs`."""
    names = (
        RUN_FILE,
        ANALYSIS_FILE,
        PAGE_FILE,
        *RESULT_FILES,
        *OutputManifest(directory).list_files("result", "report"),
    )
    report_files = (path for name in REPORT_DIRECTORIES for path in directory.glob(f"{name}/*"))
    check_inputs_not_overwritten([*(directory / name for name in names), *report_files], inputs)


def check_report_writable(directory: Path) -> None:
    """Raise NeurositeError if a report in `directory` would replace a file of the user's."""
    manifest = OutputManifest(directory)
    manifest.check_writable(dict.fromkeys([PAGE_FILE, *manifest.list_files("report")]))


@contextmanager
def lock_directory(directory: Path) -> Iterator[OutputManifest]:
    """Lock a directory and yield its manifest. The lock ends with the process, even if killed."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise NeurositeError(
            f"Another run is writing to {directory}. Wait for it, or choose another `out`."
        ) from None
    except OSError as error:
        raise NeurositeError(
            f"Cannot use {directory} as an output directory: {error.strerror}. "
            "Choose another `out`."
        ) from error
    with lock:
        # Remove the temporary files of a killed process.
        for subdirectory in ("", TASK_DIRECTORY, *REPORT_DIRECTORIES):
            for partial in (directory / subdirectory).glob(PARTIAL_FILE_GLOB):
                partial.unlink()
        for scratch in directory.glob(f"{TASK_DIRECTORY}/.shared-{'[a-z0-9_]' * 8}"):
            shutil.rmtree(scratch)
        yield OutputManifest(directory)


@contextmanager
def open_stored_file(path: Path, analysis_name: str = "evaluation") -> Iterator[bytes]:
    """Yield the content of `path`; errors in parsing it become a NeurositeError that names it."""
    try:
        yield path.read_bytes()
    except NeurositeError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise NeurositeError(
            f"Cannot read {path} ({getattr(error, 'strerror', error)}). Run the {analysis_name} to "
            "create or repair this directory, with `overwrite=True` if it asks for that."
        ) from error


def read_run(directory: Path) -> Run:
    """Load, verify and migrate the `run.json` of `directory`."""
    # Imported here because it imports the models, which takes a second.
    from neurosite.results.migrations import migrate_run, requires_run_checksum

    with open_stored_file(directory / RUN_FILE) as content:
        run = json.loads(content)
        if not isinstance(run, dict) or not isinstance(run.get("neurosite_format"), int):
            raise NeurositeError(
                f"{directory / RUN_FILE} is not from neurosite. Use another directory."
            )
        if run["neurosite_format"] > RUN_FORMAT:
            raise NeurositeError(f"{directory} comes from a newer neurosite. Upgrade to open it.")
        checksum = run.get("checksums", {}).get(RUN_FILE)
        if (checksum is not None or requires_run_checksum(run)) and checksum != _hash_run(run):
            raise ValueError("it was changed or cut short after it was written")
        return Run.from_json(migrate_run(run))


def add_checksums(run: Run, contents: Mapping[str, bytes]) -> Run:
    """Return `run` in the current format, with checksums of `contents` and of itself."""
    checksums = {name: compute_text_checksum(content) for name, content in contents.items()}
    run = replace(run, neurosite_format=RUN_FORMAT, checksums=checksums)
    return replace(run, checksums=checksums | {RUN_FILE: _hash_run(to_json_value(run))})


def _hash_run(run: dict[str, Any]) -> str:
    """Hash the values of `run.json` in order, except its own checksum. Whitespace is ignored."""
    checksums = {
        name: value for name, value in run.get("checksums", {}).items() if name != RUN_FILE
    }
    return compute_digest(json.dumps(run | {"checksums": checksums}))


def compute_text_checksum(content: bytes) -> str:
    """Return a checksum that ignores line endings, which Git may change."""
    return compute_digest(content.replace(b"\r", b"").decode())


def delete_outputs(directory: Path) -> None:
    """Delete every output in `directory`, and the directory itself if nothing else is in it."""
    with lock_directory(directory) as manifest:
        manifest.remove(manifest.list_files())
        (directory / MANIFEST_NAME).unlink(missing_ok=True)
    with suppress(OSError):
        (directory / LOCK_FILE).unlink(missing_ok=True)
        directory.rmdir()


def check_no_results(manifest: OutputManifest) -> None:
    """Raise NeurositeError if the directory holds earlier results."""
    if names := manifest.list_files("result"):
        raise build_overwrite_error(manifest.directory, f"other results ({format_list(names)})")


def build_overwrite_error(directory: Path, content: str) -> NeurositeError:
    return NeurositeError(
        f"{directory} holds {content}. "
        "Choose another `out`, or add `overwrite=True` to replace them."
    )
