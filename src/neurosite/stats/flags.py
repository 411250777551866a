"""Flags that a model's performance may come from site or another confound."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from neurosite.models.description import ModelDescription
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import (
    AdjustedMetric,
    Estimate,
    GroupMetrics,
    JointTest,
    ModelMetrics,
)
from neurosite.stats.confounds import compute_association_p_value
from neurosite.support.arrays import Floats, Mask
from neurosite.support.text_formatting import format_count, format_subject_count, join_words
from neurosite.targets import ScoredSubjects, Target

CHANCE_AUC = 0.5
ASSOCIATION_ALPHA = 0.01  # for a variable's association with the outcome
CONFOUNDING_ALPHA = 0.05  # for its association with both the outcome and the score
# Heuristic thresholds. `benchmarks/honesty.py` checks the resulting flags on simulated cohorts.
MIN_FLAGGED_AUC_DROP = 0.03
SINGLE_CLASS_FRACTION = 0.25  # of participants, at sites with one class
MIN_SITE_AUC_GAP = 0.1  # between an outlier site and the others
MIN_SITE_CLASS_SIZE = 8
OUTLIER_SITE_ALPHA = 0.01  # family-wise; low, since real sites are heterogeneous
# An empirical approximation, checked by simulation: the variance of a site's AUC minus its held-out
# AUC, relative to that of one AUC, is linear in the site's fraction of the cohort.
PAIRED_VARIANCE_FLOOR, PAIRED_VARIANCE_SLOPE = 0.25, 1.5
PIPELINE_FLAG = (
    "The model relies on global properties of the connectome, such as mean connectivity. That may "
    "be a real effect, but a difference in the preprocessing pipeline, global signal or scan "
    "length could also cause it. Scans from another pipeline may get shifted scores."
)


def qualify_by_model(metrics: ModelMetrics, description: ModelDescription) -> ModelMetrics:
    """Adjust the verdicts and flags for what the model used, which its predictions do not show."""
    if description.phenotypes or not description.uses_brain:
        metrics = replace(metrics, verdicts=replace(metrics.verdicts, adds_to_confounds=None))
    if description.uses_pipeline_directions and metrics.verdicts.beats_chance:
        flags = metrics.audit.flags | {"pipeline": PIPELINE_FLAG}
        metrics = replace(metrics, audit=replace(metrics.audit, flags=flags))
    return metrics


def compute_drop_threshold(target: Target) -> float:
    """Return `MIN_FLAGGED_AUC_DROP`, rescaled to the range of the target's primary metric."""
    return MIN_FLAGGED_AUC_DROP * (1 - target.chance_level) / (1 - CHANCE_AUC)


def format_confound_flag(target: Target, adjusted: AdjustedMetric) -> str | None:
    """Return a message if adjustment for one confound removes much of the signal."""
    name, unadjusted, estimate = adjusted.word, adjusted.unadjusted, adjusted.main
    if np.isnan(unadjusted):  # too few participants have a value
        return None
    association = "The groups differ in" if target.is_categorical else "The outcome varies with"
    is_on_both_paths = max(adjusted.label_p, adjusted.score_p) < CONFOUNDING_ALPHA
    if is_on_both_paths and unadjusted - estimate.estimate >= compute_drop_threshold(target):
        metric = get_metric_kind(target.primary_metric).display_name
        effect = f"the {metric} falls from {unadjusted:.3f} to {estimate.estimate:.3f}"
        if estimate.low > target.chance_level:
            return (
                f"{association} {name}, and so does the score. After adjustment for {name}, "
                f"{effect}, so part of the model's signal may be {name}."
            )
        effect += ", which is not significantly above chance"
    elif adjusted.label_p < ASSOCIATION_ALPHA and not estimate.low > target.chance_level:
        effect = "the model is not significantly above chance"
    else:
        return None
    return (
        f"{association} {name}. After adjustment for {name}, {effect}, so any signal "
        f"may be {name} alone."
    )


def format_interaction_flag(
    target: Target, test: JointTest, unadjusted: Estimate, adjusted: Estimate
) -> str | None:
    """Return a message if a joint adjustment with interactions removes most of the signal."""
    interactions = [term for term in test.terms if "×" in term]
    is_halved = adjusted.estimate < (unadjusted.estimate + target.chance_level) / 2
    if not (interactions and is_halved and adjusted.low <= target.chance_level < unadjusted.low):
        return None
    metric = get_metric_kind(target.primary_metric).display_name
    return (
        f"After adjustment for all confounds, including {join_words(interactions)}, the "
        f"{metric} falls from {unadjusted.estimate:.3f} to "
        f"{adjusted.estimate:.3f}, which is not significantly above chance, so any signal may "
        "be due to confounding."
    )


def format_site_flag(
    target: Target, scored: ScoredSubjects, within_site: Estimate, pooled: Estimate
) -> str | None:
    """Return a message if the outcome is confounded with site."""
    sites, site = np.unique(scored.site, return_inverse=True)
    if len(sites) == 1 or not np.ptp(scored.y):
        return None
    is_mixed = np.bincount(site, scored.is_comparable) > 0
    metric = get_metric_kind(target.primary_metric).display_name
    if not is_mixed.any():
        return "Site alone gives the label, so nothing can be concluded about the brain."
    if is_mixed[site].mean() <= 1 - SINGLE_CLASS_FRACTION:
        return (
            f"Only one {'group' if target.is_categorical else 'value'} is present at "
            f"{(~is_mixed).sum()} of the {len(sites)} sites, where the label cannot be told from "
            f"the site. The {metric} of {within_site.estimate:.3f} rests on "
            f"{format_subject_count(int(is_mixed[site].sum()))} at "
            f"{format_count(int(is_mixed.sum()), 'site')}; the pooled "
            f"{metric} of {pooled.estimate:.3f} may reflect site."
        )
    indicators = (site[:, None] == np.arange(1, len(sites))).astype(float)
    outcomes = np.column_stack([target.encode_linear(scored.y)])
    outcomes, indicators = (columns - columns.mean(axis=0) for columns in (outcomes, indicators))
    if compute_association_p_value(outcomes, indicators, scored.group) >= ASSOCIATION_ALPHA:
        return None
    if not within_site.low > target.chance_level:
        return (
            "Site is associated with the label, and within sites the model is not significantly "
            "above chance, so any signal may be site alone."
        )
    if pooled.estimate - within_site.estimate >= compute_drop_threshold(target):
        return (
            f"Site is associated with the label, and raises the pooled {metric} to "
            f"{pooled.estimate:.3f}. Within sites the {metric} is {within_site.estimate:.3f}."
        )
    return None


def _find_high_outliers(values: Floats, gaps: Floats, precision: Floats) -> Mask:
    """Return the mask of `values` that significantly exceed the weighted mean of the others."""
    other_precision = precision.sum() - precision
    z, gap = (
        array - (precision @ array - precision * array) / other_precision
        for array in (values, gaps)
    )
    z /= np.sqrt(1 / precision + 1 / other_precision)
    return np.asarray((z > -ndtri(OUTLIER_SITE_ALPHA / len(z))) & (gap >= MIN_SITE_AUC_GAP))


def format_outlier_site_flag(
    target: Target,
    sites: Mapping[str, GroupMetrics],
    held_out: Mapping[str, GroupMetrics],
    min_class_sizes: Mapping[str, int],
    groups_per_subject: float,
) -> str | None:
    """Return a message if a site scores far above the others, or above its held-out score.

    `min_class_sizes` has the size of each site's smallest class. `groups_per_subject` is below 1 if
    subjects are related.
    """
    tested = {
        name: metrics for name, metrics in sites.items() if np.isfinite(metrics.main.estimate)
    }
    if len(tested) < 2:
        return None

    def to_auc_scale(values: list[float]) -> Floats:
        return np.asarray(1 - (1 - np.array(values)) * (1 - CHANCE_AUC) / (1 - target.chance_level))

    site_aucs = to_auc_scale([metrics.main.estimate for metrics in tested.values()])
    sizes = np.array([metrics.people for metrics in tested.values()])
    minority_sizes = np.array([min_class_sizes[name] for name in tested])
    # the equivalent number of binomial trials
    trial_counts = 3 * groups_per_subject * minority_sizes * (sizes - minority_sizes) / sizes

    def stabilize_variance(aucs: Floats) -> Floats:
        """Apply Anscombe's transformation, which makes the variance nearly constant."""
        return 2 * np.arcsin(np.sqrt((aucs * trial_counts + 3 / 8) / (trial_counts + 3 / 4)))

    other_aucs = (trial_counts @ site_aucs - trial_counts * site_aucs) / (
        trial_counts.sum() - trial_counts
    )
    lower_bounds = to_auc_scale([metrics.main.low for metrics in tested.values()])
    # An r rises with the range of the outcome at a site, so there only the second test applies.
    is_flagged = (
        _find_high_outliers(stabilize_variance(site_aucs), site_aucs, trial_counts)
        & (lower_bounds > other_aucs)
        & target.is_categorical
    )
    if tested.keys() <= held_out.keys():
        held_out_aucs = to_auc_scale([held_out[name].main.estimate for name in tested])
        # Both AUCs use the same subjects, and their training sets differ only by this site.
        paired_trial_counts = trial_counts / np.minimum(
            PAIRED_VARIANCE_FLOOR + PAIRED_VARIANCE_SLOPE * sizes / sizes.sum(), 1
        )
        is_flagged |= _find_high_outliers(
            stabilize_variance(site_aucs) - stabilize_variance(held_out_aucs),
            site_aucs - held_out_aucs,
            paired_trial_counts,
        )
    is_flagged &= (lower_bounds > CHANCE_AUC) & (
        np.minimum(minority_sizes, sizes - minority_sizes) >= MIN_SITE_CLASS_SIZE
    )
    if not is_flagged.any():
        return None
    metric = get_metric_kind(target.primary_metric).display_name
    descriptions = [
        f"{name} has an {metric} of {metrics.main.estimate:.3f}"
        + (f" ({held_out[name].main.estimate:.3f} when held out)" if name in held_out else "")
        for (name, metrics), is_outlier in zip(tested.items(), is_flagged, strict=True)
        if is_outlier
    ]
    other_mean = np.average(
        [metrics.main.estimate for metrics in tested.values()], weights=trial_counts * ~is_flagged
    )
    return (
        f"{join_words(descriptions)}, against {other_mean:.3f} elsewhere. Check whether "
        f"{'the groups' if target.is_categorical else 'those with high and low values'} there were "
        "recruited, scanned or preprocessed separately."
    )
