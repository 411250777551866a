"""Render blocks as Markdown. Their strings are plain text, and are escaped."""

import re
from collections.abc import Iterable, Sequence

from neurosite.report.blocks import BulletList, Heading, Paragraph, Table

MarkdownBlock = Heading | Paragraph | BulletList | Table
# The characters that can start markup in CommonMark, or in GitHub's or Pandoc's extensions.
MARKUP_PATTERN = re.compile(
    r"[\\`*\[\]{}|~^$@#]|<(?! )|&(?=[#\w])|(?<![^\W_])_|_(?![^\W_])|^[-+>:%(]|:(?=//)|(?<=www)\."
)
LIST_MARKER_PATTERN = re.compile(r"^(\d+|[A-Za-z]|[ivxIVX]+)([.)])(?= )")


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that could be markup."""
    escaped = MARKUP_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))
    return LIST_MARKER_PATTERN.sub(r"\1\\\2", escaped)


def render_markdown(title: str, blocks: Iterable[MarkdownBlock]) -> str:
    """Return a Markdown document of `blocks`, under the heading `title`."""
    return "\n\n".join([f"# {escape_markdown(title)}", *map(_render_block, blocks)]) + "\n"


def _render_block(block: MarkdownBlock) -> str:
    if isinstance(block, Heading):
        return f"## {escape_markdown(block.text)}"
    if isinstance(block, Paragraph):
        return escape_markdown(block.text)
    if isinstance(block, BulletList):
        return "\n".join(f"- {escape_markdown(text)}" for text in block.texts)
    separator = "|" + "---|" * len(block.header)
    return "\n".join([_render_row(block.header), separator, *map(_render_row, block.rows)])


def _render_row(cells: Sequence[object]) -> str:
    return f"| {' | '.join(escape_markdown(str(cell)) for cell in cells)} |"
