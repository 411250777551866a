"""Read a cohort from directories of scans and a subject table."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from neurosite.cohort.cohort import Cohort
from neurosite.io import size_limits
from neurosite.io.assembly import assemble_cohort
from neurosite.io.atlas_mapping import map_cohort
from neurosite.io.discovery import FileListing, discover_scan_files
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.connectome_table import is_connectome_table
from neurosite.io.formats.stacks.export import apply_exported_class_names
from neurosite.io.formats.tables import to_text_table
from neurosite.io.images import share_image_reads
from neurosite.io.measures.joining import join_measures
from neurosite.io.measures.reading import MeasureFiles, read_measures
from neurosite.io.options import OPTION_SPECS, ReadOptions
from neurosite.io.path_tokens import get_subject_cells
from neurosite.io.pipelines import generic_layout
from neurosite.io.pipelines.base import ScanFile
from neurosite.io.runs import RunSource, ScanSet
from neurosite.io.subjects.loading import find_subject_table, read_subject_table
from neurosite.io.subjects.path_columns import add_columns_from_paths
from neurosite.io.subjects.table import RawSubjectTable, get_id_key
from neurosite.io.variants import check_path_tokens
from neurosite.io.views import find_scans
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike

LABEL_FILE_PATTERN = re.compile(
    r"(.*[\W_])?(labels?|groups?|y)\.(txt|csv|tsv|npy|mat)", re.IGNORECASE
)
DEFAULT_READ_OPTIONS = ReadOptions()


def read_cohort(
    data: PathLike | Sequence[PathLike],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    skip: Sequence[PathLike] = (),
    model_regions: Sequence[Sequence[str]] = (),
) -> Cohort:
    """Find the scans and match them to the subject table.

    Only a few scans are opened here; `Scan.read` checks the others.

    Parameters
    ----------
    data : path or sequence of paths
        Directories, searched recursively, or single files. Each is one view of the same subjects.
    options : ReadOptions
    skip : sequence of paths
        Directories and files that hold no scans.
    model_regions : sequence of sequences of str
        For each view, the labels that a model was trained on. These are retained as regions.

    Returns
    -------
    Cohort
        Sorted by subject ID.
    """
    size_limits.check_options(options)
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else [Path(path) for path in data]
    measures = read_measures(options)
    if not paths:
        return _build_measures_cohort(measures, options)
    options_by_view = _split_options_by_view(options, len(paths))
    tables = [file for view in measures for part in view.tables for file in part.files]
    atlases = [image for view in options_by_view for image in (*view.atlas, *view.to_atlas)]
    non_scan_paths = (*skip, options.participants, *tables, *atlases)
    ignored = [Path(path) for path in non_scan_paths if isinstance(path, str | os.PathLike)]
    listings = [
        discover_scan_files(path, next(iter(view_options.glob), None), ignored)
        for path, view_options in zip(paths, options_by_view, strict=True)
    ]
    read_log = ReadLog()
    has_embedded_table = all(is_connectome_table(file.path) for file in listings[0].scans)
    directories = (
        [] if has_embedded_table else [view_options.common_directory for view_options in listings]
    )
    participants = _load_subject_table(directories, options, read_log)
    strip_common_affixes = participants is None and len(paths) > 1
    scan_sets = [
        find_scans(
            listing,
            participants,
            view_options,
            strip_common_affixes=strip_common_affixes,
            model_regions=frozenset(regions),
        )
        for listing, view_options, regions in zip(
            listings, options_by_view, cycle(model_regions or [()])
        )
    ]
    _align_subject_ids(scan_sets, participants)
    if participants is None and (table := scan_sets[0].table) is not None and table.shape[1] > 1:
        participants = RawSubjectTable(table, str(paths[0]), "subject")
        options = apply_exported_class_names(options, table)
    has_table_ids = participants is not None
    paths_by_subject = {
        subject: runs[0].relative_stem for subject, runs in scan_sets[0].runs.items()
    }
    participants = add_columns_from_paths(participants, paths_by_subject, options, read_log)
    if participants is None and options.labels == "required":
        raise _build_missing_table_error(listings[0])
    if all(listing.is_single_file for listing in listings) and len(paths_by_subject) == 1:
        options = replace(options, abide_subset="all")  # the user named this subject
    cohort = assemble_cohort(scan_sets, participants, options, read_log)
    if participants:  # without a table, any word could be a site or a label
        cells = get_subject_cells(cohort, options, has_table_ids=has_table_ids)
        for scans, listing, view_options in zip(scan_sets, listings, options_by_view, strict=True):
            files = {s: _list_source_files(scans.runs.get(s, []), has_table_ids) for s in cells}
            check_path_tokens(files, cells, listing, next(iter(view_options.glob), None))
    cohort = replace(cohort, views=share_image_reads(cohort.views))
    cohort = map_cohort(cohort, [next(iter(view.to_atlas), None) for view in options_by_view])
    return join_measures(cohort, measures, options)


def _list_source_files(runs: Sequence[RunSource], has_table_ids: bool) -> list[ScanFile]:
    """Return the files of `runs`. Without table IDs, the whole name is parsed as the template."""
    files = [run.source_file for run in runs if run.source_file]
    return [
        f if has_table_ids or f.pipeline or not f.ids else generic_layout.parse_scan_path(f)
        for f in files
    ]


def _build_measures_cohort(measures: list[MeasureFiles], options: ReadOptions) -> Cohort:
    """Return a cohort that has tables of measures and no scans."""
    if not measures:
        raise NeurositeError("No `data` was given. Name a directory of scans, or give `features`.")
    read_log = ReadLog()
    directories = [view.directory for view in measures if view.directory]
    participants = _load_subject_table(directories, options, read_log)
    if participants is None:
        participants = first_table = measures[0].tables[0]
        if options.labels == "required" and not (first_table.has_labels or options.outcome_column):
            raise NeurositeError(
                f"Found no participants.tsv or phenotypic table beside or above "
                f"{first_table.source}. Name a table of IDs and labels with `participants`."
            )
    return join_measures(assemble_cohort([], participants, options, read_log), measures, options)


def _split_options_by_view(options: ReadOptions, view_count: int) -> list[ReadOptions]:
    def get_view_entry(name: str, view_index: int) -> Any:
        values = getattr(options, name) or ()
        values = (values,) if isinstance(values, str | Path | int) else tuple(values)
        if len(values) not in (0, 1, view_count):
            raise NeurositeError(
                f"`{name}` is given {len(values)} times for {view_count} `data`. "
                "Give it once for all, or once for each."
            )
        return values[view_index : view_index + 1] if len(values) > 1 else values

    names = [name for name, spec in OPTION_SPECS.items() if spec.is_per_view]
    names.append("trained_matrix_values")
    return [
        replace(options, **{name: get_view_entry(name, view_index) for name in names})
        for view_index in range(view_count)
    ]


def _load_subject_table(
    directories: list[Path], options: ReadOptions, read_log: ReadLog
) -> RawSubjectTable | None:
    if isinstance(options.participants, pd.DataFrame):
        return RawSubjectTable.from_options(
            to_text_table(options.participants), "the table", options
        )
    if options.participants is not None:
        read_log.record_decision("Table", str(options.participants), "`participants` says so")
        return read_subject_table(Path(options.participants), options, read_log)
    try:
        if path := find_subject_table(directories):
            read_log.record_decision(
                "Table", str(path), "it has a usual name, and is nearest to the scans"
            )
            return read_subject_table(path, options, read_log)
    except NeurositeError as error:
        if options.labels == "required" or options.subject_column is not None:
            raise
        read_log.decisions.clear()
        read_log.notes.append(f"No table was read. {error}")
    return None


def _build_missing_table_error(listing: FileListing) -> NeurositeError:
    label_files = [name for name in listing.relative_paths if LABEL_FILE_PATTERN.fullmatch(name)]
    return NeurositeError(
        f"Found no participants.tsv or phenotypic table in or above {listing.data}. "
        "Name a table of IDs and labels with `participants`. "
        + (
            f"If {label_files[0]} has no IDs, add them: the order of files is no evidence. "
            if label_files
            else ""
        )
        + "If the paths hold the labels, say where, as in `name_pattern='{label}/*'`."
    )


def _align_subject_ids(scan_sets: Sequence[ScanSet], participants: RawSubjectTable | None) -> None:
    """Give subjects without a table row the first view's ID in every view."""
    reference_ids = {get_id_key(subject): subject for subject in scan_sets[0].runs}
    for scans in scan_sets[1:]:
        aligned_ids = [
            subject
            if participants and subject in participants
            else reference_ids.get(get_id_key(subject), subject)
            for subject in scans.runs
        ]
        if (
            participants is None
            and len(reference_ids) == len(aligned_ids) == 1
            and aligned_ids[0] not in scan_sets[0].runs
        ):
            scans.read_log.notes.append(
                f"{aligned_ids[0]} is taken as {next(iter(scan_sets[0].runs))}."
            )
            aligned_ids = list(scan_sets[0].runs)
        if len(set(aligned_ids)) == len(aligned_ids):
            scans.runs = dict(zip(aligned_ids, scans.runs.values(), strict=True))
