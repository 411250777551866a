"""Read new scans for a trained model, and detect overlap with its training data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurosite.analyses.cohorts.pooling.reading import read_pooled_cohort
from neurosite.analyses.cohorts.pooling.sources import is_settings_file, parse_source
from neurosite.analyses.new_cohort.alignment import align_tables, align_views
from neurosite.analyses.new_cohort.connectome_checks import check_connectome_kinds, match_views
from neurosite.analyses.new_cohort.name_matching import align_subject_table
from neurosite.cohort.cohort import DEFAULT_SITE, Cohort
from neurosite.cohort.covariates import CONFOUNDS, SITE
from neurosite.features.scan_features import LOG, PEARSON
from neurosite.features.store import FeatureStore
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.io.subjects.reserved_columns import unescape_column_name
from neurosite.quality.cross_cohort import (
    CohortSignatures,
    find_rescanned_subjects,
    find_shared_subjects,
)
from neurosite.quality.filters import Filters
from neurosite.quality.screening import list_unusable_reasons, measure_coverage
from neurosite.quality.training_overlap import ScanHasher, hash_exact_rows, match_subjects
from neurosite.results.saved_model import SavedModel
from neurosite.results.validation import OverlapCheck
from neurosite.support.arrays import Mask
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike
from neurosite.support.progress import logger

ScanSource = Cohort | PathLike | Sequence[PathLike]
DEFAULT_READ_OPTIONS = ReadOptions(labels="optional", abide_subset="all")
TRAINING_SCAN_REASON = "the model was trained on this scan"
TRAINING_SUBJECT_REASON = "the model was trained on this participant"


def read_new_scans(
    trained: SavedModel, data: ScanSource, read_options: ReadOptions, skip: Sequence[PathLike] = ()
) -> Cohort:
    """Return the cohort of `data`, with the model's views, regions and measures in its order."""
    if not isinstance(data, Cohort):
        if read_options.predictor and not trained.predictors:
            raise NeurositeError("The model was trained without a `predictor`. Leave it out.")
        predictors = tuple(map(unescape_column_name, trained.predictors))
        measures = (
            name for table in trained.card.tables if table.is_brain for name in table.columns
        )
        read_options = replace(
            read_options,
            predictor=(*read_options.predictors, *predictors),
            trained_measures=frozenset(measures),
        )
        cohort = read_pooled_cohort(
            data, read_options, skip, partial(_read_aligned_cohort, trained)
        )
    else:
        cohort = _read_aligned_cohort(trained, data, read_options)
    check_connectome_kinds(trained, cohort)
    return align_tables(align_subject_table(cohort, trained), trained)


def _read_aligned_cohort(
    trained: SavedModel, data: ScanSource, read_options: ReadOptions, skip: Sequence[PathLike] = ()
) -> Cohort:
    views = trained.card.views
    if isinstance(data, Cohort):
        for name, default in vars(DEFAULT_READ_OPTIONS).items():
            if name not in vars(Filters()) and repr(getattr(read_options, name)) != repr(default):
                raise NeurositeError(f"`{name}` is for reading files, and `data` is a Cohort.")
        return align_views(data, trained)
    view_cards = views if isinstance(data, list | tuple) and len(data) == len(views) else views[:1]
    may_be_mapped = read_options.to_atlas or (read_options.atlas and trained.atlases)
    read_options = replace(
        read_options,
        region_count=() if may_be_mapped else tuple(len(view.regions) for view in view_cards),
        trained_matrix_values=tuple(view.matrix_values for view in view_cards),
    )
    model_regions = [view.regions if view.labelled else () for view in view_cards]
    cohort = read_cohort(data, read_options, skip=skip, model_regions=model_regions)
    for assumption in cohort.manifest.assumptions:
        logger.warning("%s", assumption)
    return align_views(cohort, trained)


def check_covariates(trained: SavedModel, cohort: Cohort) -> None:
    inputs, name = trained.classifier.get_inputs(), trained.classifier.name
    training_sites = set(trained.card.training.sites)
    if SITE in inputs.covariates and set(cohort.sites) == {DEFAULT_SITE} != training_sites:
        raise NeurositeError(
            f"This {name} model needs each participant's site. Give a table with `participants`, "
            "and name its site column with `site_column`."
        )
    if missing := [name for name in inputs.covariates if name not in cohort.people]:
        raise NeurositeError(
            f"This {name} model needs {format_list(missing)}. Give it in `confound`."
        )
    if not inputs.has_brain_data and cohort.people[list(CONFOUNDS)].isna().all(axis=None):
        logger.warning("No age, sex, IQ or motion is known, so %s goes by site alone.", name)


def format_missing_data_notes(trained: SavedModel, cohort: Cohort) -> list[list[str]]:
    """Return, for each view and table, a note on each subject's missing data, or ""."""
    notes = [np.where(v.is_present, "", f"scored without {v.name}").tolist() for v in cohort.views]
    for table in trained.card.tables:
        columns = np.array(table.columns)
        notes.append([
            "" if not row.any()
            else f"scored without {table.name}" if row.all() and table.is_brain
            else f"scored without {format_list(dict.fromkeys(columns[row].tolist()), 3)}"
            for row in np.isnan(cohort.values(table))
        ])  # fmt: skip
    return notes


def list_input_paths(trained: SavedModel, *cohorts: Cohort | None) -> list[Path]:
    """Return the input files, which no output may overwrite."""
    sources = [path for cohort in cohorts if cohort is not None for path in cohort.sources]
    return [*sources, *filter(None, [trained.path])]


def read_training_scans(
    trained: SavedModel, data: ScanSource | None, feature_store: FeatureStore
) -> Cohort | None:
    """Read `training_data`, without the scans whose hashes are not in the model."""
    if data is None:
        return None
    try:
        cohort = measure_coverage(_read_training_cohorts(trained, data), feature_store, [LOG])
    except NeurositeError as error:
        raise NeurositeError(
            f"In `training_data`: {error} Its options, such as its atlas, are the defaults unless "
            "`training_data` is a TOML file that sets them."
        ) from error
    cohort = match_views(trained, cohort.exclude(list_unusable_reasons(cohort)), feature_store)
    is_training_scan, expected_count = (
        _match_training_hashes(trained, cohort, feature_store),
        trained.card.training.people,
    )
    if (
        matched_count := int(is_training_scan.sum()) if trained.scan_hashes else len(cohort)
    ) < expected_count:
        logger.warning(
            "The model was trained on %d scans, and `training_data` has %d of them. Overlap with "
            "the others may go undetected.", expected_count, matched_count
        )  # fmt: skip
        return cohort
    return cohort.take(is_training_scan) if trained.scan_hashes else cohort


def _read_training_cohorts(trained: SavedModel, data: ScanSource) -> Cohort:
    """Read `data`: a TOML file or an item for each view, and then any further pooled cohorts."""
    view_count, read_aligned = len(trained.card.views), partial(_read_aligned_cohort, trained)
    items: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if items and is_settings_file(items[0]):
        options = replace(DEFAULT_READ_OPTIONS, cohort=items[1:])
        return read_pooled_cohort(parse_source(items[0]), options, (), read_aligned)
    if not isinstance(data, list | tuple) or not 0 < view_count < len(data):
        return read_aligned(data, DEFAULT_READ_OPTIONS)
    options = replace(DEFAULT_READ_OPTIONS, cohort=data[view_count:])
    return read_pooled_cohort(data[:view_count], options, (), read_aligned)


def get_overlap_check(trained: SavedModel, training: Cohort | None) -> OverlapCheck:
    return "people" if training else "scans" if any(map(len, trained.scan_hashes)) else "none"


def _match_training_hashes(
    trained: SavedModel, cohort: Cohort, feature_store: FeatureStore
) -> Mask:
    is_match = np.zeros(len(cohort), dtype=bool)
    for view_index, (view, training_mean) in enumerate(
        zip(cohort.views, trained.typical_edges, strict=True)
    ):
        edges = feature_store.get_values(view.drop_missing_scans(), PEARSON)
        if trained.scan_hashes:
            is_match[view.is_present] |= ScanHasher(training_mean).find_scans(
                edges, trained.scan_hashes[view_index]
            )
        else:  # without hashes, only the whole training cohort can be detected, by its mean
            is_match |= np.allclose(
                np.nan_to_num(edges).mean(axis=0), training_mean, rtol=0, atol=1e-5
            )
    table_hashes = trained.scan_hashes[len(cohort.views) :]
    for index, (table, hashes) in enumerate(zip(trained.card.tables, table_hashes, strict=False)):
        if table.name not in cohort.tables:
            continue
        if trained.row_hashers:
            is_match |= trained.row_hashers[index].find_rows(cohort.values(table), hashes)
        else:  # format 2 hashed the exact values
            is_match |= np.isin(hash_exact_rows(cohort.values(table)), hashes)
    return is_match


def find_training_overlap(
    trained: SavedModel, cohort: Cohort, training: Cohort | None, feature_store: FeatureStore
) -> tuple[list[str], dict[str, str]]:
    """Return each subject's reason for overlap, or "", and the training IDs of the matches."""
    matches: dict[str, str] = {}
    if training:
        pairs = find_rescanned_subjects(cohort.people, training.people)
        for views in zip(cohort.views, training.views, strict=True):
            edges, training_edges = (feature_store.get_values(view, LOG) for view in views)
            # The first test needs no batch; the second is more sensitive across atlases.
            rows = match_subjects(edges, training_edges)
            pairs += [(row, match) for row, match in enumerate(rows.tolist()) if match >= 0]
            pairs += find_shared_subjects(
                CohortSignatures.from_edges(edges, cohort.people),
                CohortSignatures.from_edges(training_edges, training.people),
            )
        ids, training_ids = cohort.subjects.tolist(), training.subjects.tolist()
        for row, training_row in pairs:
            matches.setdefault(ids[row], training_ids[training_row])
    overlap_masks = [
        _match_training_hashes(trained, cohort, feature_store),
        np.isin(cohort.subjects, list(matches)),
    ]
    return np.select(
        overlap_masks, [TRAINING_SCAN_REASON, TRAINING_SUBJECT_REASON], ""
    ).tolist(), matches
