"""Detect scans and sites that differ from a model's training data."""

from dataclasses import replace

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.execution.adaptation import shrink_difference
from neurosite.features.imputation import impute_means
from neurosite.features.scan_features import PEARSON
from neurosite.features.store import FeatureStore
from neurosite.results.model_card import ModelCard, ScanDispersion, ScoreLevels, SiteScores
from neurosite.results.saved_model import SavedModel
from neurosite.results.validation import SiteShift
from neurosite.support.arrays import Floats, Mask

# The factors and minimum shifts are heuristics, set with ABIDE I and simulated cohorts.
SITE_DISTANCE_FACTOR = 1.5  # times the squared distance of the most unusual training site
MIN_CONNECTOME_SHIFT = 0.15  # squared distance, as a fraction of the between-subject variance
SCAN_DISTANCE_FACTOR = 1.5  # times the 99th percentile of training scans' squared distances
MIN_SCORE_SHIFT = 0.5  # standard deviations of held-out scores
MIN_STANDARD_ERRORS = 3
MIN_BATCH_SIZE = 5
ROWS_PER_BLOCK = 256


def _compute_squared_distances(edges: Floats, training_mean: Floats) -> Floats:
    blocks = np.split(edges, range(ROWS_PER_BLOCK, len(edges), ROWS_PER_BLOCK))
    return np.concatenate([np.square(block - training_mean).mean(axis=1) for block in blocks])


def _compute_mean_shift(edges: Floats, training_mean: Floats) -> float:
    """Return the unbiased squared distance from a batch's mean to `training_mean`."""
    mean_distance = np.square(edges.mean(axis=0) - training_mean).mean()
    return float(
        len(edges) * mean_distance - _compute_squared_distances(edges, training_mean).mean()
    ) / (len(edges) - 1)


def compute_scan_dispersion(edges: Floats, sites: np.ndarray) -> ScanDispersion:
    """Return the distances of scans, and of each site as if held out, from the cohort's mean."""
    imputed = impute_means(edges)
    edges, training_mean = imputed.to_array(), imputed.mean
    distances = _compute_squared_distances(edges, training_mean)
    names, counts = np.unique(sites, return_counts=True)
    shifts = [
        _compute_mean_shift(edges[sites == name], training_mean) / (1 - count / len(edges)) ** 2
        for name, count in zip(names, counts, strict=True)
        if MIN_BATCH_SIZE <= count < len(edges)
    ]
    return ScanDispersion(
        distances.mean(), float(np.quantile(distances, 0.99)), max(shifts, default=0)
    )


def _collect_view_edges(
    trained: SavedModel, cohort: Cohort, feature_store: FeatureStore
) -> list[tuple[Floats, Floats, ScanDispersion]]:
    """Return each view's new edges, training mean and dispersion, if the model reads scans."""
    if not (len(cohort) and trained.classifier.get_inputs().features):
        return []
    views = zip(cohort.views, trained.typical_edges, trained.card.views, strict=True)
    return [
        (
            _fill_missing_edges(feature_store.get_values(view, PEARSON), training_mean),
            training_mean,
            card.scans,
        )
        for view, training_mean, card in views
    ]


def _fill_missing_edges(edges: Floats, training_mean: Floats) -> Floats:
    """Impute the training mean for each edge that is missing here or in every training scan.

    The mean of the latter is exactly 0. The row of an absent scan stays NaN.
    """
    is_missing = np.isnan(edges)
    is_absent = is_missing.all(axis=1, keepdims=True)
    return np.where((is_missing | (training_mean == 0)) & ~is_absent, training_mean, edges)


def find_outlier_scans(trained: SavedModel, cohort: Cohort, feature_store: FeatureStore) -> Mask:
    """Return a mask of the subjects whose scan is far from the training mean in any view."""
    is_outlier = np.zeros(len(cohort), dtype=bool)
    for edges, training_mean, dispersion in _collect_view_edges(trained, cohort, feature_store):
        is_outlier |= (
            _compute_squared_distances(edges, training_mean)
            > SCAN_DISTANCE_FACTOR * dispersion.unusual_scan
        )
    return is_outlier


def list_preprocessing_changes(trained: SavedModel, cohort: Cohort) -> list[str]:
    return [
        f"The model's {step} was {trained_value}; these scans have {value}."
        for view, card in zip(cohort.views, trained.card.views, strict=True)
        for step, value in view.preprocessing.items()
        if (trained_value := card.preprocessing.get(step, value)) != value
        and trained.classifier.get_inputs().features
    ]


def _compute_excess(card: ModelCard, log_odds: Floats, labels: np.ndarray | None) -> Floats:
    """Return each score minus the training mean or, with `labels`, the mean for its outcome."""
    levels = card.scores
    expected: Floats | float = levels.unlabelled
    if labels is not None and card.outcome:
        expected = levels.unlabelled + levels.rate * (labels - card.outcome.mean)
    elif labels is not None:
        prevalence = 1 - card.training.counts[0] / card.training.people
        expected = levels.controls + (levels.unlabelled - levels.controls) / prevalence * (
            labels != 0
        )
    return np.column_stack([log_odds])[:, 0] - expected


def add_site_scores(
    card: ModelCard, log_odds: Floats, labels: np.ndarray, sites: np.ndarray
) -> ModelCard:
    """Return `card` with each training site's level of the held-out `log_odds`."""
    excess, adjusted = (_compute_excess(card, log_odds, outcomes) for outcomes in (None, labels))
    names, site_index, counts = np.unique(sites, return_inverse=True, return_counts=True)
    means, adjusted_means = (
        np.bincount(site_index, values) / counts for values in (excess, adjusted)
    )
    variance = np.square(excess - means[site_index]).sum() / max(len(sites) - len(names), 1)
    site_scores = {
        name: SiteScores(counts[index], means[index], adjusted_means[index])
        for index, name in enumerate(names.tolist())
        if counts[index] >= MIN_BATCH_SIZE
    }
    levels = replace(card.scores, within_site_sd=np.sqrt(variance), sites=site_scores)
    return replace(card, scores=levels)


def _compare_scores(
    levels: ScoreLevels, site: str, excess: Floats, *, is_adjusted: bool
) -> tuple[float, bool]:
    """Return a batch's mean `excess` in standard deviations of training, and whether it is a shift.

    A training site is compared with its own level in training. Any other batch may come from one of
    the training sites, so it must also lie beyond the levels of all of them.
    """
    if not levels.sd:
        return np.nan, False
    training_sites, mean, inverse_count = levels.sites or {}, excess.mean(), 1 / len(excess)
    site_means = {
        name: scores.adjusted_excess if is_adjusted else scores.excess
        for name, scores in training_sites.items()
    }
    is_beyond_sites = True
    if site in training_sites:
        mean -= site_means[site]
        inverse_count += 1 / training_sites[site].subject_count
    elif within_site_sd := levels.within_site_sd:
        shrunk_means = [
            shrink_difference(site_means[name], within_site_sd**2 / scores.subject_count)
            for name, scores in training_sites.items()
        ]
        distance = abs(mean - np.clip(mean, min([0, *shrunk_means]), max([0, *shrunk_means])))
        is_beyond_sites = distance > MIN_STANDARD_ERRORS * within_site_sd * inverse_count**0.5
    is_far = abs(mean) / levels.sd > max(MIN_SCORE_SHIFT, MIN_STANDARD_ERRORS * inverse_count**0.5)
    return mean / levels.sd, is_far and is_beyond_sites


def compute_site_shifts(
    trained: SavedModel,
    cohort: Cohort,
    log_odds: Floats,
    feature_store: FeatureStore,
    threshold: float | None,
    labels: np.ndarray | None = None,
) -> dict[str, SiteShift]:
    """Return each site's shift from training. With `labels`, adjust for its outcomes."""
    card, levels = trained.card, trained.card.scores
    y_pred, shifts = card.forecast(log_odds, threshold)[2], {}
    y_pred = y_pred != 0 if card.target.is_categorical else y_pred
    excess = _compute_excess(card, log_odds, labels)
    views, sites = _collect_view_edges(trained, cohort, feature_store), cohort.sites
    for site in np.unique(sites).tolist():
        count = int((is_member := sites == site).sum())
        score_shift, is_far = _compare_scores(
            levels, site, excess[is_member], is_adjusted=labels is not None
        )
        distances = [
            _compute_mean_shift(edges[is_observed], training_mean)
            / max(
                SITE_DISTANCE_FACTOR * dispersion.unusual_site,
                MIN_CONNECTOME_SHIFT * dispersion.variance,
            )
            for edges, training_mean, dispersion in views
            if (is_observed := is_member & ~np.isnan(edges[:, 0])).sum() >= MIN_BATCH_SIZE
        ]
        distance = max([0, *distances]) if distances else np.nan
        is_shifted = bool(count >= MIN_BATCH_SIZE and is_far)
        shifts[site] = SiteShift(count, y_pred[is_member].mean(), score_shift, distance, is_shifted)
    return shifts
