"""The figures of a reproduced study: accuracies, hyperparameter sweeps and region weights."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from neurosite.analyses.reproduction.study import SweepPanel
from neurosite.analyses.reproduction.tables import BEST_EPOCH_COLUMN, VALUE_HEADINGS
from neurosite.report.anatomy import Anatomy
from neurosite.report.figures.forest import name_rows
from neurosite.report.figures.style import GREY, PALETTE, label, new_figure, styled

# The column, legend entry, marker and colour of each series of a study table.
SERIES = tuple(
    zip(
        ("published", "leak_free", BEST_EPOCH_COLUMN),
        VALUE_HEADINGS,
        "Dox",
        ("black", *PALETTE[:2]),
        strict=True,
    )
)
# The axis label of each metric, and the divisor of its stored value.
METRIC_AXES = {"accuracy": ("Accuracy (%)", 1), "auc": ("AUC", 100)}
WEIGHT_COLORMAP = "RdYlBu_r"  # blue is low and red is high, as in Lv et al.
SLICE_COUNT = 8


@styled()
def draw_accuracy_figure(table: pd.DataFrame) -> Figure:
    """Draw the accuracy of each system of a study table."""
    rows = table[table["metric"] == "accuracy"]
    figure, positions = new_figure(1.2 + 0.3 * len(rows)), np.arange(len(rows))
    axes = figure.add_subplot()
    axes.hlines(positions, rows["low"], rows["high"], color=PALETTE[0])
    for column, name, marker, color in SERIES:
        axes.plot(rows[column], positions, marker, color=color, label=name, markersize=6)
    name_rows(axes, [label(name, 40) for name in rows["system"]])
    axes.set_xlabel("Accuracy (%)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@styled()
def draw_sweep_figure(table: pd.DataFrame, panels: Sequence[SweepPanel]) -> Figure:
    """Draw `panels` from a study table. Panels of one metric share their y axis."""
    figure = new_figure(3.8)
    has_one_metric = len({panel.metric for panel in panels}) == 1
    grid = figure.subplots(1, len(panels), sharey=has_one_metric, squeeze=False)[0]
    for axes, panel in zip(grid, panels, strict=True):
        metric_label, divisor = METRIC_AXES[panel.metric]
        values = table.set_index(["metric", "system"]).sort_index().loc[panel.metric] / divisor
        rows, baseline = values.loc[list(panel.systems.values())], values.loc[panel.baseline]
        positions = np.array(list(panel.systems))
        axes.axhspan(baseline["low"], baseline["high"], color=PALETTE[0], alpha=0.1, linewidth=0)
        axes.vlines(positions, rows["low"], rows["high"], color=PALETTE[0], linewidth=0.8)
        for column, name, marker, color in SERIES:
            linestyle = "none" if column == "published" else "-"
            axes.plot(
                positions, rows[column], marker=marker, linestyle=linestyle, color=color, label=name
            )
            axes.axhline(baseline[column], color=color, linestyle="--", linewidth=1)
        axes.set(title=panel.title, xlabel=panel.axis_label, xticks=positions)
        if axes is grid[0] or not has_one_metric:
            axes.set_ylabel(metric_label)
    grid[0].plot([], [], "--", color=GREY, linewidth=1, label="Without the adversary")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


@styled()
def draw_region_weight_figure(weights: pd.DataFrame, anatomy: Anatomy) -> Figure:
    """Draw `weights`, with a row for each region and a column for each model, on one colour scale.

    Each model gets a row of axial slices if `anatomy` has an image. A heat map has every region.
    """
    scale = Normalize(np.nanmin(weights), np.nanmax(weights))
    mapped_models = [] if anatomy.problem else list(weights)
    heights = [1.45] * len(mapped_models) + [0.4 * weights.shape[1]]
    figure = new_figure(sum(heights) + 1.1 + 0.2 * len(mapped_models))
    grid = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, model in zip(grid, mapped_models, strict=False):
        mosaic, z_coordinates, aspect = _build_axial_mosaic(anatomy, weights[model].to_numpy())
        axes.imshow(mosaic, WEIGHT_COLORMAP, scale, aspect=aspect, interpolation="none")
        centers = (np.arange(len(z_coordinates)) + 0.5) * mosaic.shape[1] / len(z_coordinates)
        axes.set_xticks(centers - 0.5, [f"z = {z:z.0f}".replace("-", "−") for z in z_coordinates])
        axes.set(title=model, yticks=[], facecolor=GREY)  # mid-scale colours are nearly white
        axes.tick_params(length=0)

    extent = (0.5, len(weights) + 0.5, weights.shape[1] - 0.5, -0.5)
    heat_map = grid[-1].imshow(
        weights.T, WEIGHT_COLORMAP, scale, aspect="auto", interpolation="none", extent=extent
    )
    grid[-1].set_yticks(range(weights.shape[1]), list(weights))
    grid[-1].set_xlabel("Region index")
    grid[-1].locator_params(axis="x", integer=True)
    figure.colorbar(heat_map, ax=grid, label="Relative weight", fraction=0.03, pad=0.02)
    return figure


def _build_axial_mosaic(
    anatomy: Anatomy, by_region: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return axial slices side by side, their z in millimetres, and the aspect ratio of a pixel.

    Anterior is up and left is on the left. Voxels outside the regions are NaN.
    """
    from nibabel import as_closest_canonical

    image = as_closest_canonical(anatomy.image(np.arange(len(by_region)) + 1))
    region_numbers = image.get_fdata().astype(int)
    x, y, z = np.nonzero(region_numbers)
    slice_indices = np.unique(np.linspace(z.min(), z.max(), SLICE_COUNT + 2)[1:-1].round())
    slices = region_numbers[x.min() : x.max() + 1, y.min() : y.max() + 1, slice_indices.astype(int)]
    padded = np.pad(slices, ((1, 1), (0, 0), (0, 0)))
    mosaic = np.append(np.nan, by_region)[np.hstack(list(padded.T))[::-1]]
    x_size, y_size, _ = image.header.get_zooms()
    return mosaic, image.affine[2, 2] * slice_indices + image.affine[2, 3], y_size / x_size
