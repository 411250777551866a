"""Read the folds of an earlier run from its `splits.csv`."""

import numpy as np
import pandas as pd

from neurosite.cohort.cell_parsing import strip_zero_decimals
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.io.formats.tables import read_table
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.splits.groups import encode_families
from neurosite.splits.outer import (
    KFOLD,
    WITHIN_SITE,
    Splits,
    build_split,
    check_cv_kind,
    infer_cv_kind,
)
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, unescape_formulas

SPLIT_COLUMNS = ["repeat", "fold", "subject"]


def read_splits(source: PathLike | pd.DataFrame, cohort: Cohort, kind: str | None = None) -> Splits:
    """Read the folds of `source`. If `kind` is None, infer it from their relation to sites."""
    name = "The table of splits" if isinstance(source, pd.DataFrame) else str(source)
    known_ids = [*cohort.subjects.tolist(), *(entry.subject for entry in cohort.exclusions)]
    table = _read_split_table(source, name, known_ids)
    row_by_subject = {subject: row for row, subject in enumerate(cohort.subjects.tolist())}
    unmatched_ids = set(table["subject"]) - set(known_ids)
    table = table.assign(row=table["subject"].map(row_by_subject)).dropna(subset="row")
    if unmatched_ids or table.empty:
        raise NeurositeError(
            f"{name} does not match this cohort, which lacks "
            f"{format_list(sorted(unmatched_ids)) or 'all'} of its participants. Use the splits of "
            "a run on the same participants."
        )
    tests = {
        key: np.sort(members["row"].to_numpy(dtype=np.intp))
        for key, members in table.groupby(["repeat", "fold"])
    }
    inferred_kind = infer_cv_kind(list(tests.values()), cohort.sites)
    kind, sample = kind or inferred_kind, SubjectMetadata.from_cohort(cohort)
    check_cv_kind(kind)
    is_single_site = all(len(set(sample.site[test])) == 1 for test in tests.values())
    if kind != inferred_kind and not (
        inferred_kind == KFOLD and kind == WITHIN_SITE and is_single_site
    ):
        raise NeurositeError(
            f"{name} holds folds of the kind {inferred_kind}, but `cv={kind!r}` was given. "
            "Leave out `cv` to use these folds, or `splits` to make new ones."
        )
    _check_families(table, cohort, kind, name)
    splits = (
        build_split(kind, sample, int(repeat), int(fold), test)
        for (repeat, fold), test in tests.items()
    )
    return Splits(kind, tuple(splits), is_user_defined=True)


def _read_split_table(
    source: PathLike | pd.DataFrame, name: str, known_ids: list[str]
) -> pd.DataFrame:
    table = (
        source
        if isinstance(source, pd.DataFrame)
        else unescape_formulas(read_table(name, SPLIT_COLUMNS))
    )
    table = table.rename(columns=lambda column: str(column).casefold())
    if missing_columns := [column for column in SPLIT_COLUMNS if column not in table]:
        raise NeurositeError(
            f"{name} has no column {format_list(missing_columns)}. It needs "
            f"{format_list(SPLIT_COLUMNS)}, as in the splits.csv of an earlier run."
        )
    table = table[SPLIT_COLUMNS].astype(str)
    for column in ("repeat", "fold"):
        invalid = table[column][~table[column].str.fullmatch(r"[0-9]{1,6}(\.0*)?")]
        if len(invalid):
            raise NeurositeError(
                f"{name}: {column} must be a whole number counted from 0, got {invalid.iloc[0]!r}."
            )
        table[column] = table[column].astype(float).astype(int)
    if blank_count := (table["subject"] == "").sum():
        raise NeurositeError(
            f"{name}: subject is blank in {blank_count} row(s). Fill or delete them."
        )
    table["subject"] = _match_subject_ids(known_ids, table["subject"], name)
    duplicates = table["subject"][table.duplicated(["repeat", "subject"])]
    if len(duplicates):
        raise NeurositeError(
            f"{name} lists {format_list(duplicates)} more than once in a repeat. All of a "
            "participant's scans belong in one fold."
        )
    return table


def _match_subject_ids(known_ids: list[str], subjects: pd.Series, name: str) -> pd.Series:
    """Return `subjects` as the cohort spells them; a spreadsheet turns 007 into 7 or 7.0."""
    subject_table = RawSubjectTable(
        pd.DataFrame({"subject": known_ids}), f"the cohort of {name}", "subject"
    )
    resolved_ids = {
        text: subject_table.resolve_id(strip_zero_decimals(text)) or text
        for text in set(subjects) - set(known_ids)
    }
    return subjects.map(lambda text: resolved_ids.get(text, text))


def _check_families(table: pd.DataFrame, cohort: Cohort, kind: str, name: str) -> None:
    rows = table["row"].to_numpy(dtype=np.intp)
    table = table.assign(group=encode_families(cohort)[rows], site=cohort.sites[rows])
    # Folds by site must divide a family that spans sites; training then omits its other members.
    keys = ["repeat", "group"] if kind == KFOLD else ["repeat", "group", "site"]
    separated = table["subject"][table.groupby(keys)["fold"].transform("nunique") > 1]
    if len(separated):
        raise NeurositeError(
            f"{name} separates members of a family: "
            f"{format_list(separated.unique())}. Put them in one fold, or leave out `splits`."
        )
