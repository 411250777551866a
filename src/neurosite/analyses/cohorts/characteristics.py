"""Table 1: the participants' characteristics by class and site, as CSV data and as blocks."""

import math
from collections.abc import Sequence

import pandas as pd

from neurosite.cohort.covariates import COVARIATES, MOTION
from neurosite.io.subjects.reserved_columns import unescape_column_name
from neurosite.quality.characteristics import OUTCOME_VARIABLE, Characteristics, VariableSummary
from neurosite.quality.summary import CohortSummary
from neurosite.report.blocks import Block, Collapsible, Table
from neurosite.report.formatting import UNDEFINED, format_number, format_p_value, format_percent
from neurosite.report.outputs import ReportFiles
from neurosite.stats import group_differences
from neurosite.stats.group_differences import GroupTest, compare_counts, compare_means

NUMERIC_STATISTICS = ("mean", "sd", "min", "max")
COUNT_COLUMNS = ("n", "missing", "count")
CSV_COLUMNS = (
    *(
        "variable",
        "level",
        "site",
        "class",
        "n",
        "missing",
        *NUMERIC_STATISTICS,
        "count",
        "percent",
    ),
    *(f"{factor}_{field}" for factor in ("class", "site") for field in GroupTest._fields),
)
HEADINGS = {"sex": "Sex", "volumes": "Volumes"}
TEST_METHODS = (
    "Numeric characteristics were compared by Welch's t-test between two groups and by one-way "
    "ANOVA between more. Categorical characteristics were compared by Pearson's chi-squared test "
    f"or, if an expected count was below {group_differences.MIN_EXPECTED_COUNT}, by Fisher's exact "
    f"test (2 × 2 tables) or against {group_differences.RESAMPLE_COUNT:,} random tables with the "
    "same margins. These tests were two-sided, treated participants as independent, and were not "
    "corrected for multiple comparisons."
)
GroupTests = dict[str, dict[str, GroupTest | None]]  # by factor ("class" or "site") and variable


def build_characteristics_blocks(cohort: CohortSummary, outputs: ReportFiles) -> list[Block]:
    """Return table 1 and its breakdown by site, and add `tables/participants.csv` to `outputs`."""
    data = cohort.characteristics or _recover_characteristics(cohort)
    strata = list(enumerate(zip(data.sites, data.classes, strict=True)))
    groups = {
        "class": [index for index, (site, name) in strata if site is None and name is not None],
        "site": [index for index, (site, name) in strata if site is not None and name is None],
    }
    tests = {
        factor: {name: _compare_strata(item, indices) for name, item in data.variables.items()}
        for factor, indices in groups.items()
    }
    file = outputs.add_table("participants", _tabulate_characteristics(cohort, data, tests))
    caption = "Participant characteristics: mean (SD), or n (% of those with a value)."
    if not cohort.characteristics:
        caption = "Participant characteristics. This result recorded only these counts and means."
    elif any(test for by_variable in tests.values() for test in by_variable.values()):
        caption += " P-values are unadjusted; Methods names the tests."
    blocks: list[Block] = [
        _build_table(cohort, data, [0, *groups["class"]], tests, caption, file),
    ]
    if len(groups["site"]) > 1:
        blocks.append(Collapsible("Participants by site", [_build_site_table(cohort, data, file)]))
    return blocks


def format_test_methods(cohort: CohortSummary) -> str:
    """Return the description of the tests in table 1, or "" if it has nothing to test."""
    has_groups = cohort.classes or len(cohort.sites) > 1
    data = cohort.characteristics
    return TEST_METHODS if has_groups and data and data.variables else ""


def _recover_characteristics(cohort: CohortSummary) -> Characteristics:
    """Return the counts and means that results of 0.3.0 or earlier recorded."""
    sites, classes, subject_counts = list[str | None](), list[str | None](), list[int]()
    statistics: dict[tuple[str, str], dict[int, float]] = {}  # by variable, statistic and stratum

    def record_value(name: str, statistic: str, value: float) -> None:
        if not math.isnan(value):
            statistics.setdefault((name, statistic), {})[len(sites) - 1] = value

    for site_name, site in [(None, None), *cohort.sites.items()]:
        counts, outcome = (site or cohort).counts, (site or cohort).outcome
        sites.append(site_name)
        classes.append(None)
        subject_counts.append(outcome.people if outcome else sum(counts))
        if outcome:
            record_value(OUTCOME_VARIABLE, "mean", outcome.mean)
            record_value(OUTCOME_VARIABLE, "sd", outcome.sd)
        if site:
            record_value("age", "mean", site.age)
            record_value(MOTION, "mean", site.mean_fd)
        for code, class_name in enumerate(cohort.classes):
            sites.append(site_name)
            classes.append(class_name)
            subject_counts.append(counts[code])
            for name, association in () if site else cohort.associations.items():
                if association.means:
                    record_value(name, "mean", association.means[code])
    variables = {
        name: VariableSummary.from_json(
            {
                statistic: [values.get(index) for index in range(len(sites))]
                for (variable, statistic), values in statistics.items()
                if variable == name
            }
        )
        for name, _ in statistics
    }
    return Characteristics(sites, classes, subject_counts, variables)


def _compare_strata(variable: VariableSummary, indices: list[int]) -> GroupTest | None:
    if not variable.n or len(indices) < 2:
        return None
    if variable.level_counts:
        return compare_counts([[row[i] for i in indices] for row in variable.level_counts.values()])
    if not (variable.mean and variable.sd):
        return None
    columns = variable.n, variable.mean, variable.sd
    return compare_means(*([column[index] for index in indices] for column in columns))


def _get_variable_name(cohort: CohortSummary, name: str) -> str:
    if cohort.outcome and name == OUTCOME_VARIABLE:
        return cohort.outcome.column
    return unescape_column_name(name)


def _get_heading(cohort: CohortSummary, name: str, variable: VariableSummary) -> str:
    if variable.n and name in HEADINGS:
        return HEADINGS[name]
    return COVARIATES[name].heading if name in COVARIATES else _get_variable_name(cohort, name)


def _tabulate_characteristics(
    cohort: CohortSummary, data: Characteristics, tests: GroupTests
) -> pd.DataFrame:
    """Return a row for each variable, level and stratum. An empty site or class means all."""
    strata = pd.DataFrame({"site": data.sites, "class": data.classes})
    sizes = pd.Series(data.subject_counts)
    parts = [strata.assign(variable="participants", n=sizes)]
    for name, variable in data.variables.items():
        columns = {key: values for key in NUMERIC_STATISTICS if (values := getattr(variable, key))}
        if variable.n:
            columns |= {"n": variable.n, "missing": sizes - variable.n}
        for factor, by_variable in tests.items():
            for field, value in (test._asdict() if (test := by_variable[name]) else {}).items():
                columns[f"{factor}_{field}"] = pd.Series([value])  # only in the overall row
        rows = strata.assign(variable=_get_variable_name(cohort, name), **columns)
        parts += [
            rows.assign(level=level, count=counts, percent=100 * pd.Series(counts) / rows["n"])
            for level, counts in (variable.level_counts or {}).items()
        ] or [rows if variable.n else rows.dropna(subset="mean")]
    records = [record for part in parts for record in part.to_dict("records")]
    table = pd.DataFrame(records, columns=list(CSV_COLUMNS))
    return table.astype(dict.fromkeys(COUNT_COLUMNS, "Int64"))


def _format_distribution(variable: VariableSummary, index: int) -> tuple[str, str]:
    """Return the mean with its SD, and the range, with the same precision in every stratum."""
    columns = [getattr(variable, key) for key in NUMERIC_STATISTICS]
    mean, sd, minimum, maximum = (values[index] if values else math.nan for values in columns)
    format_spec = "units"
    if variable.sd and 1e-6 < variable.sd[0] < math.inf:  # three significant digits of the SD
        format_spec = f",.{max(2 - math.floor(math.log10(variable.sd[0])), 0)}f"
    text = format_number(mean, format_spec)
    if not math.isnan(sd):
        text += f" ({format_number(sd, format_spec)})"
    if math.isnan(minimum):
        return text, UNDEFINED
    format_spec = format_spec if minimum % 1 or maximum % 1 else ",.0f"
    return text, " to ".join(format_number(limit, format_spec) for limit in (minimum, maximum))


def _format_rows(
    variable: VariableSummary, sizes: list[int], indices: Sequence[int], *, has_range: bool
) -> list[tuple[str, list[str]]]:
    """Return the label and cells of each row of `variable`. The label of a mean is ""."""
    rows, n = [], variable.n
    if variable.mean:
        means, ranges = zip(*(_format_distribution(variable, i) for i in indices), strict=True)
        rows.append(("", list(means)))
        if has_range and variable.min:
            rows.append(("Range", list(ranges)))
    for level, counts in (variable.level_counts or {}).items():
        cells = [
            f"{counts[i]:,} ({format_percent(counts[i] / n[i])})" if n and n[i] else UNDEFINED
            for i in indices
        ]
        rows.append((level, cells))
    if n and n[0] < sizes[0]:
        rows.append(("Missing, n", [f"{sizes[i] - n[i]:,}" for i in indices]))
    return rows


def _build_table(
    cohort: CohortSummary,
    data: Characteristics,
    indices: list[int],
    tests: GroupTests,
    caption: str,
    file: str,
) -> Table:
    tests = {factor: results for factor, results in tests.items() if any(results.values())}
    sizes = data.subject_counts
    rows = [["Participants", "", *(f"{sizes[i]:,}" for i in indices), *[""] * len(tests)]]
    for name, variable in data.variables.items():
        heading = _get_heading(cohort, name, variable)
        p_values = [
            format_p_value(test.p if (test := results[name]) else None)
            for results in tests.values()
        ]
        for level, cells in _format_rows(variable, sizes, indices, has_range=True):
            if variable.n or set(cells) != {UNDEFINED}:
                rows.append([heading, level, *cells, *p_values])
                heading, p_values = "", [""] * len(tests)
    groups = (data.classes[index] or "All" for index in indices)
    header = ["Characteristic", "", *groups, *(f"p, {factor}" for factor in tests)]
    return Table(header, rows, caption, file, text_columns=2)


def _build_site_table(cohort: CohortSummary, data: Characteristics, file: str) -> Table:
    indices = [index for index, site in enumerate(data.sites) if site is not None]
    columns = [("Site", [data.sites[i] if data.classes[i] is None else "" for i in indices])]
    if cohort.classes:
        columns.append(("Class", [data.classes[index] or "All" for index in indices]))
    text_column_count = len(columns)
    columns.append(("n", [f"{data.subject_counts[index]:,}" for index in indices]))
    for name, variable in data.variables.items():
        heading = _get_heading(cohort, name, variable)
        columns += [
            (f"{heading}: {level}" if level else heading, list(cells))
            for level, cells in _format_rows(
                variable, data.subject_counts, indices, has_range=False
            )
            if set(cells) != {UNDEFINED}
        ]
    header, cells_by_column = zip(*columns, strict=True)
    caption = "Mean (SD), or n (% of those with a value). All statistics are in"
    return Table(header, list(zip(*cells_by_column, strict=True)), caption, file, text_column_count)
