"""Report text and blocks for a continuous target."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurosite.analyses.sections.target_report import TargetReport
from neurosite.cohort.covariates import SITE
from neurosite.quality.summary import CohortSummary
from neurosite.report.blocks import Block, Heading
from neurosite.report.formatting import format_inline_estimate, format_number, format_percent
from neurosite.report.tables import metric_table
from neurosite.results.metrics import ModelMetrics
from neurosite.results.result import Result
from neurosite.splits.outer import LEAVE_SITE_OUT
from neurosite.support.text_formatting import format_subject_count
from neurosite.targets import ContinuousTarget
from neurosite.targets.calibration import MIN_SITE_COUNT, UNCALIBRATED_NOTE

if TYPE_CHECKING:
    from neurosite.report.figures.composite import Panel
    from neurosite.report.outputs import ReportFiles

INTERVAL_NOTE = (
    "Each 90% prediction interval spans the 5th to the 95th percentile of the cross-validated "
    "residuals in the training set."
)
NEW_SITE_INTERVAL_NOTE = " At unseen sites, it was calibrated on the residuals of held-out sites."
BOX_PLOT_NOTE = (
    "Boxes show the interquartile range and median; whiskers the 5th to 95th percentile."
)


class ContinuousReport(TargetReport):
    target: ContinuousTarget
    comparable_subjects = "participants with different outcomes"
    stratification = "a median split of the outcome"
    adjustment_method = (
        "the confounds were regressed out of both the outcome and the held-out scores"
    )
    small_sample_cause = "the sample is too small"
    minimum_size_unit = "participants"
    prediction_column = "prediction"
    overview_metrics = ("pooled_r2", "pooled_mae")
    training_metrics = ("r", "pooled_r2", "pooled_mae")

    @property
    def metric_phrase(self) -> str:
        return self.metric_name

    @property
    def positive_direction(self) -> str:
        return f"higher {self.target.column}"

    def format_performance(self, result: Result, metrics: ModelMetrics) -> str:
        column, errors = self.target.column, _format_pooled_errors(metrics)
        text = f"predicted {column} with r = {format_inline_estimate(metrics.r)}"
        text += " within sites." if result.is_within_sites else "."
        if math.isnan(metrics.r.estimate):
            text = f"could not be evaluated, because {column} does not vary within any site."
        if result.is_within_sites:
            pooled_r = format_number(metrics.pooled_r.estimate)
            text += f" Pooled over sites, r was {pooled_r}, the {errors}."
            if site := result.run.cohort.associations.get(SITE):
                text += f" Site alone explained {format_percent(site.explained)} of the variance."
        else:
            text += f" The {errors}."
        return text + _format_coverage(metrics)

    def format_unseen_site_performance(self, result: Result, metrics: ModelMetrics) -> str:
        return (
            f"Within sites, r was {format_inline_estimate(metrics.r)}. Pooled over sites, the "
            f"{_format_pooled_errors(metrics)}.{_format_coverage(metrics)}"
        )

    def format_decision_rule(self, result: Result) -> str:
        return INTERVAL_NOTE + _format_new_site_intervals(result)

    def format_predictions(self, predicted: pd.Series) -> str:
        return (
            f"Scored {format_subject_count(predicted.count())}; the mean predicted "
            f"{self.target.column} was {format_number(predicted.mean(), 'units')}."
        )

    def build_main_panels(self, result: Result) -> list["Panel"]:
        from neurosite.report.figures.composite import Panel
        from neurosite.report.figures.outcomes import draw_scatter

        draw_panel = partial(
            draw_scatter, result=result, model=result.lead, column=self.target.column
        )
        caption = f"Predicted versus observed values. {_format_scatter_note(result)}"
        panels = [Panel("Predictions", caption, partial(draw_panel, is_centered=False))]
        if result.is_within_sites:
            caption = "The same values, centred by site."
            panels.append(Panel("Within sites", caption, partial(draw_panel, is_centered=True)))
        return panels

    def build_performance_blocks(
        self, result: Result, featured_models: Sequence[str], outputs: "ReportFiles"
    ) -> list[Block]:
        column = self.target.column
        caption = (
            "Pooled estimates with 95% CIs. R² is relative to the training mean. The mean absolute "
            f"error (MAE) and bias (predicted − observed) are in the units of {column}."
        )
        pooled = metric_table(result, ["pooled_r", "pooled_r2", "pooled_mae", "bias"], caption)
        blocks: list[Block] = [pooled]
        if result.is_within_sites:
            caption = (
                "Within-site estimates with 95% CIs. Outcomes and predictions were centred by "
                "site, so site differences do not contribute, as they do to the pooled metrics."
            )
            blocks.insert(0, metric_table(result, ["r", "r2", "mae"], caption))
        blocks += _build_figure_blocks(result, column, featured_models, outputs)

        caption = (
            f"{self.format_decision_rule(result)} Coverage is the proportion of observed values "
            "inside their interval. It is marginal, and is lower at extreme values."
        )
        if any(math.isnan(metrics.coverage.estimate) for metrics in result.metrics.values()):
            caption += " Uncalibrated models have no prediction intervals."
        coverage = metric_table(result, ["coverage", "interval_width"], caption)
        return [*blocks, Heading("Prediction intervals"), coverage]

    def build_shift_columns(
        self, cohort: CohortSummary, predicted: dict[str, float]
    ) -> dict[str, list[str]]:
        outcomes = (cohort.sites[site].outcome for site in predicted)
        observed = (outcome.mean if outcome else None for outcome in outcomes)
        return {
            "Observed mean": [format_number(mean, "units") for mean in observed],
            "Predicted mean": [format_number(mean, "units") for mean in predicted.values()],
        }


def _format_pooled_errors(metrics: ModelMetrics) -> str:
    return (
        f"mean absolute error was {format_number(metrics.pooled_mae.estimate, 'units')} and R² "
        f"relative to the training mean was {format_number(metrics.pooled_r2.estimate)}"
    )


def _format_coverage(metrics: ModelMetrics) -> str:
    if math.isnan(coverage := metrics.coverage.estimate):
        return ""
    return f" The coverage of the 90% prediction intervals was {format_percent(coverage)}."


def _format_scatter_note(result: Result) -> str:
    from neurosite.report.figures.outcomes import MAX_POINT_COUNT

    note = "Each point is a participant. The dotted line is the identity."
    if result.metrics[result.lead].repeats > 1:
        note += " The first repeat is shown."
    if result.metrics[result.lead].people > MAX_POINT_COUNT:
        note += f" A random sample of {MAX_POINT_COUNT:,} participants is shown."
    return note


def _build_figure_blocks(
    result: Result, column: str, models: Sequence[str], outputs: "ReportFiles"
) -> list[Block]:
    from neurosite.report.figures.outcomes import residual_figure, scatter_figure

    title, caption = "Predicted versus observed values", _format_scatter_note(result)
    figure = scatter_figure(result, models, column)
    blocks: list[Block] = [Heading(title), outputs.add_figure("predicted", figure, title, caption)]
    if len(result.run.cohort.sites) > 1:
        figure = residual_figure(result, models)
        blocks.append(outputs.add_figure("residuals", figure, "Residuals by site", BOX_PLOT_NOTE))
    return blocks


def _format_new_site_intervals(result: Result) -> str:
    """Return a sentence on the intervals at new sites, or "" if the run tested none."""
    run = result.run
    if run.validation:
        card = run.validation.card
        if not card.find_new_sites(np.array(list(run.cohort.sites))).any():
            return ""
        is_calibrated = not card.lacks_new_site_calibration
    elif run.cv == LEAVE_SITE_OUT:
        is_calibrated = len(run.cohort.sites) - 1 >= MIN_SITE_COUNT
    else:
        return ""
    note = NEW_SITE_INTERVAL_NOTE if is_calibrated else f" {UNCALIBRATED_NOTE}"
    return note if run.validation else run.get_report_text("leave_site_out_intervals", note)
