"""Test which edges, regions and networks are associated with the outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosite.analyses.cohorts.loading import load_cohort, restrict_to_scans
from neurosite.analyses.contrast.covariates import ContrastCovariates, build_contrast_covariates
from neurosite.analyses.contrast.spec import ContrastSpec
from neurosite.analyses.recording import build_record
from neurosite.analyses.spec import RunContext
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.fingerprints import compute_data_fingerprint
from neurosite.features.connectomes import FISHER_Z, compute_edge_values, resolve_connectome_feature
from neurosite.features.graph import ConnectomeGraph
from neurosite.features.store import FeatureStore
from neurosite.io.networks import NetworkSources, assign_networks
from neurosite.quality.screening import screen
from neurosite.quality.summary import summarize_cohort
from neurosite.results.contrast import (
    CONTRAST_FORMAT,
    AdjustmentSummary,
    Contrast,
    ContrastDesign,
    check_contrast_directory,
)
from neurosite.results.region_tables import add_region_names
from neurosite.stats.edgewise.design import EdgewiseDesign, build_design
from neurosite.stats.edgewise.tables import compute_contrast_tables
from neurosite.stats.edgewise.wild_bootstrap import needs_nuisance_refit
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, compute_digest
from neurosite.support.resource_limits import limit_threads
from neurosite.support.version import __version__
from neurosite.targets import ContinuousTarget


def contrast(
    cohort: Cohort | PathLike | Sequence[PathLike],
    *,
    networks: NetworkSources = None,
    connectome: str = FISHER_Z,
    permutations: int = 5000,
    edge_threshold: float = 3.1,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    cache: bool = True,
) -> Contrast:
    """Test every edge, region and pair of networks against the outcome, with error control.

    Tests are adjusted for site, head motion, age, sex and the cohort's named confounds, in the
    subjects who have them all. The statistic is an HC3 t, and p-values come from a wild bootstrap
    with families as clusters, so variances may differ between classes and sites. A subject who
    lacks an edge is excluded from that edge's test.

    Parameters
    ----------
    cohort : Cohort or path
        With two classes or a `target`. A path is read by `load_cohort`, with its defaults.
    networks : path or DataFrame, or one for each view, optional
        Each region's network, as a table or a label image. By default the regions' names decide.
    connectome : {"fisher-z", "pearson", "spearman", "partial", "log"}
    permutations : int
        The number of bootstrap replicates.
    edge_threshold : float
        The absolute t above which an edge enters the network-based statistic.
    seed : int
    out : path, optional
        A directory for the tables. `write_report` adds the page, figures and maps.
    overwrite : bool
        Replace another contrast in `out`.
    jobs, cache
        As in `load_cohort`.

    Returns
    -------
    Contrast

    Examples
    --------
    >>> import neurosite as ns
    >>> result = ns.contrast(ns.simulate(effect=1), permutations=999)
    >>> float(result.components["p_fwe"].min())
    0.001
    """
    spec = ContrastSpec(cohort, networks, connectome, permutations, edge_threshold, seed)
    return run_contrast(spec, RunContext(out, overwrite, jobs, cache))


def run_contrast(spec: ContrastSpec, context: RunContext) -> Contrast:
    """Run the tests of `spec`, and return the contrast."""
    cohort, connectome, out = spec.cohort, spec.connectome, context.output_path
    feature_store, features = (
        FeatureStore(context.jobs, context.cache),
        [resolve_connectome_feature(connectome)],
    )
    if not isinstance(cohort, Cohort):
        cohort = load_cohort(cohort, precompute=features, jobs=context.jobs, cache=context.cache)
    if cohort.target.is_multiclass:
        raise NeurositeError(
            "A contrast compares two classes, or follows a `target`. In place of `classes`, "
            "choose two with `positive` and `negative`."
        )
    cohort = cohort.with_outcome()
    cohort = assign_networks(
        screen(restrict_to_scans(cohort), None, feature_store, features), spec.networks
    )
    if degeneracy := cohort.target.find_degeneracy(cohort.labels):
        raise NeurositeError(f"The cohort has {degeneracy} left, so there is nothing to compare.")

    with limit_threads(1):  # outside the bootstrap, products are too small to parallelise
        values = compute_edge_values(cohort.views, connectome, feature_store)
        adjustment = build_contrast_covariates(cohort, values, connectome)
        if not adjustment.is_complete.all():
            cohort = cohort.exclude(adjustment.list_exclusion_reasons())
            values = values[adjustment.is_complete]
        model, summary = _build_design(cohort, adjustment), summarize_cohort(cohort)
        fingerprint = compute_digest(
            *(feature_store.get_fingerprints(view) for view in cohort.views),
            *(model.y, cohort.sites, model.cluster),
            *(covariate.values for covariate in adjustment.covariates),
            (CONTRAST_FORMAT, __version__, summary.views, connectome),
            (spec.permutations, float(spec.edge_threshold), spec.seed),
        )
        if out is not None:
            check_contrast_directory(out, fingerprint, cohort.sources, overwrite=context.overwrite)
        tables = compute_contrast_tables(
            values, ConnectomeGraph(cohort.views), model,
            edge_threshold=spec.edge_threshold, replicate_count=spec.permutations,
            seed=spec.seed, jobs=context.jobs,
        )  # fmt: skip
    is_compared = model.find_compared_sites(model.complete.is_observed)
    design = ContrastDesign(
        neurosite_format=CONTRAST_FORMAT,
        version=__version__,
        fingerprint=fingerprint,
        target=cohort.target.column if isinstance(cohort.target, ContinuousTarget) else None,
        connectome=connectome,
        nuisance={
            covariate.display_name: int(np.isnan(covariate.values).sum())
            for covariate in adjustment.covariates
        },
        uninformative_sites=np.unique(cohort.sites)[~is_compared].tolist(),
        degrees=model.complete.degrees_of_freedom,
        permutations=spec.permutations,
        seed=spec.seed,
        edge_threshold=spec.edge_threshold,
        refitted=needs_nuisance_refit(model),
        related=int(cohort.people.duplicated("group", keep=False).sum()),
        cohort=summary,
        exclusions=cohort.exclusions,
        checksums={},
        adjustment=AdjustmentSummary(
            excluded_count=int(np.count_nonzero(~adjustment.is_complete)),
            omitted={
                covariate.display_name: int(np.isfinite(covariate.values).sum())
                for covariate in adjustment.omitted
            },
            terms=adjustment.design.format_terms(adjustment.names),
            is_sufficient=adjustment.design.is_sufficient,
        ),
        analysis_record=build_record(
            "contrast", spec, compute_data_fingerprint(cohort, feature_store)
        ),
    )
    tables = replace(
        tables,
        edges=add_region_names(tables.edges, summary.views),
        regions=add_region_names(tables.regions, summary.views),
    )
    result = Contrast(**vars(tables), design=design.round_trip_json())
    if out is None:
        return result
    result.save(out, overwrite=context.overwrite)
    return replace(result, folder=out)


def _build_design(cohort: Cohort, adjustment: ContrastCovariates) -> EdgewiseDesign:
    """Build the design of the complete cases. An error names the covariates that excluded any."""
    try:
        return build_design(
            SubjectMetadata.from_cohort(cohort), adjustment.design.columns, adjustment.names
        )
    except NeurositeError as error:
        incomplete = [
            covariate.display_name
            for covariate in adjustment.covariates
            if np.isnan(covariate.values).any()
        ]
        if not incomplete:
            raise
        raise NeurositeError(
            f"{error} {np.count_nonzero(~adjustment.is_complete)} more were excluded for a missing "
            f"value of: {format_list(incomplete)}. Complete the table, or remove such a column."
        ) from None
