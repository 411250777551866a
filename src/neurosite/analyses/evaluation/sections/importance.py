"""The Regions and edges section: the importance of each region, edge and brain network."""

from collections.abc import Mapping

import pandas as pd

from neurosite.analyses.sections.registry import get_target_report
from neurosite.models.description import (
    GRADIENT_IMPORTANCE,
    KERNEL_GRADIENT_IMPORTANCE,
    KERNEL_IMPORTANCE,
    PATTERN_IMPORTANCE,
    POOLED_PATTERN_IMPORTANCE,
)
from neurosite.report import tables
from neurosite.report.anatomy import Anatomy
from neurosite.report.blocks import (
    Block,
    Collapsible,
    Heading,
    OmissionNote,
    Paragraph,
    Section,
    Table,
)
from neurosite.report.figures import brains
from neurosite.report.figures.connections import circle_figure, network_matrix_figure
from neurosite.report.formatting import UNDEFINED, format_number, format_p_value
from neurosite.report.outputs import ReportFiles, format_file_stem
from neurosite.results.region_tables import AXES
from neurosite.results.result import Result
from neurosite.support.text_formatting import join_words

MAX_DRAWN_MAPS = 4  # pairs of model and view; each takes over a second
MAX_LISTED_ROWS = 10
SIDE_VIEW_NOTE = "Lateral views show only intrahemispheric edges."
CIRCLE_PLOT_NOTE = (
    "Bars show each region's number of plotted edges; the regions with the most are labelled."
)
UNTESTED_NOTE = "These values were not tested, because no permutations were run."
CORRECTED_P_NOTE = (
    "A small family-wise error (FWE) corrected p indicates that the held-out scores are more "
    "strongly associated with the edges of a region, or of a pair of brain networks, than under "
    "label permutation. A region that only covaries with an informative one can also be "
    "significant."
)
IMPORTANCE_DESCRIPTIONS = {
    PATTERN_IMPORTANCE: (
        "An activation pattern is each edge's within-site covariance with the score."
    ),
    KERNEL_IMPORTANCE: (
        "The 1-D CNN ranks regions by the absolute kernel weights of its second convolution, "
        "which also reflect any use of site, and edges by their within-site activation pattern."
    ),
    POOLED_PATTERN_IMPORTANCE: (
        "An activation pattern is each edge's covariance with the model's score."
    ),
    GRADIENT_IMPORTANCE: (
        "A mean gradient is the score's derivative by each edge, averaged over training scans."
    ),
    KERNEL_GRADIENT_IMPORTANCE: (
        "The 1-D CNN ranks regions by the absolute kernel weights of its second "
        "convolution, and edges by their mean gradient."
    ),
}


def build_importance_section(
    result: Result, anatomies: Mapping[str, Anatomy], outputs: ReportFiles
) -> Section:
    interpretations, models = result.interpretation.models, result.brain_models
    nonsignificant = [name for name in models if not result.metrics[name].verdicts.beats_chance]
    pairs = [
        (m, view)
        for m in models
        if m not in nonsignificant
        for view in interpretations[m].importance
    ]
    blocks: list[Block] = []
    if nonsignificant:
        reason = "Performance was not significantly above chance, and noise also yields a ranking."
        blocks.append(OmissionNote(f"region importance for {join_words(nonsignificant)}", reason))
    tabular_models = [
        m for m in models if m not in nonsignificant and not interpretations[m].importance
    ]
    if result.run.cohort.tables:
        reason = (
            "The scans alone, without the tables of measures, were not significantly above chance."
        )
        blocks += [OmissionNote(f"region importance for {name}", reason) for name in tabular_models]
    if not pairs:
        return Section("Regions and edges", blocks)
    blocks += _build_overview_blocks(result, pairs)
    for view, anatomy in anatomies.items():
        blocks += build_anatomy_notes(view, anatomy, "Tables and a matrix plot are shown instead.")
    for index, (model, view) in enumerate(pairs):
        title, anatomy = f"{model}, {view}", anatomies[view]
        regions, edges = _build_importance_tables(result, model, view, anatomy, outputs)
        if index == MAX_DRAWN_MAPS:
            text = (
                f"Only the first {MAX_DRAWN_MAPS} are plotted. Tables and maps cover all of them."
            )
            blocks += [Heading("Other models and views"), Paragraph(text)]
        if index < MAX_DRAWN_MAPS:
            blocks += [Heading(title), *_build_figure_blocks(result, model, view, anatomy, outputs)]
            blocks += [regions, Collapsible("Most important edges", [edges])]
            blocks += _build_network_blocks(result, model, view, anatomy, outputs)
        else:
            blocks.append(Collapsible(title, [regions, edges]))
    return Section("Regions and edges", blocks)


def _build_overview_blocks(result: Result, pairs: list[tuple[str, str]]) -> list[Block]:
    measures = {model: result.run.models[model].description.importance for model, _ in pairs}
    descriptions = dict.fromkeys(
        IMPORTANCE_DESCRIPTIONS[name] for names in measures.values() for name in names
    )
    text = (
        "Importance describes what a model relies on, and has no causal interpretation. "
        f"{' '.join(descriptions)} For edge-wise measures, a region's importance is the root mean "
        "square over its edges. Values were scaled to a maximum of 1 in each fold."
    )
    if any(tables.stored_importance(result, *pair).p_fwe for pair in pairs):
        text += f" {CORRECTED_P_NOTE}"
    rows = [
        (
            model,
            view,
            " or ".join(measures[model]),
            format_number(tables.stored_importance(result, model, view).stability, ".2f"),
        )
        for model, view in pairs
    ]
    caption = (
        "Stability is the correlation of edge importance between models fitted on disjoint halves "
        "of the cohort (chance 0). It is undefined for small cohorts."
    )
    caption = result.run.get_report_text("stability", caption)
    header = ["Model", "View", "Measure", "Stability"]
    return [Paragraph(text), Table(header, rows, caption, text_columns=3)]


def build_anatomy_notes(view: str, anatomy: Anatomy, fallback_note: str) -> list[Block]:
    if anatomy.problem:
        return [
            OmissionNote(f"brain maps for the view {view}", f"{anatomy.problem} {fallback_note}")
        ]
    text = f"The atlas of {view} is assumed to be in MNI space; coordinates are centres of mass."
    if anatomy.named_by_overlap:
        text += " Regions are named after the AAL region with the greatest overlap."
    return [Paragraph(text)]


def build_region_columns(anatomy: Anatomy, indices: pd.Index) -> dict[str, list[str]]:
    """Return the name of each region in `indices`, and any coordinates and overlap, by heading."""
    regions = anatomy.regions.iloc[indices]
    columns = {"Region": [anatomy.labels[index] for index in indices]}
    if not anatomy.problem:
        columns["MNI x, y, z"] = [
            UNDEFINED
            if coordinates.isna().any()
            else ", ".join(format_number(coordinate, "z.0f") for coordinate in coordinates)
            for _, coordinates in regions[AXES].iterrows()
        ]
    if anatomy.named_by_overlap:
        columns["Overlap with AAL region"] = [
            format_number(overlap, ".0%") for overlap in regions["overlap"]
        ]
    return columns


def _build_figure_blocks(
    result: Result, model: str, view: str, anatomy: Anatomy, outputs: ReportFiles
) -> list[Block]:
    direction = get_target_report(result.target).positive_direction
    color_legend = (
        f"Stronger connectivity shifts the score toward (red) or away from (blue) {direction}."
    )
    drawings = {"matrix": (brains.matrix_figure, "Most important regions and edges", color_legend)}
    if not anatomy.problem:
        drawings = {
            "brain": (
                brains.brain_map_figure,
                "Most important regions",
                "Left lateral, dorsal and right lateral views.",
            ),
            "connectome": (
                brains.connectome_figure,
                "Most important edges",
                f"{color_legend} {SIDE_VIEW_NOTE}",
            ),
        }
    return [
        outputs.add_figure(
            format_file_stem(kind, model, view), draw(result, model, view, anatomy), *texts
        )
        for kind, (draw, *texts) in drawings.items()
    ]


def _build_network_blocks(
    result: Result, model: str, view: str, anatomy: Anatomy, outputs: ReportFiles
) -> list[Block]:
    importance, measure = tables.stored_importance(result, model, view), "Relative importance"
    networks = anatomy.regions["network"].tolist() if importance.networks else None
    # For a small atlas all edges are stored, so at most two per region are plotted.
    endpoints, values = (
        array[: 2 * len(importance.mean)] for array in brains.relative_edges(importance)
    )
    figure = circle_figure(endpoints, values, anatomy.labels, networks, measure)
    caption = (
        f"The {len(endpoints)} most important edges, not tested individually. {CIRCLE_PLOT_NOTE}"
    )
    circle = outputs.add_figure(
        format_file_stem("circle", model, view), figure, "Circular plot", caption
    )
    if not importance.networks:
        return [circle]
    pairs = pd.DataFrame(map(dict, importance.networks)).rename(columns={"value": "importance"})
    file = outputs.add_table(format_file_stem("networks", model, view), pairs)
    pairs["importance"] /= pairs["importance"].abs().max() or 1
    test_note = "Asterisks mark FWE-corrected p ≤ 0.05." if importance.p_fwe else UNTESTED_NOTE
    if get_target_report(result.target).has_class_specific_importance:
        test_note = "For a multiclass outcome, values are unsigned and were not tested."
    matrix = outputs.add_figure(
        format_file_stem("networks", model, view),
        network_matrix_figure(pairs, "importance", measure),
        "Mean importance within and between brain networks",
        f"{test_note} The values are in {file}.",
    )
    return [matrix, circle]


def _build_importance_tables(
    result: Result, model: str, view: str, anatomy: Anatomy, outputs: ReportFiles
) -> tuple[Table, Table]:
    importance = tables.stored_importance(result, model, view)
    regions = tables.region_importance(result, model, view, anatomy)
    files = [outputs.add_table(format_file_stem("regions", model, view), regions)]
    top_regions = regions.head(MAX_LISTED_ROWS)
    columns = build_region_columns(anatomy, top_regions.index)
    if not anatomy.problem:
        image = anatomy.image(importance.mean)
        files.append(outputs.add_map(format_file_stem("importance", model, view), image))
    columns["Importance"] = [format_number(value, ".2f") for value in top_regions["importance"]]
    columns["SD across folds"] = [format_number(value, ".2f") for value in top_regions["sd"]]

    if importance.p_fwe:
        columns["p (FWE)"] = [format_p_value(value) for value in top_regions["p_fwe"]]
    if importance.all_edges:
        all_edges = result.edge_importance(model)
        outputs.add_table(
            format_file_stem("all-edges", model, view), all_edges[all_edges["view"] == view]
        )

    edge_file = outputs.add_table(
        format_file_stem("edges", model, view), tables.leading_edges(result, model, view, anatomy)
    )
    edges = [
        (
            anatomy.labels[edge.first],
            anatomy.labels[edge.second],
            *filter(None, [edge.toward]),
            format_number(edge.value, "+.3g"),
        )
        for edge in importance.edges[:MAX_LISTED_ROWS]
    ]
    rows = list(zip(*columns.values(), strict=True))
    has_classes = get_target_report(result.target).has_class_specific_importance
    edge_header = ["Region 1", "Region 2", *["Class"] * has_classes, "Importance"]
    return (
        Table(
            list(columns), rows, "The most important regions. All regions are in", ", ".join(files)
        ),
        Table(
            edge_header, edges, "Further edges are in", edge_file, text_columns=len(edge_header) - 1
        ),
    )
