"""Aggregate importance by brain network, and compute its permutation p-values."""

from dataclasses import replace

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.graph import ConnectomeGraph
from neurosite.features.imputation import impute_means
from neurosite.features.scan_features import PEARSON
from neurosite.features.store import FeatureStore
from neurosite.results.interpretation import ModelInterpretation, NetworkPair
from neurosite.stats.edgewise.reliance import compute_reliance_p_values
from neurosite.support.arrays import Floats
from neurosite.targets import ScoredSubjects


def add_network_importance(
    interpretation: ModelInterpretation,
    cohort: Cohort,
    feature_store: FeatureStore,
    permuted: tuple[ScoredSubjects, Floats] | None,
) -> ModelInterpretation:
    """Return `interpretation` with network pairs and, given `permuted`, p-values.

    `permuted` holds the held-out scores, and a column of scores for each permutation.
    """
    if not interpretation.importance:
        return interpretation
    graph, views = ConnectomeGraph(cohort.views), {}
    edges = np.concatenate(
        [importance.all_edges or [] for importance in interpretation.importance.values()]
    )
    if cohort.target.is_multiclass:  # each edge's sign then refers to a class of its own
        edges = np.abs(edges)
    regions = graph.regions.assign(p_fwe=None)
    pairs = graph.network_pairs.assign(value=graph.network_averaging_matrix @ edges, p_fwe=None)
    if permuted and permuted[0].scores.ndim == 1:
        (scored, null), sites = permuted, SubjectMetadata.from_cohort(cohort).site_indicators
        edges_by_view = (feature_store.get_values(view, PEARSON) for view in cohort.views)
        values = [impute_means(view_edges, sites).to_array() for view_edges in edges_by_view]
        regions["p_fwe"], pairs["p_fwe"] = compute_reliance_p_values(
            values, graph, scored.rows, scored.site, np.column_stack([scored.scores, null])
        )
    for name, importance in interpretation.importance.items():
        p_values = regions.loc[regions["view"] == name, "p_fwe"].dropna().tolist()
        rows = pairs[pairs["view"] == name].drop(columns="view").to_dict("records")
        networks = [NetworkPair(**row) for row in rows]
        views[name] = replace(importance, p_fwe=p_values or None, networks=networks or None)
    return replace(interpretation, importance=views)
