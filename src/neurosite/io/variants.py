"""Select one variant of the scans in a directory, or suggest a `glob` for each variant."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import compress

from neurosite.io import globs
from neurosite.io.contents.matrices import is_connectivity_matrix
from neurosite.io.discovery import FileListing, select_preferred_files
from neurosite.io.formats.edge_names import DIGITS_PATTERN, get_natural_sort_key, mask_digits
from neurosite.io.path_tokens import TOKEN_PATTERN, find_unexplained_tokens
from neurosite.io.pipelines import bids, xcpd
from neurosite.io.pipelines.base import PLACEHOLDER, ContentKind, ScanFile
from neurosite.support.errors import NeurositeError, format_list

FilesBySubject = dict[str, list[ScanFile]]
MAX_SUGGESTIONS = 12


def select_variant(
    subject_files: FilesBySubject, listing: FileListing, glob: str | None
) -> FilesBySubject:
    """Return each subject's sorted runs. Raise if files differ by more than their run."""
    files = [file for runs in subject_files.values() for file in runs]
    kinds = _get_variant_keys(files, glob)
    if len(files) == len(subject_files) and len(set(kinds.values())) == 1:
        return dict(subject_files)

    tokens = {file: set(TOKEN_PATTERN.findall(file.template)) for file in files}
    distinguishing = _find_distinguishing_tokens(subject_files, tokens)
    variants: dict[object, list[ScanFile]] = defaultdict(list)
    for file in files:
        variants[kinds[file], frozenset(tokens[file] & distinguishing)].append(file)
    choices = _select_time_series(list(variants.values()), subject_files)
    if len(choices) > 1:
        shared = set.intersection(*tokens.values())
        raise _build_variant_error(choices, subject_files, listing, distinguishing | shared)
    selected = set(choices[0])
    return {
        subject: _sort_runs(subject, [f for f in runs if f in selected])
        for subject, runs in subject_files.items()
    }


def _get_variant_keys(files: Sequence[ScanFile], glob: str | None) -> dict[ScanFile, object]:
    """Return each file's variant. A generic name without a task gets the most common one.

    Variants that `glob` lists separately are pooled.
    """
    stated = Counter(tuple(sorted(file.variant.items())) for file in files if file.variant)
    most_common = stated.most_common(1)[0][0] if stated else ()
    kinds: dict[ScanFile, object] = {
        f: tuple(sorted(f.variant.items())) or most_common for f in files
    }
    return dict.fromkeys(files, most_common) if _is_pooled(kinds, glob) else kinds


def _is_pooled(kinds: Mapping[ScanFile, Hashable], glob: str | None) -> bool:
    """Return whether the patterns of `glob` tell all `kinds` apart, which asks to pool them."""
    patterns = (glob or "").split(globs.UNION_OPERATOR)
    matchers = [globs.compile_glob(p) for p in patterns if not p.startswith(globs.NEGATION_PREFIX)]
    if len(matchers) < 2:
        return False
    pairs = {
        (tuple(match(f.relative_path) for match in matchers), kind) for f, kind in kinds.items()
    }
    return len(dict(pairs)) == len(pairs)


def check_path_tokens(
    subject_files: FilesBySubject,
    subject_cells: Mapping[str, Sequence[str]],
    listing: FileListing,
    glob: str | None,
) -> None:
    """Raise if a word varies between subjects' paths and is no ID, run, session, site or label."""
    subject_files = {
        s: list(map(bids.restore_protocol, files)) for s, files in subject_files.items() if files
    }
    unexplained = find_unexplained_tokens(subject_files, subject_cells) if subject_files else {}
    variants = defaultdict(list)
    for file, tokens in unexplained.items():
        variants[tokens].append(file)
    if len(variants) < 2 or _is_pooled(unexplained, glob):
        return
    differing = frozenset.union(*variants)
    spellings = [set(TOKEN_PATTERN.findall(file.template)) for file in unexplained]
    literal = {token for token in set.union(*spellings) if token.casefold() in differing}
    error = _build_variant_error(
        list(variants.values()), subject_files, listing, literal | set.intersection(*spellings)
    )
    raise NeurositeError(
        f"{error} The paths differ in {format_list(sorted(literal))}, which the table does not "
        "give as an ID, site or label. If these are sites or labels, add them to the table or give "
        f"`name_pattern`. To pool the kinds, join their patterns with {globs.UNION_OPERATOR}, and "
        f"leave out any part that starts with {globs.NEGATION_PREFIX}."
    )


def _find_distinguishing_tokens(
    subject_files: FilesBySubject, tokens: Mapping[ScanFile, set[str]]
) -> set[str]:
    """Return the tokens that differ within a subject's files, except cohort-wide counters."""
    differing = set()
    for runs in subject_files.values():
        sets = [tokens[file] for file in runs]
        differing |= set.union(*sets) - set.intersection(*sets)
    pattern_counts = Counter(map(mask_digits, differing))
    counter_length = max(len(subject_files), 5)
    return {token for token in differing if pattern_counts[mask_digits(token)] < counter_length}


def _select_time_series(
    variants: list[list[ScanFile]], subject_files: FilesBySubject
) -> list[list[ScanFile]]:
    """Return only the generic variant of time series, if it is unique and covers all subjects."""
    if len(variants) == 1 or any(
        v[0].pipeline or v[0].content == ContentKind.IMAGE for v in variants
    ):
        return variants
    try:
        arrays = [files[0].reader(files[0].path, None) for files in variants]
    except NeurositeError:
        return variants
    is_series = (
        min(array.values.shape) > 1 and not is_connectivity_matrix(array) for array in arrays
    )
    series = list(compress(variants, is_series))
    is_complete = len(series) == 1 and len({file.ids for file in series[0]}) >= len(subject_files)
    return series if is_complete else variants


def _sort_runs(subject: str, files: list[ScanFile]) -> list[ScanFile]:
    files = xcpd.drop_concatenated_runs(files)
    files.sort(key=lambda file: get_natural_sort_key(file.relative_path))
    if len({file.run for file in files}) < len(files):
        raise NeurositeError(
            f"There are {len(files)} candidates for the scan of {subject}: "
            f"{format_list((str(file.path) for file in files), 4)}. If they are runs, put run-1, "
            "run-2 and so on in their names. If not, keep one, or choose with `glob`."
        )
    return files


def _build_variant_error(
    variants: list[list[ScanFile]],
    subject_files: FilesBySubject,
    listing: FileListing,
    literal_tokens: set[str],
) -> NeurositeError:
    subject_paths = {file.relative_path for runs in subject_files.values() for file in runs}
    unmatched_paths = {file.relative_path for file in listing.scans} - subject_paths
    candidates = [f for f in listing.candidates if f.relative_path not in unmatched_paths]
    suggestions = []
    for files in sorted(variants, key=len, reverse=True)[:MAX_SUGGESTIONS]:
        tokens = literal_tokens.union(*map(TOKEN_PATTERN.findall, files[0].variant.values()))
        members = set(files)
        count = sum(not members.isdisjoint(runs) for runs in subject_files.values())
        glob = build_exact_glob(files, candidates, tokens)
        suggestions.append(f"`glob={glob!r}` ({count} of {len(subject_files)} participants)")
    keys = {key for files in variants for key in files[0].variant}
    differing = sorted(
        key for key in keys if len({files[0].variant.get(key) for files in variants}) > 1
    )
    return NeurositeError(
        f"{listing.data} holds scans of {len(variants)} kinds"
        + (f", which differ in {format_list(differing)}" if differing else "")
        + f". Choose one with {', or '.join(suggestions)}."
    )


def build_exact_glob(
    files: Sequence[ScanFile], candidates: Sequence[ScanFile], literal_tokens: set[str]
) -> str:
    """Return a glob that matches `files` and no candidate of equal or higher preference."""
    paths = {file.relative_path for file in files}
    parts: list[str] = []
    inclusions = {_convert_template_to_glob(file.template, literal_tokens) for file in files}
    for pattern in sorted(inclusions, key=lambda p: (len(p), p)):
        if not parts or not globs.compile_glob(globs.UNION_OPERATOR.join(parts))(pattern):
            parts.append(pattern)
    match = globs.compile_glob(globs.UNION_OPERATOR.join(parts))
    matched = [f for f in candidates if f.relative_path not in paths and match(f.relative_path)]
    file_tokens = {token for file in files for token in TOKEN_PATTERN.findall(file.template)}
    while conflicts := [
        f for f in select_preferred_files([*files, *matched]) if f.relative_path not in paths
    ]:
        first = conflicts[0]
        exact = globs.escape_glob(first.relative_path)
        tokens = set(TOKEN_PATTERN.findall(first.template)) - (file_tokens - literal_tokens)
        patterns = (
            _convert_template_to_glob(first.template, literal_tokens),
            _convert_template_to_glob(first.template, tokens),
            DIGITS_PATTERN.sub("*", exact),
        )
        exclusion = next((p for p in patterns if not any(map(globs.compile_glob(p), paths))), exact)
        parts.append(globs.NEGATION_PREFIX + exclusion)
        match = globs.compile_glob(exclusion)
        matched = [f for f in matched if not (f is first or match(f.relative_path))]
    return globs.UNION_OPERATOR.join(parts)


def _convert_template_to_glob(template: str, literal_tokens: set[str]) -> str:
    blanked = TOKEN_PATTERN.sub(
        lambda token: token[0] if token[0] in literal_tokens else PLACEHOLDER, template
    )
    pattern = globs.escape_glob(blanked).replace(PLACEHOLDER, "*")
    return re.sub(r"\*([-_. /]*\*)+", "*", pattern)
