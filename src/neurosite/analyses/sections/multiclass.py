"""Report text and blocks for a target with three or more classes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from neurosite.analyses.sections.target_report import (
    WITHIN_SITE_NOTE,
    TargetReport,
    format_pooled_auc,
)
from neurosite.report.blocks import Block, Heading, Table
from neurosite.report.formatting import (
    format_estimate,
    format_inline_estimate,
    format_number,
    format_percent,
)
from neurosite.report.tables import class_metrics, metric_table
from neurosite.results.metrics import ModelMetrics
from neurosite.results.result import Result
from neurosite.support.text_formatting import join_words

if TYPE_CHECKING:
    from neurosite.report.figures.composite import Panel
    from neurosite.report.outputs import ReportFiles


class MulticlassReport(TargetReport):
    has_class_specific_importance = True

    def format_performance(self, result: Result, metrics: ModelMetrics) -> str:
        class_aucs = (
            f"{format_number(record.auc.estimate)} for {name}"
            for name, record in metrics.per_class.items()
        )
        text = (
            "achieved a balanced accuracy of "
            f"{format_inline_estimate(metrics.balanced_accuracy, format_percent)}, where chance is "
            f"{format_percent(1 / len(metrics.per_class))}."
        )
        if math.isnan(metrics.balanced_accuracy.estimate):
            text = "had an undefined balanced accuracy, because no site had every class."
        text += (
            f" The one-vs-rest AUC was {join_words(class_aucs)}, with a mean of "
            f"{format_number(metrics.auc.estimate)} (chance 0.5)."
        )
        return text + f" {WITHIN_SITE_NOTE} {format_pooled_auc(metrics)}" * result.is_within_sites

    def build_main_panels(self, result: Result) -> list["Panel"]:
        from neurosite.report.figures.composite import Panel
        from neurosite.report.figures.outcomes import draw_confusion_matrix

        caption = "Confusion matrix, pooled over sites: row percentages, and counts per repeat."
        draw_panel = partial(draw_confusion_matrix, result=result, model=result.lead)
        return [
            Panel("Confusion matrix", caption, draw_panel, 3.0 + 0.2 * len(self.target.classes))
        ]

    def build_performance_blocks(
        self, result: Result, featured_models: Sequence[str], outputs: "ReportFiles"
    ) -> list[Block]:
        from neurosite.report.figures.outcomes import confusion_figure

        caption = (
            f"Estimates with 95% CIs. {self.format_decision_rule(result)} The chance level of "
            f"balanced accuracy is {format_percent(1 / len(self.target.classes))}. The AUC is the "
            "mean of the one-vs-rest AUCs."
        )
        keys = ["balanced_accuracy", "auc", "accuracy"]
        if result.is_within_sites:
            keys.insert(2, "pooled_balanced_accuracy")
            caption += (
                " The first two metrics were computed within sites; balanced accuracy uses only "
                "sites with every class."
            )
        rows = [
            (
                model,
                class_name,
                record.positives,
                format_estimate(record.auc),
                format_estimate(record.recall, format_percent),
            )
            for model, metrics in result.metrics.items()
            for class_name, record in metrics.per_class.items()
        ]
        header = ["Model", "Class", "n", "One-vs-rest AUC", "Recall"]
        file = outputs.add_table("classes", class_metrics(result))
        return [
            metric_table(result, keys, caption),
            Heading("By class"),
            Table(header, rows, "All metrics are in", file, text_columns=2),
            outputs.add_figure(
                "confusion",
                confusion_figure(result, featured_models),
                "Confusion matrix",
                "Row percentages and counts, pooled over sites and averaged over any repeats.",
            ),
        ]
