"""Read the tables of `features`, and bring each to a row for each subject."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from neurosite.cohort.cell_parsing import parse_numbers
from neurosite.cohort.measures import PHENOTYPE_VIEW
from neurosite.io import size_limits
from neurosite.io.column_names import SUBJECT_COLUMNS, VISIT_COLUMNS, split_words
from neurosite.io.formats.tables import TABLE_NAME_PATTERN, match_columns, read_table, to_text_table
from neurosite.io.measures.ids import INDEX_COLUMN_PATTERN
from neurosite.io.measures.names import FREESURFER_ID_PATTERN, is_known_measure
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.errors import NeurositeError, format_list

TABLE_FILE_PATTERN = re.compile(
    r"(?!readme|licen[cs]e).*\.(xlsx|(tsv|csv|txt)(\.gz)?)", re.IGNORECASE
)
KEY_COLUMN_PATTERN = re.compile(
    r"\b(hemi|side|region|roi|parcel|struct|tract|node|network|atlas|measure|metric|variable|feat)"
)
MIN_KEY_LEVELS = 5  # levels of a column with no such word, which fewer could make visits


@dataclass(frozen=True)
class MeasureFiles:
    """One view as text: a table, or the tables of a directory."""

    name: str
    tables: list[RawSubjectTable]

    @property
    def directory(self) -> Path | None:
        return next((file.absolute().parent for file in self.tables[0].files), None)


def read_measures(options: ReadOptions) -> list[MeasureFiles]:
    """Read each entry of `options.features` as one view."""
    if options.feature_patterns and not options.feature_tables:
        raise NeurositeError("`feature_columns` selects columns of `features`, which is not given.")
    views: list[MeasureFiles] = []
    for source in options.feature_tables:
        if isinstance(source, pd.DataFrame):
            name, parts = (
                "measures",
                [_standardize_layout(to_text_table(source), "the table of measures", options)],
            )
        else:
            path = Path(source)
            name = re.sub(r"(\.(xlsx|tsv|csv|txt|gz))+$", "", Path(os.path.abspath(path)).name)
            expected = (*SUBJECT_COLUMNS, *filter(None, [options.subject_column]))
            parts = [
                replace(
                    _standardize_layout(read_table(file, expected), str(file), options),
                    files=(file,),
                )
                for file in _list_table_files(path, options)
            ]
        is_duplicate = name in (PHENOTYPE_VIEW, "scans", *(view.name for view in views))
        views.append(MeasureFiles(f"{name}-{len(views) + 1}" if is_duplicate else name, parts))
    return views


def _list_table_files(path: Path, options: ReadOptions) -> list[Path]:
    size_limits.check_downloaded(path)
    if not path.exists():
        raise NeurositeError(
            f"There is no {path}. Give `features` a table, or a directory of tables."
        )
    if not path.is_dir():
        return [path]
    table = options.participants if isinstance(options.participants, str | os.PathLike) else ""
    files = [
        file
        for file in sorted(path.iterdir())
        if not (file.name.startswith((".", "~")) or file.name.endswith("~"))
        and (TABLE_FILE_PATTERN.fullmatch(file.name) or _has_freesurfer_header(file))
        and not (TABLE_NAME_PATTERN.fullmatch(file.name) or file.resolve() == Path(table).resolve())
    ]
    if not files:
        raise NeurositeError(f"{path} holds no table of measures (.tsv, .csv, .txt or .xlsx).")
    return files


def _has_freesurfer_header(path: Path) -> bool:
    return bool(
        FREESURFER_ID_PATTERN.match(
            size_limits.read_first_line(path).decode("utf-8-sig", "replace")
        )
    )


def _standardize_layout(table: pd.DataFrame, source: str, options: ReadOptions) -> RawSubjectTable:
    raw_table = RawSubjectTable.from_frame(table, source, _find_id_column(table, source, options))
    if not raw_table.rows_by_subject:
        raise NeurositeError(
            f"{source} has no rows with an ID in {raw_table.id_column!r}. "
            "It needs one for each participant."
        )
    if 2 * sum(map(is_known_measure, raw_table.ids)) > len(raw_table.ids):
        return transpose_table(raw_table)
    return (
        _pivot_long_table(raw_table) if len(raw_table.rows_by_subject) < len(table) else raw_table
    )


def _find_id_column(table: pd.DataFrame, source: str, options: ReadOptions) -> str:
    """Return the ID column. One without a conventional name must not be a row counter."""
    names: list[str] = table.columns.tolist()
    if matches := match_columns(table, [*filter(None, [options.subject_column]), *SUBJECT_COLUMNS]):
        return matches[0]
    if len(headers := [name for name in names if FREESURFER_ID_PATTERN.fullmatch(name)]) == 1:
        return headers[0]
    if 2 * sum(bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in names) >= len(names):
        raise NeurositeError(
            f"{source} has no header: its first row holds numbers. Add a header that names each "
            "measure, and a column subject with the IDs."
        )
    if not parse_numbers(set(table[names[0]]))[0]:
        return names[0]
    if len(suffixed := [name for name in names if split_words(name).endswith(" id")]) == 1:
        return suffixed[0]
    raise NeurositeError(
        f"Cannot tell which column of {source} holds the IDs. Call it subject, or give "
        f"`subject_column` one of: {format_list(names)}."
    )


def transpose_table(raw_table: RawSubjectTable) -> RawSubjectTable:
    """Transpose a table whose subjects are in columns, as FreeSurfer can write it."""
    cells = (
        raw_table.table.set_index(raw_table.id_column)
        .T.rename_axis("subject")
        .rename_axis(columns=None)
    )
    return replace(raw_table, table=to_text_table(cells), id_column="subject")


def _pivot_long_table(raw_table: RawSubjectTable) -> RawSubjectTable:
    """Widen a long table, which has a row for each subject and measure. Others are unchanged."""
    index = [raw_table.id_column, *match_columns(raw_table.table, VISIT_COLUMNS)]
    index_columns = filter(
        INDEX_COLUMN_PATTERN.fullmatch, raw_table.table.columns.difference(index)
    )
    counters = [name for name in index_columns if raw_table.table[name].is_unique]
    table = (
        raw_table.table[raw_table.table[raw_table.id_column] != ""]
        .drop(columns=counters)
        .drop_duplicates()
    )
    groups = table.groupby(index, sort=False)
    varying = groups.nunique().gt(1).any().loc[lambda is_varying: is_varying].index.tolist()
    levels = {name: set(table[name]) for name in varying}
    keys = []
    for name in varying:  # a key has much the same levels for every subject
        is_named = bool(KEY_COLUMN_PATTERN.search(split_words(name)))
        if len(levels[name]) <= 2 * groups[name].nunique().max() and (
            is_named or (len(levels[name]) >= MIN_KEY_LEVELS and not parse_numbers(levels[name])[0])
        ):
            keys.append(name)
    measures = [name for name in varying if name not in keys]
    if not keys or not measures:
        return raw_table
    for name in table.columns.difference([*index, *varying]):  # such as the hemisphere of a file
        if KEY_COLUMN_PATTERN.search(split_words(name)) and table[name].nunique() == 1:
            keys += [name] * table[name].iloc[0].isalpha()
    keys.sort(key=lambda name: not name.casefold().startswith(("hemi", "side")))
    for row in table[table.duplicated([*index, *keys])].head(1).to_dict("records"):
        raise NeurositeError(
            f"{raw_table.source} has different rows for {row[raw_table.id_column]} and "
            f"{format_list(row[key] for key in keys)}. Keep the row of the visit that is analysed."
        )
    wide = table.pivot(index=index, columns=keys, values=measures)
    is_value = len(measures) == 1 and measures[0].casefold() in ("value", "values", "val")
    wide.columns = pd.Index(["_".join([*key, *[name] * (not is_value)]) for name, *key in wide])
    constants = groups.first().drop(columns=[*keys, *measures])
    return replace(raw_table, table=to_text_table(constants.join(wide)))
