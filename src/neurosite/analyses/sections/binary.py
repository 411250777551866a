"""Report text and blocks for a binary target."""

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
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import ModelMetrics
from neurosite.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from neurosite.report.figures.composite import Panel
    from neurosite.report.outputs import ReportFiles

RATE_METRICS = ("balanced_accuracy", "sensitivity", "specificity")


class BinaryReport(TargetReport):
    comparable_subjects = "participants of both classes"
    association_caption = (
        "The AUC is that of the variable alone; below 0.5, the variable is lower in the positive "
        "class. It is optimistic for categorical variables such as site. P-values are from "
        "chi-squared tests for categorical variables and Mann-Whitney U tests for continuous ones."
    )
    below_chance_advice = "Check which class was declared positive."
    shift_consequence = "change sensitivity and specificity without changing the AUC"
    adaptation_advice = "Adaptation to each site's controls may correct this."

    @property
    def positive_direction(self) -> str:
        return f"the {self.target.classes[1]} class"

    def format_performance(self, result: Result, metrics: ModelMetrics) -> str:
        negative_count, positive_count = result.run.cohort.counts[:2]
        if not (negative_count and positive_count):
            rate = "sensitivity" if positive_count else "specificity"
            return (
                f"had a {rate} of "
                f"{format_inline_estimate(getattr(metrics, rate), format_percent)}. All "
                f"participants are in the {self.target.classes[bool(positive_count)]} class, so "
                "there is no AUC, and a constant prediction would score 100%."
            )
        if math.isnan(metrics.auc.estimate):
            return (
                "could not be evaluated within sites, because no site had test participants of "
                f"both classes. {format_pooled_auc(metrics)}"
            )
        text = (
            f"classified {self.target.classes[1]} versus {self.target.classes[0]} with a balanced "
            f"accuracy of {format_inline_estimate(metrics.balanced_accuracy, format_percent)}, a "
            f"sensitivity of {format_percent(metrics.sensitivity.estimate)}, a specificity of "
            f"{format_percent(metrics.specificity.estimate)} and an AUC of "
            f"{format_number(metrics.auc.estimate)} (chance 0.5)."
        )
        return text + f" {WITHIN_SITE_NOTE} {format_pooled_auc(metrics)}" * result.is_within_sites

    def format_decision_rule(self, result: Result) -> str:
        threshold = result.run.threshold
        value = "the training prevalence" if threshold is None else f"{threshold:g}"
        return f"The probability threshold for {self.positive_direction} was {value}."

    def format_class_name(self, index: int) -> str:
        return self.target.classes[index] + " (positive)" * index

    def build_main_panels(self, result: Result) -> list["Panel"]:
        from neurosite.report.figures.composite import Panel
        from neurosite.report.figures.performance import draw_calibration_curves, draw_roc_curves
        from neurosite.report.figures.style import label

        models = list(dict.fromkeys(filter(None, [result.lead, result.baseline])))

        def draw_roc_panel(axes: "Axes") -> None:
            lines = draw_roc_curves(axes, result, models)
            axes.legend(lines, [label(name, 16) for name in models], loc="lower right")

        panels = [Panel("ROC", "ROC curve, pooled over sites.", draw_roc_panel)]
        if not math.isnan(result.metrics[result.lead].brier.estimate):
            caption = "Calibration in bins of equal size, pooled over sites."
            draw_panel = partial(draw_calibration_curves, result=result, models=models)
            panels.append(Panel("Calibration", caption, draw_panel))
        return panels

    def build_performance_blocks(
        self, result: Result, featured_models: Sequence[str], outputs: "ReportFiles"
    ) -> list[Block]:
        return [
            _build_rate_table(result, self.format_decision_rule(result)),
            *_build_calibration_blocks(result, outputs),
            *_build_predictive_value_blocks(result),
        ]


def _build_rate_table(result: Result, decision_rule: str) -> Table:
    rows = [
        (
            name,
            *(format_estimate(getattr(metrics, rate), format_percent) for rate in RATE_METRICS),
            format_percent(metrics.accuracy.estimate),
            format_percent(metrics.precision.estimate),
            format_number(metrics.f1.estimate),
        )
        for name, metrics in result.metrics.items()
    ]
    caption = f"Estimates with 95% CIs. {decision_rule}"
    if result.is_within_sites:
        caption += (
            " Balanced accuracy, sensitivity and specificity are weighted means over sites; the "
            "other metrics are pooled, and depend on each site's prevalence."
        )
    rate_headings = (get_metric_kind(rate).heading for rate in RATE_METRICS)
    header = ["Model", *rate_headings, "Accuracy", "Precision", "F1"]
    return Table(header, rows, caption, "metrics.json")


def _build_calibration_blocks(result: Result, outputs: "ReportFiles") -> list[Block]:
    from neurosite.report.figures.performance import roc_and_calibration_figure

    figure_block = outputs.add_figure(
        "roc-and-calibration",
        roc_and_calibration_figure(result),
        "ROC and calibration curves",
        "Both are pooled over sites. Calibration bins contain equal numbers of held-out "
        "predictions. The diagonal indicates perfect calibration at this cohort's prevalence.",
    )
    rows = [
        (
            name,
            format_estimate(metrics.brier),
            format_number(metrics.calibration.slope, ".2f"),
            format_number(metrics.calibration.intercept, ".2f"),
        )
        for name, metrics in result.metrics.items()
    ]
    caption = (
        "A lower Brier score is better; a constant probability of 0.5 scores 0.25. Perfect "
        "calibration has a slope of 1 and an intercept of 0; a slope below 1 indicates "
        "overconfidence."
    )
    if any(math.isnan(metrics.brier.estimate) for metrics in result.metrics.values()):
        caption += " Uncalibrated models yield scores but no probabilities."
    table = Table(["Model", "Brier score", "Slope", "Intercept"], rows, caption)
    return [Heading("ROC and calibration"), figure_block, table]


def _build_predictive_value_blocks(result: Result) -> list[Block]:
    if not (prevalence := result.run.prevalence):
        return []
    caption = (
        "Positive (PPV) and negative (NPV) predictive values with 95% CIs, assuming the observed "
        f"sensitivity and specificity and a {100 * prevalence:.3g}% prevalence of the "
        f"{result.target.classes[1]} class."
    )
    rows = [
        (name, *(format_estimate(value, format_percent) for value in (metrics.ppv, metrics.npv)))
        for name, metrics in result.metrics.items()
    ]
    return [Heading("Predictive values"), Table(["Model", "PPV", "NPV"], rows, caption)]
