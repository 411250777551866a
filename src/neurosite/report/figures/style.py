"""The style of all figures. User-provided text is never parsed as mathematics or markup."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosite.support.files import PathLike, write_bytes

# The Okabe-Ito palette, without yellow, which has too little contrast with white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#6B7480"
SEQUENTIAL, DIVERGING = "YlOrBr", "RdBu_r"
MARKERS = "os^Dv<"
DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5)), (0, (9, 2)))
REFERENCE_LINE_STYLE: dict[str, Any] = {
    "color": GREY,
    "linewidth": 0.8,
    "linestyle": ":",
    "zorder": 0,
}
WIDTH = 10.0  # inches; the full width of the page
MAX_PANEL_COLUMNS = 4
RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # TrueType, whose text is editable
    "svg.hashsalt": "neurosite",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # automatic placement costs another layout pass over all ticks
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "lines.markersize": 4.5,
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the report's style in place of the user's `rcParams`.

    Returns
    -------
    context manager
        It can also be used as a decorator.
    """
    with matplotlib.style.context(["default", RC_PARAMS]), warnings.catch_warnings():
        # SVG text is stored as characters, so the viewer's fonts supply any missing glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def series_style(index: int) -> dict[str, Any]:
    """Return the colour and dash pattern of the line at `index`.

    Parameters
    ----------
    index : int

    Returns
    -------
    dict
        Keyword arguments for `Axes.plot`.
    """
    return {"color": PALETTE[index % len(PALETTE)], "linestyle": DASHES[index % len(DASHES)]}


def label(text: str, longest: int = 28) -> str:
    """Return `text` without control characters, elided in the middle to `longest` characters.

    Parameters
    ----------
    text : str
    longest : int

    Returns
    -------
    str
    """
    text = "".join(character if character.isprintable() else " " for character in text)
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """Create an empty figure with a constrained layout.

    Parameters
    ----------
    height, width : float
        In inches.

    Returns
    -------
    matplotlib.figure.Figure
    """
    return Figure(figsize=(width, height), layout="constrained")


def panels(count: int, height: float, widest: float = 4.2) -> tuple[Figure, list[Axes]]:
    """Create a figure with `count` axes, in rows of `height` inches.

    Parameters
    ----------
    count : int
    height : float
    widest : float
        The maximum width of a panel, in inches.

    Returns
    -------
    figure : matplotlib.figure.Figure
    axes : list of matplotlib.axes.Axes
    """
    column_count = min(count, MAX_PANEL_COLUMNS)
    row_count = math.ceil(count / column_count)
    figure = new_figure(row_count * height, min(WIDTH, column_count * widest))
    grid = figure.add_gridspec(row_count, column_count)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


@styled()
def svg_bytes(figure: Figure) -> bytes:
    """Return `figure` as SVG, without a timestamp.

    Parameters
    ----------
    figure : matplotlib.figure.Figure

    Returns
    -------
    bytes
    """
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


@styled()
def encode_pdf(figure: Figure) -> bytes:
    """Return `figure` as PDF, without a timestamp.

    Parameters
    ----------
    figure : matplotlib.figure.Figure

    Returns
    -------
    bytes
    """
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", metadata={"CreationDate": None, "Creator": None})
    return buffer.getvalue()


def save_figure(figure: Figure, target: PathLike) -> None:
    """Write a figure as an SVG file, atomically and reproducibly.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to save.
    target : path
        The output file.
    """
    write_bytes(Path(target), svg_bytes(figure))
