"""Read the BIDS files beside participants.tsv: sessions.tsv, phenotype/ and JSON sidecars."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from neurosite.cohort.cell_parsing import is_missing
from neurosite.io import size_limits
from neurosite.io.column_names import KNOWN_KEYS, SUBJECT_COLUMNS, get_column_key
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.sidecar import read_json
from neurosite.io.formats.tables import read_table
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.conditions import Condition
from neurosite.io.subjects.table import RawSubjectTable, get_id_key
from neurosite.io.subjects.visits import find_visit_column, get_visit_key
from neurosite.support.errors import NeurositeError, format_list

PARTICIPANT_COLUMN, SESSION_COLUMN = "participant_id", "session_id"


def join_bids_tables(
    participants: RawSubjectTable, path: Path, options: ReadOptions, read_log: ReadLog
) -> RawSubjectTable:
    """Join the known or requested columns only, since phenotype/ can be very large."""
    sidecar = _read_sidecar(path)
    if not path.name.casefold().startswith("participants."):
        return replace(participants, sidecar=sidecar)
    requested_keys = KNOWN_KEYS | set(map(get_column_key, _list_requested_columns(options)))
    table, directory = participants.table, path.parent
    joined_paths = []

    session_files = sorted(directory.glob("sub-*/sub-*_sessions.tsv"))
    other_files = [*directory.glob("sessions.tsv"), *sorted(directory.glob("phenotype/*.tsv*"))]
    file_groups = [session_files, *([file] for file in other_files)]
    for paths in filter(None, file_groups):
        header = size_limits.read_first_line(paths[0]).decode(errors="replace").split("\t")
        is_phenotype = paths[0].parent.name == "phenotype"
        header_keys = set(map(get_column_key, header)) - {"participantid", "sessionid"}
        if is_phenotype and not header_keys & requested_keys:
            continue
        extra_table = pd.concat(
            [_read_bids_table(path, requested_keys) for path in paths], ignore_index=True
        ).fillna("")
        if (
            merged := _join_table(table, participants.id_column, extra_table, paths[0], read_log)
        ) is not None:
            table = merged
            joined_paths += paths
            sidecar |= _read_sidecar(paths[0])
    if joined_paths:
        names = format_list((path.relative_to(directory) for path in joined_paths), 3)
        read_log.record_decision("Further tables", names, "BIDS keeps them beside the table")
    return replace(
        participants, table=table, sidecar=sidecar, files=(*participants.files, *joined_paths)
    )


def _list_requested_columns(options: ReadOptions) -> list[str]:
    columns = [options.outcome_column, options.site_column, options.family_column]
    columns += [*options.confounds, *options.predictors, *options.phenotype_columns.values()]
    columns += options.described_columns
    return [*filter(None, columns), *(Condition.parse(text).name for text in options.conditions)]


def _read_bids_table(path: Path, requested_keys: frozenset[str]) -> pd.DataFrame:
    table = read_table(path, [*SUBJECT_COLUMNS, SESSION_COLUMN])
    if PARTICIPANT_COLUMN not in table and path.parent.name.startswith("sub-"):
        table[PARTICIPANT_COLUMN] = path.parent.name
    if PARTICIPANT_COLUMN not in table:
        raise NeurositeError(
            f"{path} has no column {PARTICIPANT_COLUMN}, which BIDS requires. Add it."
        )
    return table[[column for column in table if get_column_key(column) in requested_keys]]


def _join_table(
    table: pd.DataFrame, id_column: str, extra_table: pd.DataFrame, path: Path, read_log: ReadLog
) -> pd.DataFrame | None:
    """Return a row for each visit, or None. Visit-level values replace subject-level values."""
    visit_column, has_sessions = find_visit_column(table), SESSION_COLUMN in extra_table
    left, right = (
        pd.DataFrame({"subject": frame[column].map(get_id_key), "row": range(len(frame))})
        for frame, column in ((table, id_column), (extra_table, PARTICIPANT_COLUMN))
    )
    if has_sessions:
        right["visit"] = extra_table[SESSION_COLUMN].map(get_visit_key)
        if visit_column:
            left["visit"] = table[visit_column].map(get_visit_key)
    if right.drop(columns="row").duplicated().any():
        read_log.notes.append(
            f"{path} is not read: it has several rows for one participant and session."
        )
        return None
    keys = [key for key in left if key != "row"]
    pairs = left.merge(right, how="left", on=keys, suffixes=("", "_of_extra"))
    merged = table.iloc[pairs["row"]].reset_index(drop=True)
    added = extra_table.reindex(pairs["row_of_extra"]).reset_index(drop=True).fillna("")
    columns_by_key = {get_column_key(column): column for column in table}
    for name in added.columns.drop(
        [PARTICIPANT_COLUMN, SESSION_COLUMN]
        if visit_column and has_sessions
        else [PARTICIPANT_COLUMN]
    ):
        column = columns_by_key.get(get_column_key(name))
        if column is None:
            merged[name] = added[name]
        elif has_sessions:
            merged[column] = merged[column].where(added[name].map(is_missing), added[name])
        else:
            merged[column] = added[name].where(merged[column].map(is_missing), merged[column])
    return merged


def _read_sidecar(table: Path) -> dict[str, dict[str, Any]]:
    name = re.sub(r"(\.[a-z]+)+$", ".json", table.name, flags=re.IGNORECASE)
    candidate_paths = (
        table.with_name(name),
        table.parent.with_name("sessions.json") if "_sessions" in name else None,
    )
    descriptions = next(
        (
            read_json(path)
            for path in candidate_paths
            if path and path != table and os.path.lexists(path)
        ),
        {},
    )
    return {
        get_column_key(column): description
        for column, description in descriptions.items()
        if isinstance(description, dict)
    }
