"""Read each cohort of a pooled analysis with the options that apply to it, and pool them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from neurosite.analyses.cohorts.pooling.merging import merge_cohorts
from neurosite.analyses.cohorts.pooling.sources import CLASS_OPTIONS, CohortSource, list_sources
from neurosite.cohort.cohort import Cohort
from neurosite.io.options import ReadOptions
from neurosite.quality.filters import Filters, filter_by_table
from neurosite.support.errors import NeurositeError, OptionMismatchError, format_list
from neurosite.support.files import PathLike

CohortReader = Callable[..., Cohort]  # with the arguments of `read_cohort`: data, options and skip
# Where a table lacks the column or label that one of these names, the default applies.
OPTIONS_WITH_DEFAULTS = frozenset(
    {"subject_column", "label_column", "site_column", "family_column", "positive", "negative"}
    | {"codes", "phenotype_columns"}
)


def read_pooled_cohort(
    data: PathLike | Sequence[PathLike] | CohortSource,
    options: ReadOptions,
    skip: Sequence[PathLike],
    read_cohort: CohortReader,
) -> Cohort:
    """Return the cohort of `data`, pooled with any of `options.cohort`.

    Parameters
    ----------
    data : path, sequence of paths or CohortSource
    options : ReadOptions
    skip : sequence of paths
        Directories and files that hold no scans.
    read_cohort : callable
        Reads one cohort, from its data, options and paths to skip.

    Returns
    -------
    Cohort
    """
    is_single = isinstance(options.cohort, list | tuple) and not options.cohort
    if is_single and not isinstance(data, CohortSource):
        return read_cohort(data, options, skip=skip)
    sources = list_sources(data, options)
    all_paths = [path for source in sources for path in source.data]
    cohorts, mismatches = {}, list[OptionMismatchError]()
    for source in sources:
        other_paths = [path for path in all_paths if path not in source.data]
        try:
            cohorts[source.name], ignored = _read_source(
                source, options, (*skip, *other_paths), read_cohort
            )
        except NeurositeError as error:
            raise NeurositeError(
                f"In the cohort {source.name}: {error} Options apply to every cohort; to set one "
                "for a single cohort, give `cohort` a TOML file."
            ) from error
        mismatches += ignored
    _check_options_used(mismatches, sources)
    _check_distinct_scans(cohorts)
    return merge_cohorts(cohorts, options)


def _read_source(
    source: CohortSource, shared: ReadOptions, skip: Sequence[PathLike], read_cohort: CohortReader
) -> tuple[Cohort, list[OptionMismatchError]]:
    """Return the cohort, and an error for each shared option that did not apply to it."""
    options = replace(
        replace(shared, cohort=(), class_names=None),
        is_pooled=True,
        has_shared_codes="codes" not in source.own_options,
        **source.own_options,
    )
    options = replace(options, where=tuple(dict.fromkeys(shared.conditions + options.conditions)))
    mismatches: list[OptionMismatchError] = []
    while True:
        try:
            cohort = read_cohort(source.data, options, skip=skip)
            break
        except OptionMismatchError as error:
            if error.keyword not in OPTIONS_WITH_DEFAULTS - source.own_options.keys():
                raise
            if (remaining := _remove_option(options, error)) is None:
                raise
            options = remaining
            mismatches.append(error)
    notes = [f"`{m.keyword}={m.value!r}` does not apply to this cohort." for m in mismatches]
    cohort = filter_by_table(cohort, Filters(max_fd=options.max_fd, where=options.where))
    return replace(
        cohort,
        notes=(*notes, *cohort.notes),
        sources=(*cohort.sources, *filter(None, [source.settings_path])),
    ), mismatches


def _remove_option(options: ReadOptions, error: OptionMismatchError) -> ReadOptions | None:
    """Return `options` without the value that `error` names, or None if it has no such value."""
    changes: dict[str, Any]
    if error.keyword == "codes":
        options = replace(options, codes=(codes := options.column_codes))
        changes = {"codes": {name: codes[name] for name in codes if name != error.value}}
    elif error.keyword == "phenotype_columns":
        columns = options.phenotype_columns.items()
        changes = {error.keyword: {name: c for name, c in columns if c != error.value}}
    else:  # one label of a pair may mean the other class in this table
        changes = dict.fromkeys(
            CLASS_OPTIONS if error.keyword in CLASS_OPTIONS else [error.keyword]
        )
    is_changed = changes[error.keyword] != getattr(options, error.keyword)
    return replace(options, **changes) if is_changed else None


def _check_options_used(
    mismatches: Sequence[OptionMismatchError], sources: Sequence[CohortSource]
) -> None:
    """Raise the error of an option that applies to no cohort, since it may be misspelled."""

    def get_key(error: OptionMismatchError) -> tuple[str, str]:
        return error.keyword, error.value if error.keyword in ("codes", "phenotype_columns") else ""

    counts = Counter(map(get_key, mismatches))
    for error in mismatches:
        if counts[get_key(error)] == sum(error.keyword not in s.own_options for s in sources):
            raise error


def _check_distinct_scans(cohorts: Mapping[str, Cohort]) -> None:
    """Raise if two cohorts read the same subject from the same file."""
    owners: dict[tuple[Path, str], str] = {}
    for name, cohort in cohorts.items():
        subjects = set(cohort.subjects.tolist())
        for entry in cohort.manifest.files:
            if entry.role == "scan" and entry.subject in subjects:
                key = Path(os.path.abspath(entry.path)), entry.subject
                if (owner := owners.setdefault(key, name)) != name:
                    raise NeurositeError(
                        f"{entry.path} is a scan of two cohorts: {format_list([owner, name])}. "
                        "Give each directory once, as `data` or as `cohort`."
                    )
