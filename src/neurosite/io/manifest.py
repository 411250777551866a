"""List the files of a cohort for its `Manifest`.

Readers record column roles with `ReadLog.record_columns(source, {name: role}, evidence)`, and
the assembly copies `ReadLog.manifest` into the cohort. A later step adds its own with
`replace(cohort, manifest=cohort.manifest + read_log.manifest)`.
"""

from collections.abc import Iterator, Sequence

from neurosite.cohort.cohort import View
from neurosite.cohort.manifest import FileEntry
from neurosite.io.runs import RunSource, ScanSet


def list_view_files(
    scans: ScanSet, view: View, subjects: Sequence[str], runs: Sequence[Sequence[RunSource]]
) -> Iterator[FileEntry]:
    """Yield an entry for each run of `subjects`, then for the files of `scans` that are unused."""
    value_kind: str = view.matrix_values or "time series"
    if view.matrix_values and scans.is_partial_correlation:
        value_kind = f"partial {value_kind}"
    used_paths = {view.atlas}
    for subject, subject_runs in zip(subjects, runs, strict=True):
        for number, run in enumerate(subject_runs, 1):
            if file := run.source_file:
                used_paths.add(file.path)
                yield FileEntry(file.path, "scan", subject, str(number), value_kind, view.name)
            if run.file and scans.find_auxiliary_files:
                for role, path in scans.find_auxiliary_files(run.file).items():
                    if path:
                        used_paths.add(path)
                        yield FileEntry(path, role, subject, str(number), view=view.name)
    if view.atlas:
        yield FileEntry(view.atlas, "atlas", view=view.name)
    for path in dict.fromkeys(scans.sources):
        if path not in used_paths:
            yield FileEntry(path, "unused", view=view.name)
