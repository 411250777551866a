"""Merge cohorts into one, keeping their subjects, sites and families distinct."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from neurosite.analyses.cohorts.pooling.targets import reconcile_targets
from neurosite.analyses.cohorts.pooling.views import pool_views
from neurosite.cohort.cell_parsing import normalize_categories
from neurosite.cohort.cohort import DEFAULT_SITE, POOLED_COHORT, Cohort, Decision
from neurosite.cohort.covariates import CONFOUNDS, COVARIATES, PHENOTYPES
from neurosite.cohort.criteria import merge_criteria
from neurosite.cohort.manifest import Manifest
from neurosite.cohort.subject_table import Codebook, SubjectTable
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.table import get_id_key
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.text_formatting import join_words
from neurosite.targets import Target

# Medians in this ratio suggest two units, if the ranges are disjoint. Months and years give 12.
MIN_UNIT_RATIO = 6


def merge_cohorts(cohorts: Mapping[str, Cohort], options: ReadOptions) -> Cohort:
    """Return one cohort, sorted by ID, from `cohorts`, which are keyed by name."""
    target, notes = reconcile_targets(cohorts, options)
    _check_same_inputs(cohorts)
    _check_units(cohorts, target)
    cohorts = _make_identifiers_distinct(cohorts, notes)
    notes += _format_missing_confound_notes(cohorts)
    parts = list(cohorts.values())
    views = []
    for index in range(len(parts[0].views)):
        view, view_notes = pool_views({name: c.views[index] for name, c in cohorts.items()})
        views.append(view)
        notes += view_notes
    pooled = replace(
        parts[0],
        people=_concatenate_subjects(cohorts),
        table=pd.concat(map(_decode_table, parts), ignore_index=True).fillna(""),
        views=tuple(views),
        target=target,
        exclusions=tuple(exclusion for part in parts for exclusion in part.exclusions),
        notes=(
            f"The cohorts {join_words(cohorts)} are pooled.",
            *dict.fromkeys(notes),
            *(f"{name}: {note}" for name, cohort in cohorts.items() for note in cohort.notes),
        ),
        decisions=tuple(
            Decision(f"{decision.topic} ({name})", decision.answer, decision.evidence)
            for name, cohort in cohorts.items()
            for decision in cohort.decisions
        ),
        sources=tuple(path for part in parts for path in part.sources),
        conditions=options.conditions,
        criteria=merge_criteria({name: cohort.criteria for name, cohort in cohorts.items()}),
        tables=_concatenate_tables([part.tables for part in parts]),
        raw_tables=_concatenate_tables([part.raw_tables for part in parts]),
        codebook=Codebook(has_semicolons=any(part.codebook.has_semicolons for part in parts)),
        manifest=sum((part.manifest for part in parts), Manifest()),
    )
    return pooled.take(np.argsort(pooled.subjects, kind="stable"))


def _check_same_inputs(cohorts: Mapping[str, Cohort]) -> None:
    """Raise unless all cohorts have the same views, measures and kinds of covariate."""
    (first_name, first), *others = cohorts.items()
    for name, cohort in others:
        pair = f"The cohorts {first_name} and {name}"
        for key, kind, items, other_items in [
            ("data", "views of scans", first.views, cohort.views),
            ("features", "tables of measures", first.tables, cohort.tables),
        ]:
            if len(items) != len(other_items):
                raise NeurositeError(
                    f"{pair} have {len(items)} and {len(other_items)} {kind}. Give `cohort` a "
                    f"TOML file whose key {key} lists as many as the first cohort has."
                )
        for table, other in zip(first.tables.values(), cohort.tables.values(), strict=True):
            if unshared := sorted(set(table) ^ set(other)):
                raise NeurositeError(
                    f"{pair} do not share the measures {format_list(unshared)}. Select columns "
                    "that both have with `feature_columns`."
                )
        if _has_partial_correlations(first) != _has_partial_correlations(cohort):
            raise NeurositeError(
                f"{pair} cannot be pooled, since only one has partial correlations. Give time "
                "series, or matrices of one kind."
            )


def _has_partial_correlations(cohort: Cohort) -> bool:
    return any(entry.value_kind.startswith("partial") for entry in cohort.manifest.files)


def _list_covariates(cohort: Cohort) -> list[str]:
    return [*cohort.confounds, *cohort.predictors, *cohort.described_columns]


def _check_units(cohorts: Mapping[str, Cohort], target: Target) -> None:
    """Raise if a variable is text in one cohort and numeric in another, or seems in two units."""
    for (name, cohort), (other_name, other) in permutations(cohorts.items(), 2):
        columns = {column: (column, column) for column in PHENOTYPES if column != "sex"}
        columns |= {
            pair[0]: pair for pair in zip(*map(_list_covariates, (cohort, other)), strict=True)
        }
        columns |= {} if target.is_categorical else {"the target": ("label", "label")}
        variables = {n: (cohort.people[a], other.people[b]) for n, (a, b) in columns.items()}
        for role, variable in (("age", "age"), ("label", "the target")):
            if any("year" in column.casefold() for column in other.manifest.get_columns(role)):
                variables.pop(variable, None)
        for variable, pair in variables.items():
            values, other_values = (column[column != ""].dropna() for column in pair)
            if values.empty or other_values.empty or values.dtype.kind != "f":
                continue
            if other_values.dtype.kind != "f":
                raise NeurositeError(
                    f"{variable} holds numbers in the cohort {name}, and categories in "
                    f"{other_name}. Declare the meaning of each number with `codes`."
                )
            if (
                values.max() < other_values.min()
                and 0 < MIN_UNIT_RATIO * values.median() <= other_values.median()
            ):
                raise NeurositeError(
                    f"The unit of {variable} seems to differ: its values are {values.min():g} to "
                    f"{values.max():g} in the cohort {name}, and {other_values.min():g} to "
                    f"{other_values.max():g} in {other_name}. Convert them to one unit."
                    " For ages, name the column of larger values age_months or age_years."
                )


def _format_missing_confound_notes(cohorts: Mapping[str, Cohort]) -> list[str]:
    """Return a note for each default confound that some cohorts, but not all, lack entirely."""
    notes = []
    for column in CONFOUNDS:
        names = [name for name, cohort in cohorts.items() if cohort.people[column].isna().all()]
        if 0 < len(names) < len(cohorts):
            notes.append(
                f"No participant of {join_words(names)} has a value of "
                f"{COVARIATES[column].display_name}, so analyses that need it may omit them."
            )
    return notes


def _find_shared_keys(groups: Iterable[Iterable[str]], get_key: Callable[[str], str]) -> set[str]:
    counts = Counter(key for group in groups for key in set(map(get_key, group)))
    return {key for key, count in counts.items() if count > 1}


def _make_identifiers_distinct(
    cohorts: Mapping[str, Cohort], notes: list[str]
) -> dict[str, Cohort]:
    """Add the cohort's name to families, to shared site names and, if any is shared, to all IDs."""
    all_ids = (
        [*c.subjects.tolist(), *(e.subject for e in c.exclusions if not e.subject.startswith("("))]
        for c in cohorts.values()
    )
    if has_shared_ids := bool(_find_shared_keys(all_ids, get_id_key)):
        notes.append("Some IDs occur in several cohorts, so each ID starts with its cohort's name.")
    site_names = {n: {s.casefold(): s for s in c.sites.tolist()} for n, c in cohorts.items()}
    shared_sites = _find_shared_keys(site_names.values(), str) - {DEFAULT_SITE}
    if shared_sites:
        spellings = {key: site for sites in site_names.values() for key, site in sites.items()}
        notes.append(
            "Sites of one name in several cohorts are treated as distinct: "
            f"{format_list(sorted(spellings[key] for key in shared_sites))}. If such sites are one "
            "institution, leaving one out is not a test on a new institution."
        )
    renamed = {}
    for name, cohort in cohorts.items():
        prefix, subjects = f"{name}/" * has_shared_ids, cohort.people
        sites = {
            site: f"{site} ({name})" if site.casefold() in shared_sites else site
            for site in set(subjects["site"])
        }
        if sites.keys() == {DEFAULT_SITE}:
            is_taken = any(name.casefold() in names for names in site_names.values())
            sites[DEFAULT_SITE] = f"{DEFAULT_SITE} ({name})" if is_taken else name
        renamed[name] = replace(
            cohort,
            people=subjects.assign(
                subject=[prefix + subject for subject in subjects["subject"]],
                site=subjects["site"].map(sites),
                family=[family and f"{name}/{family}" for family in subjects["family"]],
            ),
            exclusions=tuple(replace(e, subject=prefix + e.subject) for e in cohort.exclusions),
            manifest=cohort.manifest.with_subject_prefix(prefix),
        )
    return renamed


def _concatenate_subjects(cohorts: Mapping[str, Cohort]) -> pd.DataFrame:
    """Return all rows of `people`, with the first cohort's spelling of each covariate."""
    covariates, frames = _list_covariates(next(iter(cohorts.values()))), []
    for name, cohort in cohorts.items():
        renames = dict(zip(_list_covariates(cohort), covariates, strict=True))
        frame = cohort.people.rename(columns=renames).assign(**{POOLED_COHORT: name})
        frames.append(frame)
    subjects = pd.concat(frames, ignore_index=True)
    for column in covariates:
        if subjects[column].dtype.kind != "f":
            subjects[column] = normalize_categories(subjects[column].fillna("").tolist())
    return subjects


def _decode_table(cohort: Cohort) -> pd.DataFrame:
    """Return `cohort.table` with its codes replaced, since they differ between cohorts.

    Columns with the name of one of `people` are omitted, so that a filter uses the parsed values.
    """
    table = SubjectTable(cohort.table, "the table", cohort.codebook)
    parsed_names = {"subject", "site", "label", *PHENOTYPES}
    columns = {
        name: table.get_column(name).categories
        if name in cohort.codebook.columns or cohort.codebook.missing_values
        else cohort.table[name]
        for name in map(str, cohort.table)
        if name.casefold() not in parsed_names
    }
    return pd.DataFrame(columns, index=cohort.table.index)


def _concatenate_tables(tables: list[dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Concatenate the cohorts' tables of measures by position, under the first cohort's names."""
    groups = zip(*(part.values() for part in tables), strict=True)
    return {
        name: pd.concat(group, ignore_index=True)
        for name, group in zip(tables[0], groups, strict=True)
    }
