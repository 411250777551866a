"""Metrics of binary classification.

The primary metrics compare subjects within sites. Pooled metrics also reflect the differences in
prevalence between sites.
"""

from dataclasses import replace

import numpy as np

from neurosite.support.arrays import Floats, Indices
from neurosite.support.influence import Statistic
from neurosite.targets.predictions import ScoredSubjects, encode_site_folds

# Fitted to simulations: each fold's model has a different offset at a site, which lowers the AUC of
# cross-fold pairs by about 0.4 / site size. At this site size, such pairs get half of the weight.
SMALL_SITE_SIZE = 30


def _count_concordant_pairs(
    labels: np.ndarray, scores: Floats, strata: Indices, weights: Floats
) -> tuple[Statistic, Statistic]:
    """Return the concordant (ties count half) and total positive-negative pairs within strata.

    Each stratum's counts are divided by its size (van Elteren weights).
    """
    levels, ranks = np.unique(scores, return_inverse=True)
    cells, cell_index = np.unique(strata * len(levels) + ranks, return_inverse=True)
    starts = np.searchsorted(cells, strata * len(levels))
    concordant, pairs = np.zeros((2, len(labels)))
    for label in (0, 1):
        is_member, opposite_weights = labels == label, weights * (labels != label)
        tied = np.bincount(cell_index, opposite_weights)
        cumulative = np.cumsum(tied) - tied
        below = (cumulative[cell_index] - cumulative[starts] + tied[cell_index] / 2)[is_member]
        pairs[is_member] = np.bincount(strata, opposite_weights)[strata[is_member]]
        concordant[is_member] = below if label else pairs[is_member] - below

    stratum_weights = weights / np.maximum(np.bincount(strata, weights), 1e-300)[strata]

    def sum_pairs(subject_counts: Floats) -> Statistic:
        stratum_counts = (
            np.bincount(strata, stratum_weights * subject_counts) / 2
        )  # a pair has two members
        return Statistic.from_sum(stratum_weights * (subject_counts - stratum_counts[strata]))

    return sum_pairs(concordant), sum_pairs(pairs)


def compute_auc(
    labels: np.ndarray,
    scores: Floats,
    site: Indices | None = None,
    fold: Indices | None = None,
    weights: Floats | None = None,
) -> Statistic:
    """Return the AUC over pairs from the same `site`, or over all pairs; NaN if there are none.

    With `fold`, pairs from the same fold get more weight at small sites.
    """
    site = np.zeros(len(labels), dtype=np.intp) if site is None else site
    weights = np.ones(len(labels)) if weights is None else weights
    concordant, pairs = _count_concordant_pairs(labels, scores, site, weights)
    within_sites = concordant / pairs
    if fold is None or not pairs.value or not np.ptp(fold):
        return within_sites
    cross_fold_weight = 1 / (1 + SMALL_SITE_SIZE / np.bincount(site)[site])
    across_folds = _count_concordant_pairs(labels, scores, site, weights * cross_fold_weight)
    within_folds = _count_concordant_pairs(
        labels, scores, encode_site_folds(site, fold), weights * (1 - cross_fold_weight)
    )
    # Site-by-fold cells are too small to estimate a variance, so the influence is that within
    # sites.
    return replace(
        within_sites,
        value=((across_folds[0] + within_folds[0]) / (across_folds[1] + within_folds[1])).value,
    )


def _compute_class_recalls(scored: ScoredSubjects, weights: Floats) -> tuple[Statistic, Statistic]:
    """Return the weighted sensitivity and specificity."""
    is_correct = scored.predicted == scored.y
    positives, negatives = (weights * (scored.y == label) for label in (1, 0))
    return (
        Statistic.from_sum(positives * is_correct) / Statistic.from_sum(positives),
        Statistic.from_sum(negatives * is_correct) / Statistic.from_sum(negatives),
    )


def compute_binary_metrics(scored: ScoredSubjects) -> dict[str, Statistic]:
    """Return the within-site and pooled metrics, by name."""
    y, site, y_pred = scored.y, scored.site, scored.predicted == 1
    true_positives, false_positives = (
        Statistic.from_sum(y_pred & (y == label)) for label in (1, 0)
    )
    false_negatives, true_negatives = (
        Statistic.from_sum(~y_pred & (y == label)) for label in (1, 0)
    )
    mean_errors = (false_positives + false_negatives) * 0.5
    precision, f1 = (
        true_positives / (true_positives + false_positives),
        true_positives / (true_positives + mean_errors),
    )
    recall, pooled_specificity = _compute_class_recalls(scored, np.ones(len(y)))

    # Weighting by the opposite class's fraction at a site gives both classes the same site mix.
    overlap_weights = np.abs(y - np.bincount(site, y)[site] / np.bincount(site)[site])
    sensitivity, specificity = (
        _compute_class_recalls(scored, overlap_weights)
        if np.ptp(y)
        else (recall, pooled_specificity)
    )
    return {
        "accuracy": Statistic.from_mean(scored.predicted == y),
        "balanced_accuracy": compute_auc(y, scored.predicted, site),
        "auc": compute_auc(y, scored.scores, site, scored.fold),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "macro_precision": (precision + true_negatives / (true_negatives + false_negatives)) * 0.5,
        "macro_f1": (f1 + true_negatives / (true_negatives + mean_errors)) * 0.5,
        "brier": Statistic.from_mean((scored.probability - y) ** 2),
        "pooled_auc": compute_auc(y, scored.scores),
        "pooled_balanced_accuracy": (recall + pooled_specificity) * 0.5,
        "pooled_sensitivity": recall,
        "pooled_specificity": pooled_specificity,
    }


def compute_predictive_values(
    metrics: dict[str, Statistic], prevalence: float
) -> dict[str, Statistic]:
    """Return the positive and negative predictive values at `prevalence`."""
    sensitivity, specificity = metrics["sensitivity"], metrics["specificity"]
    true_positives, true_negatives = sensitivity * prevalence, specificity * (1 - prevalence)
    return {
        "ppv": true_positives / (true_positives + (1 - specificity) * (1 - prevalence)),
        "npv": true_negatives / (true_negatives + (1 - sensitivity) * prevalence),
    }
