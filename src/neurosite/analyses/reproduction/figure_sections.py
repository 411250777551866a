"""The sections of a study's page that show regions and representations, not performance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurosite.analyses.evaluation.sections.importance import SIDE_VIEW_NOTE, build_anatomy_notes
from neurosite.analyses.reproduction.figures import draw_region_weight_figure
from neurosite.report import tables
from neurosite.report.anatomy import Anatomy
from neurosite.report.blocks import Block, Heading, OmissionNote, Section, Table
from neurosite.report.figures.brains import draw_edges_on_brain
from neurosite.report.figures.sites import embedded_models, embedding_figure
from neurosite.report.formatting import format_number
from neurosite.report.outputs import ReportFiles, format_file_stem
from neurosite.results.result import Result

MAX_LISTED_REGIONS = 12
WEIGHT_NOTE = (
    "A region's weight is the mean absolute kernel weight of the second convolution, scaled to a "
    "maximum of 1 in each fold and averaged over folds. cnn1d is trained without the adversary and "
    "msainn with it. One colour scale spans all the weights shown."
)


def build_region_weight_section(
    result: Result, models: Sequence[str], anatomy: Anatomy, outputs: ReportFiles
) -> Section:
    """Return MS-AINN's figure 7, and the top regions of each of `models` that beats chance."""
    title, view = "Figure 7: important regions", result.run.cohort.views[0].name
    rankings = {
        model: tables.region_importance(result, model, view, anatomy)
        for model in models
        if result.interpretation.models[model].importance
    }
    reason = "Performance was not significantly above chance."
    blocks: list[Block] = [
        OmissionNote(f"region importance for {model}", reason)
        for model in models
        if model not in rankings
    ]
    if not rankings:
        return Section(title, blocks)

    weights = pd.DataFrame({model: ranked["importance"] for model, ranked in rankings.items()})
    figure = draw_region_weight_figure(weights.sort_index(), anatomy)
    caption = WEIGHT_NOTE + ("" if anatomy.problem else " The left hemisphere is on the left.")
    blocks += build_anatomy_notes(view, anatomy, "Only a heat map is shown.")
    blocks.append(outputs.add_figure("figure-7", figure, "The weight of every region", caption))
    for model, ranked in rankings.items():
        rows = [
            (anatomy.labels[index], format_number(weight))
            for index, weight in ranked["importance"].head(MAX_LISTED_REGIONS).items()
        ]
        file = outputs.add_table(format_file_stem("figure-7", model), ranked)
        table = Table(["Region", "Relative weight"], rows, "All regions are in", file)
        blocks += [Heading(f"Highest weights in {model}"), table]
    return Section(title, blocks)


def build_embedding_section(result: Result, models: Sequence[str], outputs: ReportFiles) -> Section:
    """Return MS-AINN's figure 8."""
    block: Block = OmissionNote("the t-SNE", "It requires two sites and 20 participants.")
    if set(models) <= set(embedded_models(result)):
        figure = embedding_figure(result, list(models))
        block = outputs.add_figure("figure-8", figure, "Representations by site")
    return Section("Figure 8: t-SNE", [block])


def build_anticorrelation_section(
    result: Result, anatomy: Anatomy, outputs: ReportFiles
) -> Section:
    """Return the Mixup paper's figure 7: the positive class's most anticorrelated regions."""
    title = "Figure 7: anticorrelated regions"
    view, group = result.run.cohort.views[0].name, result.run.cohort.classes[1]
    lowest_edges = result.interpretation.views[view].anticorrelated[group]
    if not (edges := [edge for edge in lowest_edges if edge.value < 0]):
        reason = f"No edge has a negative mean correlation in the {group} group."
        return Section(title, [OmissionNote("the map of anticorrelated regions", reason)])

    blocks = build_anatomy_notes(view, anatomy, "The edges are listed in the table above.")
    if not anatomy.problem:
        endpoints = np.array([(edge.first, edge.second) for edge in edges])
        values = np.array([edge.value for edge in edges])
        figure = draw_edges_on_brain(
            anatomy,
            endpoints,
            values,
            "Mean r",
            value_limit=-values.min(),
            max_label_count=endpoints.size,
            shade_regions=True,
        )
        caption = (
            "Lines are the edges of the table above with a negative mean correlation in this "
            f"group, and their regions are shaded. {SIDE_VIEW_NOTE}"
        )
        figure_title = f"Most anticorrelated regions in the {group} group"
        blocks.append(outputs.add_figure("figure-7", figure, figure_title, caption))
    return Section(title, blocks)
