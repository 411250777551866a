"""Compute and export connectomes for other software."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurosite.analyses.cohorts.edge_names import format_edge_names
from neurosite.analyses.cohorts.loading import load_cohort, restrict_to_scans
from neurosite.analyses.export.spec import ExportSpec
from neurosite.analyses.spec import RunContext
from neurosite.cohort.cell_parsing import is_missing
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.covariates import COVARIATES, PHENOTYPES
from neurosite.features.connectomes import (
    apply_fisher_z,
    compute_edge_values,
    resolve_connectome_feature,
)
from neurosite.features.edges import count_edges
from neurosite.features.store import FeatureStore
from neurosite.io import size_limits
from neurosite.io.column_names import KNOWN_KEYS, get_column_key
from neurosite.io.formats import connectome_table
from neurosite.io.formats.edge_names import EDGE_NAME_SEPARATOR
from neurosite.io.formats.stacks.export import CONNECTOME_STEP, HARMONIZATION_STEP
from neurosite.models.wrappers.combat import MIN_SUBJECTS_PER_SITE, fit_combat
from neurosite.quality.screening import screen
from neurosite.support.arrays import Floats, make_slices
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, check_inputs_not_overwritten, check_output_file
from neurosite.support.progress import logger

BOUNDED_CONNECTOMES = ("pearson", "spearman", "partial")
# A leading zero, as in 007, marks a code, which stays text.
PLAIN_NUMBER_PATTERN = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?"


def connectomes(
    cohort: Cohort,
    *,
    connectome: str = "pearson",
    harmonize: str | None = None,
    jobs: int | None = None,
    cache: bool = True,
) -> pd.DataFrame:
    """Compute each subject's edges, as a table with named columns.

    Parameters
    ----------
    cohort : Cohort
    connectome : {"pearson", "fisher-z", "spearman", "partial", "log"}
    harmonize : {"combat"}, optional
        Remove site effects. ComBat is fitted on all subjects, so the values are descriptive, and
        would leak in a cross-validation. The outcome is not a covariate, so any group difference
        that is confounded with site is removed too.
    jobs, cache
        As in `load_cohort`.

    Returns
    -------
    DataFrame
        A row for each `subject`. Columns are named `region--region`, or with several views
        `view::region--region`. A missing edge, as of a region without signal, is NaN.

    Examples
    --------
    >>> import neurosite as ns
    >>> ns.connectomes(ns.simulate(people=20, regions=3)).columns.tolist()
    ['1--2', '1--3', '2--3']
    """
    size_limits.check_choice("harmonize", harmonize, ["combat"])
    cohort, feature_store = restrict_to_scans(cohort), FeatureStore(jobs, cache)
    values = compute_edge_values(cohort.views, connectome, feature_store)
    if harmonize:
        _check_sites(cohort.sites)
        for view in make_slices([count_edges(len(view.regions)) for view in cohort.views]):
            values[:, view] = _apply_combat(
                values[:, view], cohort.sites, connectome in BOUNDED_CONNECTOMES
            )
        logger.warning("%s", connectome_table.LEAKAGE_WARNING)
    subjects = pd.Index(cohort.people["subject"])
    return pd.DataFrame(values, subjects, format_edge_names(cohort.views), copy=False)


def _check_sites(sites: np.ndarray) -> None:
    names, counts = np.unique(sites, return_counts=True)
    if (counts >= MIN_SUBJECTS_PER_SITE).sum() < 2:
        raise NeurositeError(
            "ComBat needs two sites of two participants or more. Check `site_column`, or leave out "
            "`harmonize`."
        )
    if len(small_sites := names[counts < MIN_SUBJECTS_PER_SITE]):
        logger.warning(
            "ComBat leaves a site of one participant unchanged: %s.", format_list(small_sites)
        )


def _apply_combat(edges: Floats, sites: np.ndarray, is_bounded: bool) -> Floats:
    """Return harmonised edges. Bounded ones are harmonised as Fisher z, to stay in [-1, 1]."""
    edges = apply_fisher_z(edges) if is_bounded else edges
    codes = np.unique(sites, return_inverse=True)[1].astype(float)
    edges = fit_combat(edges, codes).harmonize_edges(edges, codes)
    return np.tanh(edges, out=edges) if is_bounded else edges


def export(
    cohort: Cohort | PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    connectome: str = "pearson",
    harmonize: str | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    cache: bool = True,
) -> Path:
    """Write connectomes with IDs, edge names and the cohort's table. `load_cohort` reads it back.

    Parameters
    ----------
    cohort : Cohort or path
        A path is read by `load_cohort`, and needs no labels.
    out : path
        Ending in .parquet, .csv, .npz or .mat.
    connectome, harmonize, jobs, cache
        As in `connectomes`.
    overwrite : bool
        Replace `out`.

    Returns
    -------
    Path
    """
    spec = ExportSpec(cohort, connectome, harmonize)
    return run_export(spec, RunContext(out, overwrite, jobs, cache))


def run_export(spec: ExportSpec, context: RunContext) -> Path:
    """Write the connectomes of `spec`, and return the path of the file."""
    cohort, connectome, harmonize = spec.cohort, spec.connectome, spec.harmonize
    jobs, cache = context.jobs, context.cache
    check_export_path(path := context.require_output_path(), overwrite=context.overwrite)
    features = [resolve_connectome_feature(connectome)]
    if not isinstance(cohort, Cohort):
        cohort = load_cohort(cohort, labels="optional", precompute=features, jobs=jobs, cache=cache)
    cohort = screen(restrict_to_scans(cohort), None, FeatureStore(jobs, cache), features)
    check_inputs_not_overwritten([path], cohort.sources)
    edges = connectomes(cohort, connectome=connectome, harmonize=harmonize, jobs=jobs, cache=cache)
    table = _build_subject_table(cohort)
    # Values that were harmonised before they were read stay so.
    was_harmonized = any(HARMONIZATION_STEP in view.preprocessing for view in cohort.views)
    table[connectome_table.CONNECTOME_COLUMN] = _get_exported_kind(cohort, connectome)
    table[connectome_table.HARMONIZED_COLUMN] = "combat" if harmonize or was_harmonized else "no"
    connectome_table.write_connectome_table(
        connectome_table.ConnectomeTable(table, edges.to_numpy(), edges.columns.tolist()), path
    )
    return path


def _get_exported_kind(cohort: Cohort, connectome: str) -> str:
    """Return what the exported edges are. Those read from an export of another kind keep it."""
    kinds = {view.preprocessing.get(CONNECTOME_STEP) for view in cohort.views}
    if kinds == {None}:
        return connectome
    if len(kinds) > 1 or connectome not in ("pearson", "spearman"):
        raise NeurositeError(
            f"The data hold {format_list(filter(None, kinds))} connectomes, from which "
            f"`connectome={connectome!r}` cannot be computed. Export from the scans."
        )
    return str(kinds.pop())


def check_export_path(out: Path, *, overwrite: bool) -> None:
    if out.suffix.lower() not in connectome_table.WRITERS:
        raise NeurositeError(
            f"Cannot write {out}. Give `out` one of: {format_list(connectome_table.WRITERS)}."
        )
    check_output_file(out, overwrite=overwrite)


def _build_subject_table(cohort: Cohort) -> pd.DataFrame:
    """Return the parsed columns under their standard names, then the table's other columns."""
    subjects, is_labeled = cohort.people, cohort.target.is_labeled(cohort.labels)
    # Inserting a column into a DataFrame takes time in proportion to the columns that it has.
    table = {"subject": subjects["subject"], "site": subjects["site"]}
    if is_labeled.any():
        table["label"] = subjects["label"].where(is_labeled)
        if cohort.target.is_categorical:
            table[connectome_table.LABEL_NAME_COLUMN] = (
                table["label"].map(dict(enumerate(cohort.classes))).fillna("")
            )
    for name in PHENOTYPES:
        if subjects[name].notna().any():
            levels = dict(enumerate(COVARIATES[name].levels))
            table[name] = subjects[name].map(levels).fillna("") if levels else subjects[name]
    if (subjects["family"] != "").any():
        table["family_id"] = subjects["family"]
    for name, cells in cohort.table.items():
        if name in (connectome_table.CONNECTOME_COLUMN, connectome_table.HARMONIZED_COLUMN):
            continue
        observed = cells.mask(cells.map(is_missing))
        if observed.dropna().str.fullmatch(PLAIN_NUMBER_PATTERN).all():
            cells = pd.to_numeric(observed)
        if name in table and (cells.equals(table[name]) or cohort.table[name].equals(table[name])):
            continue
        # Under a standard name, it would conflict with a parsed column when the file is read.
        name = str(name).replace(EDGE_NAME_SEPARATOR, "_")
        while name in table or get_column_key(name) in KNOWN_KEYS:
            name = f"table_{name}"
        table[name] = cells
    return pd.DataFrame(table)
