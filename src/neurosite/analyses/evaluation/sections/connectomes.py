"""The Connectomes section, which describes the cohort independently of any model."""

from collections.abc import Mapping

from neurosite.analyses.sections.continuous import BOX_PLOT_NOTE
from neurosite.report import tables
from neurosite.report.anatomy import Anatomy
from neurosite.report.blocks import Block, Collapsible, Heading, Paragraph, Section, Table
from neurosite.report.figures.sites import first_component_figure
from neurosite.report.formatting import format_number, format_percent
from neurosite.report.outputs import ReportFiles, format_file_stem
from neurosite.results.result import Result


def build_connectome_section(
    result: Result, anatomies: Mapping[str, Anatomy], outputs: ReportFiles
) -> Section:
    blocks: list[Block] = [
        Paragraph(
            "These summaries of the whole cohort's Pearson correlations were not used by any model."
        )
    ]
    for view, anatomy in anatomies.items():
        blocks += [
            *_build_component_blocks(result, view, outputs),
            Heading(f"Most anticorrelated edges, {view}"),
            _build_anticorrelation_table(result, view, anatomy, outputs),
        ]
    return Section("Connectomes", blocks)


def _build_component_blocks(result: Result, view: str, outputs: ReportFiles) -> list[Block]:
    if len(result.run.cohort.sites) == 1:
        return []
    stem = format_file_stem("first-component", view)
    figure_block = outputs.add_figure(
        stem,
        first_component_figure(result, view),
        "Scores on the first principal component",
        BOX_PLOT_NOTE,
    )
    distribution = tables.first_component_distribution(result, view)
    rows = [
        (site, count, *map(format_percent, fractions))
        for site, count, *fractions in distribution.to_numpy()
    ]
    header = ["Site", "n", *distribution.columns[2:]]
    table = Table(header, rows, "", outputs.add_table(stem, distribution))
    heading = Heading(f"First principal component by site, {view}")
    return [heading, figure_block, Collapsible("Distribution of scores at each site", [table])]


def _build_anticorrelation_table(
    result: Result, view: str, anatomy: Anatomy, outputs: ReportFiles
) -> Table:
    rows = [
        (
            group,
            anatomy.labels[edge.first],
            anatomy.labels[edge.second],
            format_number(edge.value),
            format_number(edge.other_group),
        )
        for group, edges in result.interpretation.views[view].anticorrelated.items()
        for edge in edges
    ]
    return Table(
        ["Group", "Region 1", "Region 2", "Mean r", "Mean r in other participants"],
        rows,
        "Each group's lowest mean correlations. Global signal regression makes correlations more "
        "negative. Group differences were not tested.",
        outputs.add_table(
            format_file_stem("anticorrelated", view), tables.anticorrelated(result, view, anatomy)
        ),
        text_columns=3,
    )
