"""Read age, sex, IQ and motion from columns that have conventional or requested names."""

from collections.abc import Mapping

import numpy as np

from neurosite.cohort.cell_parsing import get_cell_key
from neurosite.cohort.covariates import COVARIATES, PHENOTYPES
from neurosite.cohort.subject_table import ParsedColumn, check_decoded
from neurosite.io.column_names import get_column_key
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.tables import find_column
from neurosite.io.size_limits import check_choice
from neurosite.io.subjects.codebook import PHENOTYPE_LIMITS
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list

AGE_COLUMNS_WITH_UNITS = (
    *(f"age_{infix}{unit}" for unit in ("months", "weeks", "days") for infix in ("", "in_")),
    "interview_age",
)
SEX_VALUES = {
    **dict.fromkeys(("m", "male", "man", "boy"), 1.0),
    **dict.fromkeys(("f", "female", "woman", "girl"), 0.0),
}


def find_phenotype_columns(
    participants: RawSubjectTable, requested: Mapping[str, str], *, is_pooled: bool = False
) -> dict[str, str]:
    """Return the table's column for each phenotype that it has.

    With `is_pooled`, age may also be in one of `AGE_COLUMNS_WITH_UNITS`.
    """
    for name in requested:
        check_choice("phenotype_columns", name, PHENOTYPES)
    table, source = participants.table, participants.source
    columns = {
        name: find_column(
            table, source, "phenotype_columns", requested.get(name), covariate.column_aliases
        )
        for name, covariate in COVARIATES.items()
    }
    if is_pooled and columns["age"] is None:
        columns["age"] = find_column(
            table, source, "phenotype_columns", None, AGE_COLUMNS_WITH_UNITS
        )
    return {name: column for name, column in columns.items() if column is not None}


def find_phenotype_name(column: str) -> str | None:
    """Return the phenotype of which `column` is the name or an alias, or None."""
    candidates = (
        (name, (name, *covariate.column_aliases)) for name, covariate in COVARIATES.items()
    )
    return next(
        (
            name
            for name, aliases in candidates
            if get_column_key(column) in map(get_column_key, aliases)
        ),
        None,
    )


def read_phenotype(
    name: str, column: ParsedColumn, read_log: ReadLog, *, is_requested: bool
) -> Floats:
    """Return the values of the phenotype `name`, with NaN for missing or impossible ones.

    Cells that cannot be read are an error if the user requested the phenotype, and else a note.
    """
    check_decoded(column.non_numeric_cells, str(column))
    if name == "sex":
        names = [*((c, c) for c in set(column.categories)), *column.aliases.items()]
        sexes = {
            c: SEX_VALUES[key]
            for text, c in names
            if c and (key := get_cell_key(text)) in SEX_VALUES
        }
        values = np.array([sexes.get(category, np.nan) for category in column.categories])
        invalid = sorted(set(column.categories) - {"", *sexes})
        # A further gender is no fault of the table, where male and female are recognised.
        is_unreadable = bool(invalid) and (not sexes or any(text.isdigit() for text in invalid))
        suggestion = f"Write M or F, or declare the codes, as in `codes='{column.name}=1:M,2:F'`."
    else:
        values, invalid = column.numbers, [*column.non_numeric_cells, *column.out_of_range_cells]
        # A few impossible values are codes or errors. Many show another unit, which affects all.
        distinct_count = len(np.unique(values)) + len(column.out_of_range_cells)
        has_other_unit = len(column.out_of_range_cells) > max(3, distinct_count / 10)
        values = np.full(len(values), np.nan) if has_other_unit else values
        is_unreadable = has_other_unit or bool(column.non_numeric_cells)
        suggestion = "Write numbers from {} to {}{}, or declare codes with `missing_value`.".format(
            *PHENOTYPE_LIMITS[name], ", in years" * (name == "age")
        )
        if not has_other_unit:
            column.check_sentinels()
    problem = f"{column} holds {format_list(map(repr, invalid), 4)}"
    if is_requested and is_unreadable:
        raise NeurositeError(f"{problem}, which cannot be read as {name}. {suggestion}")
    if invalid:
        extent = "so the column is not used" if np.isnan(values).all() else "which count as missing"
        read_log.notes.append(f"{problem}, {extent}. {suggestion}")
    return values
