"""Compose lettered panels into one figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from neurosite.report.figures.style import WIDTH, styled

# In inches.
GAP, LABEL_MARGIN, MAX_PANEL_WIDTH = 0.35, 0.2, 4.0
HEADER, FOOTER, ROTATED_FOOTER = 0.35, 0.5, 1.0
POINTS_PER_INCH = 72


@dataclass(frozen=True)
class Panel:
    """One panel: `draw` fills its axes, and `height` is the space that it needs, in inches."""

    title: str
    caption: str
    draw: Callable[[Axes], object]
    height: float = 3.0


@styled()
def draw_composite_figure(rows: Sequence[Sequence[Panel]]) -> tuple[Figure, str]:
    """Draw rows of panels, lettered in reading order.

    Parameters
    ----------
    rows : sequence of sequence of Panel
        An empty row is omitted.

    Returns
    -------
    figure : matplotlib.figure.Figure
    caption : str
        Each panel's letter and caption.
    """
    rows = [row for row in rows if row]
    heights = [max(panel.height for panel in row) for row in rows]
    figure, captions = Figure(figsize=(WIDTH, sum(heights))), list[str]()
    for row_index, row in enumerate(rows):
        axes_row = [figure.add_axes((0, 0, 1, 1)) for _ in row]
        for axes, panel in zip(axes_row, row, strict=True):
            letter = ascii_uppercase[len(captions)]
            panel.draw(axes)
            axes.set_title(f"({letter}) {panel.title}", loc="left")
            captions.append(f"({letter}) {panel.caption}")
        _position_row(figure, axes_row, sum(heights[row_index + 1 :]), heights[row_index])
    return figure, " ".join(captions)


def _position_row(figure: Figure, axes_row: list[Axes], bottom: float, height: float) -> None:
    """Give the axes equal widths, with room for their labels. All lengths are in inches.

    A constrained layout measures every tick several times, which doubles the time of the figure.
    """
    margins = [
        GAP + LABEL_MARGIN * bool(axes.get_ylabel()) + _measure_width(axes.get_yticklabels())
        for axes in axes_row
    ]
    width = min((WIDTH - GAP - sum(margins)) / len(axes_row), MAX_PANEL_WIDTH)
    left = (WIDTH - GAP - sum(margins) - width * len(axes_row)) / 2
    is_rotated = any(text.get_rotation() for axes in axes_row for text in axes.get_xticklabels())
    footer = ROTATED_FOOTER if is_rotated else FOOTER
    for axes, margin in zip(axes_row, margins, strict=True):
        box = Bbox.from_bounds(left + margin, bottom + footer, width, height - footer - HEADER)
        axes.set_position(box.transformed(figure.dpi_scale_trans + figure.transFigure.inverted()))
        left += margin + width


def _measure_width(texts: Sequence[Text]) -> float:
    """Return the width of the longest line of `texts`, in inches."""
    widths = (
        text_to_path.get_text_width_height_descent(line, text.get_fontproperties(), False)[0]
        for text in texts
        for line in text.get_text().splitlines()
    )
    return max(widths, default=0) / POINTS_PER_INCH
