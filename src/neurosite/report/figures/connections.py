"""Plot edges by brain network, as a network matrix or a circular plot."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Wedge

from neurosite.cohort.cohort import NO_NETWORK
from neurosite.features.graph import sort_networks
from neurosite.report.figures.style import DIVERGING, GREY, label, new_figure, styled
from neurosite.report.formatting import format_number
from neurosite.results.contrast import ALPHA
from neurosite.support.arrays import Floats, Indices

MAX_ANNOTATED_NETWORKS = 18  # with more, the cells are too small for text
MAX_DRAWN_EDGES = 200
MAX_LABELED_REGIONS = 24
RING_WIDTH = 0.085  # fraction of the radius
NETWORK_GAP_DEGREES, MIN_LABEL_SPACING = 2.5, 3.4  # degrees
RADIUS, MARGIN = 2.0, 1.5  # inches
DEGREES_PER_LETTER, RADII_PER_LETTER = 1.75, 0.027
# Mostly Paul Tol's light palette: legible under black text, and distinct from the edge colours.
NETWORK_COLORS = (
    "#EEDD88", "#44BB99", "#FFAABB", "#BBCC33", "#99DDFF", "#EE8866", "#B8A9E0",
    "#AAAA00", "#77AADD",
)  # fmt: skip


@styled()
def network_matrix_figure(pairs: pd.DataFrame, column: str, measure: str) -> Figure:
    """Draw `column` for each pair of brain networks, with an asterisk where `p_fwe` <= 0.05."""
    names = sort_networks([*pairs["network_a"], *pairs["network_b"]])
    columns, rows = (pd.Index(names).get_indexer(pairs[end]) for end in ("network_a", "network_b"))
    matrix, values = np.full((len(names),) * 2, np.nan), pairs[column].to_numpy()
    matrix[rows, columns] = values
    max_magnitude = np.nanmax(np.abs(values), initial=0) or 1.0
    size = float(np.clip(1.9 + 0.46 * len(names), 3.6, 9))
    figure = new_figure(size - 0.3, size + 0.7)
    axes = figure.subplots()
    cells = axes.pcolormesh(
        matrix,
        cmap=DIVERGING,
        norm=Normalize(-max_magnitude, max_magnitude),
        edgecolors="white",
        linewidth=1.2 if len(names) <= MAX_ANNOTATED_NETWORKS else 0,
    )
    significance = pairs["p_fwe"] <= ALPHA if "p_fwe" in pairs else [False] * len(pairs)
    for x, y, value, is_significant in zip(
        columns + 0.5, rows + 0.5, values, significance, strict=True
    ):
        if (
            text := format_number(value, "z.2f") * (len(names) <= MAX_ANNOTATED_NETWORKS)
            + "*" * is_significant
        ):
            color, weight = (
                "white" if abs(value) > 0.65 * max_magnitude else "black",
                400 + 300 * is_significant,
            )
            axes.text(x, y, text, ha="center", va="center", size=7.5, color=color, weight=weight)
    ticks, tick_labels = np.arange(len(names)) + 0.5, [label(name) for name in names]
    axes.set_xticks(ticks, tick_labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, tick_labels)
    axes.set(ylim=(len(names), 0), aspect="equal")
    axes.tick_params(length=0, labelsize=min(9, 330 / len(names)))
    axes.spines[:].set_visible(False)
    figure.colorbar(cells, label=measure, shrink=0.6, aspect=22).outline.set_visible(False)
    return figure


@styled()
def circle_figure(
    ends: Indices,
    values: Floats,
    labels: Sequence[str],
    networks: Sequence[str] | None,
    measure: str,
) -> Figure:
    """Draw the largest edges as chords between regions, which are grouped by brain network.

    Each row of `ends` holds the two region indices of an edge.
    """
    edge_indices = np.argsort(np.abs(values), kind="stable")[-MAX_DRAWN_EDGES:]
    ends, values = ends[edge_indices].T, values[edge_indices]
    max_magnitude = np.abs(values).max() or 1.0
    labels = [re.sub(r"^\d+Networks_", "", text) for text in labels]  # Schaefer's prefix
    degrees = np.bincount(ends.ravel(), minlength=len(labels))
    max_label_length = max(len(label(labels[region])) for region in np.unique(ends).tolist())
    limit = 1.28 + RADII_PER_LETTER * max_label_length
    side = 2 * limit * RADIUS
    figure = Figure(figsize=(side + MARGIN, side))
    axes = figure.add_axes((0, 0, width_fraction := side / (side + MARGIN), 1))
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit))
    axes.axis("off")
    angles, legend = _draw_network_ring(axes, networks or [NO_NETWORK] * len(labels))

    start, end = (_to_cartesian(angles[region_indices], 0.985)[:, None] for region_indices in ends)
    # Chords are quadratic Bézier curves; that of two adjacent regions stays close to the ring.
    control_points = (
        (start + end) / 2 * 0.8 * (1 - np.linalg.norm(start - end, axis=2, keepdims=True) / 2)
    )
    curve_parameter = np.linspace(0, 1, 24)[:, None]
    chords = LineCollection(
        list(
            (1 - curve_parameter) ** 2 * start
            + 2 * curve_parameter * (1 - curve_parameter) * control_points
            + curve_parameter**2 * end
        ),
        array=values,
        cmap=DIVERGING,
        norm=Normalize(-max_magnitude, max_magnitude),
        linewidths=0.4 + 1.3 * (np.abs(values) / max_magnitude) ** 3,
        alpha=0.85,
    )
    axes.add_collection(chords)
    _draw_hub_labels(axes, angles, degrees, labels)
    colorbar_bounds = (width_fraction + 0.02, 0.08, 0.014, 0.26)
    colorbar = figure.colorbar(chords, cax=figure.add_axes(colorbar_bounds), label=measure)
    colorbar.outline.set_visible(False)
    if networks and len(legend) <= MAX_ANNOTATED_NETWORKS:
        figure.legend(handles=legend, loc="upper right", fontsize=8, handlelength=1)
    return figure


def _to_cartesian(degrees: Floats | float, radius: float) -> Floats:
    return radius * np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=-1)


def _draw_network_ring(axes: Axes, networks: Sequence[str]) -> tuple[Floats, list[Patch]]:
    """Draw each network's arc, clockwise from the top; return region angles and legend handles."""
    names, legend = sort_networks(networks), []
    gap = min(NETWORK_GAP_DEGREES, 60 / len(names))
    step, angles, start = (360 - gap * len(names)) / len(networks), np.empty(len(networks)), 90.0
    large_palette = (0.35 + 0.65 * colormaps["tab20"](np.arange(20))).tolist()  # lightened
    palette = (
        NETWORK_COLORS if len(set(names) - {NO_NETWORK}) <= len(NETWORK_COLORS) else large_palette
    )
    for index, name in enumerate(names):
        members = np.flatnonzero(np.array(networks) == name)
        angles[members] = start - step * (np.arange(len(members)) + 0.5)
        span, text = step * len(members), label(name, 20)
        color = "#DDDDDD" if name == NO_NETWORK else palette[index % len(palette)]
        axes.add_patch(
            Wedge((0, 0), 1 + RING_WIDTH, start - span, start, width=RING_WIDTH, facecolor=color)
        )
        legend.append(Patch(facecolor=color, label=text))
        if len(names) > 1 and DEGREES_PER_LETTER * len(text) < span:
            middle = start - span / 2
            rotation = middle - 90 if np.sin(np.radians(middle)) > 0 else middle + 90
            x, y = _to_cartesian(middle, 1 + 0.4 * RING_WIDTH)
            axes.text(x, y, text, rotation=rotation, ha="center", va="center", size=7)
        start -= span + gap
    return angles, legend


def _draw_hub_labels(axes: Axes, angles: Floats, degrees: Indices, labels: Sequence[str]) -> None:
    """Draw each region's degree as a bar, and label the highest-degree regions without overlap."""
    inner = 1 + RING_WIDTH + 0.012
    outer = inner + 0.11 * degrees / degrees.max()
    bars = np.stack(
        [_to_cartesian(angles, inner), _to_cartesian(angles, 1) * outer[:, None]], axis=1
    )
    width = min(450 / len(angles), 4)
    axes.add_collection(LineCollection(list(bars[degrees > 0]), colors=GREY, linewidths=width))
    labeled_angles: list[float] = []
    for region in np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]:
        angle = angles[region]
        if len(labeled_angles) < MAX_LABELED_REGIONS and all(
            abs(angle - labeled_angle) > MIN_LABEL_SPACING for labeled_angle in labeled_angles
        ):
            labeled_angles.append(angle)
            is_left = bool(np.cos(np.radians(angle)) < 0)
            x, y = _to_cartesian(angle, outer[region] + 0.02)
            axes.text(
                x, y, label(labels[region]), rotation=angle + 180 * is_left, size=7,
                ha="right" if is_left else "left", va="center", rotation_mode="anchor",
            )  # fmt: skip
