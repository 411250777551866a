"""Reorder a new cohort's views, regions and measures to match a saved model."""

from dataclasses import replace

import pandas as pd

from neurosite.analyses.new_cohort.name_matching import match_names
from neurosite.cohort.cohort import Cohort, View
from neurosite.cohort.manifest import Manifest
from neurosite.cohort.measures import MeasureColumns
from neurosite.io.atlas_mapping import map_view, read_view_parcellation, replace_views
from neurosite.io.atlas_overlap import MIN_ATLAS_AGREEMENT, compute_agreement
from neurosite.io.contents.axis_names import is_sequential_numbering
from neurosite.io.contents.non_regions import NON_REGION_ROLE
from neurosite.io.contents.regions import MAX_MISSING_REGION_FRACTION
from neurosite.io.images import enable_detrending
from neurosite.io.measures.names import get_measure_key
from neurosite.io.parcellations import Parcellation
from neurosite.io.scans import ReorderedScan
from neurosite.results.model_card import ViewCard
from neurosite.results.saved_model import SavedModel
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.progress import logger


def align_views(cohort: Cohort, trained: SavedModel) -> Cohort:
    """Return `cohort` with the model's views and regions, mapping scans of another atlas."""
    expected = trained.card.views
    if len(cohort.views) != len(expected):
        names = format_list(view.name for view in expected)
        raise NeurositeError(
            f"The model takes {len(expected)} view(s), {names}, and got {len(cohort.views)}. "
            "Give one `data` for each, in that order."
            if expected
            else "The model takes no scans. Leave out `data`, and give its measures in `features`."
        )
    dropped_columns = set(cohort.manifest.get_columns(NON_REGION_ROLE))
    dropped_columns -= {region for view in cohort.views for region in view.regions}
    if required := [
        r for view in expected if view.labelled for r in view.regions if r in dropped_columns
    ]:
        raise NeurositeError(
            f"The model was trained with {format_list(required)} among its regions, and these "
            "were left out of the cohort as not regions. Give the scans' path as `data`, or select "
            "every signal with `columns`."
        )
    views = cohort.views
    for get_key in (str, str.casefold):
        by_name = {get_key(view.name): view for view in views}
        if sorted(by_name) == sorted(get_key(view.name) for view in expected):
            views = tuple(by_name[get_key(view.name)] for view in expected)
    aligned = [
        _align_view(view, card, trained.atlases.get(index), cohort.manifest)
        for index, (view, card) in enumerate(zip(views, expected, strict=True))
    ]
    return replace_views(cohort, aligned)


def align_tables(cohort: Cohort, trained: SavedModel) -> Cohort:
    """Return `cohort` with each table under the model's name for it, matched by columns."""
    expected = [table for table in trained.card.tables if table.is_brain]
    if len(cohort.tables) != len(expected):
        raise NeurositeError(
            f"The model takes {len(expected)} view(s) of measures, and got {len(cohort.tables)}. "
            + (f"Give `features` for {format_list(t.name for t in expected)}." if expected else "")
            + ("" if expected else "Leave out `features`.")
        )
    stacks_views = trained.card.tables or trained.card.incomplete
    if cohort.lacks_scans and trained.classifier.get_inputs().features and not stacks_views:
        raise NeurositeError(
            "The model learned from complete scans, and cannot score a participant without one. "
            "Leave out `keep_incomplete`."
        )
    if missing := [name for name in trained.predictors if name not in cohort.people]:
        raise NeurositeError(f"The model needs {format_list(missing)}. Give it in `predictor`.")
    tables, unmatched = {}, dict(cohort.tables)
    for table in expected:
        keys = set(map(get_measure_key, table.columns))
        match_scores = {
            name: (
                len(keys.intersection(map(get_measure_key, candidate.columns))),
                name == table.name,
            )
            for name, candidate in unmatched.items()
        }
        best_match = unmatched.pop(name := max(match_scores, key=match_scores.__getitem__))
        tables[table.name] = _select_measures(
            table, name, best_match, cohort.raw_tables.get(name, best_match)
        )
    return replace(cohort, tables=tables, raw_tables={}, predictors=trained.predictors)


def _select_measures(
    expected: MeasureColumns, view: str, table: pd.DataFrame, raw_table: pd.DataFrame
) -> pd.DataFrame:
    """Return the `expected` columns, under any name that a version of FreeSurfer gives them."""
    sources = (table, raw_table) if expected.masks_absent else (raw_table, table)
    names = [str(name) for source in sources for name in source]
    renames = match_names(names, expected.columns, f"columns of {view}", get_measure_key)
    columns: dict[str, pd.Series] = {}
    for source in sources:
        for name, values in source.items():
            columns.setdefault(renames.get(str(name), str(name)), values)
    if missing := [name for name in expected.columns if name not in columns]:
        raise NeurositeError(
            f"{view} lacks measures that the model was trained on: {format_list(missing)}. "
            "Give tables with the columns of training; their cells may be blank."
        )
    return pd.DataFrame({name: columns[name] for name in expected.columns})


def _align_view(
    view: View, expected: ViewCard, atlas: Parcellation | None, manifest: Manifest
) -> View:
    """Return `view` with the regions of `expected`, whose voxels are in `atlas` if it is known."""
    view = enable_detrending(view) if expected.detrend else view
    if atlas and view.atlas and not _is_same_atlas(view, expected, atlas):
        name = expected.preprocessing.get("atlas", "model-atlas")
        return map_view(view, atlas, name, expected.regions, manifest)
    try:
        order = _match_regions(view, expected)
    except NeurositeError as error:
        raise NeurositeError(f"{error} {_format_atlas_hint(atlas)}") from error
    if not (view.has_region_labels and expected.labelled):
        logger.warning("Regions of %s are matched by position: one side has no labels.", view.name)
        return view
    if order == list(range(len(view.regions))):
        return replace(view, regions=expected.regions)
    scans = tuple(
        ReorderedScan(scan, order, view.kind == "matrix") if is_present else scan
        for scan, is_present in zip(view.scans, view.is_present, strict=True)
    )
    return View(
        view.name,
        view.kind,
        expected.regions,
        scans,
        preprocessing=view.preprocessing,
        mapping=view.mapping,
    )


def _is_same_atlas(view: View, expected: ViewCard, atlas: Parcellation) -> bool:
    """Return whether the regions of `view` match the model's in their labels and their voxels."""
    try:
        order = _match_regions(view, expected)
    except NeurositeError:
        return False
    source = read_view_parcellation(view).select_regions(order)
    return compute_agreement(source, atlas) >= MIN_ATLAS_AGREEMENT


def _format_atlas_hint(atlas: Parcellation | None) -> str:
    if atlas:
        return "Or give `atlas` the label image of these scans, to map them onto the model's."
    return (
        "Or, since the model stores no atlas, give `atlas` the label image of these scans and "
        "`to_atlas` that of the training scans."
    )


def _match_regions(view: View, expected: ViewCard) -> list[int]:
    """Return the index in `view` of each expected region (-1 if absent), by label or position."""
    regions, source = expected.regions, view.scans[view.is_present.argmax()].name
    # As in a batch, a region that a scan's header lacks is missing for that scan.
    has_names = (
        view.has_region_labels and expected.labelled and not is_sequential_numbering(view.regions)
    )
    min_region_count = (1 - MAX_MISSING_REGION_FRACTION * has_names) * len(regions)
    if not min_region_count <= len(view.regions) <= len(regions):
        raise NeurositeError(
            f"{source} has {len(view.regions)} regions, and the model's view {expected.name} "
            f"has {len(regions)}. Use scans of the same atlas, with views in the same order."
        )
    if not (view.has_region_labels and expected.labelled):
        return list(range(len(regions)))
    renames = match_names(view.regions, regions, f"regions of {source}")
    region_indices = {renames.get(name, name): index for index, name in enumerate(view.regions)}
    if not region_indices.keys() <= set(regions):
        missing = [region for region in regions if region not in region_indices]
        raise NeurositeError(
            f"{source} lacks regions that the model was trained on: {format_list(missing)}. "
            "Use scans of the same atlas, with the same region labels."
        )
    return [region_indices.get(region, -1) for region in regions]
