"""Pair scans with files of framewise displacement, such as C-PAC's and xcpEngine's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from neurosite.io.formats.registry import TEXT_EXTENSIONS, get_scan_extension
from neurosite.io.pipelines.base import ScanFile
from neurosite.io.pipelines.generic_layout import RUN_PATTERN

# Jenkinson's FD is about half of Power's, so a name that says Jenkinson pairs with no scan.
DISPLACEMENT_PATTERN = re.compile(
    r"(?<![^\W_])(?:desc-)?(?:fd|framewise[-_ ]?displacement)(?:[-_ ]?power)?(?:_motion)?"
    r"(?![^\W_])",
    re.I,
)
WORD_PATTERN = re.compile(r"[^\W_]+")
TOKEN_PATTERN = re.compile(r"\d+|[^\W\d_]+")


class DisplacementFiles:
    """An index of the files that are named as framewise displacement, by their paths' tokens."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._root = root
        self.paths: list[Path] = []
        self._directory_counts: Counter[str] = Counter()
        self._names_by_token: dict[str, list[str]] = defaultdict(list)
        for relative_path in names:
            name = relative_path.rpartition("/")[2]
            if DISPLACEMENT_PATTERN.search(name) and get_scan_extension(name) in TEXT_EXTENSIONS:
                self.paths.append(root / relative_path)
                self._directory_counts.update(set(relative_path.split("/")[:-1]))
                for token in _split_tokens(RUN_PATTERN.sub("", relative_path)):
                    self._names_by_token[token].append(relative_path)

    def find_path(self, scan: ScanFile) -> Path | None:
        """Return the closest file of the subject that has no word or run that `scan` lacks."""
        if not (self._names_by_token and scan.ids):
            return None
        id_tokens = _split_tokens(scan.ids[0]) - {"sub"}
        scan_tokens, scan_runs = _split_tokens(scan.relative_path), _find_runs(scan.relative_path)
        candidates = (self._names_by_token.get(token, []) for token in id_tokens)
        ranked = []
        for relative_path in min(candidates, key=len, default=[]):
            if (
                id_tokens <= _split_tokens(RUN_PATTERN.sub("", relative_path))
                and all(
                    _has_words(scan.relative_path, part)
                    for part in self._split_parts(relative_path)
                )
                and _find_runs(relative_path) <= scan_runs
                and relative_path != scan.relative_path
            ):
                ranked.append((-len(_split_tokens(relative_path) & scan_tokens), relative_path))
        return self._root / min(ranked)[1] if ranked else None

    def _split_parts(self, relative_path: str) -> list[str]:
        """Return the name's parts, and numbered directories unless most files have them."""
        *directories, stem = relative_path[: -len(get_scan_extension(relative_path))].split("/")
        return [part.strip("-_. ") for part in DISPLACEMENT_PATTERN.split(stem)] + [
            name
            for name in directories
            if re.search(r"\d", name) and 2 * self._directory_counts[name] <= len(self.paths)
        ]


def _has_words(path: str, words: str) -> bool:
    """Return whether `path` has all of `words`, whole and in order."""
    path, words = (f" {' '.join(WORD_PATTERN.findall(text.casefold()))} " for text in (path, words))
    return words.isspace() or words in path


def _split_tokens(text: str) -> set[str]:
    return set(TOKEN_PATTERN.findall(text.casefold()))


def _find_runs(relative_path: str) -> set[str]:
    return {match[0].casefold() for match in RUN_PATTERN.finditer(relative_path)}
