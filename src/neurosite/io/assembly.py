"""Join the subject table and the scans into a cohort, and record every exclusion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from neurosite.cohort.cohort import DEFAULT_SITE, NO_SCAN, Cohort, Exclusion, MissingScan, View
from neurosite.cohort.covariates import PHENOTYPES
from neurosite.cohort.criteria import Criterion, append_criteria
from neurosite.cohort.manifest import FileEntry, Manifest
from neurosite.io import size_limits
from neurosite.io.evidence import ReadLog
from neurosite.io.manifest import list_view_files
from neurosite.io.options import AbideSubset, ReadOptions
from neurosite.io.pipelines import abide
from neurosite.io.runs import RunSource, ScanSet
from neurosite.io.session_coverage import filter_sessions
from neurosite.io.subjects.conditions import ORDER_OPERATORS, Condition
from neurosite.io.subjects.label_coding import LabelCoding, build_named_target
from neurosite.io.subjects.selection import MotionFilter, RowSelection, expand_session_rows
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.io.subjects.table_reader import SubjectRows, SubjectTableReader
from neurosite.support.errors import NeurositeError, format_list
from neurosite.targets import UNLABELED, BinaryTarget, ContinuousTarget, Target


def assemble_cohort(
    scan_sets: Sequence[ScanSet],
    participants: RawSubjectTable | None,
    options: ReadOptions,
    read_log: ReadLog,
) -> Cohort:
    """Return the cohort of subjects who have every view and pass the filters, sorted by ID."""
    conditions = [Condition.parse(text) for text in options.conditions]
    participants = expand_session_rows(
        participants, [scans.runs for scans in scan_sets], conditions
    )
    table_reader = selection = None
    if participants:
        participants = _detect_abide_table(participants, scan_sets, read_log)
        table_reader = SubjectTableReader(participants, options, read_log)
        sessions = list(
            {run.session for scans in scan_sets for runs in scans.runs.values() for run in runs}
        )
        derived = table_reader.build_derived_columns()
        selection = RowSelection.from_conditions(
            participants, table_reader.table, derived, conditions, sessions
        )
    else:
        if options.predictor:
            needed = format_list(options.predictors)
            raise NeurositeError(f"The model needs a table with {needed}: give `participants`.")
        for keyword in ("confound", "describe", "family_column", "target", "classes", "codes"):
            if getattr(options, keyword):
                raise NeurositeError(f"`{keyword}` needs a table: give `participants`.")

    names = _make_unique_view_names(scan_sets)
    rows, runs, exclusions = _select_subjects(scan_sets, names, selection, options, read_log)
    _filter_session_motion(scan_sets, rows, runs, selection, options, read_log)
    if options.min_volumes is not None or options.max_missing is not None:
        _filter_session_coverage(scan_sets, rows, runs, selection, options, read_log)
    subject_frame = pd.DataFrame({"subject": list(rows), "site": DEFAULT_SITE, "label": UNLABELED})
    subject_frame[list(PHENOTYPES)] = np.nan
    default_target = BinaryTarget() if participants else build_named_target(LabelCoding(), options)
    cohort = Cohort(
        subject_frame, subject_frame[["subject"]].copy(), (), default_target, exclusions
    )
    if participants and table_reader and selection:
        subject_rows = SubjectRows(list(rows), list(rows.values()), participants.source)
        cohort = _add_subject_columns(
            replace(
                cohort,
                conditions=selection.applied_conditions,
                criteria=_list_criteria(selection, options),
            ),
            table_reader,
            subject_rows,
            options,
            participants,
        )

    retained_runs = [runs[subject] for subject in cohort.people["subject"].tolist()]
    views = tuple(
        _build_view(
            scans,
            name,
            [subject_runs[index] for subject_runs in retained_runs],
            cohort,
            read_log,
            is_only_view=len(scan_sets) == 1,
        )
        for index, (scans, name) in enumerate(zip(scan_sets, names, strict=True))
    )
    if table_reader:
        table_reader.check_requested(cohort.people, "confound", cohort.confounds)
        table_reader.check_requested(cohort.people, "predictor", cohort.predictors)
        table_reader.check_requested(cohort.people, "describe", cohort.described_columns)
        table_reader.record_roles(cohort.people)
        # Done last, since building the views fills mean FD.
        cohort.people[list(table_reader.leaking_phenotypes)] = np.nan
    table_paths = participants.files if participants else ()
    sources = [*table_paths, *(path for scans in scan_sets for path in scans.sources)]
    tables = Manifest(tuple(FileEntry(path, "table") for path in table_paths))
    return replace(
        cohort,
        views=views,
        notes=tuple(dict.fromkeys(read_log.notes)),
        decisions=tuple(read_log.decisions),
        sources=(*sources, *(view.atlas for view in views if view.atlas)),
        manifest=tables + read_log.manifest,
    )


def _filter_session_motion(
    scan_sets: Sequence[ScanSet],
    rows: dict[str, list[int]],
    runs: dict[str, list[list[RunSource]]],
    selection: RowSelection | None,
    options: ReadOptions,
    read_log: ReadLog,
) -> None:
    """Remove from `runs` and `rows` the sessions that fail a limit on mean FD."""
    conditions = map(Condition.parse, options.conditions)
    limits = [c for c in conditions if c.phenotype == "mean_fd" and c.comparison in ORDER_OPERATORS]
    if options.max_fd is not None:
        limits.append(Condition.parse(f"mean_fd<{min(options.max_fd, 1e9)}"))  # inf is not parsed
    if not limits:
        return
    motion_filter = MotionFilter(limits, [scans.read_mean_fd for scans in scan_sets])
    affected = []
    for subject, original_runs in list(runs.items()):
        rows[subject], runs[subject] = motion_filter.filter_sessions(
            subject, rows[subject], original_runs, selection
        )
        if runs[subject] != original_runs:
            affected.append(subject)
    if affected:
        read_log.notes.append(
            f"Sessions with too much motion are left out for {len(affected)} subjects, whose "
            f"other sessions are used: {format_list(affected)}."
        )


def _filter_session_coverage(
    scan_sets: Sequence[ScanSet],
    rows: dict[str, list[int]],
    runs: dict[str, list[list[RunSource]]],
    selection: RowSelection | None,
    options: ReadOptions,
    read_log: ReadLog,
) -> None:
    """Remove from `runs` and `rows` the sessions that fail `min_volumes` or `max_missing`."""
    affected = set()
    for index, scans in enumerate(scan_sets):
        view_runs = {subject: views[index] for subject, views in runs.items()}
        for subject, retained in filter_sessions(scans, view_runs, options).items():
            runs[subject][index] = retained
            affected.add(subject)
    if selection:
        rows |= {s: selection.get_scanned_rows(rows[s], runs[s]) for s in affected}
    if affected:
        read_log.notes.append(
            f"Sessions that fail `min_volumes` or `max_missing` are left out for {len(affected)} "
            f"subjects: {format_list(sorted(affected))}."
        )


def _detect_abide_table(
    participants: RawSubjectTable, scan_sets: Sequence[ScanSet], read_log: ReadLog
) -> RawSubjectTable:
    files = (next(iter(scans.runs.values()))[0].file for scans in scan_sets if scans.runs)
    has_abide_scans = any(file and file.pipeline == abide.PIPELINE_NAME for file in files)
    if evidence := abide.find_table_evidence(
        participants.table, participants.source, has_abide_scans=has_abide_scans
    ):
        read_log.record_decision(
            "Codes",
            "ABIDE's: DX_GROUP 1 is autism, SEX 1 is male, sites are institutions",
            evidence,
        )
    return replace(participants, abide_evidence=evidence)


def _resolve_abide_subset(table: RawSubjectTable, options: ReadOptions) -> AbideSubset:
    """Return `abide_subset`, whose default applies only to ABIDE's table."""
    is_applicable = table.abide_evidence or options.abide_subset != "papers"
    return options.abide_subset if is_applicable else "all"


def _list_criteria(selection: RowSelection, options: ReadOptions) -> tuple[Criterion, ...]:
    """Return the criteria that `_select_subjects` applies, in its order."""
    table = selection.raw_table
    return append_criteria(
        abide.list_subset_criteria(table.table, _resolve_abide_subset(table, options)),
        *(Condition.parse(text).criterion for text in selection.applied_conditions),
    )


def _select_subjects(
    scan_sets: Sequence[ScanSet],
    names: Sequence[str],
    selection: RowSelection | None,
    options: ReadOptions,
    read_log: ReadLog,
) -> tuple[dict[str, list[int]], dict[str, list[list[RunSource]]], tuple[Exclusion, ...]]:
    """Return each subject's table rows, their runs in each view, and the exclusions."""
    exclusions = list(
        {
            exclusion.subject: exclusion
            for scans in reversed(scan_sets)
            for exclusion in scans.exclusions
        }.values()
    )
    rows_by_subject: dict[str, list[int]] = {}
    subset_reasons: list[str] = []
    if selection:
        table = selection.raw_table
        rows_by_subject = table.rows_by_subject
        subset = _resolve_abide_subset(table, options)
        subset_reasons = abide.list_subset_exclusions(table.table, subset, table.source)
        exclusions += [
            Exclusion(f"(row {n})", "the row has no ID")
            for n, s in enumerate(table.ids, 1)
            if not s
        ]

    rows, runs, subjects_without_data = {}, {}, set()
    for subject in sorted(set(rows_by_subject).union(*(scans.runs for scans in scan_sets))):
        reason = subset_reasons[rows_by_subject[subject][0]] if subject in rows_by_subject else ""
        missing_views = [
            name for name, scans in zip(names, scan_sets, strict=True) if subject not in scans.runs
        ]
        has_other_data = len(missing_views) < len(names) or (
            subject in rows_by_subject and options.feature_tables
        )
        if missing_views and not reason and not (options.keep_incomplete and has_other_data):
            reason = f"{NO_SCAN} in {format_list(missing_views)}"
            if len(missing_views) == len(names):
                reason = NO_SCAN
                subjects_without_data.add(subject)
        retained_rows: list[int] = []
        views = [scans.runs.get(subject, []) for scans in scan_sets]
        if selection and not reason:
            retained_rows, views, reason = selection.filter_subject(subject, views)
        if reason:
            exclusions.append(Exclusion(subject, reason))
        else:
            rows[subject], runs[subject] = retained_rows, views
    read_log.manifest += Manifest(subjects_without_data=frozenset(subjects_without_data))
    if not rows:
        examples = {
            exclusion.reason: f"{exclusion.subject} ({exclusion.reason})"
            for exclusion in reversed(exclusions)
        }
        raise NeurositeError(
            f"No participant is left to analyse: {format_list(examples.values(), 4)}. Check the "
            "filters, and that every `data` holds the same participants under the same IDs."
        )
    size_limits.check_limit("The cohort", len(rows), size_limits.MAX_SUBJECTS, "participants")
    return rows, runs, tuple(exclusions)


def _add_subject_columns(
    cohort: Cohort,
    table_reader: SubjectTableReader,
    subject_rows: SubjectRows,
    options: ReadOptions,
    participants: RawSubjectTable,
) -> Cohort:
    subject_frame = table_reader.build_subject_frame(subject_rows)
    target: Target
    if options.target:
        target = ContinuousTarget(table_reader.add_target_column(subject_rows, subject_frame))
        reasons = np.where(subject_frame["label"].isna(), f"no {target.column}", "").tolist()
    else:
        label_coding, values = table_reader.read_labels(subject_rows)
        subject_frame.insert(
            2, "label", [label_coding.codes.get(value, UNLABELED) for value in values]
        )
        target = build_named_target(label_coding, options)
        reasons = [
            "" if v in label_coding.codes else f"group {v} is not compared" if v else "no label"
            for v in values
        ]
    cohort = replace(
        cohort,
        people=subject_frame,
        table=subject_rows.select_display_rows(participants.table),
        codebook=table_reader.table.codebook,
        target=target,
        confounds=table_reader.add_confounds(subject_rows, subject_frame),
        predictors=table_reader.add_predictors(subject_rows, subject_frame),
        described_columns=table_reader.add_described_columns(subject_rows, subject_frame),
    )
    return cohort if options.labels == "optional" else cohort.exclude(reasons)


def _build_view(
    scans: ScanSet,
    name: str,
    subject_runs: list[list[RunSource]],
    cohort: Cohort,
    read_log: ReadLog,
    *,
    is_only_view: bool,
) -> View:
    """Build one view, and fill the missing mean FD of `cohort` from the pipeline's files."""
    if not any(subject_runs):
        raise NeurositeError(
            f"No remaining participant has a scan in {name}. Check the filters and IDs."
        )
    view = scans.make_view([runs for runs in subject_runs if runs], scans.read_log)
    available_scans = iter(view.scans)
    view = replace(
        view,
        name=name,
        scans=tuple(next(available_scans) if r else MissingScan() for r in subject_runs),
    )
    read_log.notes += scans.read_log.notes
    for decision in scans.read_log.decisions:
        read_log.decisions.append(
            decision if is_only_view else replace(decision, topic=f"{decision.topic} ({name})")
        )
    if scans.read_mean_fd:
        pairs = zip(cohort.people["mean_fd"].tolist(), subject_runs, strict=True)
        cohort.people["mean_fd"] = [
            scans.read_mean_fd(runs) if runs and np.isnan(fd) else fd for fd, runs in pairs
        ]
    files = tuple(list_view_files(scans, view, cohort.people["subject"].tolist(), subject_runs))
    read_log.manifest += Manifest(files) + scans.read_log.manifest
    return view


def _make_unique_view_names(scan_sets: Sequence[ScanSet]) -> list[str]:
    """Return the view names, suffixing duplicates with their preprocessing or a number."""
    names = []
    for scans in scan_sets:
        duplicate_steps = [other.preprocessing for other in scan_sets if other.name == scans.name]
        steps = scans.preprocessing.items()
        distinct_values = [
            value for key, value in steps if any(o.get(key) != value for o in duplicate_steps)
        ]
        names.append("-".join([scans.name, *distinct_values]))
    return [f"{name}-{n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]
