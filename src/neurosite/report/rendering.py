"""Render sections as a self-contained HTML page."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from neurosite.report.blocks import Section
from neurosite.support.version import __version__

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def render_page(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    template: Path = TEMPLATE_DIRECTORY / "base.html",
    **values: Any,
) -> bytes:
    """Render a self-contained HTML page.

    Parameters
    ----------
    title, subtitle : str
        The page's header.
    sections : sequence of Section
        The content. A section without blocks is omitted.
    template : Path
        A Jinja template, which may extend "base.html".
    **values
        Additional variables for `template`.

    Returns
    -------
    bytes
        The page, encoded as UTF-8.
    """
    environment = Environment(
        loader=FileSystemLoader([template.parent, TEMPLATE_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    sections = [section for section in sections if section.blocks]
    page = environment.get_template(template.name).render(
        title=title, subtitle=subtitle, sections=sections, version=__version__, **values
    )
    return page.encode(errors="replace")
