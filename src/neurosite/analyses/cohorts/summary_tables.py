"""Descriptive tables of a cohort, for the report and for `check`."""

import math

from neurosite.cohort.covariates import get_covariate_heading
from neurosite.quality.summary import CohortSummary, OutcomeSummary
from neurosite.report.formatting import UNDEFINED, format_number, format_p_value, format_percent

HeaderAndRows = tuple[list[str], list[list[object]]]


def format_outcome_summary(distribution: OutcomeSummary) -> str:
    mean, sd = (format_number(value, "units") for value in (distribution.mean, distribution.sd))
    return f"{distribution.column} with mean {mean} and SD {sd}"


def format_composition(cohort: CohortSummary) -> str:
    """Return text such as "530 control, 505 autism" or "age with mean 17.0 and SD 8.04"."""
    if cohort.outcome:
        return format_outcome_summary(cohort.outcome)
    return ", ".join(
        f"{count:,} {name}" for count, name in zip(cohort.counts, cohort.classes, strict=False)
    )


def build_site_table(cohort: CohortSummary) -> HeaderAndRows:
    rows: list[list[object]] = []
    for name, site in cohort.sites.items():
        cells: list[object] = [*site.counts[:-1]]
        if distribution := site.outcome:
            cells = [
                distribution.people,
                format_number(distribution.mean, "units"),
                format_number(distribution.sd, "units"),
            ]
        volumes = " to ".join(dict.fromkeys(format_number(count, ".0f") for count in site.volumes))
        rows.append(
            [name, *cells, volumes, format_number(site.age, ".1f"), format_number(site.mean_fd)]
        )
    outcome = ["n", f"Mean {cohort.outcome.column}", "SD"] if cohort.outcome else cohort.classes
    header = ["Site", *outcome, "Volumes", "Mean age", "Mean FD (mm)"]
    column_indices = [
        index for index in range(len(header)) if any(row[index] != UNDEFINED for row in rows)
    ]
    return [header[index] for index in column_indices], [
        [row[index] for index in column_indices] for row in rows
    ]


def build_association_table(cohort: CohortSummary) -> HeaderAndRows:
    means = [f"Mean, {name}" for name in cohort.classes]
    rows: list[list[object]] = [
        [
            get_covariate_heading(name),
            *(format_number(mean, ".3g") for mean in association.means or [math.nan] * len(means)),
            format_percent(association.explained)
            if association.auc is None
            else format_number(association.auc),
            format_p_value(association.p),
        ]
        for name, association in cohort.associations.items()
    ]
    return ["Variable", *means, "AUC" if len(means) == 2 else "Variance explained", "p"], rows
