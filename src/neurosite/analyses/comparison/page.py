"""The page and text of a comparison between runs."""

import pandas as pd

from neurosite.analyses.sections.methods import format_design
from neurosite.analyses.sections.summary import SIMULATION_CAUTION
from neurosite.report.blocks import (
    Answers,
    Block,
    BulletList,
    Caution,
    FigureBlock,
    Paragraph,
    Section,
    Table,
)
from neurosite.report.figures.forest import difference_figure
from neurosite.report.figures.style import label, svg_bytes
from neurosite.report.formatting import (
    format_estimate,
    format_p_statement,
    format_p_value,
    get_difference_formatter,
    get_metric_formatter,
)
from neurosite.report.rendering import render_page
from neurosite.results.comparison import COMPARISON_FILE, Comparison
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import Estimate
from neurosite.results.result import Result
from neurosite.support.references import find_cited_references
from neurosite.support.text_formatting import format_count, format_subject_count, join_words

ALPHA = 0.05
MAX_DRAWN_PAIRS = 40


def _get_metric_headings(comparison: Comparison) -> dict[str, str]:
    """Return the heading of each compared metric, with the primary metric first."""
    return {metric: get_metric_kind(metric).heading for metric in comparison.table["metric"]}


def _select_metric_rows(comparison: Comparison, metric: str) -> pd.DataFrame:
    """Return the rows of `metric`, with the display names `first` and `second` of each pair.

    The names include the model only if several models were compared.
    """
    table = comparison.table[comparison.table["metric"] == metric]
    has_several_models = len({*table["model"], *table["minus_model"]}) > 1
    names = (
        table[f"{side}run"] + (" (" + table[f"{side}model"] + ")" if has_several_models else "")
        for side in ("", "minus_")
    )
    table = table.assign(**dict(zip(("first", "second"), names, strict=True)))
    estimates = table[["difference", "low", "high"]].itertuples(index=False)
    return table.assign(estimate=[Estimate(*values) for values in estimates])


def build_comparison_tables(comparison: Comparison) -> list[Table]:
    """Return a table of paired differences for each metric."""
    tables = []
    for metric, heading in _get_metric_headings(comparison).items():
        rows = [
            (
                row["first"],
                row["second"],
                *map(get_metric_formatter(metric), (row["value"], row["minus_value"])),
                format_estimate(row["estimate"], get_difference_formatter(metric)),
                *map(format_p_value, (row["p"], row["p_holm"])),
            )
            for row in _select_metric_rows(comparison, metric).to_dict("records")
        ]
        header = ["Run A", "Run B", f"{heading}, A", f"{heading}, B", "A − B", "p", "p (Holm)"]
        caption = f"{heading}. The 95% CIs are not corrected for multiple comparisons."
        tables.append(Table(header, rows, caption, COMPARISON_FILE, text_columns=2))
    return tables


def build_comparison_answer(comparison: Comparison) -> tuple[str, str]:
    metric, metric_name = next(iter(_get_metric_headings(comparison).items()))
    rows, question = _select_metric_rows(comparison, metric), f"Does the {metric_name} differ?"
    if rows["p"].isna().all():
        return question, "Not tested: too few participants with different outcomes share a site."
    clauses = []
    for row in rows[rows["p_holm"] < ALPHA].to_dict("records"):
        higher, lower = [row["first"], row["second"]][:: 1 if row["difference"] > 0 else -1]
        difference = get_metric_formatter(metric)(abs(row["difference"]))
        p_statement = format_p_statement(row["p_holm"])
        clauses.append(f"{higher} exceeded {lower} by {difference} ({p_statement})")
    test = f"After Holm correction for {len(rows)} pairs" if len(rows) > 1 else "In a paired test"
    if clauses:
        return question, f"Yes. {test}, {join_words(clauses)}."
    return question, (
        f"Not significant. {test}, no difference reached p < {ALPHA}. This does not establish "
        "equivalence; the confidence intervals give the range of plausible differences."
    )


def build_comparison_cautions(comparison: Comparison) -> list[Caution]:
    caution_blocks, table, metric_name = (
        [],
        comparison.table,
        next(iter(_get_metric_headings(comparison).values())),
    )
    if any(result.run.cohort.simulated for result in comparison.results.values()):
        caution_blocks.append(SIMULATION_CAUTION)
    sides = (
        zip(table[f"{prefix}run"], table[f"{prefix}model"], strict=True)
        for prefix in ("", "minus_")
    )
    for run, model in dict.fromkeys(key for side in sides for key in side):
        metrics = comparison.results[run].metrics[model]
        if metrics.adaptation:
            caution_blocks.append(Caution("Adapted", f"{model} of {run} {metrics.adaptation}."))
        if metrics.audit.flags and model != comparison.results[run].baseline:
            text = f"The audit of {run} flags {join_words(metrics.audit.flags)} for {model}, so a"
            caution_blocks.append(
                Caution("Audit flag", f"{text} higher {metric_name} may reflect confounding.")
            )
    return caution_blocks


def _format_run_row(name: str, result: Result) -> tuple[str, ...]:
    views = (
        f"{view.name} ({', '.join([f'{len(view.regions)} regions', *view.preprocessing.values()])})"
        for view in result.run.cohort.views
    )
    tables = (f"{table.name} ({table.measures} measures)" for table in result.run.cohort.tables)
    return name, join_words([*views, *tables]), format_design(result), result.run.version


def render_comparison_page(comparison: Comparison) -> bytes:
    metric, metric_name = next(iter(_get_metric_headings(comparison).items()))
    rows, first = _select_metric_rows(comparison, metric), next(iter(comparison.results.values()))
    summary: list[Block] = [
        *build_comparison_cautions(comparison),
        Answers([build_comparison_answer(comparison)]),
    ]
    if len(rows) <= MAX_DRAWN_PAIRS:
        names = [
            f"{label(run_a)} − {label(run_b)}"
            for run_a, run_b in rows[["first", "second"]].to_numpy()
        ]
        figure = svg_bytes(
            difference_figure(names, rows["estimate"].tolist(), f"Difference in {metric_name}")
        )
        summary.append(FigureBlock(figure, f"Differences in {metric_name}", "Lines show 95% CIs."))
    methods = (
        "Runs were compared on the same participants"
        + (
            ""
            if first.run.validation
            else f" and folds, over {format_count(comparison.repeats, 'repeat')}"
        )
        + ". Metrics not marked as pooled were computed within sites. The variance of each "
        "difference was estimated from its influence function (DeLong et al. 1988), with related "
        "participants as one cluster"
        + (
            ""
            if first.run.validation
            else ", and was inflated to account for overlapping training sets"
        )
        + ". For each metric, p-values were corrected for the number of pairs (Holm 1979)."
    )
    runs = [_format_run_row(name, result) for name, result in comparison.results.items()]
    run_table = Table(["Run", "Views", "Design", "Version"], runs, text_columns=4)
    sections = [
        Section("Summary", summary),
        Section("Paired tests", build_comparison_tables(comparison)),
        Section(
            "Methods", [Paragraph(methods), run_table, BulletList(find_cited_references(methods))]
        ),
    ]
    subtitle = (
        f"{first.run.cohort.target.title}; {format_subject_count(first.metrics[first.lead].people)}"
    )
    return render_page(f"Comparison of {format_count(len(runs), 'run')}", subtitle, sections)
