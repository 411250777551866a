"""Join tables of measures to a cohort: match their rows, and select their brain columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosite.cohort.cohort import NO_SCAN, Cohort, Exclusion
from neurosite.cohort.manifest import FileEntry, Manifest
from neurosite.io.column_names import get_column_key
from neurosite.io.evidence import ReadLog
from neurosite.io.measures.columns import (
    CandidateColumns,
    build_frame,
    collect_columns,
    is_pattern_match,
    normalize_measures,
    select_measures,
)
from neurosite.io.measures.ids import IdIndex, build_id_indexes, count_matches, match_rows
from neurosite.io.measures.reading import MeasureFiles, transpose_table
from neurosite.io.options import ReadOptions
from neurosite.support.errors import NeurositeError, format_list


def join_measures(cohort: Cohort, views: Sequence[MeasureFiles], options: ReadOptions) -> Cohort:
    """Join the tables on ID. A subject without a row is retained if they have a scan."""
    if not views:
        return cohort
    read_log, tables, raw_tables, unmatched_ids = ReadLog(), {}, {}, set()
    ids, names = build_id_indexes(cohort), []
    for view in views:
        candidates = CandidateColumns()
        for raw_table in view.tables:
            if (
                not count_matches(raw_table.rows_by_subject, ids)
                and count_matches(raw_table.table.columns, ids) > 1
            ):
                raw_table = transpose_table(raw_table)
            rows, unmatched = match_rows(raw_table, ids, cohort, read_log, view.name)
            unmatched_ids |= unmatched
            names += raw_table.table.columns.tolist()
            collect_columns(raw_table, rows, cohort, options, candidates)
        raw_tables[view.name] = build_frame(candidates.values, len(cohort))
        measures = select_measures(view.name, candidates, cohort, options, read_log)
        tables[view.name] = build_frame(
            normalize_measures(measures, view.name, read_log), len(cohort)
        )
    _check_names_exist(names, cohort, options)
    excluded_ids = IdIndex(entry.subject for entry in cohort.exclusions)
    reason = NO_SCAN if cohort.views else "not in the table of participants"
    excluded = [
        Exclusion(s, reason) for s in sorted(unmatched_ids) if not excluded_ids.find_subjects(s)
    ]
    paths = [path for view in views for raw_table in view.tables for path in raw_table.files]
    presence = [table.notna().any(axis=1) for table in tables.values()]
    has_data = np.any(presence + [view.is_present for view in cohort.views], axis=0)
    absent_ids = [*(entry.subject for entry in excluded), *cohort.subjects[~has_data].tolist()]
    manifest = Manifest(
        tuple(FileEntry(path, "measures") for path in paths),
        subjects_without_data=frozenset(absent_ids if cohort.views else ()),
    )
    cohort = replace(
        cohort,
        tables=tables,
        raw_tables=raw_tables,
        exclusions=(*cohort.exclusions, *excluded),
        notes=(*cohort.notes, *dict.fromkeys(read_log.notes)),
        decisions=(*cohort.decisions, *dict.fromkeys(read_log.decisions)),
        sources=(*cohort.sources, *paths),
        manifest=cohort.manifest + manifest + read_log.manifest,
    )
    reason = NO_SCAN if cohort.views else "no measures"
    return cohort.exclude(np.where(has_data, "", reason).tolist())


def _check_names_exist(names: Sequence[str], cohort: Cohort, options: ReadOptions) -> None:
    for pattern in options.feature_patterns:
        if not any(is_pattern_match(name, pattern) for name in names):
            raise NeurositeError(
                f"`feature_columns={pattern!r}` matches no column of `features`: "
                f"{format_list(names)}."
            )
    keys = {get_column_key(name) for name in (*names, *cohort.table, *cohort.people)}
    keywords_by_column = dict.fromkeys(options.column_codes, "codes") | {
        options.subject_column: "subject_column"
    }
    for name, keyword in keywords_by_column.items():
        if name and get_column_key(name) not in keys:
            raise NeurositeError(f"`{keyword}` names the column {name!r}, which no table has.")
