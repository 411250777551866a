"""Compute the importance of features for each model, and summaries of the connectomes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse.linalg import eigsh

from neurosite.cohort.cohort import Cohort
from neurosite.execution.outputs import TaskOutput, collect_arrays
from neurosite.features.edges import count_edges
from neurosite.features.imputation import ImputedMatrix, impute_means
from neurosite.features.scan_features import PEARSON
from neurosite.features.store import FeatureStore
from neurosite.quality.duplicates import center_gram
from neurosite.results.interpretation import (
    ConnectomeSummary,
    Edge,
    Embedding,
    Importance,
    LossCurve,
    MeasureImportance,
    ModelInterpretation,
    PrincipalComponent,
)
from neurosite.support.arrays import Floats, Indices, make_slices

TOP_EDGE_COUNT = 200
ANTICORRELATED_EDGE_COUNT = 10
MAX_EMBEDDED_SITES = 4
MAX_EMBEDDED_SUBJECTS = 600


def interpret_model(
    folds: Sequence[TaskOutput],
    halves: Sequence[TaskOutput],
    cohort: Cohort,
    seed: int,
    *,
    beats_chance: bool,
) -> ModelInterpretation:
    """Return importance, embedding and loss curves. Importance requires `beats_chance`."""
    losses, curves = [fold.log.curves for fold in folds if fold.log], {}
    for name in dict.fromkeys(name for fold in losses for name in fold):
        table = pd.DataFrame([pd.Series(fold[name]) for fold in losses if name in fold])
        curves[name] = LossCurve(*(table.agg(key).tolist() for key in ("mean", "min", "max")))
    importance = _compute_view_importance(folds, halves, cohort) if beats_chance else {}
    measures = _compute_measure_importance(folds, halves, cohort) if beats_chance else None
    return ModelInterpretation(
        importance, _compute_tsne_embedding(folds[0], cohort, seed), curves, measures
    )


def _compute_stability(halves: Floats) -> float:
    varies = len(halves) == 2 and np.ptp(halves := halves.reshape(2, -1), axis=1).all()
    return float(np.corrcoef(halves).flat[1]) if varies else np.nan


def _select_dominant_class(
    by_fold: Sequence[Floats | None], cohort: Cohort
) -> tuple[Floats, list[str] | None]:
    """Return, for each feature, the values and name of the class with the largest mean."""
    values = np.array(by_fold)
    if values.ndim == 2:
        return values, None
    codes = np.abs(values.mean(axis=0)).argmax(axis=0)
    return values[:, codes, np.arange(len(codes))], [cohort.classes[code] for code in codes]


def _compute_measure_importance(
    folds: Sequence[TaskOutput], halves: Sequence[TaskOutput], cohort: Cohort
) -> dict[str, MeasureImportance] | None:
    if not (fold_importances := collect_arrays(folds, "measure_importance")):
        return None
    by_fold, toward = _select_dominant_class(fold_importances, cohort)
    fitted = collect_arrays(halves, "measure_importance")
    by_half, tables = np.reshape(fitted, (-1, *fold_importances[0].shape)), cohort.measures
    return {
        table.name: MeasureImportance(
            table.feature_names,
            by_fold[:, columns].mean(axis=0).tolist(),
            by_fold[:, columns].std(axis=0).tolist(),
            _compute_stability(by_half[..., columns]),
            toward and toward[columns],
        )
        for table, columns in zip(
            tables, make_slices([len(t.columns) for t in tables]), strict=True
        )
        if columns.stop <= by_fold.shape[1]  # a model of the brain alone has no phenotypes
        and by_fold[:, columns].any(axis=1).mean() > 0.5
    }


def _build_edge_records(
    values: Floats, order: Indices, region_count: int, **extra_fields: Floats
) -> list[Edge]:
    first, second = np.triu_indices(region_count, 1)
    return [
        Edge(
            first[index],
            second[index],
            values[index],
            **{name: extra_fields[name][index] for name in extra_fields},
        )
        for index in order
    ]


def _compute_view_importance(
    folds: Sequence[TaskOutput], halves: Sequence[TaskOutput], cohort: Cohort
) -> dict[str, Importance]:
    """Return each view's region importance, its split-half stability, and the top edges."""
    by_edge = collect_arrays(folds, "edge_importance")
    if 2 * len(by_edge) <= len(folds):
        return {}
    by_region = np.array(collect_arrays(folds, "region_importance"))
    strongest, toward = _select_dominant_class(by_edge, cohort)
    mean_edges = strongest.mean(axis=0)
    fitted = collect_arrays(halves, "edge_importance")
    by_half = np.reshape(fitted, (-1, *by_edge[0].shape))

    views, region_counts = {}, list(cohort.region_counts)
    view_slices = zip(
        cohort.views,
        make_slices(region_counts),
        make_slices([*map(count_edges, region_counts)]),
        strict=True,
    )
    for view, region_slice, edge_slice in view_slices:
        regions, edges = by_region[:, region_slice], mean_edges[edge_slice]
        top_indices = np.argsort(-np.abs(edges), kind="stable")[:TOP_EDGE_COUNT]
        top_edges = _build_edge_records(edges, top_indices, len(view.regions))
        if toward:
            pairs = zip(top_edges, top_indices + edge_slice.start, strict=True)
            top_edges = [replace(edge, toward=toward[index]) for edge, index in pairs]
        views[view.name] = Importance(
            regions.mean(axis=0).tolist(),
            regions.std(axis=0).tolist(),
            _compute_stability(by_half[..., edge_slice]),
            top_edges,
            all_edges=np.nan_to_num(edges).tolist(),
        )
    return views


def _compute_tsne_embedding(fold: TaskOutput, cohort: Cohort, seed: int) -> Embedding | None:
    """Return a t-SNE of the largest sites in one fold. Folds' embeddings are not comparable."""
    if "training_rows" not in fold.arrays:
        return None
    rows = np.concatenate([fold.arrays["training_rows"], fold.rows])
    embedding = np.vstack([fold.arrays["training_representation"], fold.arrays["representation"]])
    sites = cohort.sites[rows]
    largest_sites = pd.Series(sites).value_counts().index[:MAX_EMBEDDED_SITES]
    sampled = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(sites, largest_sites)))
    sampled = sampled[:MAX_EMBEDDED_SUBJECTS]
    if (
        len(largest_sites) < 2
        or len(sampled) < 20
        or embedding.shape[1] < 2
        or not np.ptp(embedding, 0).any()
    ):
        return None
    from sklearn.manifold import TSNE

    tsne = TSNE(perplexity=min(30, len(sampled) / 4), max_iter=500, random_state=seed)
    x, y = tsne.fit_transform(embedding[sampled]).T.astype(float).round(3).tolist()
    strata = cohort.target.assign_strata(cohort.labels, cohort.sites)
    return Embedding(x, y, sites[sampled].tolist(), strata[rows[sampled]].tolist())


def _compute_observed_means(edges: ImputedMatrix, membership: Floats) -> Floats:
    """Return each group's mean of each edge over its observed values; NaN if it has none."""
    is_missing = np.isnan(edges.source[edges.incomplete_rows]).astype(np.float32)
    missing_counts = membership[:, edges.incomplete_rows] @ is_missing
    sums = edges.combine_rows(membership.T, np.arange(membership.shape[1]))
    counts = membership.sum(axis=1, keepdims=True) - missing_counts
    return (sums - missing_counts * edges.mean) / np.where(counts > 0, counts, np.nan)


def summarize_connectomes(
    cohort: Cohort, feature_store: FeatureStore
) -> dict[str, ConnectomeSummary]:
    """Return each view's most anticorrelated edges by group, and first principal component."""
    views, names = {}, cohort.target.stratum_names
    strata = cohort.target.assign_strata(cohort.labels, cohort.sites)
    for full_view in cohort.views:
        view, sites = full_view.drop_missing_scans(), cohort.sites[full_view.is_present]
        members = strata[full_view.is_present] == np.arange(len(names))[:, None]
        membership, edges = np.vstack([members, ~members]), feature_store.get_values(view, PEARSON)
        imputed = impute_means(edges)
        means = _compute_observed_means(imputed, membership.astype(np.float32))
        lowest = np.argsort(means[: len(names)], axis=1, kind="stable")[
            :, :ANTICORRELATED_EDGE_COUNT
        ]
        anticorrelated = {
            name: _build_edge_records(
                means[label],
                lowest[label][np.isfinite(means[label, lowest[label]])],
                len(view.regions),
                other_group=means[len(names) + label],
            )
            for label, name in enumerate(names)
        }
        gram = center_gram(imputed.complete_gram(feature_store.get_gram_matrix(view, PEARSON)))
        scores, variance_fraction = np.zeros(len(gram)), np.nan
        if np.trace(gram) > 0:
            (eigenvalue,), vectors = eigsh(
                gram, k=1, v0=np.cos(np.arange(len(gram), dtype=gram.dtype))
            )
            scores = vectors[:, 0] * np.sqrt(eigenvalue) * np.sign(np.sum(vectors**3) or 1)
            variance_fraction = eigenvalue / np.trace(gram)
        by_site = {s: scores[sites == s].astype(float).round(3).tolist() for s in np.unique(sites)}
        views[view.name] = ConnectomeSummary(
            anticorrelated, PrincipalComponent(variance_fraction, by_site)
        )
    return views
