"""Find path tokens that vary between subjects and that the subject table does not explain."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from neurosite.cohort.cohort import Cohort
from neurosite.io.column_names import KNOWN_KEYS, SUBJECT_KEYS, get_column_key
from neurosite.io.formats.edge_names import mask_digits
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import bids, generic_layout
from neurosite.io.pipelines.base import PLACEHOLDER, ScanFile
from neurosite.io.subjects.label_coding import CASE_NAMES, CONTROL_NAMES, DISORDER_NAMES

TOKEN_PATTERN = re.compile(r"[^\W_]+")
# A number counts as a word only as a parameter's value, as in fwhm_6 and fd0.25.
SIGNIFICANT_TOKEN_PATTERN = re.compile(
    r"(?:(?<=[^\W\d_][-_])|(?<=\d\.))\d+(?![^\W_])|(?<![^\W_])(?!\d+(?![^\W_]))[^\W_]+"
)
KNOWN_TOKEN_PATTERN = re.compile(
    r"(?<![^\W_])((site|cent(er|re)|group)[-_ ]?[^\W_]+|"
    r"(age|rest|scan|wave|timepoint|tp|batch|part|chunk)[-_ ]?\d+"
    rf"|\d+y(o|rs?|ears)?|func|hospital|clinic|university"
    rf"|s(ub(j(ect)?)?)?(?=[-_ ]?{PLACEHOLDER}))(?![^\W_])",
    re.IGNORECASE,
)
GROUP_TOKENS = frozenset(
    name[:length]
    for name in CASE_NAMES | CONTROL_NAMES | DISORDER_NAMES
    for length in (3, 4, len(name))
)
MAX_NUMBERED_VARIANTS = 4
SITE_LIKE_KEY = re.compile(
    r"site|cent(er|re)|hospital|clinic|universit|institut|city|country|location|scanner|cohort"
    r"|study|dataset"
)
NON_INITIALS = frozenset({"of", "the", "and", "for", "at"})


@dataclass(frozen=True, slots=True)
class PathToken:
    text: str  # case-folded
    depth: int  # the number of directories between it and the file
    index: int  # within its directory's name or the file's


def get_subject_cells(
    cohort: Cohort, options: ReadOptions, *, has_table_ids: bool
) -> dict[str, list[str]]:
    """Return what a path may say of each subject: site first, then IDs, label and phenotypes.

    Without `has_table_ids`, the IDs are the files' whole names, and so explain nothing.
    """
    requested = (options.subject_column, options.site_column, options.outcome_column)
    keys = KNOWN_KEYS | {get_column_key(name) for name in requested if name}
    columns = [
        cohort.table[name].tolist()
        for name in cohort.table
        if (
            (key := get_column_key(name).removesuffix("fromnames")) in keys
            or key.endswith("id")
            or SITE_LIKE_KEY.search(key)
        )
        and (has_table_ids or key not in SUBJECT_KEYS)
    ]
    rows = zip(cohort.subjects.tolist(), cohort.sites.tolist(), *columns, strict=True)
    return {subject: list(map(str, cells)) for subject, *cells in rows}


def find_unexplained_tokens(
    files: Mapping[str, Sequence[ScanFile]], subject_cells: Mapping[str, Sequence[str]]
) -> dict[ScanFile, frozenset[str]]:
    """Return each file's words that vary, and are no ID, run, session, site, label or counter.

    Parameters
    ----------
    files : mapping of subject to that subject's scans
    subject_cells : mapping of subject to the result of `get_subject_cells`

    Returns
    -------
    dict of ScanFile to a set of case-folded words
    """
    tokens_by_file = {
        file: list(_iter_path_tokens(file, subject_cells[subject][0]))
        for subject, runs in files.items()
        for file in runs
    }
    shared = set.intersection(
        *(set(TOKEN_PATTERN.findall(file.relative_path.casefold())) for file in tokens_by_file)
    )
    texts_by_position, texts_by_shape = defaultdict(set), defaultdict(set)
    for token in {token for tokens in tokens_by_file.values() for token in tokens}:
        texts_by_position[token.depth, token.index].add(token.text)
        texts_by_shape[mask_digits(token.text)].add(token.text)
    max_kinds = max(len(files) // 2, 2)

    def is_identifier(token: PathToken) -> bool:
        """Initials, hashes and job numbers take too many values to be kinds of scan."""
        numbered_count = len(texts_by_shape[mask_digits(token.text)])
        position_count = len(texts_by_position[token.depth, token.index])
        return position_count > max_kinds or numbered_count > min(max_kinds, MAX_NUMBERED_VARIANTS)

    varying = {
        file: {token.text for token in tokens if not (token.text in shared or is_identifier(token))}
        for file, tokens in tokens_by_file.items()
    }
    sites: dict[str, dict[str, Sequence[ScanFile]]] = defaultdict(dict)
    for subject, runs in files.items():
        sites[subject_cells[subject][0]][subject] = runs
    for file, texts in _find_protocol_words(sites.values()):
        varying[file] |= texts
    unexplained = {
        text
        for subject, runs in files.items()
        for file in runs
        for text in varying[file]
        if not any(_is_abbreviation(text, cell) for cell in subject_cells[subject])
    }
    # A numbered site has no name to compare, so a directory of exactly its scans is taken as that.
    for site in filter(str.isdigit, sites):
        site_files = {file for runs in sites[site].values() for file in runs}
        directories = [
            {token.text for token in tokens_by_file[file] if token.depth} for file in site_files
        ]
        unexplained -= set.intersection(*directories).difference(
            *(texts for file, texts in varying.items() if file not in site_files)
        )
    return {file: frozenset(texts & unexplained) for file, texts in varying.items()}


def _find_protocol_words(
    sites: Iterable[Mapping[str, Sequence[ScanFile]]],
) -> Iterator[tuple[ScanFile, set[str]]]:
    """Yield each file's labels of `acq`, `ce` or `rec`, if a site's subjects share none."""
    sites = list(sites)
    for key in bids.PROTOCOL:
        labels = [
            [{file.entities.get(key, "").casefold() for file in runs} for runs in site.values()]
            for site in sites
        ]
        if not all(set.intersection(*site) for site in labels):
            for file in (file for site in sites for runs in site.values() for file in runs):
                yield file, set(TOKEN_PATTERN.findall(file.entities.get(key, "").casefold()))


def _iter_path_tokens(file: ScanFile, site: str) -> Iterator[PathToken]:
    """Yield the words of the directories and, unless a pipeline prescribes it, of the name."""
    path = file.template[: -len(file.extension)]
    if not site.isdigit():  # a site's samples, such as UCLA_1 and UCLA_2
        sample = rf"(?<![^\W_])({re.escape(site)})[-_ ]?\d(?![^\W_])"
        path = re.sub(sample, r"\1", path, flags=re.IGNORECASE)
    path = generic_layout.TASK_PATTERN.sub(PLACEHOLDER, KNOWN_TOKEN_PATTERN.sub(PLACEHOLDER, path))
    for depth, name in enumerate(reversed(path.casefold().split("/"))):
        if depth or not file.pipeline:
            for index, text in enumerate(SIGNIFICANT_TOKEN_PATTERN.findall(name)):
                if text not in GROUP_TOKENS:
                    yield PathToken(text, depth, index)


def _remove_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def _is_abbreviation(token: str, cell: str) -> bool:
    """Return whether `word` spells `cell` or a part of it, as MaxMun does MAX_MUN, and F female."""
    token, parts = _remove_accents(token), TOKEN_PATTERN.findall(_remove_accents(cell.casefold()))
    return (
        any(part.startswith(token) or f"{part}s" == token for part in parts)
        or (len(token) > 2 and token in "".join(parts))
        or token == "".join(part[0] for part in parts if part not in NON_INITIALS)
        or (
            cell.isdigit() and token[0].isalpha() and token[1:].lstrip("0") == cell
        )  # S02 for site 2
    )
