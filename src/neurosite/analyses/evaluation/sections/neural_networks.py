"""The Neural networks section: representations by site, and training curves."""

from neurosite.report.blocks import Block, Section, build_subsection
from neurosite.report.figures.performance import training_figure
from neurosite.report.figures.sites import embedded_models, embedding_figure
from neurosite.report.outputs import ReportFiles
from neurosite.results.result import Result


def build_neural_network_section(result: Result, outputs: ReportFiles) -> Section:
    blocks = [
        *build_subsection("Representations by site", _build_embedding_blocks(result, outputs)),
        *build_subsection("Training curves", _build_loss_curve_blocks(result, outputs)),
    ]
    return Section("Neural networks", blocks)


def _build_embedding_blocks(result: Result, outputs: ReportFiles) -> list[Block]:
    if not embedded_models(result):
        return []
    caption = (
        "Training and test participants from the largest sites, as represented by the first "
        "fold's model. Clustering by colour indicates site information, but mixed colours do not "
        "establish its absence. Distances are not comparable between panels."
    )
    return [outputs.add_figure("t-sne", embedding_figure(result), "t-SNE by site", caption)]


def _build_loss_curve_blocks(result: Result, outputs: ReportFiles) -> list[Block]:
    curves = {
        (name, loss): curve
        for name, model in result.interpretation.models.items()
        for loss, curve in model.curves.items()
    }
    if not curves:
        return []
    caption = "Mean and range across folds. No loss was computed on test data."
    return [outputs.add_figure("training", training_figure(curves), "Loss by epoch", caption)]
