"""Plot ROC, calibration and training curves, and permutation null distributions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from neurosite.report.figures.style import (
    MARKERS,
    PALETTE,
    REFERENCE_LINE_STYLE,
    label,
    new_figure,
    panels,
    series_style,
    styled,
)
from neurosite.report.formatting import format_number, format_p_statement
from neurosite.results.interpretation import LossCurve
from neurosite.results.metrics import ModelMetrics
from neurosite.results.result import Result


def _format_unit_square(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw_roc_curves(axes: Axes, result: Result, models: Sequence[str]) -> list[Line2D]:
    """Draw the pooled ROC curve of each of `models` on `axes`, and return the lines."""
    lines = []
    for index, name in enumerate(models):
        curve = result.metrics[name].roc
        lines += axes.plot(curve.false_positive_rate, curve.sensitivity, **series_style(index))
    _format_unit_square(axes, "False-positive rate", "Sensitivity")
    return lines


def draw_calibration_curves(axes: Axes, result: Result, models: Sequence[str]) -> list[Line2D]:
    """Draw the pooled calibration curve of each of `models` on `axes`, and return the lines."""
    lines = []
    for index, name in enumerate(models):
        bins, style = result.metrics[name].calibration, series_style(index)
        lines += axes.plot(
            bins.predicted, bins.observed, marker=MARKERS[index], linewidth=1, **style
        )
    positive = label(result.run.cohort.classes[1], 20)
    _format_unit_square(axes, f"Predicted probability of {positive}", "Observed proportion")
    return lines


@styled()
def roc_and_calibration_figure(result: Result) -> Figure:
    """Draw every model's ROC and calibration curves, pooled over sites.

    Parameters
    ----------
    result : Result
        An evaluation or validation with a binary target.

    Returns
    -------
    matplotlib.figure.Figure
        It has a row of panels for every six models, so that colours are unique within a panel.
    """
    names = list(result.metrics)
    rows = np.array_split(np.arange(len(names)), math.ceil(len(names) / len(PALETTE)))
    figure = new_figure(3.4 * len(rows))
    for model_indices, (roc, calibration, legend_axes) in zip(
        rows, figure.subplots(len(rows), 3, squeeze=False, width_ratios=[1, 1, 0.8]), strict=True
    ):
        models = [names[index] for index in model_indices]
        draw_roc_curves(roc, result, models)
        lines = draw_calibration_curves(calibration, result, models)
        roc.set_title("ROC")
        calibration.set_title("Calibration")
        entries = [
            f"{label(name, 24)}\nPooled AUC "
            + format_number(result.metrics[name].pooled_auc.estimate)
            for name in models
        ]
        legend_axes.axis("off")
        legend_axes.legend(lines, entries, loc="center left", handlelength=3.2).set_in_layout(False)
    return figure


@styled()
def permutation_figure(tested: Mapping[str, ModelMetrics], measure: str) -> Figure:
    """Draw each model's permutation null distribution and observed statistic.

    Parameters
    ----------
    tested : mapping of str to ModelMetrics
        The metrics of each model that has a permutation test.
    measure : str
        The name of the metric, for the axis label.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, grid = panels(len(tested), 2.5, widest=5.5)
    for axes, (name, metrics) in zip(grid, tested.items(), strict=True):
        if not (test := metrics.permutation):
            continue
        null = np.array(test.null)
        counts, bin_edges = np.histogram(null[np.isfinite(null)], bins="sqrt")
        axes.stairs(counts, bin_edges, fill=True, color=PALETTE[-1])
        axes.axvline(test.observed, color=PALETTE[1], linewidth=2)
        axes.set(title=f"{label(name, 22)}\n{format_p_statement(metrics.p_value)}", xlabel=measure)
        axes.set_ylabel("Permutations")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


@styled()
def training_figure(curves: Mapping[tuple[str, str], LossCurve]) -> Figure:
    """Draw a panel for each (model, loss), since losses differ in scale.

    Parameters
    ----------
    curves : mapping of (str, str) to LossCurve

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, grid = panels(len(curves), 2.0, widest=3.4)
    for axes, ((model, loss), curve) in zip(grid, curves.items(), strict=True):
        mean, minimum, maximum = curve.mean, curve.min, curve.max
        epochs = np.arange(1, len(mean) + 1)
        axes.fill_between(epochs, minimum, maximum, color=PALETTE[-1], alpha=0.4, linewidth=0)
        axes.plot(epochs, mean, color=PALETTE[0], marker="." if len(mean) < 20 else "")
        axes.set(title=f"{label(model, 22)}\n{label(loss, 22)}", xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_formatter("{x:.4g}")
    return figure
