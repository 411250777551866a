"""The Views and measures section, for cohorts with tables of measures."""

import math
from statistics import fmean

from neurosite.analyses.sections.registry import get_target_report
from neurosite.cohort.measures import PHENOTYPE_VIEW
from neurosite.report.blocks import Block, Heading, OmissionNote, Section, Table
from neurosite.report.formatting import format_number, format_percent
from neurosite.report.outputs import ReportFiles, format_file_stem
from neurosite.results.result import Result

MAX_LISTED_MEASURES = 10


def build_measure_sections(result: Result, outputs: ReportFiles) -> list[Section]:
    """Return the section, or an empty list if no model weighted its views."""
    fold_weights = {
        name: [fold.view_weights for fold in metrics.per_fold if fold.view_weights]
        for name, metrics in result.metrics.items()
        if name in result.run.models
    }
    rows = [
        (
            name,
            view,
            format_percent(fmean(fold[view] for fold in folds)),
            f"{sum(fold[view] > 0 for fold in folds)} of {len(folds)}",
        )
        for name, folds in fold_weights.items()
        for view in next(iter(folds), ())
    ]
    if not rows:
        return []
    caption = (
        "A view's weight is the relative standard deviation of its contribution to the score in "
        "the training sets. An additional view has no weight in folds where it adds no more than "
        "chance."
    )
    header = ["Model", "View", "Weight", "Folds with nonzero weight"]
    blocks: list[Block] = [Table(header, rows, caption, text_columns=2)]
    tables = [table.name for table in result.run.cohort.tables]
    for name in filter(fold_weights.get, fold_weights):
        views = [PHENOTYPE_VIEW] if name in result.phenotype_models else tables
        blocks += _build_importance_blocks(result, name, views, outputs)
    return [Section("Views and measures", blocks)]


def _build_importance_blocks(
    result: Result, model: str, views: list[str], outputs: ReportFiles
) -> list[Block]:
    importances = result.interpretation.models[model].measures or {}
    blocks: list[Block] = []
    for view in views:
        if view not in importances:
            reason = "The model or this view was not significant, and noise also yields a ranking."
            blocks.append(OmissionNote(f"the importance of {view} for {model}", reason))
            continue
        table = result.measure_importance(model).query("view == @view").drop(columns="view")
        rows = [
            (measure, format_number(value, "+.3f"), format_number(sd), *class_cells)
            for measure, value, sd, *class_cells in table.head(MAX_LISTED_MEASURES).to_numpy()
        ]
        file = outputs.add_table(format_file_stem("measures", model, view), table)
        header = ["Measure", "Importance", "SD across folds", *["Class"] * ("toward" in table)]
        caption = _format_caption(
            get_target_report(result.target).positive_direction, importances[view].stability
        )
        blocks += [Heading(f"{model}, {view}"), Table(header, rows, caption, file)]
    return blocks


def _format_caption(positive_direction: str, stability: float) -> str:
    stability_note = "The cohort is too small to estimate split-half stability."
    if not math.isnan(stability):
        stability_note = f"Split-half stability was r = {stability:.2f} (chance 0)."
    return (
        "The covariance of each standardised measure with this view's contribution to the score, "
        f"in standard deviations of the score. Positive values indicate {positive_direction}. "
        f"{stability_note} All measures are in"
    )
