"""The tests of edges, regions, pairs of networks and components, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array
from scipy.special import ndtr, stdtr

from neurosite.features.graph import (
    ROWS_PER_BLOCK,
    ConnectomeGraph,
    average_by_group,
    build_averaging_matrix,
)
from neurosite.results.contrast import ALPHA, ContrastTables
from neurosite.stats.edgewise.components import compute_max_component_sizes, label_edge_components
from neurosite.stats.edgewise.design import MIN_CLASS_SIZE, EdgewiseDesign
from neurosite.stats.edgewise.linear_model import MeasureFits, fit_measures
from neurosite.stats.edgewise.p_values import (
    NullDistribution,
    adjust_false_discovery_rate,
    compute_p_values,
)
from neurosite.stats.edgewise.wild_bootstrap import compute_squared_z, run_bootstrap
from neurosite.support.arrays import Floats, Indices
from neurosite.support.errors import NeurositeError
from neurosite.support.progress import track_progress

MAX_BATCH_SIZE = 5000  # replicates
MAX_BATCH_VALUES = 1 << 23  # signs, or suprathreshold edges, in one batch of replicates


def compute_contrast_tables(
    values: Floats,
    graph: ConnectomeGraph,
    design: EdgewiseDesign,
    *,
    edge_threshold: float,
    replicate_count: int,
    seed: int,
    jobs: int | None,
) -> ContrastTables:
    """Test edges, regions and pairs of networks, each as one family of tests, and components.

    Parameters
    ----------
    values : array of shape (subjects, edges)
        NaN where missing. It is overwritten, to avoid a copy.
    graph, design : ConnectomeGraph, EdgewiseDesign
    edge_threshold : float
        The |t| above which an edge enters a component.
    replicate_count, seed : int
        The number of wild-bootstrap replicates, and their random seed.
    jobs : int, optional

    Returns
    -------
    ContrastTables
    """
    edge_fits = fit_measures(design, values, jobs)
    if np.isnan(edge_fits.t).all():
        raise NeurositeError(
            f"No edge is observed in enough subjects for a test, which needs {MIN_CLASS_SIZE} in "
            f"each class, or {2 * MIN_CLASS_SIZE} for a `target`."
        )
    network_values = _average_observed(values, graph.network_averaging_matrix)
    network_fits = fit_measures(design, network_values)
    nulls = _sample_nulls(
        design, graph, (values, edge_fits), (network_values, network_fits),
        edge_threshold=edge_threshold, replicate_count=replicate_count, seed=seed, jobs=jobs,
    )  # fmt: skip

    component = _label_components_by_size(edge_fits.t, graph.endpoints, edge_threshold)
    edges = graph.edges.assign(
        **_tabulate_tests(edge_fits, nulls.edges),
        **_tabulate_consistency(edge_fits),
        component=component,
        subject_count=edge_fits.subject_count,
    )
    networks = graph.network_pairs.assign(
        **_tabulate_tests(network_fits, nulls.networks),
        **_tabulate_consistency(network_fits),
        subject_count=network_fits.subject_count,
    )
    components = _tabulate_components(edges, graph)
    component_values = _average_observed(
        values, build_averaging_matrix(component[None] - 1, component.max())
    )
    components = components.assign(
        p_fwe=compute_p_values(np.array(nulls.component_sizes), components["edges"].to_numpy()),
        **_tabulate_consistency(fit_measures(design, component_values)),
    )
    regions = _tabulate_regions(graph, edge_fits, nulls.regions, nulls.edges.p_fwe)
    return ContrastTables(edges, regions, networks, components)


def _average_observed(values: Floats, averaging_matrix: csr_array) -> Floats:
    """Return each row's mean over the columns of each group that are not NaN.

    `values` must be residuals: edges differ in mean, so a raw average depends on which are missing.
    """
    averages = []
    for start in range(0, len(values), ROWS_PER_BLOCK):
        block = values[start : start + ROWS_PER_BLOCK].T.copy()
        is_missing = np.isnan(block)
        block[is_missing] = 0
        fractions = averaging_matrix @ (~is_missing).astype(block.dtype)
        averages.append((averaging_matrix @ block / np.where(fractions > 0, fractions, np.nan)).T)
    return np.vstack(averages)


@dataclass(frozen=True)
class _NullDistributions:
    """`component_sizes` holds the size of each replicate's largest component."""

    edges: NullDistribution
    regions: NullDistribution
    networks: NullDistribution
    component_sizes: list[int]


def _sample_nulls(
    design: EdgewiseDesign,
    graph: ConnectomeGraph,
    edges: tuple[Floats, MeasureFits],
    networks: tuple[Floats, MeasureFits],
    *,
    edge_threshold: float,
    replicate_count: int,
    seed: int,
    jobs: int | None,
) -> _NullDistributions:
    """Bootstrap the residuals and fits of `edges` and of `networks`, with the same signs."""
    by_edge, by_network = (
        compute_squared_z(fits.t, fits.effective_degrees) for _, fits in (edges, networks)
    )
    # A region's edges often differ in both directions, so its statistic is their mean square.
    endpoints = np.where(np.isnan(by_edge), -1, graph.endpoints)
    region_means = csc_array(build_averaging_matrix(endpoints, len(graph.regions)))
    by_region = _average_observed(by_edge[None], graph.region_averaging_matrix)[0]
    nulls = _NullDistributions(
        NullDistribution(by_edge), NullDistribution(by_region), NullDistribution(by_network), []
    )

    values_per_replicate = max(design.cluster_count, 2 * ndtr(-edge_threshold) * len(by_edge))
    batch_size = int(np.clip(MAX_BATCH_VALUES / values_per_replicate, 1, MAX_BATCH_SIZE))
    starts, rng = range(0, replicate_count, batch_size), np.random.default_rng(seed)
    with track_progress("Bootstrap", len(starts) * int((~np.isnan(by_edge)).sum())) as advance:
        for start in starts:
            size = min(batch_size, replicate_count - start)
            is_negative = rng.random((size, design.cluster_count)) < 0.5
            signs = np.where(is_negative, np.float32(-1), np.float32(1))
            edge_maxima, network_maxima = np.zeros((2, size))
            regions, suprathreshold = np.zeros((len(by_region), size)), []
            for block in run_bootstrap(
                design, *edges, signs,
                group_weights=region_means, threshold=edge_threshold, jobs=jobs,
            ):  # fmt: skip
                nulls.edges.exceedance_counts[block.columns] += block.exceedance_counts
                np.maximum(edge_maxima, block.maxima, out=edge_maxima)
                regions += block.weighted_sums
                suprathreshold.append(block.suprathreshold)
                advance(len(block.columns))
            for block in run_bootstrap(design, *networks, signs):
                nulls.networks.exceedance_counts[block.columns] += block.exceedance_counts
                np.maximum(network_maxima, block.maxima, out=network_maxima)
            nulls.regions.exceedance_counts += (regions >= by_region[:, None]).sum(axis=1)
            nulls.edges.maxima = np.append(nulls.edges.maxima, edge_maxima)
            nulls.regions.maxima = np.append(nulls.regions.maxima, regions.max(axis=0))
            nulls.networks.maxima = np.append(nulls.networks.maxima, network_maxima)
            replicate, is_positive, edge = np.hstack(suprathreshold)
            sizes = compute_max_component_sizes(
                replicate, is_positive, graph.endpoints[:, edge], size
            )
            nulls.component_sizes.extend(sizes.tolist())
    return nulls


def _tabulate_tests(fits: MeasureFits, null: NullDistribution) -> dict[str, Floats]:
    # The FDR of many edges needs p below 1 / replicates. There it is Student's, with half the
    # effective degrees of freedom: the worst case of equal classes, where one has all the variance.
    tail = 2 * stdtr(fits.effective_degrees / 2, -np.abs(fits.t))
    p = np.where(null.exceedance_counts, null.p, np.clip(tail, 1e-300, null.p))
    corrected = {"p_fdr": adjust_false_discovery_rate(p), "p_fwe": null.p_fwe}
    return {"effect": fits.effect, "t": fits.t, "p": p, **corrected}


def _tabulate_consistency(fits: MeasureFits) -> dict[str, np.ndarray]:
    return {
        "sites_agreeing": fits.sites.agreeing_count,
        "sites": fits.sites.site_count,
        "i_squared": fits.sites.i_squared,
    }


def _tabulate_regions(
    graph: ConnectomeGraph, fits: MeasureFits, null: NullDistribution, edge_p_fwe: Floats
) -> pd.DataFrame:
    averaging_matrix = graph.region_averaging_matrix
    statistics = np.array([fits.effect, fits.effect**2, fits.t**2])
    mean_effect, mean_square_effect, mean_square_t = _average_observed(statistics, averaging_matrix)
    return graph.regions.assign(
        effect=np.sqrt(mean_square_effect),
        t=np.sqrt(mean_square_t),
        p=null.p,
        p_fdr=adjust_false_discovery_rate(null.p),
        p_fwe=null.p_fwe,
        sites_agreeing=(
            average_by_group(fits.sites.agreement_with_others, averaging_matrix) > 0
        ).sum(axis=0),
        sites=(average_by_group(fits.sites.outcome_squares, averaging_matrix) > 0).sum(axis=0),
        mean_effect=mean_effect,
        significant_edges=np.bincount(
            graph.endpoints[:, edge_p_fwe <= ALPHA].ravel(), minlength=len(graph.regions)
        ),
    )


def _label_components_by_size(t: Floats, endpoints: Indices, edge_threshold: float) -> Indices:
    """Return each edge's component, numbered from 1 for the largest; 0 if below threshold."""
    suprathreshold_edges, ranks = (
        np.flatnonzero(np.abs(t) > edge_threshold),
        np.zeros(len(t), dtype=np.intp),
    )
    labels = label_edge_components(
        (t[suprathreshold_edges] > 0).astype(np.intp), endpoints[:, suprathreshold_edges]
    )
    ranks[suprathreshold_edges] = (
        1 + np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    )
    return ranks


def _tabulate_components(edges: pd.DataFrame, graph: ConnectomeGraph) -> pd.DataFrame:
    rows = [
        (
            component_edges["view"].iloc[0],
            number,
            "positive" if component_edges["t"].iloc[0] > 0 else "negative",
            len(component_edges),
            len(np.unique(graph.endpoints[:, component_edges.index])),
        )
        for number, component_edges in edges[edges["component"] > 0].groupby("component")
    ]
    return pd.DataFrame(rows, columns=["view", "component", "sign", "edges", "regions"])
