"""The elements of a page. Their strings are plain text, which the templates escape."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Caution:
    title: str
    text: str


@dataclass(frozen=True)
class OmissionNote:
    """The reason why an expected result is withheld."""

    topic: str
    reason: str


@dataclass(frozen=True)
class Answers:
    """Pairs of a question and its answer."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class BulletList:
    texts: Sequence[str]


@dataclass(frozen=True)
class Table:
    """A table whose first `text_columns` are text. `file` is the path of the complete data."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    file: str = ""
    text_columns: int = 1


@dataclass(frozen=True)
class FigureBlock:
    svg: bytes
    title: str
    caption: str = ""
    file: str = ""


@dataclass(frozen=True)
class Collapsible:
    """Blocks that are hidden until the reader expands them."""

    title: str
    blocks: Sequence["Block"]


Block = (
    Heading
    | Paragraph
    | Caution
    | OmissionNote
    | Answers
    | BulletList
    | Table
    | FigureBlock
    | Collapsible
)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    is_collapsed: bool = False


def build_subsection(title: str, blocks: Sequence[Block]) -> list[Block]:
    """Return `blocks` under a heading, or an empty list if there are no blocks.

    Parameters
    ----------
    title : str
    blocks : sequence of Block

    Returns
    -------
    list of Block
    """
    return [Heading(title), *blocks] if blocks else []
