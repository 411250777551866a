"""Locate and read the subject table, and select the sheets of a workbook."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from neurosite.io.column_names import LABEL_COLUMNS, SUBJECT_COLUMNS, get_column_key
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.tables import TABLE_NAME_PATTERN, match_columns, read_sheets
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.bids_tables import join_bids_tables
from neurosite.io.subjects.label_coding import has_group_names, split_label_list
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.errors import NeurositeError, format_list

MAX_PARENT_DEPTH = 6
SHEET_COLUMN = "sheet"


def find_subject_table(directories: Iterable[Path]) -> Path | None:
    """Return the nearest table with a conventional name in or above one of `directories`."""
    for start in directories:
        for directory in [start, *start.parents][: MAX_PARENT_DEPTH + 1]:
            try:
                names = sorted(filter(TABLE_NAME_PATTERN.fullmatch, os.listdir(directory)))
            except OSError:
                continue
            names = [name for name in names if not name.startswith((".", "~$"))]
            if len(names) > 1:
                raise NeurositeError(
                    f"{directory} holds several tables: {format_list(names)}. "
                    "Choose one with `participants`."
                )
            if names:
                return directory / names[0]
    return None


def read_subject_table(path: Path, options: ReadOptions, read_log: ReadLog) -> RawSubjectTable:
    id_column = options.subject_column
    default_columns = SUBJECT_COLUMNS if id_column is None or options.feature_tables else ()
    sheets = read_sheets(path, [*filter(None, [id_column]), *default_columns])
    names, evidence = _select_sheets(sheets, path, options)
    if names != [""]:
        read_log.record_decision("Sheet", format_list(names), evidence)
    parts = [RawSubjectTable.from_options(sheets[name], str(path), options) for name in names]
    participants = parts[0] if len(parts) == 1 else _concatenate_sheets(parts, names)
    if len(parts) > 1 and not participants.has_labels and options.outcome_column is None:
        participants = replace(participants, inferred_columns={"label": SHEET_COLUMN})
    return join_bids_tables(replace(participants, files=(path,)), path, options, read_log)


def _select_sheets(
    sheets: dict[str, pd.DataFrame], path: Path, options: ReadOptions
) -> tuple[list[str], str]:
    if options.sheet is not None:
        names_by_key = {name.strip().casefold(): name for name in sheets}
        requested = split_label_list(options.sheet, lambda text: text.casefold() in names_by_key)
        if unknown := [name for name in requested if name.casefold() not in names_by_key]:
            raise NeurositeError(
                f"{path} has no visible sheet {unknown[0]!r} with a column of IDs. "
                + (
                    f"Give `sheet` one of: {format_list(sheets)}."
                    if any(sheets)
                    else "Leave out `sheet`."
                )
            )
        return [names_by_key[name.casefold()] for name in requested], "`sheet` says so"
    if len(sheets) == 1:
        return list(sheets), "it is the only visible sheet with IDs"
    label_columns = LABEL_COLUMNS if options.outcome_column is None else [options.outcome_column]
    labeled_sheets = [name for name, table in sheets.items() if match_columns(table, label_columns)]
    if len(labeled_sheets) != 1 and has_group_names(list(sheets), options):
        return list(sheets), "the sheets have the names of groups"
    if labeled_sheets and all(
        sheets[name].equals(sheets[labeled_sheets[0]]) for name in labeled_sheets
    ):
        return labeled_sheets[:1], "no other visible sheet has other labels"
    raise NeurositeError(
        f"{path} has several sheets that could be the table. Choose with "
        f"{' or '.join(f'`sheet={name!r}`' for name in (labeled_sheets or list(sheets))[:8])}. "
        "If each lists different participants, name them all, with commas between."
    )


def _concatenate_sheets(parts: list[RawSubjectTable], names: list[str]) -> RawSubjectTable:
    spellings: dict[str, str] = {}
    tables = []
    for part, name in zip(parts, names, strict=True):
        table = part.table.rename(columns={part.id_column: parts[0].id_column})
        table = table.rename(
            columns=lambda column: spellings.setdefault(get_column_key(column), column)
        )
        tables.append(
            table.loc[:, ~table.columns.duplicated()].assign(**{SHEET_COLUMN: name.strip()})
        )
    return replace(parts[0], table=pd.concat(tables, ignore_index=True).fillna(""))
