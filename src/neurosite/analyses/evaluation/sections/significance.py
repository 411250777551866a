"""The Comparisons section: paired differences between models, and permutation tests."""

from itertools import combinations

from neurosite.report import tables
from neurosite.report.blocks import Block, Collapsible, Paragraph, Section, Table, build_subsection
from neurosite.report.figures.performance import permutation_figure
from neurosite.report.formatting import (
    format_estimate,
    format_number,
    format_p_value,
    get_difference_formatter,
)
from neurosite.report.outputs import ReportFiles
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.result import Result

MAX_EXPANDED_PAIRS = 10


def build_significance_section(result: Result, outputs: ReportFiles) -> Section:
    blocks = [
        *build_subsection("Paired comparisons", _build_comparison_blocks(result, outputs)),
        *build_subsection("Permutation test", _build_permutation_blocks(result, outputs)),
    ]
    return Section("Comparisons", blocks)


def _build_comparison_blocks(result: Result, outputs: ReportFiles) -> list[Block]:
    if len(result.metrics) < 2:
        return []
    file = outputs.add_table("comparisons", tables.comparisons(result))
    baseline = result.baseline
    brain_models = [name for name in result.metrics if name != baseline]
    baseline_pairs = [] if baseline is None else [(name, baseline) for name in brain_models]
    brain_pairs = list(combinations(brain_models, 2))
    text = Paragraph(
        "Differences (model − reference) are paired by participant. The 95% CIs and p-values "
        "account for overlapping training sets, but are not corrected for multiple comparisons. A "
        "CI that includes 0 does not establish equivalence. Information beyond the confounds is "
        "tested in the confound audit, not by comparison with the confounds model."
    )
    if len(baseline_pairs + brain_pairs) <= MAX_EXPANDED_PAIRS:
        return [text, _build_pair_table(result, baseline_pairs + brain_pairs, file)]
    baseline_tables = [_build_pair_table(result, baseline_pairs, file)] if baseline_pairs else []
    return [
        text,
        *baseline_tables,
        Collapsible("All pairs of brain models", [_build_pair_table(result, brain_pairs, file)]),
    ]


def _build_pair_table(result: Result, pairs: list[tuple[str, str]], file: str) -> Table:
    rows, available = [], result.metrics[pairs[0][0]].comparisons[pairs[0][1]]
    primary, secondary = [
        metric for metric in result.target.compared_metrics if metric in available
    ][:2]
    for model, other in pairs:
        cells = [model, other]
        for metric in (primary, secondary):
            difference = result.metrics[model].comparisons[other][metric]
            cells += [
                format_estimate(difference, get_difference_formatter(metric)),
                format_p_value(difference.p),
            ]
        rows.append(cells)
    header = [
        "Model",
        "Reference",
        f"{get_metric_kind(primary).heading} difference",
        "p",
        f"{tables.heading_of(result, secondary)} difference",
        "p",
    ]
    return Table(header, rows, "", file, text_columns=2)


def _build_permutation_blocks(result: Result, outputs: ReportFiles) -> list[Block]:
    tested = {name: metrics for name, metrics in result.metrics.items() if metrics.permutation}
    if not tested:
        return []
    metric_name = get_metric_kind(result.target.primary_metric).display_name
    figure_block = outputs.add_figure(
        "permutations",
        permutation_figure(tested, metric_name),
        f"Null distribution of the {metric_name}",
        f"The vertical line marks the observed {metric_name} of the first repeat. Labels were "
        "permuted within site and fold, so site differences alone cannot produce significance.",
    )
    rows = [
        (
            name,
            format_number(metrics.permutation.observed),
            format_number(metrics.permutation.count, ","),
            format_p_value(metrics.p_value),
        )
        for name, metrics in tested.items()
        if metrics.permutation
    ]
    caption = (
        f"With N permutations, of which k reach the observed {metric_name}, p = (1 + k) / (1 + N)."
    )
    return [
        figure_block,
        Table(["Model", f"Observed {metric_name}", "Permutations", "p"], rows, caption),
    ]
