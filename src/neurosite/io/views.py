"""Assign the scans of one `data` argument to subjects, and build their view."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from neurosite.cohort.cohort import Exclusion, View
from neurosite.io import images, size_limits
from neurosite.io.atlases import attach_atlas, find_atlas, read_atlas_values
from neurosite.io.contents.layout import ViewContext, infer_layout
from neurosite.io.contents.scan_sample import ArrayLoader
from neurosite.io.discovery import FileListing
from neurosite.io.evidence import Evidence, ReadLog
from neurosite.io.formats.edge_names import mask_digits
from neurosite.io.formats.registry import (
    ARRAY_READERS,
    CIFTI_EXTENSIONS,
    TEXT_EXTENSIONS,
    read_stack,
)
from neurosite.io.formats.stacks.base import StackHints
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import abide, bids, conn, fmriprep, generic_layout
from neurosite.io.pipelines.auxiliary_files import AuxiliaryFiles, read_pipeline_name
from neurosite.io.pipelines.base import ContentKind, ScanFile
from neurosite.io.runs import RunSource, ScanSet
from neurosite.io.scans import FileScan, load_labeled_array
from neurosite.io.stacked_scans import check_conn_numbers, read_stacks
from neurosite.io.subjects.matching import assign_subject_ids
from neurosite.io.subjects.path_columns import infer_groups_from_paths
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.io.variants import FilesBySubject, select_variant
from neurosite.support.errors import NeurositeError, format_list


def find_scans(
    listing: FileListing,
    participants: RawSubjectTable | None,
    options: ReadOptions,
    *,
    strip_common_affixes: bool,
    model_regions: frozenset[str] = frozenset(),
) -> ScanSet:
    """Return the scans of `listing` by subject. Tuples in `options` have at most one item."""
    atlas = Path(options.atlas[0]) if options.atlas else None
    count = next(iter(options.region_count), None) or (
        len(read_atlas_values(atlas)) if atlas else None
    )
    context = _build_view_context(listing, count, model_regions)
    scans = read_stacks(listing, participants, options, context)
    scans = scans or _build_file_scan_set(
        listing, participants, options, context, atlas, strip_common_affixes
    )
    scans.read_log.notes += listing.notes
    scans.sources += [file.path for file in listing.scans]
    make_view, prefix = scans.make_view, f"{listing.root.absolute().name}/{options.variable or ''}/"
    run_paths = {run.relative_stem for runs in scans.runs.values() for run in runs}
    is_partial = any(
        generic_layout.PARTIAL_CORRELATION_PATTERN.search(path) for path in (prefix, *run_paths)
    )

    def build_view_with_atlas(subject_runs: list[list[RunSource]], read_log: ReadLog) -> View:
        view = replace(make_view(subject_runs, read_log), preprocessing=dict(scans.preprocessing))
        if is_partial and view.kind == "matrix":
            read_log.record_assumption(
                f"The scans of {listing.data} are named as partial correlations. They stand in for "
                "Pearson correlations, and cannot be compared with those."
            )
        image = atlas or find_atlas(listing.common_directory, view.preprocessing.get("atlas"))
        if image is None:
            return view
        file = subject_runs[0][0].file
        cifti_path = file.path if file and file.extension in CIFTI_EXTENSIONS else None
        return attach_atlas(
            view,
            image,
            is_user_provided=atlas is not None,
            is_subset=options.columns is not None,
            cifti_path=cifti_path,
        )

    return replace(scans, make_view=build_view_with_atlas, is_partial_correlation=is_partial)


def _build_view_context(
    listing: FileListing, region_count: int | None, model_regions: frozenset[str]
) -> ViewContext:
    files = listing.scans
    has_matrix_name = all(generic_layout.MATRIX_NAME_PATTERN.search(file.stem) for file in files)
    is_afni = files[0].extension.startswith(".1d")
    is_z = all(generic_layout.FISHER_Z_PATTERN.search(file.relative_path) for file in files)
    return ViewContext(
        str(listing.data),
        region_count,
        Evidence("time-by-region", "AFNI's .1D files usually are") if is_afni else None,
        Evidence("fisher-z", "their names say Fisher z") if is_z else None,
        files[0].is_matrix or has_matrix_name,
        model_regions,
    )


def _build_file_scan_set(
    listing: FileListing,
    participants: RawSubjectTable | None,
    options: ReadOptions,
    context: ViewContext,
    atlas: Path | None,
    strip_common_affixes: bool,
) -> ScanSet:
    read_log, files = ReadLog(), listing.scans
    if files[0].content == ContentKind.IMAGE:
        files = fmriprep.select_compatible_images(files, atlas, options.denoise)
    identified = [file for file in files if file.ids]
    evidence = f"the files follow the naming of {files[0].pipeline}"
    if unnamed := [file for file in files if not file.ids]:
        unnamed = _drop_stack_files(unnamed, participants, options, read_log)
        matched, evidence = assign_subject_ids(
            unnamed,
            listing,
            participants,
            options.name_pattern,
            strip_common_affixes=strip_common_affixes,
        )
        identified += matched
    subject_files = _group_by_subject(identified, participants, options)
    exclusions = _remove_unmatched_ids(subject_files, listing, participants, options)
    subject_files = select_variant(subject_files, listing, next(iter(options.glob), None))

    subjects = sorted(subject_files)
    first = subject_files[subjects[0]][0]
    examples = dict.fromkeys(subjects[index] for index in (0, len(subjects) // 2, -1))
    read_log.record_decision(
        "IDs",
        format_list(f"{subject_files[s][0].relative_path} is {s}" for s in examples),
        evidence,
    )
    if (count := sum(map(len, subject_files.values()))) > len(subject_files):
        example = format_list((file.name for file in max(subject_files.values(), key=len)), 2)
        read_log.record_decision(
            "Runs",
            f"{count} files of {len(subject_files)} participants",
            f"they differ only by run, visit or acquisition: {example}",
        )

    preprocessing = {**read_pipeline_name(first), **first.preprocessing}
    auxiliary_files = AuxiliaryFiles(listing.root, listing.relative_paths)
    make_view = partial(
        _build_file_view, options=options, context=context, auxiliary_files=auxiliary_files
    )
    if first.content == ContentKind.IMAGE:
        if atlas is None:
            raise NeurositeError(
                f"{listing.data} holds images such as {first.relative_path}. "
                "Give `atlas` a label image in the same space."
            )
        denoise = options.denoise or fmriprep.get_default_denoising(first)
        preprocessing |= {"atlas": atlas.name.partition(".nii")[0], "denoise": denoise}
        make_view = partial(images.build_image_view, options=options, atlas=atlas, denoise=denoise)
    runs = {
        subject: [RunSource(f.relative_stem, f, None, f.session) for f in run_files]
        for subject, run_files in subject_files.items()
    }
    name = preprocessing.get("atlas") or os.path.basename(os.path.abspath(listing.root)) or "scans"
    scans = ScanSet(
        name, runs, make_view, preprocessing, exclusions, read_log, sources=auxiliary_files.paths
    )
    if scans.sources:
        scans.read_mean_fd = lambda runs: auxiliary_files.compute_mean_fd(
            run.file for run in runs if run.file
        )
        scans.find_auxiliary_files = auxiliary_files.find_used_paths
    return scans


def _drop_stack_files(
    files: list[ScanFile],
    participants: RawSubjectTable | None,
    options: ReadOptions,
    read_log: ReadLog,
) -> list[ScanFile]:
    """Return `files` without stacks, which would be read as a subject if no table excludes them."""
    pattern_counts = Counter(mask_digits(file.relative_path) for file in files)
    if (participants and options.labels == "required") or max(pattern_counts.values()) < 2:
        return files
    retained = []
    for file in files:
        is_unique = pattern_counts[mask_digits(file.relative_path)] == 1
        with suppress(NeurositeError):  # reported when the file is read as a scan
            if (
                is_unique
                and file.content != ContentKind.IMAGE
                and read_stack(file.path, options.variable, StackHints())
            ):
                read_log.notes.append(f"Passed over, as it holds a stack of scans: {file.path}.")
                continue
        retained.append(file)
    return retained


def _group_by_subject(
    files: list[ScanFile], participants: RawSubjectTable | None, options: ReadOptions
) -> FilesBySubject:
    """Group `files` by the table's subject ID or, if there is no row, by the file's ID."""
    subjects = [file.ids[0] for file in files]
    if participants:
        for index, file in enumerate(files):
            spellings = (
                participants.resolve_id(text, is_bids=file.pipeline == bids.PIPELINE_NAME)
                for text in file.ids
            )
            subjects[index] = next(filter(None, spellings), file.ids[0])
    elif len(set(subjects)) < len(subjects):
        # Patients/01.csv and Controls/01.csv are two subjects.
        paths = [file.relative_stem for file in files]
        evidence = infer_groups_from_paths(paths, subjects, options)
        if evidence and len(set(zip(evidence.value, subjects, strict=True))) > len(set(subjects)):
            subjects = [f"{group}/{s}" for group, s in zip(evidence.value, subjects, strict=True)]
    subject_files: FilesBySubject = defaultdict(list)
    for subject, file in zip(subjects, files, strict=True):
        subject_files[subject].append(file)
    return subject_files


def _remove_unmatched_ids(
    subject_files: FilesBySubject,
    listing: FileListing,
    participants: RawSubjectTable | None,
    options: ReadOptions,
) -> list[Exclusion]:
    """Remove and return the subjects without a row, except scans whose labels are optional."""
    if participants is None:
        return []
    if listing.scans[0].pipeline == conn.PIPELINE_NAME:
        check_conn_numbers(subject_files, participants)
    exclusions = []
    for subject in [s for s in subject_files if s not in participants.rows_by_subject]:
        file = subject_files[subject][0]
        if options.labels == "optional" and _is_readable_scan(file, listing, options):
            continue
        exclusions.append(Exclusion(subject, f"no row in the table for {file.relative_path}"))
        del subject_files[subject]
    if not subject_files:
        if len(listing.scans) == 1 and listing.scans[0].content != ContentKind.IMAGE:
            load_labeled_array(listing.scans[0], options.variable)  # raises for a subject table
        raise NeurositeError(
            f"No scan in {listing.data} "
            f"({format_list((file.relative_path for file in listing.scans), 3)}) has an ID of "
            f"column {participants.id_column!r} in {participants.source} "
            f"({format_list(participants.ids, 3)}). Check `participants` and `subject_column`."
        )
    return exclusions


def _is_readable_scan(file: ScanFile, listing: FileListing, options: ReadOptions) -> bool:
    if file.pipeline or file.content == ContentKind.IMAGE or listing.is_single_file:
        return True
    try:
        load_labeled_array(file, options.variable)
    except NeurositeError:
        return False
    return True


def _build_file_view(
    subject_runs: list[list[RunSource]],
    read_log: ReadLog,
    *,
    options: ReadOptions,
    context: ViewContext,
    auxiliary_files: AuxiliaryFiles,
) -> View:
    files = [[run.file for run in runs if run.file] for runs in subject_runs]

    def iter_header_loaders() -> Iterator[ArrayLoader]:
        seen = set()
        for file in (f for f in chain(*files) if f.pipeline != abide.PIPELINE_NAME):
            if file.extension in TEXT_EXTENSIONS:
                header = hash(size_limits.read_first_line(file.path))
                if header in seen:
                    continue
                seen.add(header)
            elif file.pipeline or file.extension not in ARRAY_READERS:
                continue
            yield partial(load_labeled_array, file, options.variable)

    loaders = [partial(load_labeled_array, run_files[0], options.variable) for run_files in files]
    layout = infer_layout(
        loaders, options, replace(context, iter_header_loaders=iter_header_loaders), read_log
    )
    has_flags = layout.kind == "series" and files[0][0].entities
    scans = tuple(
        FileScan(
            tuple(run_files),
            tuple(auxiliary_files.find_outliers_file(f) if has_flags else None for f in run_files),
            layout,
            options.variable,
        )
        for run_files in files
    )
    return layout.build_view(scans)
