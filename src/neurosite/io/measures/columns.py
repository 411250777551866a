"""Collect the numeric columns of a view's files, and select those that are brain measures."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_table import (
    Codebook,
    ColumnSpec,
    ParsedColumn,
    SubjectTable,
    check_decoded,
)
from neurosite.io.column_names import KNOWN_KEYS, VISIT_COLUMNS, get_column_key
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.tables import match_columns
from neurosite.io.measures.ids import INDEX_COLUMN_PATTERN
from neurosite.io.measures.names import (
    find_non_brain_kind,
    get_measure_key,
    is_known_measure,
    is_zero_if_absent,
)
from neurosite.io.measures.roles import find_non_measures, find_outcome_copies
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.conditions import Condition
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list

MIN_INDEX_ROWS = 10
MIN_SHARED_COLUMNS = 3  # measures that the subject table also has, for the two to be one table
BRAIN_ROLE, UNUSED_ROLE = "brain", "unused"


@dataclass
class CandidateColumns:
    """The numeric columns of one view's files, with a value for each subject of the cohort."""

    values: dict[str, Floats] = field(default_factory=dict)
    unvalidated_columns: list[tuple[str, ParsedColumn, RawSubjectTable]] = field(
        default_factory=list
    )
    exclusion_reasons: dict[str, str] = field(default_factory=dict)  # by column
    shared_columns: list[str] = field(default_factory=list)  # also in the subject table

    def add_column(self, name: str, values: Floats, source: str) -> str:
        """Add a file's column, and return its name. It counts once where files agree on it."""
        if name in self.values:
            if (merged := _merge_columns(self.values[name], values)) is None:
                name = f"{name} ({Path(source).stem})"
            values = values if merged is None else merged
        self.values[name] = values
        return name


def build_frame(columns: Mapping[str, Floats], subject_count: int) -> pd.DataFrame:
    values = np.array(list(columns.values()), dtype=float).reshape(len(columns), subject_count)
    return pd.DataFrame(values.T, columns=list(columns), copy=False)


def is_pattern_match(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name.casefold(), pattern.casefold())


def collect_columns(
    raw_table: RawSubjectTable,
    subject_by_row: Mapping[int, int],
    cohort: Cohort,
    options: ReadOptions,
    candidates: CandidateColumns,
) -> None:
    """Add the numeric columns of `part` that have no other role by name."""
    roles = [options.subject_column, options.outcome_column, options.site_column]
    roles += [options.family_column, *options.confounds, *options.predictors]
    roles += options.phenotype_columns.values()
    requested_keys = {get_column_key(name) for name in roles if name}
    measure_names = {*options.feature_patterns, *options.trained_measures}
    names = []
    for name in raw_table.table.columns.drop(raw_table.id_column).tolist():
        if get_column_key(name) in requested_keys and name not in options.trained_measures:
            candidates.exclusion_reasons[name] = "an option gives it another role"
        elif name in measure_names or not (
            get_column_key(name) in KNOWN_KEYS or INDEX_COLUMN_PATTERN.fullmatch(name)
        ):
            names.append(name)
        else:
            candidates.exclusion_reasons[name] = "the name of an ID, label or phenotype"
    shared_columns = [name for name in names if name in cohort.table]
    if shared_columns == names and len(raw_table.table.columns) > MIN_SHARED_COLUMNS:
        candidates.shared_columns += shared_columns

    specs = {
        column: ColumnSpec(codes)
        for name, codes in options.column_codes.items()
        for column in match_columns(raw_table.table, [name])
    }
    codebook = Codebook(specs, options.missing_values, raw_table.has_semicolons)
    table = SubjectTable(raw_table.table, raw_table.source, codebook)
    values, columns = table.parse_measures(names)
    rows = _select_visit(table, sorted(subject_by_row), options)
    subjects = np.array([subject_by_row[row] for row in rows], dtype=int)
    is_counter = (np.diff(values, axis=0) == 1).all(axis=0) & (values[0] <= 1)
    is_counter &= (len(values) >= MIN_INDEX_ROWS) & (values[0] % 1 == 0)
    by_subject = np.full((len(names), len(cohort)), np.nan)
    by_subject[:, subjects] = values.T[:, rows]
    for position in np.flatnonzero(pd.Index(subjects).duplicated(keep="last")):
        pair = values[rows[position], ~is_counter], by_subject[~is_counter, subjects[position]]
        if not np.array_equal(*pair, equal_nan=True):
            raise NeurositeError(
                f"{raw_table.source} has different rows for one participant, "
                f"{raw_table.ids[rows[position]]}. Keep the row of the visit that is analysed, or "
                "choose it with `where`."
            )
    for index, name in enumerate(names):
        column = columns.get(name)
        is_text = column is not None and column.is_text
        if is_text and not (name in measure_names or is_known_measure(name)):
            candidates.exclusion_reasons[name] = "text"
            continue
        joined_name = candidates.add_column(name, by_subject[index], raw_table.source)
        candidates.unvalidated_columns += [(joined_name, column, raw_table)] if column else []
        if is_counter[index]:
            candidates.exclusion_reasons[joined_name] = "row numbers"


def _select_visit(table: SubjectTable, rows: list[int], options: ReadOptions) -> list[int]:
    """Apply the conditions on visits, if the table of measures has a column of visits."""
    conditions = [
        condition
        for condition in map(Condition.parse, options.conditions)
        if condition.is_visit_filter
    ]
    for condition in conditions:
        for name in match_columns(table.cells, [condition.name, *VISIT_COLUMNS])[:1]:
            failures = condition.list_failures(table.get_column(name))
            rows = [row for row in rows if not failures[row]]
    return rows


def select_measures(
    view: str, candidates: CandidateColumns, cohort: Cohort, options: ReadOptions, read_log: ReadLog
) -> dict[str, Floats]:
    """Return the columns that are brain measures, and record the role of every column."""
    names, excluded = list(candidates.values), dict(candidates.exclusion_reasons)
    if options.trained_measures:
        keys = set(map(get_measure_key, options.trained_measures))
        declared = [name for name in names if get_measure_key(name) in keys]
        evidence, default_reason = "the model was trained on them", "the model does not use them"
    elif patterns := options.feature_patterns:
        declared = [
            n
            for n in names
            if any(is_pattern_match(n.partition(" (")[0], p) or n == p for p in patterns)
        ]
        evidence, default_reason = "`feature_columns` says so", "`feature_columns` does not match"
    else:
        declared, evidence, default_reason = (
            list(filter(is_known_measure, names)),
            "a known tool's names",
            "",
        )
    undeclared = pd.Index(names).difference([*declared, *excluded], sort=False).tolist()
    if default_reason:
        excluded |= dict.fromkeys(undeclared, default_reason)
    elif undeclared:
        values = build_frame({name: candidates.values[name] for name in undeclared}, len(cohort))
        reasons = find_non_measures(values.to_numpy(), cohort, candidates.shared_columns)
        excluded |= {
            name: f"named like {kind}" for name in undeclared if (kind := find_non_brain_kind(name))
        }
        shared_columns = cohort.table.columns.intersection(undeclared)
        # The subject table may hold the measures too. If a tool names most, the rest are its own.
        if len(declared) <= len(undeclared):
            shared_columns = shared_columns.difference(candidates.shared_columns)
        excluded |= dict.fromkeys(shared_columns, "a column of the subject table")
        excluded |= {undeclared[index]: reason for index, reason in sorted(reasons.items())}
    if declared and not options.trained_measures:
        values = build_frame({name: candidates.values[name] for name in declared}, len(cohort))
        if copies := [declared[index] for index in find_outcome_copies(values.to_numpy(), cohort)]:
            raise NeurositeError(
                f"In {view}, {format_list(copies)} repeats the outcome. Take it out of the table: "
                "`features` is for measures of the brain."
            )
    for name in declared:
        excluded.pop(name, None)
    measures = {
        name: column_values
        for name, column_values in candidates.values.items()
        if name not in excluded
    }

    read_log.record_columns(view, dict.fromkeys(measures, BRAIN_ROLE), "continuous")
    read_log.record_columns(view, dict.fromkeys(declared, BRAIN_ROLE), evidence)
    groups = defaultdict(list)
    for name, reason in excluded.items():
        groups[reason].append(name)
    for reason, group in groups.items():
        read_log.record_columns(view, dict.fromkeys(group, UNUSED_ROLE), reason)
    summary = "; ".join(f"{format_list(group, 20)} ({reason})" for reason, group in groups.items())
    if not measures and not options.trained_measures:
        raise NeurositeError(
            f"{view} has no measures of the brain: {summary or 'it has only IDs'}. Name the "
            "measures with `feature_columns`, and give phenotypes with `predictor`."
        )
    if summary:
        suggestion = "" if default_reason else " To choose the measures, give `feature_columns`."
        read_log.notes.append(f"In {view}, these are not used as measures: {summary}.{suggestion}")
    check_decoded(list(measures), f"The header of {view}")
    for name, column, part in candidates.unvalidated_columns:
        if name in measures:
            column.get_numbers("a measure", part.ids)
    return measures


def _merge_columns(first: Floats, second: Floats) -> Floats | None:
    """Return the union of two columns' values, or None if they disagree on a subject."""
    if (np.abs(first - second) > 1e-4 * np.abs(second)).any():
        return None
    return np.where(np.isnan(first), second, first)


def normalize_measures(
    measures: Mapping[str, Floats], view: str, read_log: ReadLog
) -> dict[str, Floats]:
    """Make absent structures missing, and merge the names that versions give to one measure."""
    result: dict[str, Floats] = {}
    first_names: dict[str, str] = {}
    absent, renamed = [], []
    for name, values in measures.items():
        result[name] = values
        if not values.all() and np.nanmin(values) == 0 and is_zero_if_absent(name):
            result[name] = np.where(values == 0, np.nan, values)
            absent.append(name)
        first = first_names.setdefault(get_measure_key(name), name)
        if first != name and (merged := _merge_columns(result[first], result[name])) is not None:
            result[first] = merged
            del result[name]
            renamed.append(f"{name} is {first}")
    if absent:
        read_log.notes.append(
            f"In {view}, 0 marks an absent structure and is read as missing: "
            f"{format_list(absent, 4)}."
        )
    if renamed:
        read_log.notes.append(f"In {view}, renamed measures are merged: {format_list(renamed, 4)}.")
    return result
