"""Match table rows and scans by visit."""

import re
from collections.abc import Sequence

import pandas as pd

from neurosite.cohort.cell_parsing import is_missing, strip_leading_zeros, strip_zero_decimals
from neurosite.io.column_names import VISIT_COLUMNS
from neurosite.io.formats.tables import match_columns

VISIT_PREFIX_PATTERN = re.compile(r"^(?:ses-|(?:session|sess|ses|visit|wave|v)[-_ ]?(?=\d))")


def get_visit_key(text: str) -> str:
    """Return the key under which ses-01, 1 and Visit 1 compare equal."""
    if is_missing(text):
        return ""
    key = strip_zero_decimals(text).casefold()
    key = VISIT_PREFIX_PATTERN.sub("", VISIT_PREFIX_PATTERN.sub("", key))  # twice, for ses-V1
    return strip_leading_zeros(re.sub(r"[\W_]", "", key))


def find_visit_column(
    table: pd.DataFrame, sessions: Sequence[str] = (), candidate_columns: Sequence[str] = ()
) -> str | None:
    """Return the visit column, preferring one that holds the scans' `sessions`, or None."""
    default_columns, session_keys = (
        match_columns(table, VISIT_COLUMNS),
        set(map(get_visit_key, sessions)) - {""},
    )
    for column in (*default_columns, *candidate_columns) if session_keys else ():
        if session_keys & set(map(get_visit_key, set(table[column]))):
            return column
    return next(iter(default_columns), None)
