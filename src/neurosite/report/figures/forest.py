"""Forest plots of estimates and their confidence intervals."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosite.report.figures.style import (
    GREY,
    PALETTE,
    REFERENCE_LINE_STYLE,
    WIDTH,
    label,
    new_figure,
    styled,
)
from neurosite.results.metrics import Estimate

ROW_HEIGHT = 0.21


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the rows of `axes`, with row 0 at the top.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    names : sequence of str
    """
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def draw_forest(
    axes: Axes,
    rows: Sequence[str],
    estimates: Sequence[Estimate | None],
    *,
    chance: float,
    pooled_last: bool,
) -> None:
    """Draw one panel of `forest_figure` on `axes`."""
    positions = np.arange(len(rows))
    is_pooled = (positions == positions[-1]) & pooled_last
    values = [
        (estimate.estimate, estimate.low, estimate.high) if estimate else [np.nan] * 3
        for estimate in estimates
    ]
    point_estimates, low, high = np.transpose(values)
    row_transform = axes.get_yaxis_transform()
    axes.hlines(positions, 0, 1, color="#EDF0F3", linewidth=0.8, transform=row_transform, zorder=0)
    axes.axvline(chance, **REFERENCE_LINE_STYLE)
    axes.hlines(positions, low, high, color=np.where(is_pooled, "black", PALETTE[0]).tolist())
    axes.plot(point_estimates[~is_pooled], positions[~is_pooled], "o", color=PALETTE[0])
    axes.plot(point_estimates[is_pooled], positions[is_pooled], "D", color="black")
    for position in positions[np.isnan(point_estimates)]:
        axes.text(
            0.02,
            position,
            "undefined",
            color=GREY,
            size=7.5,
            va="center",
            transform=row_transform,
        )
    name_rows(axes, rows)


@styled()
def forest_figure(
    rows: Sequence[str],
    columns: Mapping[str, Sequence[Estimate | None]],
    measure: str = "AUC",
    *,
    chance: float = 0.5,
    pooled_last: bool = False,
) -> Figure:
    """Draw a panel for each of `columns`, on a shared axis with a reference line at `chance`.

    Parameters
    ----------
    rows : sequence of str
        The row labels.
    columns : mapping of str to sequence of Estimate or None
        For each panel title, an estimate for each row.
    measure : str
        The name of the metric, for the axis label.
    chance : float
    pooled_last : bool
        Whether the last row is the estimate over all participants.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = new_figure(0.85 + ROW_HEIGHT * len(rows), min(WIDTH, 3.2 + 2.8 * len(columns)))
    grid = figure.subplots(1, len(columns), sharex=True, squeeze=False)[0]
    for axes, (title, estimates) in zip(grid, columns.items(), strict=True):
        draw_forest(axes, rows, estimates, chance=chance, pooled_last=pooled_last)
        if axes is not grid[0]:
            axes.set_yticks([])
        axes.set(title=label(title, 24), xlabel=measure)
    grid[0].set_xlim(min(grid[0].get_xlim()[0], chance - 0.05), 1.02)
    return figure


@styled()
def difference_figure(rows: Sequence[str], differences: Sequence[Estimate], measure: str) -> Figure:
    """Draw paired differences and their confidence intervals, with a reference line at 0.

    Parameters
    ----------
    rows : sequence of str
        The row labels.
    differences : sequence of Estimate
        One for each row.
    measure : str
        The name of the metric, for the axis label.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = new_figure(0.75 + 1.3 * ROW_HEIGHT * len(rows))
    axes, positions = figure.subplots(), np.arange(len(rows))
    point_estimates, low, high = np.transpose(
        [(estimate.estimate, estimate.low, estimate.high) for estimate in differences]
    )
    axes.axvline(0, **REFERENCE_LINE_STYLE)
    axes.hlines(positions, low, high, color=PALETTE[0])
    axes.plot(point_estimates, positions, "o", color=PALETTE[0])
    name_rows(axes, rows)
    axes.set_xlabel(measure)
    return figure
