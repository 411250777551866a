"""Extract subject IDs from paths that do not follow BIDS.

Each sequence of whole tokens in a path is a candidate ID. Candidates are grouped by their position
in the path. The ID is at the position that `sub` marks, or else at the only position that holds
the table's IDs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from neurosite.io.discovery import FileListing
from neurosite.io.formats.edge_names import DIGITS_PATTERN
from neurosite.io.pipelines.base import PLACEHOLDER, ScanFile
from neurosite.io.subjects import name_pattern
from neurosite.io.subjects.table import RawSubjectTable, get_id_key, is_distinctive_id
from neurosite.support.errors import NeurositeError

TOKEN_PATTERN = re.compile(r"\d+|sub(?=[A-Z])|[^\W\d_]+|[^\w\-. \0]")
SUFFIX_PATTERN = re.compile(r"([-_. ]\d*[^\W\d_][^\W_]*)+")
PREFIX_PATTERN = re.compile(r"([^\W\d_]{2,}[-_. ])+")
MAX_ID_TOKENS = 12
MARKER_TEMPLATE = r"(?<![a-z])(?:{})[-_ ]?$"
SUBJECT_MARKER_PATTERN = re.compile(
    MARKER_TEMPLATE.format("sub|subj|subject|participant"), re.IGNORECASE
)
PARAMETER_MARKER_PATTERN = re.compile(
    MARKER_TEMPLATE.format("aal|cc|schaefer|atlas|rois?|site|age|tr|fwhm"), re.IGNORECASE
)
DATE_PATTERN = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d([-_.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
    r"|[0-3]\d([-.])[0-3]\d\2(?:19|20)\d\d)(?!\d)"
)
PathPosition = tuple[int, int, int]  # depth above the file; token counts before and after


@dataclass(frozen=True)
class IdCandidate:
    position: PathPosition
    start: int
    end: int
    text: str
    has_subject_marker: bool

    def has_overlap(self, other: "IdCandidate") -> bool:
        return self.start < other.end and other.start < self.end


def assign_subject_ids(
    files: Sequence[ScanFile],
    listing: FileListing,
    participants: RawSubjectTable | None,
    pattern: str | None,
    *,
    strip_common_affixes: bool,
) -> tuple[list[ScanFile], str]:
    """Return the files with their subject IDs, and the evidence for those IDs.

    `strip_common_affixes` removes what all names share, so that views match without a table.
    """
    if pattern and "subject" in name_pattern.compile_pattern(pattern).groupindex:
        return [_assign_id_by_pattern(file, pattern) for file in files], "`name_pattern` says so"
    names = _find_varying_component(
        [_split_path(file, listing) for file in files], strip_common_affixes
    )
    if participants is None:
        evidence = "it is the part of the path that differs most among the files"
        return [_assign_id(file, name) for file, name in zip(files, names, strict=True)], evidence

    # A single file is matched as it would be among the other files of its directory.
    peers = (
        [f for f in listing.candidates if f.extension == files[0].extension]
        if listing.is_single_file
        else []
    )
    prefix = f"{listing.common_directory.name}/" if listing.is_single_file else ""
    has_dates = any(map(DATE_PATTERN.search, participants.ids))
    files, peers = (
        [f if has_dates else _move_date_to_run(f) for f in group] for group in (files, peers)
    )
    matcher = _IdMatcher(
        {prefix + _get_template_stem(file) for file in (*files, *peers)}, participants
    )
    identified = []
    for file, name in zip(files, names, strict=True):
        candidate = matcher.select_candidate(prefix + _get_template_stem(file), file)
        if candidate is None:
            identified.append(
                _assign_id(file, name if name not in participants else file.relative_path)
            )
        else:
            start, end = (
                max(offset - len(prefix), 0) for offset in (candidate.start, candidate.end)
            )
            identified.append(_assign_id(file, candidate.text, start, end))
    return identified, "no other part of the path holds the table's IDs"


def has_subject_id(file: ScanFile, participants: RawSubjectTable) -> bool:
    return any(
        candidate.text in participants
        for candidate in _iter_id_candidates(_get_template_stem(file))
    )


class _IdMatcher:
    def __init__(self, paths: set[str], participants: RawSubjectTable) -> None:
        self._subject_table = participants
        self._candidates_by_path = {path: list(_iter_id_candidates(path)) for path in paths}
        counts = Counter(
            (candidate.position, candidate.text)
            for candidates in self._candidates_by_path.values()
            for candidate in candidates
        )
        self._ids_by_position: dict[PathPosition, set[str]] = defaultdict(set)
        self._distinct_counts = Counter(position for position, _ in counts)
        for position, text in counts:
            if text in participants:
                self._ids_by_position[position].add(get_id_key(text))
        self._max_match_count = max(map(len, self._ids_by_position.values()), default=0)
        # Text that most paths share is not an ID, provided that at least 3 subjects match.
        self._common_texts = {
            key
            for key, count in counts.items()
            if self._max_match_count > 2 and 2 * count > len(paths) > 5
        }

    def select_candidate(self, path: str, file: ScanFile) -> IdCandidate | None:
        candidates = self._candidates_by_path[path]
        plausible = [
            candidate for candidate in candidates if self._is_plausible_id(candidate, path)
        ]
        if any(
            candidate.has_subject_marker and candidate.text.isdigit() for candidate in candidates
        ):
            plausible = [
                s
                for s in plausible
                if s.has_subject_marker or (self._is_in_table(s) and is_distinctive_id(s.text))
            ]
        if not plausible:
            return None
        best = max(plausible, key=self._score_candidate)
        # Of the IDs 7 and 7_2, a file 7_2.csv has the second.
        longer = [
            s
            for s in plausible
            if s.start <= best.start < best.end <= s.end and self._is_in_table(s)
        ]
        best = max(longer, key=lambda candidate: len(candidate.text), default=best)
        # 7_raw.csv or raw_7.csv is the scan of 7, if no file is named 7.csv.
        for candidate in () if self._is_in_table(best) else plausible:
            has_suffix = candidate.start == best.start and SUFFIX_PATTERN.fullmatch(
                path, candidate.end, best.end
            )
            has_prefix = candidate.end == best.end and PREFIX_PATTERN.fullmatch(
                path, best.start, candidate.start
            )
            if (has_suffix or has_prefix) and self._is_in_table(candidate):
                best = (
                    best
                    if get_id_key(candidate.text) in self._ids_by_position[best.position]
                    else candidate
                )
        for alternative in plausible:
            if (
                not alternative.has_overlap(best)
                and get_id_key(alternative.text) != get_id_key(best.text)
                and self._is_conflicting(alternative, best)
            ):
                raise _build_ambiguous_id_error(path, file, best, alternative)
        return best

    def _is_in_table(self, candidate: IdCandidate) -> bool:
        return candidate.text in self._subject_table

    def _is_plausible_id(self, candidate: IdCandidate, path: str) -> bool:
        match_count = len(self._ids_by_position.get(candidate.position, ()))
        if not match_count or (candidate.position, candidate.text) in self._common_texts:
            return False
        if not self._is_in_table(candidate):
            return bool(DIGITS_PATTERN.search(candidate.text))
        # In a name unlike all others, a small number is an ID only if it is isolated.
        is_isolated = (
            candidate.position[1] == 0 and not path[candidate.end : candidate.end + 1].isalpha()
        )
        return (
            match_count > 1
            or self._max_match_count < 5
            or candidate.has_subject_marker
            or is_isolated
            or is_distinctive_id(candidate.text)
        )

    def _score_candidate(self, candidate: IdCandidate) -> tuple[bool, int, bool, int]:
        is_distinctive_match = self._is_in_table(candidate) and is_distinctive_id(candidate.text)
        return (
            is_distinctive_match,
            len(self._ids_by_position[candidate.position]),
            self._is_in_table(candidate),
            len(candidate.text),
        )

    def _is_conflicting(self, alternative: IdCandidate, best: IdCandidate) -> bool:
        if self._score_candidate(best)[0] > self._score_candidate(alternative)[0]:
            return False
        if not (self._is_in_table(alternative) or self._is_in_table(best)):
            return False
        match_count, best_match_count = (
            len(self._ids_by_position[alternative.position]),
            len(self._ids_by_position[best.position]),
        )
        is_discriminative = (
            2 * self._distinct_counts[alternative.position] > self._distinct_counts[best.position]
        )
        return 2 * match_count > best_match_count or (match_count > 1 and is_discriminative)


def _build_ambiguous_id_error(
    path: str, file: ScanFile, *candidates: IdCandidate
) -> NeurositeError:
    def format_pattern(candidate: IdCandidate) -> str:
        marked = f"{path[: candidate.start]}{{subject}}{path[candidate.end :]}"
        return re.sub(r"[\d\0]+", "*", marked)

    suggestions = (
        f"`name_pattern={format_pattern(candidate)!r}` if it is {candidate.text}"
        for candidate in candidates
    )
    return NeurositeError(
        f"Two parts of {file.path} could be the ID. Give {', or '.join(suggestions)}."
    )


def _iter_id_candidates(path: str) -> Iterator[IdCandidate]:
    parts = [part for part in re.finditer(r"[^/]+", path) if TOKEN_PATTERN.search(part[0])]
    for depth, part in enumerate(reversed(parts)):
        words = list(TOKEN_PATTERN.finditer(path, *part.span()))
        for first, word in enumerate(words):
            before = path[part.start() : word.start()]
            if word[0].isdigit() and PARAMETER_MARKER_PATTERN.search(before):
                continue
            is_marked = bool(
                SUBJECT_MARKER_PATTERN.search(before) or SUBJECT_MARKER_PATTERN.match(word[0])
            )
            for last, end in enumerate(words[first : first + MAX_ID_TOKENS], first + 1):
                text = path[word.start() : end.end()]
                if PLACEHOLDER not in text:
                    yield IdCandidate(
                        (depth, first, len(words) - last), word.start(), end.end(), text, is_marked
                    )


def _get_template_stem(file: ScanFile) -> str:
    return file.template[: -len(file.extension)]


def _move_date_to_run(file: ScanFile) -> ScanFile:
    """Move a date from the template to the run, since it identifies a visit and not a subject."""
    if not (date := DATE_PATTERN.search(file.template)):
        return file
    return replace(
        file, template=DATE_PATTERN.sub(PLACEHOLDER, file.template), run=file.run + date[0]
    )


def _assign_id(file: ScanFile, subject: str, start: int = 0, end: int = 0) -> ScanFile:
    template = file.template
    if end:
        template = template[:start] + PLACEHOLDER + template[end:]
    if not end or template.count("/"):  # a directory may repeat the ID
        # As a whole word only, since the directory cc200 does not name subject 200.
        before, after = (r"(?<![^\W_])", r"(?![^\W_])(?=.*/)") if end else (r"(?<!\d)", r"(?!\d)")
        template = re.sub(before + re.escape(subject) + after, PLACEHOLDER, template)
    return replace(file, ids=(subject,), template=template)


def _assign_id_by_pattern(file: ScanFile, pattern: str) -> ScanFile:
    match = name_pattern.search_pattern(
        pattern, file.relative_path[: -len(file.extension)], file.relative_path
    )
    return _assign_id(_move_date_to_run(file), match["subject"] if match else file.relative_path)


def _split_path(file: ScanFile, listing: FileListing) -> list[str]:
    """Return the directories and the stem of the path, without run and visit tokens."""
    path = re.sub(r"[-_. ]?\0", "", _get_template_stem(file))
    parts = [part for raw in path.split("/") if (part := raw.strip("_ "))]
    return parts or [listing.root.absolute().name]


def _find_varying_component(paths: list[list[str]], strip_common_affixes: bool) -> list[str]:
    def get_components(depth: int) -> list[str]:
        return [parts[max(len(parts) - 1 - depth, 0)] for parts in paths]

    names = max(map(get_components, range(max(map(len, paths)))), key=lambda names: len(set(names)))
    if strip_common_affixes and len(set(names)) > 1:
        words = [re.split(r"(?=_)|(?<=_)", name) for name in names]
        prefix_length, suffix_length = (
            _count_common_tokens(words),
            _count_common_tokens([name[::-1] for name in words]),
        )
        names = ["".join(w[prefix_length : len(w) - suffix_length]) or "".join(w) for w in words]
    return [re.sub(r"^(sub-[A-Za-z0-9+]+)_.*", r"\1", name) for name in names]


def _count_common_tokens(names: list[list[str]]) -> int:
    is_common = (len(set(words)) == 1 for words in zip(*names, strict=False))
    return len(list(takewhile(bool, is_common)))
