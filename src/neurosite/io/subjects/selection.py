"""Select each subject's table rows and sessions that pass the filters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurosite.cohort.subject_table import ParsedColumn, SubjectTable
from neurosite.io.column_names import VISIT_COLUMNS
from neurosite.io.formats.tables import match_columns
from neurosite.io.runs import RunSource
from neurosite.io.subjects.conditions import Condition
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.io.subjects.visits import find_visit_column, get_visit_key
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list

RunsBySubject = Mapping[str, list[RunSource]]
MotionReader = Callable[[list[RunSource]], float] | None


def expand_session_rows(
    participants: RawSubjectTable | None,
    views: Sequence[RunsBySubject],
    conditions: Sequence[Condition],
) -> RawSubjectTable | None:
    """Add a row for each session, if a filter names sessions and only the file names have them."""
    if not views or not any(condition.is_visit_filter for condition in conditions):
        return participants
    if participants and match_columns(participants.table, VISIT_COLUMNS):
        return participants
    sessions = {s: sorted({run.session for run in runs}) for s, runs in views[0].items()}
    if not any(map(any, sessions.values())):
        return participants
    if participants is None:
        participants = RawSubjectTable.from_scan_ids(sessions)
    table = participants.table.assign(session=[sessions.get(s, [""]) for s in participants.ids])
    return replace(participants, table=table.explode("session", ignore_index=True))


@dataclass(frozen=True)
class RowSelection:
    """The rows that pass `where`. Filters apply first, since a diagnosis may differ by visit."""

    raw_table: RawSubjectTable
    exclusion_reasons: list[str]  # of each row; "" if it is retained
    applied_conditions: tuple[str, ...]
    visit_column: str | None
    visit_keys: list[str]  # of each row
    has_visit_filter: bool
    has_one_session: bool  # among all scans
    mean_fd: Floats  # of each row

    @classmethod
    def from_conditions(
        cls,
        participants: RawSubjectTable,
        table: SubjectTable,
        derived: pd.DataFrame,
        conditions: Sequence[Condition],
        sessions: Sequence[str],
    ) -> "RowSelection":
        """Evaluate `conditions`. Those on a column that neither table has are left to `screen`."""
        cells = table.cells
        has_visits = len(participants.rows_by_subject) < len(cells)
        filtered_columns = match_columns(cells, [c.name for c in conditions if has_visits])
        visit_column = find_visit_column(
            cells,
            sessions,
            [c for c in filtered_columns if _is_unique_within_subjects(participants, c)],
        )
        failures, applied, has_visit_filter = [""] * len(cells), [], False
        for condition in conditions:
            # Motion may yet come from the pipeline's files.
            column = condition.find_column(table, derived.drop(columns="mean_fd"))
            if column is None and condition.is_visit_filter and visit_column:
                column = table.get_column(visit_column)
            if column is not None:
                has_visit_filter |= column.name == visit_column
                reasons = condition.list_failures(column)
                failures = [a or b for a, b in zip(failures, reasons, strict=True)]
                applied.append(condition.text)
        visit_keys = (
            [get_visit_key(cell) for cell in cells[visit_column].tolist()]
            if visit_column
            else [""] * len(cells)
        )
        return cls(
            participants,
            failures,
            tuple(applied),
            visit_column,
            visit_keys,
            has_visit_filter,
            has_one_session=len(set(map(get_visit_key, sessions))) == 1,
            mean_fd=derived["mean_fd"].to_numpy(),
        )

    def filter_subject(
        self, subject: str, views: list[list[RunSource]]
    ) -> tuple[list[int], list[list[RunSource]], str]:
        """Return the retained rows, each view's retained runs, and the exclusion reason or ""."""
        subject_rows = self.raw_table.rows_by_subject.get(subject, [])
        if not subject_rows:
            return (
                [],
                views,
                f"{Condition.parse(self.applied_conditions[0]).name} unknown"
                if self.applied_conditions
                else "",
            )
        rows = [row for row in subject_rows if not self.exclusion_reasons[row]]
        if not rows:
            return [], views, self.exclusion_reasons[subject_rows[0]]
        if self.has_visit_filter or len(rows) < len(subject_rows):
            view_count = sum(map(bool, views))
            views = [runs and self.match_runs(subject, runs, rows) for runs in views]
            if sum(map(bool, views)) < view_count:
                return [], views, "no scan of the chosen visit"
        return self.get_scanned_rows(rows, views), views, ""

    def get_scanned_rows(self, rows: list[int], views: list[list[RunSource]]) -> list[int]:
        """Drop the rows of visits without a scan, which would shift the age or change the label."""
        scanned = {get_visit_key(run.session) for runs in views for run in runs} - {""}
        return [row for row in rows if self.visit_keys[row] in scanned] or rows

    def match_runs(self, subject: str, runs: list[RunSource], rows: list[int]) -> list[RunSource]:
        """Return those of a subject's `runs` that belong to the visits in `rows`."""
        if runs[0].table_row is not None:
            return [run for run in runs if run.table_row in rows]
        sessions = {get_visit_key(run.session) for run in runs}
        if sessions == {""} and len(runs) == 1:
            return runs
        if sessions & set(self.visit_keys) - {""}:
            selected_visits = {self.visit_keys[row] for row in rows}
            return [run for run in runs if get_visit_key(run.session) in selected_visits]
        if len(sessions) == 1 and (
            len(self.raw_table.rows_by_subject[subject]) == 1
            or (self.has_one_session and all(sessions))
        ):
            return runs
        content = (
            f"{self.visit_column!r} holds {format_list(sorted(set(self.visit_keys)), 4)}"
            if self.visit_column
            else "it has no column session"
        )
        raise NeurositeError(
            f"The filters keep some visits of {subject}, but which scans those are is unknown: "
            f"{format_list((run.relative_stem for run in runs), 3)} do not match "
            f"{self.raw_table.source}, where {content}. Give the table a column session with the "
            "sessions as the files name them, such as ses-1."
        )


@dataclass(frozen=True)
class MotionFilter:
    """Drop a subject's sessions that fail the limits on mean FD, before sessions are merged.

    If all fail, all are retained, so that the screening excludes the subject with its reason.
    """

    conditions: list[Condition]
    readers: list[MotionReader]  # of each view

    def filter_sessions(
        self,
        subject: str,
        rows: list[int],
        views: list[list[RunSource]],
        selection: RowSelection | None,
    ) -> tuple[list[int], list[list[RunSource]]]:
        """Return the retained rows of the table, and the retained runs of each view."""
        if selection and not np.isnan(selection.mean_fd[rows]).all():
            retained = [row for row in rows if self._is_within_limits(selection.mean_fd[row])]
            if 0 < len(retained) < len(rows):
                matched = [runs and selection.match_runs(subject, runs, retained) for runs in views]
                return retained, [
                    matched_runs or runs for matched_runs, runs in zip(matched, views, strict=True)
                ]
            return rows, views
        views = list(map(self._filter_runs, views, self.readers))
        return selection.get_scanned_rows(rows, views) if selection else rows, views

    def _filter_runs(self, runs: list[RunSource], read_mean_fd: MotionReader) -> list[RunSource]:
        sessions = {run.session for run in runs}
        if len(sessions) < 2 or read_mean_fd is None:
            return runs
        accepted = {
            session
            for session in sessions
            if self._is_within_limits(read_mean_fd([run for run in runs if run.session == session]))
        }
        return [run for run in runs if run.session in accepted] or runs

    def _is_within_limits(self, mean_fd: float) -> bool:
        column = ParsedColumn("mean_fd", "the cohort", [f"{mean_fd}"], np.array([mean_fd]))
        return not any(condition.list_failures(column)[0] for condition in self.conditions)


def _is_unique_within_subjects(participants: RawSubjectTable, column: str) -> bool:
    cells = participants.table[column].tolist()
    repeated_rows = [rows for rows in participants.rows_by_subject.values() if len(rows) > 1]
    return all(len({cells[row] for row in rows}) == len(rows) for rows in repeated_rows)
