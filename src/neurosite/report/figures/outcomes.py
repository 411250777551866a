"""Plot predicted against observed outcomes: confusion matrices, scatter plots and residuals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosite.report.figures.forest import ROW_HEIGHT
from neurosite.report.figures.sites import spread_rows
from neurosite.report.figures.style import (
    PALETTE,
    REFERENCE_LINE_STYLE,
    WIDTH,
    label,
    new_figure,
    panels,
    styled,
)
from neurosite.report.formatting import format_number
from neurosite.results.result import Result

MAX_POINT_COUNT = 2000  # per panel, to limit the size of the SVG
MAX_ANNOTATED_CLASSES = 8


def draw_confusion_matrix(axes: Axes, result: Result, model: str) -> None:
    """Draw the confusion matrix of `model` on `axes`, normalised by row."""
    names = [label(name, 14) for name in result.run.cohort.classes]
    counts = np.array(result.metrics[model].confusion)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    axes.pcolormesh(fractions, cmap="Blues", vmin=0, vmax=1, edgecolor="white")
    for (row, column), fraction in np.ndenumerate(
        fractions if len(names) <= MAX_ANNOTATED_CLASSES else []
    ):
        text, color = f"{fraction:.0%}\n{counts[row, column]:.0f}", "wk"[int(fraction < 0.6)]
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color, size=8)
    tick_positions = np.arange(len(names)) + 0.5
    axes.set_xticks(tick_positions, names, rotation=30, ha="right")
    axes.set_yticks(tick_positions, names)
    axes.set(xlabel="Predicted", ylabel="Observed", ylim=(len(names), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


@styled()
def confusion_figure(result: Result, models: Sequence[str]) -> Figure:
    """Draw each model's confusion matrix, normalised by row."""
    margin = 0.2 * len(result.run.cohort.classes)
    figure, grid = panels(len(models), 2.4 + margin, widest=3.2 + margin)
    for axes, model in zip(grid, models, strict=True):
        draw_confusion_matrix(axes, result, model)
        axes.set_title(label(model, 24))
    return figure


def _select_first_repeat(result: Result, model: str) -> pd.DataFrame:
    predictions = result.predictions[result.predictions["model"] == model]
    return predictions[predictions["repeat"] == predictions["repeat"].min()]


def draw_scatter(axes: Axes, result: Result, model: str, column: str, *, is_centered: bool) -> None:
    """Draw predicted against observed values on `axes`, minus the site means if `is_centered`."""
    table = _select_first_repeat(result, model)
    values, axis_label = table[["label", "prediction"]], f"Observed {label(column, 24)}"
    if is_centered:
        values = values - values.groupby(table["site"]).transform("mean")
        axis_label = f"Observed {label(column, 16)} − site mean"
    sample = values.sample(min(len(values), MAX_POINT_COUNT), random_state=0)
    opacity = float(np.clip(200 / len(sample), 0.25, 0.8))
    axes.plot(*sample.to_numpy().T, ".", color=PALETTE[0], alpha=opacity, markeredgewidth=0)
    axes.axline((sample["label"].mean(),) * 2, slope=1, **REFERENCE_LINE_STYLE)
    axes.set(xlabel=axis_label, ylabel="Predicted")


@styled()
def scatter_figure(result: Result, models: Sequence[str], column: str) -> Figure:
    """Draw predicted against observed values for each model, pooled and centred by site."""
    row_count = 2 if result.is_within_sites else 1
    figure = new_figure(3.2 * row_count, min(WIDTH, 3.8 * len(models)))
    grid = figure.subplots(row_count, len(models), squeeze=False, sharex="row", sharey="row")
    for panels_of_model, model in zip(grid.T, models, strict=True):
        metrics = result.metrics[model]
        titles = [("Pooled", metrics.pooled_r), ("Within sites", metrics.r)]
        for row, (axes, (title, r)) in enumerate(zip(panels_of_model, titles, strict=False)):
            draw_scatter(axes, result, model, column, is_centered=bool(row))
            axes.set_title(f"{label(model, 24)}\n{title}: r = {format_number(r.estimate)}")
    return figure


@styled()
def residual_figure(result: Result, models: Sequence[str]) -> Figure:
    """Draw the distribution of each model's residuals by site."""
    site_count = len(result.metrics[models[0]].per_site)
    figure = new_figure(0.85 + ROW_HEIGHT * site_count, min(WIDTH, 3.2 + 2.8 * len(models)))
    grid = figure.subplots(1, len(models), sharex=True, squeeze=False)[0]
    for axes, model in zip(grid, models, strict=True):
        table = _select_first_repeat(result, model)
        residuals = (table["prediction"] - table["label"]).groupby(table["site"])
        spread_rows(
            axes, {str(site): site_residuals.tolist() for site, site_residuals in residuals}
        )
        axes.axvline(0, **REFERENCE_LINE_STYLE)
        axes.set(title=label(model, 24), xlabel="Residual (predicted − observed)")
        if axes is not grid[0]:
            axes.set_yticks([])
    return figure
