"""Keep the user's column names from colliding with the columns of `Cohort.people`."""

from neurosite.cohort.covariates import PHENOTYPES

# fmt: off
RESERVED_COLUMNS = frozenset({
    "subject", "site", "label", "family", "group", "volumes", "missing_regions", "missing_share",
    "motion", "repeat", "fold", "model", "probability", "score", "predicted", "prediction",
    "censored_fraction", "missing_edge_fraction", "coverage_pattern", *PHENOTYPES,
})
# fmt: on


def escape_column_name(column: str) -> str:
    """Return the name in `Cohort.people` of a column of the user's table."""
    return f"{column} (table)" if column.casefold() in RESERVED_COLUMNS else column


def unescape_column_name(name: str) -> str:
    """Invert `escape_column_name`."""
    return name.removesuffix(" (table)")
