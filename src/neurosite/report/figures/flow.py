"""Draw the flow of participants through a study."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from neurosite.report.figures.style import GREY, label, styled

# In inches, as are all coordinates.
FIGURE_WIDTH, LINE_HEIGHT, PADDING, GAP = 8.0, 0.17, 0.07, 0.06
STAGE_SPAN, EXCLUSION_SPAN = (0.1, 3.3), (3.6, 7.9)
CHARACTERS_PER_INCH = 12.5
MAX_LINE_LENGTH = 160


@styled()
def draw_flow_diagram(stages: Sequence[tuple[Sequence[str], Sequence[str]]]) -> Figure:
    """Draw a column of stages, with the exclusions that precede each stage beside it.

    Parameters
    ----------
    stages : sequence of (sequence of str, sequence of str)
        For each stage, the lines of the preceding exclusion, which may be empty, and its own lines.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.axis("off")

    def draw_box(lines: Sequence[str], span: tuple[float, float], top: float, color: str) -> float:
        """Return the box's height."""
        width = span[1] - span[0]
        rows = [
            (row, "normal" if index else "bold")
            for index, line in enumerate(lines)
            for row in textwrap.wrap(label(line, MAX_LINE_LENGTH), int(width * CHARACTERS_PER_INCH))
        ]
        height = LINE_HEIGHT * len(rows) + 2 * PADDING
        axes.add_artist(Rectangle((span[0], top), width, height, facecolor=color, edgecolor=GREY))
        for index, (row, weight) in enumerate(rows):
            y = top + PADDING + (index + 0.55) * LINE_HEIGHT
            axes.text(span[0] + 2 * PADDING, y, row, va="center", weight=weight)
        return height

    def draw_arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        style = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", end, start, arrowprops=style)

    center, y = sum(STAGE_SPAN) / 2, GAP
    for index, (exclusion_lines, stage_lines) in enumerate(stages):
        if index:
            height = 0.2
            if exclusion_lines:
                height = draw_box(exclusion_lines, EXCLUSION_SPAN, y, "white")
                draw_arrow((center, y + height / 2), (EXCLUSION_SPAN[0], y + height / 2))
            draw_arrow((center, y), (center, y + height))
            y += height
        y += draw_box(stage_lines, STAGE_SPAN, y, "#E8F1F8")
    axes.set(xlim=(0, FIGURE_WIDTH), ylim=(y + GAP, 0))
    figure.set_size_inches(FIGURE_WIDTH, y + GAP)
    return figure
