"""The report page of a contrast."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from neurosite.analyses.contrast.text import (
    build_contrast_answers,
    build_contrast_cautions,
    format_color_legend,
    format_contrast_methods,
    get_effect_name,
)
from neurosite.analyses.evaluation.sections.importance import (
    CIRCLE_PLOT_NOTE,
    build_anatomy_notes,
    build_region_columns,
)
from neurosite.features.graph import ConnectomeGraph
from neurosite.quality.summary import ViewSummary
from neurosite.report.anatomy import Anatomy, read_anatomy
from neurosite.report.blocks import (
    Answers,
    Block,
    BulletList,
    Caution,
    Collapsible,
    Heading,
    Paragraph,
    Section,
    Table,
    build_subsection,
)
from neurosite.report.figures.brains import region_map_figure
from neurosite.report.figures.connections import (
    MAX_DRAWN_EDGES,
    circle_figure,
    network_matrix_figure,
)
from neurosite.report.formatting import format_number, format_p_value
from neurosite.report.outputs import ReportFiles, format_file_stem
from neurosite.report.rendering import render_page
from neurosite.results.contrast import ALPHA, Contrast
from neurosite.support.references import find_cited_references
from neurosite.support.text_formatting import format_count, format_subject_count

MAX_LISTED_ROWS = 15
SITE_AGREEMENT_NOTE = (
    "Concordant sites are those whose effect has the sign of the overall effect, and I² is the "
    "proportion of between-site variation that exceeds chance. Effects and concordance are "
    "inflated by selection."
)


def render_contrast_page(contrast: Contrast, outputs: ReportFiles) -> bytes:
    cohort = contrast.design.cohort
    anatomies = {view.name: read_anatomy(view) for view in cohort.views}
    summary: list[Block] = [
        Answers(build_contrast_answers(contrast)),
        *(Caution(title, text) for title, text in build_contrast_cautions(contrast)),
    ]
    sections = [Section("Summary", summary)]
    for title, build_blocks in {
        "Brain networks": _build_network_blocks,
        "Edges": _build_edge_blocks,
        "Regions": _build_region_blocks,
    }.items():
        blocks: list[Block] = []
        for view in cohort.views:
            view_blocks = build_blocks(contrast, view, anatomies[view.name], outputs)
            is_only_view = len(cohort.views) == 1
            blocks += view_blocks if is_only_view else build_subsection(view.name, view_blocks)
        sections.append(Section(title, blocks))
    paragraphs = format_contrast_methods(
        contrast, any(anatomy.named_by_overlap for anatomy in anatomies.values())
    )
    references: list[Block] = [
        Heading("References"),
        BulletList(find_cited_references(" ".join(paragraphs))),
    ]
    sections.append(_build_participant_section(contrast, outputs))
    sections.append(Section("Methods", [*map(Paragraph, paragraphs), *references]))
    subtitle = f"{format_subject_count(cohort.people)} at {format_count(len(cohort.sites), 'site')}"
    return render_page(f"Connectivity: {contrast.title}", subtitle, sections)


def _select_view_rows(table: pd.DataFrame, view: ViewSummary) -> pd.DataFrame:
    """Return the rows of `view`, indexed by their position in it."""
    return table[table["view"] == view.name].reset_index(drop=True)


def _select_significant_rows(table: pd.DataFrame) -> pd.DataFrame:
    significant = table[(table["p_fwe"] <= ALPHA) | (table["p_fdr"] <= ALPHA)]
    return significant.sort_values("t", key=np.abs, ascending=False)


def _build_effect_table(
    names: Mapping[str, Sequence[object]], rows: pd.DataFrame, effect: str, caption: str, file: str
) -> Table:
    formats = {
        "edges": ("Edges", "{:,}".format),
        "regions": ("Regions", "{:,}".format),
        "effect": (effect, lambda value: format_number(value, "z.2f")),
        "t": ("t", lambda value: format_number(value, ".1f")),
        "p_fdr": ("p (FDR)", format_p_value),
        "p_fwe": ("p (FWE)", format_p_value),
        "significant_edges": ("Significant edges (FWE)", str),
        "subject_count": ("n", "{:,}".format),
    }
    columns = dict(names)
    columns |= {
        title: [*map(formatter, rows[key])]
        for key, (title, formatter) in formats.items()
        if key in rows
    }
    if rows["sites"].max() > 1:
        columns["Concordant sites"] = [
            f"{row.sites_agreeing} of {row.sites}" for row in rows.itertuples()
        ]
        if "i_squared" in rows:
            columns["I²"] = [format_number(fraction, ".0%") for fraction in rows["i_squared"]]
    cells = list(zip(*columns.values(), strict=True))
    return Table(list(columns), cells, f"{caption} All results are in".strip(), file, len(names))


def _build_network_blocks(
    contrast: Contrast, view: ViewSummary, _: Anatomy, outputs: ReportFiles
) -> list[Block]:
    if (pairs := _select_view_rows(contrast.networks, view)).empty:
        return []
    effect = get_effect_name(contrast)
    blocks: list[Block] = [
        outputs.add_figure(
            format_file_stem("networks", view.name),
            network_matrix_figure(pairs, "effect", effect),
            "Mean connectivity within and between brain networks",
            f"{format_color_legend(contrast)} Asterisks mark FWE-corrected p ≤ 0.05.",
        )
    ]
    if len(top_rows := _select_significant_rows(pairs).head(MAX_LISTED_ROWS)):
        names = {
            "Network 1": top_rows["network_a"].tolist(),
            "Network 2": top_rows["network_b"].tolist(),
        }
        caption = (
            "The strongest pairs that are significant after FWE or FDR correction. "
            + SITE_AGREEMENT_NOTE * _has_multiple_sites(contrast)
        )
        blocks.append(_build_effect_table(names, top_rows, effect, caption, "networks.csv"))
    return blocks


def _has_multiple_sites(contrast: Contrast) -> bool:
    return bool(contrast.edges["sites"].max() > 1)


def _build_edge_blocks(
    contrast: Contrast, view: ViewSummary, anatomy: Anatomy, outputs: ReportFiles
) -> list[Block]:
    edges, components = (
        _select_view_rows(contrast.edges, view),
        _select_view_rows(contrast.components, view),
    )
    endpoints, effect, blocks = (
        ConnectomeGraph([view]).endpoints,
        get_effect_name(contrast),
        list[Block](),
    )
    components = components[components["p_fwe"] <= ALPHA]
    # Plot the significant edges of the most stringent correction that has any.
    selections = {
        "Significant edges after FWE correction": edges["p_fwe"] <= ALPHA,
        "Components of the network-based statistic": edges["component"].isin(
            components["component"]
        ),
        "Significant edges after FDR correction": edges["p_fdr"] <= ALPHA,
    }
    title = next((title for title, is_selected in selections.items() if is_selected.any()), None)
    if title is None:
        return [Paragraph("No edge or component was significant after correction.")]
    plotted_edges = edges[selections[title]]
    figure = circle_figure(
        endpoints.T[plotted_edges.index],
        plotted_edges["effect"].to_numpy(),
        anatomy.labels,
        view.networks,
        effect,
    )
    prefix = f"The {MAX_DRAWN_EDGES} largest of " * (len(plotted_edges) > MAX_DRAWN_EDGES)
    edge_count = format_count(len(plotted_edges), "edge")
    caption = f"{prefix}{edge_count}. {format_color_legend(contrast)} {CIRCLE_PLOT_NOTE}"
    blocks.append(outputs.add_figure(format_file_stem("circle", view.name), figure, title, caption))
    if len(top_rows := _select_significant_rows(edges).head(MAX_LISTED_ROWS)):
        first, second = (
            [anatomy.labels[index] for index in end] for end in endpoints[:, top_rows.index]
        )
        caption = (
            "The strongest edges that are significant after FWE or FDR correction. "
            + SITE_AGREEMENT_NOTE * _has_multiple_sites(contrast)
        )
        blocks.append(
            _build_effect_table(
                {"Region 1": first, "Region 2": second}, top_rows, effect, caption, "edges.csv"
            )
        )
    if len(components):
        names = {"Component": components["component"].tolist(), "Sign": components["sign"].tolist()}
        caption = (
            f"Connected edges with |t| above {contrast.design.edge_threshold:g}. Each p-value "
            "applies to a whole component, and not to its individual edges."
        )
        blocks.append(_build_effect_table(names, components, effect, caption, "components.csv"))
    return blocks


def _build_region_blocks(
    contrast: Contrast, view: ViewSummary, anatomy: Anatomy, outputs: ReportFiles
) -> list[Block]:
    regions, effect = (
        _select_view_rows(contrast.regions, view),
        f"RMS of {get_effect_name(contrast)}",
    )
    significant_effects = regions["effect"].where(regions["p_fwe"] <= ALPHA, 0).to_numpy()
    text = "A region's effect is the root mean square (RMS) of its edges' effects, and is unsigned."
    blocks: list[Block] = [
        Paragraph(text),
        *build_anatomy_notes(view.name, anatomy, "Regions are listed in a table instead."),
    ]
    if not anatomy.problem:
        maps = {
            "effect": regions["effect"],
            "effect-fwe": significant_effects,
            "mean-effect": regions["mean_effect"],
            "log10-p-fwe": -np.log10(regions["p_fwe"]),
            "significant-edges": regions["significant_edges"],
        }
        files = [
            outputs.add_map(format_file_stem(key, view.name), anatomy.image(values))
            for key, values in maps.items()
        ]
        if significant_effects.any():
            figure_block = outputs.add_figure(
                format_file_stem("brain", view.name),
                region_map_figure(anatomy, significant_effects, effect),
                "Strongest significant regions after FWE correction",
                "At most 10% of the regions are shown, in left lateral, dorsal and right lateral "
                "views.",
            )
            blocks.append(figure_block)
        blocks.append(Collapsible("NIfTI maps", [BulletList(files)]))
    if (top_rows := _select_significant_rows(regions).head(MAX_LISTED_ROWS)).empty:
        return [*blocks, Paragraph("No region was significant after correction.")]
    names = build_region_columns(anatomy, top_rows.index)
    if view.networks:
        names["Network"] = top_rows["network"].tolist()
    caption = (
        "The strongest regions that are significant after FWE or FDR correction. "
        + _has_multiple_sites(contrast)
        * (
            "A site is concordant if the region's edge effects there resemble those at the other "
            "sites."
        )
    )
    return [
        *blocks,
        _build_effect_table(names, top_rows.drop(columns="t"), effect, caption, "regions.csv"),
    ]


def _build_participant_section(contrast: Contrast, outputs: ReportFiles) -> Section:
    cohort = contrast.design.cohort
    excluded = pd.DataFrame(contrast.design["exclusions"], columns=["subject", "reason"])
    reasons = excluded["reason"].value_counts().head(MAX_LISTED_ROWS)
    rows = [
        ("Analysed", cohort.people),
        *((f"Excluded: {reason}", count) for reason, count in reasons.items()),
    ]
    file = outputs.add_table("exclusions", excluded)
    blocks: list[Block] = [Table(["Stage", "n"], rows, "Exclusions are listed in", file)]
    blocks += [Paragraph(view.mapping.format_summary()) for view in cohort.views if view.mapping]
    if cohort.notes:
        blocks.append(Collapsible("Notes from reading the data", [BulletList(cohort.notes)]))
    return Section("Participants", blocks)
