"""Match the names of a new cohort's columns, sites and levels to those of a saved model."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd

from neurosite.cohort.cell_parsing import get_cell_key
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import SITE
from neurosite.io.column_names import get_column_key
from neurosite.io.subjects.reserved_columns import unescape_column_name
from neurosite.results.saved_model import SavedModel
from neurosite.support.errors import NeurositeError, format_list


def match_names(
    names: Iterable[str],
    expected_names: Iterable[str],
    kind: str,
    get_key: Callable[[str], str] = str.casefold,
) -> dict[str, str]:
    """Map each of `names` to the one of `expected_names` that differs from it only by case.

    Parameters
    ----------
    names, expected_names : iterable of str
        Those of the new cohort and of the model. A name that both have is left as it is.
    kind : str
        What the names are, in the plural, for the error message.
    get_key : callable
        Returns the same text for two spellings of one name.

    Returns
    -------
    dict
        Only the names that change.

    Raises
    ------
    NeurositeError
        If either side has two spellings of a name, and exact matches leave it ambiguous.
    """
    spellings, expected_spellings = (
        _group_by_key(names, get_key),
        _group_by_key(expected_names, get_key),
    )
    renames = {}
    for key, provided in spellings.items():
        expected = expected_spellings.get(key, [])
        if set(expected) <= set(provided) or set(provided) <= set(expected):
            continue
        if len(provided) > 1 or len(expected) > 1:
            raise NeurositeError(
                f"Cannot match the {kind} {format_list(map(repr, provided))} with the model's "
                f"{format_list(map(repr, expected))}, as they differ only by case or punctuation. "
                "Spell them as the model does."
            )
        renames[provided[0]] = expected[0]
    return renames


def _group_by_key(names: Iterable[str], get_key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in dict.fromkeys(names):
        groups[get_key(name)].append(name)
    return groups


def align_subject_table(cohort: Cohort, trained: SavedModel) -> Cohort:
    """Return `cohort` with the model's spelling of its predictors, covariates, levels and sites."""
    card = trained.card
    columns = [*trained.predictors, *trained.classifier.get_inputs().covariates]
    added_columns = [*cohort.confounds, *cohort.predictors]
    missing_columns = [name for name in columns if name not in cohort.people]
    renames = match_names(added_columns, missing_columns, "columns")
    subject_table = cohort.people.rename(columns=renames)

    levels = defaultdict(list, {SITE: list(card.training.sites), **(card.levels or {})})
    for table in card.tables:
        for column, level in zip(table.columns, table.levels, strict=False):
            levels[column] = [*levels[column], level]
    for column, trained_levels in levels.items():
        if column in subject_table and subject_table[column].dtype.kind not in "biuf":
            subject_table[column] = _restore_codes(subject_table[column], trained_levels, cohort)
            respelled = match_names(subject_table[column], trained_levels, f"values of {column}")
            subject_table[column] = [respelled.get(level, level) for level in subject_table[column]]
    confounds = tuple(renames.get(name, name) for name in cohort.confounds)
    return replace(cohort, people=subject_table, confounds=confounds)


def _restore_codes(values: pd.Series, trained_levels: list[str], cohort: Cohort) -> pd.Series:
    """Undo the decoding of a column whose codes were levels, or numbers (""), in training."""
    name = str(values.name)
    names = cohort.manifest.get_columns(SITE) if name == SITE else [unescape_column_name(name)]
    for column, spec in cohort.codebook.columns.items():
        has_trained_codes = spec.codes and not {"", *spec.codes}.isdisjoint(trained_levels)
        has_trained_meanings = values.isin(list(filter(None, trained_levels))).any()
        if (
            get_column_key(column) in map(get_column_key, names)
            and has_trained_codes
            and not has_trained_meanings
        ):
            return cohort.table[column].map(get_cell_key).where(values != "", "")
    return values
