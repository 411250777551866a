"""Collect what options, BIDS sidecars and conventions declare about the columns of a table."""

import re
from collections.abc import Mapping
from dataclasses import replace

from neurosite.cohort.cell_parsing import TIME_UNITS, get_cell_key, normalize_text
from neurosite.cohort.subject_table import Codebook, ColumnSpec
from neurosite.io.column_names import get_column_key, split_words
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.tables import find_column, match_columns
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import abide
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.errors import OptionMismatchError, format_list

PHENOTYPE_LIMITS = {
    "age": (0, 120),
    "mean_fd": (0, 30),
    **dict.fromkeys(["fiq", "viq", "piq"], (10, 200)),
}
# In age_last_birthday, age_scan_day and age_at_6_months, the word is not the column's unit.
AGE_UNIT_PATTERN = re.compile(
    r"(?:(?:^|age ?|\bin |agein)(month|week|day)s?|(?<!\d) (months|mos?|mths|weeks|wks|days))\b"
    r"(?! \d)"
)
NDA_AGE_KEY = "interviewage"  # which the NIMH Data Archive defines in months
SEX_INDICATOR_PATTERN = re.compile(r"(?:is ?|sex |gender )?(male|female)|(?:sex|gender) ([mf])")
TRUE_VALUES, FALSE_VALUES = ("1", "yes", "y", "true"), ("0", "no", "n", "false")


def build_codebook(
    participants: RawSubjectTable,
    phenotypes: Mapping[str, str],
    options: ReadOptions,
    read_log: ReadLog,
) -> Codebook:
    """Declare each column's codes, unit and limits. `codes` overrides every other source.

    Parameters
    ----------
    participants : RawSubjectTable
    phenotypes : mapping
        The column of each phenotype that the table has.
    options : ReadOptions
    read_log : ReadLog

    Returns
    -------
    Codebook
    """
    table, specs = participants.table, dict[str, ColumnSpec]()
    for column in match_columns(table, participants.sidecar):
        specs[column] = _parse_levels(participants.sidecar[get_column_key(column)].get("Levels"))
    for name, codes in (("DX_GROUP", abide.DIAGNOSIS_CODES), ("SEX", abide.SEX_CODES)):
        for column in match_columns(table, [name] if participants.abide_evidence else []):
            if "0" not in set(map(get_cell_key, table[column].tolist())):  # or it was recoded
                specs[column] = ColumnSpec(codes)

    for name, column in phenotypes.items():
        spec = specs.get(column, ColumnSpec())
        if name in PHENOTYPE_LIMITS:
            unit = _find_age_unit(column, participants, read_log) if name == "age" else ""
            specs[column] = replace(spec, limits=PHENOTYPE_LIMITS[name], time_unit=unit)
        elif not spec.codes and (match := SEX_INDICATOR_PATTERN.fullmatch(split_words(column))):
            sexes = ("male", "female")[:: 1 if (match[1] or match[2])[0] == "m" else -1]
            codes = dict.fromkeys(TRUE_VALUES, sexes[0]) | dict.fromkeys(FALSE_VALUES, sexes[1])
            specs[column] = replace(spec, codes=codes)
            read_log.record_decision("Sex", f"1 in {column!r} is {sexes[0]}", "its name says so")

    for name, codes in options.column_codes.items():
        if name in phenotypes and name not in table:
            column = phenotypes[name]
        elif options.feature_tables and not match_columns(table, [name]):
            continue  # `join_measures` checks that a table of measures has it
        else:
            column = str(find_column(table, participants.source, "codes", name, ()))
        spec = specs.get(column, ColumnSpec())
        if spec.codes and options.has_shared_codes:
            raise OptionMismatchError(
                f"Column {column!r} of {participants.source} already has codes with a meaning, "
                "which `codes` does not override in pooled cohorts.",
                "codes",
                name,
            )
        specs[column] = replace(spec, codes={**spec.codes, **codes})
        meanings = format_list(
            f"{code} is {meaning or 'missing'}" for code, meaning in codes.items()
        )
        read_log.record_decision(f"Codes of {column!r}", meanings, "`codes` says so")
    return Codebook(specs, options.missing_values, participants.has_semicolons)


def _parse_levels(levels: object) -> ColumnSpec:
    """Parse BIDS `Levels`: numeric codes get a meaning, and codes such as ASD a description."""
    codes, descriptions = dict[str, str](), dict[str, str]()
    for code, meaning in levels.items() if isinstance(levels, dict) else ():
        text = meaning.get("Description") if isinstance(meaning, dict) else meaning
        if isinstance(text, str) and text.strip():
            is_numeric = re.fullmatch(r"-?[\d.]+", key := get_cell_key(code))
            (codes if is_numeric else descriptions)[key] = normalize_text(text)
    return ColumnSpec(codes, descriptions)


def find_unit_in_name(name: str) -> str | None:
    """Return "month", "week" or "day" if the name of a column of ages states that unit."""
    match = AGE_UNIT_PATTERN.search(split_words(name))
    return match and TIME_UNITS[match[1] or match[2]]


def _find_age_unit(column: str, participants: RawSubjectTable, read_log: ReadLog) -> str:
    words = split_words(str(participants.sidecar.get(get_column_key(column), {}).get("Units", "")))
    sidecar_unit = next((TIME_UNITS[word] for word in words.split() if word in TIME_UNITS), None)
    name_unit = "month" if get_column_key(column) == NDA_AGE_KEY else find_unit_in_name(column)
    if (unit := sidecar_unit or name_unit or "year") != "year":
        evidence = "its JSON description says so" if sidecar_unit else "its name says so"
        read_log.record_decision(
            "Age", f"{column!r} is in {unit}s, and is turned into years", evidence
        )
    return unit
