"""Plot importance on a glass brain, or as a matrix if there is no atlas image."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from neurosite.report.anatomy import Anatomy, read_anatomy
from neurosite.report.figures.forest import name_rows
from neurosite.report.figures.style import (
    DIVERGING,
    GREY,
    PALETTE,
    SEQUENTIAL,
    WIDTH,
    label,
    new_figure,
    styled,
)
from neurosite.report.tables import stored_importance
from neurosite.results.interpretation import Importance
from neurosite.results.region_tables import AXES
from neurosite.results.result import Result
from neurosite.support.errors import NeurositeError

MAPPED_FRACTION = 0.1
MAX_DRAWN_EDGES = 20
MAX_LABELED_NODES = 12
MAX_LISTED_REGIONS = 15
LEGEND_COLUMN_COUNT, LEGEND_ROW_HEIGHT = 4, 0.18  # inches
PROJECTIONS = "lzr"


def _resolve_inputs(
    result: Result, model: str, view: str, anatomy: Anatomy | None
) -> tuple[Importance, Anatomy]:
    views = {record.name: record for record in result.run.cohort.views}
    return stored_importance(result, model, view), anatomy or read_anatomy(views[view])


def relative_edges(importance: Importance) -> tuple[np.ndarray, np.ndarray]:
    """Return the top edges' region indices, and their values divided by the largest magnitude.

    Parameters
    ----------
    importance : Importance

    Returns
    -------
    endpoints : ndarray of shape (edges, 2)
    values : ndarray of shape (edges,)
    """
    endpoints = np.array([(edge.first, edge.second) for edge in importance.edges])
    values = np.nan_to_num(np.array([edge.value for edge in importance.edges], dtype=float))
    return endpoints, values / (np.abs(values).max() or 1)


def _create_brain_figure(
    mappable: ScalarMappable, measure: str, footer: float = 0
) -> tuple[Figure, Axes]:
    """Create a figure with a colour bar, and `footer` inches of space below its axes.

    The layout is manual, because nilearn positions its own axes.
    """
    height = 2.6 + footer
    figure, bottom = Figure(figsize=(WIDTH, height)), footer / height
    colorbar_axes = figure.add_axes((0.91, bottom + 0.15 * (1 - bottom), 0.012, 0.7 * (1 - bottom)))
    figure.colorbar(mappable, cax=colorbar_axes, label=measure)
    return figure, figure.add_axes((0, bottom, 0.89, 1 - bottom))


@styled()
def brain_map_figure(
    result: Result, model: str, view: str, anatomy: Anatomy | None = None
) -> Figure:
    """Draw the most important 10% of the regions on a glass brain.

    Parameters
    ----------
    result : Result
        An evaluation whose view has an atlas image.
    model, view : str
        The names of the model and the view.
    anatomy : Anatomy, optional
        By default, it is read from the view's atlas image.

    Returns
    -------
    matplotlib.figure.Figure
    """
    importance, anatomy = _resolve_inputs(result, model, view, anatomy)
    return region_map_figure(anatomy, importance.mean, "Importance")


@styled()
def region_map_figure(anatomy: Anatomy, by_region: ArrayLike, measure: str) -> Figure:
    """Draw the 10% of regions with the largest values. Regions with a value of 0 are blank.

    Parameters
    ----------
    anatomy : Anatomy
    by_region : array-like of shape (regions,)
    measure : str
        The label of the colour bar.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from nilearn.plotting import plot_glass_brain

    values = np.nan_to_num(np.array(by_region, dtype=float))
    values[anatomy.regions["x"].isna()] = 0
    # A maximum-intensity projection of all regions would be uniform, so the map is thresholded.
    threshold = np.sort(values)[-max(int(MAPPED_FRACTION * len(values)), min(3, len(values)))]
    image = anatomy.image(np.where(values >= threshold, values, 0))
    maximum = values.max() or 1.0
    scale = Normalize(max(threshold - 0.5 * (maximum - threshold) - 0.01 * maximum, 0), maximum)
    figure, axes = _create_brain_figure(ScalarMappable(scale, SEQUENTIAL), measure)
    plot_glass_brain(
        image if values.any() else None,
        figure=figure,
        axes=axes,
        display_mode=PROJECTIONS,
        cmap=SEQUENTIAL,
        vmin=scale.vmin,
        vmax=scale.vmax,
        threshold=1e-9,
        colorbar=False,
        resampling_interpolation="nearest",
    )
    return figure


@styled()
def connectome_figure(
    result: Result, model: str, view: str, anatomy: Anatomy | None = None
) -> Figure:
    """Draw the top edges on a glass brain, and label the regions of the strongest.

    Parameters
    ----------
    result : Result
    model, view : str
    anatomy : Anatomy, optional
        By default, it is read from the atlas that the run names.

    Returns
    -------
    matplotlib.figure.Figure
    """
    importance, anatomy = _resolve_inputs(result, model, view, anatomy)
    return draw_edges_on_brain(anatomy, *relative_edges(importance), "Relative importance")


@styled()
def draw_edges_on_brain(
    anatomy: Anatomy,
    endpoints: np.ndarray,
    values: np.ndarray,
    measure: str,
    *,
    value_limit: float = 1,
    max_label_count: int = MAX_LABELED_NODES,
    shade_regions: bool = False,
) -> Figure:
    """Draw the first `MAX_DRAWN_EDGES` edges on a glass brain, coloured over ±`value_limit`.

    Parameters
    ----------
    anatomy : Anatomy
    endpoints : ndarray of shape (edges, 2)
        The region indices of each edge.
    values : ndarray of shape (edges,)
    measure : str
        The label of the colour bar.
    value_limit : float
    max_label_count : int
        The maximum number of labelled regions.
    shade_regions : bool
        Whether to shade the voxels of the regions in `endpoints`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from nilearn.plotting import plot_connectome

    if anatomy.problem:
        raise NeurositeError(f"Cannot draw a connectome. {anatomy.problem}")
    coordinates = anatomy.regions[AXES].to_numpy()
    edge_indices = np.flatnonzero(np.isfinite(coordinates[endpoints]).all(axis=(1, 2)))[
        :MAX_DRAWN_EDGES
    ]
    matrix = np.zeros((len(coordinates), len(coordinates)))
    matrix[tuple(endpoints[edge_indices].T)] = values[edge_indices]
    nodes = list(dict.fromkeys(endpoints[edge_indices].ravel().tolist()))

    labeled_nodes = nodes[:max_label_count]
    row_count = math.ceil(len(labeled_nodes) / LEGEND_COLUMN_COUNT)
    mappable = ScalarMappable(Normalize(-value_limit, value_limit), DIVERGING)
    figure, axes = _create_brain_figure(mappable, measure, 0.1 + LEGEND_ROW_HEIGHT * row_count)
    if not nodes:
        axes.axis("off")
        return figure
    display = plot_connectome(
        (matrix + matrix.T)[np.ix_(nodes, nodes)],
        coordinates[nodes],
        figure=figure,
        axes=axes,
        display_mode=PROJECTIONS,
        node_color=GREY,
        node_size=12,
        edge_cmap=DIVERGING,
        edge_vmin=-value_limit,
        edge_vmax=value_limit,
        edge_kwargs={"linewidth": 1.6},
        colorbar=False,
    )
    if shade_regions:
        mask = anatomy.image(np.isin(np.arange(len(coordinates)), nodes))
        shade = ListedColormap([PALETTE[4]])
        display.add_overlay(mask, threshold=0.5, cmap=shade, transparency=0.45)
    label_box = {"boxstyle": "circle,pad=0.12", "facecolor": "white", "edgecolor": GREY}
    for index, node in enumerate(labeled_nodes):
        x, y, _ = coordinates[node]
        number = str(index + 1)
        axial_axes = display.axes["z"].ax
        axial_axes.text(
            x, y, number, size=6.5, ha="center", va="center", bbox=label_box, zorder=2000
        )
        column, row = divmod(index, row_count)
        entry = f"{number}  {label(anatomy.labels[node], 32)}"
        bottom = (0.1 + LEGEND_ROW_HEIGHT * (row_count - 1 - row)) / figure.get_figheight()
        figure.text(0.02 + 0.245 * column, bottom, entry, size=8)
    return figure


@styled()
def matrix_figure(result: Result, model: str, view: str, anatomy: Anatomy | None = None) -> Figure:
    """Draw the top regions as bars, and the top edges in a region-by-region matrix.

    Parameters
    ----------
    result : Result
    model, view : str
    anatomy : Anatomy, optional
        By default, it is read from the atlas that the run names.

    Returns
    -------
    matplotlib.figure.Figure
    """
    importance, anatomy = _resolve_inputs(result, model, view, anatomy)
    figure = new_figure(4.0)
    bar_axes, matrix_axes = figure.subplots(1, 2)
    mean, sd = np.array(importance.mean), np.array(importance.sd)
    top_indices = np.argsort(-mean, kind="stable")[:MAX_LISTED_REGIONS]
    bar_axes.barh(
        range(len(top_indices)),
        mean[top_indices],
        xerr=sd[top_indices],
        color=PALETTE[-1],
        ecolor=GREY,
    )
    name_rows(bar_axes, [label(anatomy.labels[region]) for region in top_indices])
    bar_axes.set(
        title="Most important regions",
        xlabel="Importance (mean ± SD across folds)",
        ylabel="Region",
    )

    # Markers have a minimum size, whereas the pixels of a 1,000-region matrix would be invisible.
    endpoints, values = relative_edges(importance)
    positions = np.vstack([endpoints[::-1], endpoints[::-1, ::-1]]) + 1
    squares = matrix_axes.scatter(
        *positions.T,
        c=np.tile(values[::-1], 2),
        s=max(225 / len(mean), 3) ** 2,
        marker="s",
        linewidths=0,
        cmap=DIVERGING,
        norm=Normalize(-1, 1),
    )
    limits, axis_label = (0.5, len(mean) + 0.5), "Region index"
    matrix_axes.set(
        title="Most important edges",
        xlim=limits,
        ylim=limits[::-1],
        xlabel=axis_label,
        aspect="equal",
    )
    matrix_axes.locator_params(integer=True)
    matrix_axes.spines[:].set_visible(True)
    figure.colorbar(squares, label="Relative importance", shrink=0.8)
    return figure
