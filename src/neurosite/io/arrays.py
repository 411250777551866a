"""Build a cohort from arrays in memory and a DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neurosite.cohort.cohort import Cohort
from neurosite.io import size_limits
from neurosite.io.assembly import assemble_cohort
from neurosite.io.atlases import attach_atlas
from neurosite.io.column_names import SUBJECT_COLUMNS
from neurosite.io.contents.layout import ViewContext
from neurosite.io.evidence import Evidence, ReadLog
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.tables import match_columns, to_text_table
from neurosite.io.formats.variables import build_labeled_array
from neurosite.io.formats.workbook import format_cell
from neurosite.io.keywords import accept_read_options
from neurosite.io.measures.joining import join_measures
from neurosite.io.measures.reading import read_measures
from neurosite.io.options import LabelPolicy, Orientation, ReadOptions
from neurosite.io.runs import RunSource, ScanSet
from neurosite.io.stacked_scans import add_runs, build_array_view, make_sequential_ids
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.errors import NeurositeError

DEFAULT_ORIENTATION: Evidence[Orientation] = Evidence(
    "time-by-region", "arrays are documented as volumes by regions"
)


@accept_read_options(groups=("cohort", "views"), exclude=("keep_incomplete",))
def cohort_from_arrays(
    scans: Iterable[ArrayLike] | Mapping[str, Iterable[ArrayLike]],
    table: pd.DataFrame | None = None,
    *,
    regions: Sequence[object] | Mapping[str, Sequence[object]] | None = None,
    atlas: str | Path | Mapping[str, str | Path] | None = None,
    labels: LabelPolicy | None = None,
    **keywords: Any,
) -> Cohort:
    """Build a cohort from arrays, with participants sorted by ID as in `load_cohort`.

    Parameters
    ----------
    scans : sequence of 2-D arrays or DataFrames, 3-D array, or dict of view name to those
        One scan for each row of `table`, in its order: time series of shape (volumes, regions),
        connectivity matrices, or vectors of edges. Rows with the same ID are runs of one
        participant.
    table : DataFrame, optional
        Not needed for prediction. Without an ID column, participants are numbered from 0.
    regions, atlas : optional
        The regions' labels and the label image; for several views, a dict by view name.
    labels : "required" or "optional"
        By default labels are required if there is a table.

    Returns
    -------
    Cohort
    """
    labels = labels or ("optional" if table is None else "required")
    options = ReadOptions.from_keywords(keywords, labels=labels, abide_subset="all")
    size_limits.check_options(options)
    if table is None and options.labels == "required":
        raise NeurositeError("Labels are needed. Pass a DataFrame with a row for each scan.")
    participants = None if table is None else _build_subject_table(table, options.subject_column)

    views = scans if isinstance(scans, Mapping) else {"scans": scans}
    scan_sets = []
    for name, arrays in views.items():
        view_regions = regions.get(name) if isinstance(regions, Mapping) else regions
        names = None if view_regions is None else tuple(map(format_cell, view_regions))
        labeled_arrays = [
            _to_labeled_array(f"{name}[{index}]", array, names)
            for index, array in enumerate(arrays)
        ]
        scan_sets.append(_build_scan_set(str(name), labeled_arrays, participants, options))
    if len({sum(map(len, scan_set.runs.values())) for scan_set in scan_sets}) != 1:
        raise NeurositeError("Pass one view or more, each with a scan for every participant.")
    cohort = assemble_cohort(scan_sets, participants, options, ReadLog())
    images = [atlas.get(name) if isinstance(atlas, Mapping) else atlas for name in views]
    views_with_atlas = (
        attach_atlas(
            view, Path(image), is_user_provided=True, is_subset=options.columns is not None
        )
        if image
        else view
        for view, image in zip(cohort.views, images, strict=True)
    )
    return join_measures(
        replace(cohort, views=tuple(views_with_atlas)), read_measures(options), options
    )


def _build_scan_set(
    name: str,
    arrays: Sequence[LabeledArray],
    participants: RawSubjectTable | None,
    options: ReadOptions,
) -> ScanSet:
    ids = participants.ids if participants else make_sequential_ids(len(arrays))
    if not arrays or len(ids) != len(arrays):
        rows = f", but the table has {len(ids)} rows" if participants else ""
        raise NeurositeError(f"{name} has {len(arrays)} scans{rows}. Give one scan for each row.")
    scans = ScanSet(
        name,
        {},
        partial(
            build_array_view,
            options=options,
            context=ViewContext(name, default_orientation=DEFAULT_ORIENTATION),
        ),
    )
    runs = [RunSource(array.name, array=array, table_row=row) for row, array in enumerate(arrays)]
    add_runs(scans, list(zip(ids, runs, strict=True)), participants, options)
    return scans


def _build_subject_table(table: pd.DataFrame, subject_column: str | None) -> RawSubjectTable:
    text = to_text_table(pd.DataFrame(table))
    if subject_column is None and not match_columns(text, SUBJECT_COLUMNS):
        text.insert(0, "subject", make_sequential_ids(len(text)))
    return RawSubjectTable.from_frame(text, "the table", subject_column)


def _to_labeled_array(name: str, array: Any, regions: tuple[str, ...] | None) -> LabeledArray:
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise NeurositeError(f"{name} is ragged. Pass one 2-D array for each row.") from error
    if isinstance(array, pd.DataFrame) and not isinstance(array.columns, pd.RangeIndex):
        return LabeledArray(name, values, tuple(map(format_cell, array.columns)))
    return build_labeled_array(name, values, regions)
