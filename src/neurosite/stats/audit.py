"""The confound audit: how much of a model's performance site and other confounds explain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurosite.cohort.covariates import CONFOUNDS, COVARIATES, MOTION, SITE
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.results.metrics import (
    MIN_CLASS_COUNT,
    UNDEFINED_ESTIMATE,
    AdjustedMetric,
    Audit,
    Estimate,
    ExplainedVariance,
    JointTest,
    MatchedMetrics,
)
from neurosite.stats.confounds import (
    Confound,
    ConfoundAdjustment,
    build_adjustment,
    compute_association_p_value,
    select_confounds,
)
from neurosite.stats.flags import format_confound_flag, format_interaction_flag, format_site_flag
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.measurement_error import compute_retained_fractions, find_critical_reliability
from neurosite.support.arrays import Floats, Mask
from neurosite.targets import ScoredSubjects, Target
from neurosite.targets.predictions import center_within_strata

MOTION_CALIPER = 0.2  # standard deviations of log FD
MIN_MATCHED_COUNT = 20


def compute_explained_fraction(
    scores: Floats, labels: np.ndarray, covariates: Floats
) -> tuple[float, float]:
    """Return the partial R² of `covariates` for `scores` given `labels`, and its null mean."""
    is_observed = np.isfinite(np.column_stack([scores, covariates])).all(axis=1)
    base = np.column_stack([np.ones(is_observed.sum()), labels[is_observed]])
    residual_squares, ranks = [], []
    for design in (base, np.hstack([base, covariates[is_observed]])):
        weights, _, rank, _ = np.linalg.lstsq(design, scores[is_observed], rcond=None)
        residual_squares.append(np.square(scores[is_observed] - design @ weights).sum())
        ranks.append(rank)
    if ranks[1] in (ranks[0], is_observed.sum()) or residual_squares[0] < 1e-18:
        return np.nan, np.nan
    chance = (ranks[1] - ranks[0]) / (is_observed.sum() - ranks[0])
    return 1 - residual_squares[1] / residual_squares[0], chance


def match_by_motion(sample: SubjectMetadata) -> Mask:
    """Return the mask of subjects in greedy within-site pairs of two classes, matched on FD."""
    motion = np.log(np.maximum(sample.covariates[MOTION], 1e-3))
    is_matched, is_observed = np.zeros(len(sample), dtype=bool), np.isfinite(motion)
    caliper = MOTION_CALIPER * motion[is_observed].std() if is_observed.any() else 0
    for site in np.unique(sample.site[is_observed]):
        rows = np.flatnonzero(is_observed & (sample.site == site))
        rows = rows[np.argsort(motion[rows], kind="stable")]
        # The closest pair with different labels is always adjacent in this order.
        while len(rows) > 1:
            gaps = np.where(np.diff(sample.y[rows]) != 0, np.diff(motion[rows]), np.inf)
            index = int(gaps.argmin())
            if gaps[index] > caliper:
                break
            is_matched[rows[index : index + 2]] = True
            rows = np.concatenate([rows[:index], rows[index + 2 :]])
    return is_matched


def _average_explained_variance(
    target: Target, repeats: Sequence[ScoredSubjects], covariates: Floats
) -> ExplainedVariance:
    fractions = [
        compute_explained_fraction(
            scored.scores, target.encode_linear(scored.y), covariates[scored.rows]
        )
        for scored in repeats
    ]
    return ExplainedVariance(*np.mean(fractions, axis=0))


def _compute_matched_metrics(
    sample: SubjectMetadata, repeats: Sequence[ScoredSubjects], uncertainty: IntervalEstimator
) -> MatchedMetrics | None:
    if not sample.target.is_categorical:
        return None
    rows = repeats[0].rows[match_by_motion(sample.select_rows(repeats[0].rows))]
    if len(rows) < MIN_MATCHED_COUNT:
        return None
    matched = [
        subset for scored in repeats if (subset := scored.select_rows(np.isin(scored.rows, rows)))
    ]
    statistics = [(sample.target.scorer.compute_metrics(scored), scored) for scored in matched]
    auc, accuracy = (
        uncertainty.estimate_metric(
            name, [(metrics[name], scored) for metrics, scored in statistics]
        )
        for name in ("auc", "accuracy")
    )
    return MatchedMetrics(len(rows), auc, accuracy)


def _build_adjustments(
    target: Target,
    repeats: Sequence[ScoredSubjects],
    confounds: Sequence[Confound],
    use_scores: bool = True,
) -> list[ConfoundAdjustment]:
    adjustments = (build_adjustment(target, scored, confounds, use_scores) for scored in repeats)
    return list(filter(None, adjustments))


def _estimate_adjusted(
    target: Target, adjustments: Sequence[ConfoundAdjustment], uncertainty: IntervalEstimator
) -> Estimate:
    statistics = [(adjustment.compute_statistic(), adjustment.scored) for adjustment in adjustments]
    return uncertainty.estimate_metric(target.primary_metric, statistics)


def _audit_confound(
    target: Target,
    repeats: Sequence[ScoredSubjects],
    confound: Confound,
    uncertainty: IntervalEstimator,
) -> AdjustedMetric | None:
    """Adjust for `confound` alone, where it is recorded. Return None if it is constant there."""
    adjustments = _build_adjustments(target, repeats, [confound])
    if not adjustments or not (columns := adjustments[0].design.columns).size:
        return None
    first, bonferroni_factor = adjustments[0].scored, adjustments[0].design.candidate_count
    outcomes = center_within_strata(np.column_stack([target.encode_linear(first.y)]), first.site)
    scores = target.scorer.residualize(first, np.column_stack([first.scores]))
    unadjusted, estimate = np.nan, UNDEFINED_ESTIMATE
    if min(filter(None, target.count_subjects(first.y))) >= MIN_CLASS_COUNT:
        subsets = [adjustment.scored for adjustment in adjustments]
        unadjusted = float(
            np.mean(
                [
                    target.scorer.compute_primary_metric(
                        subset.y, subset.scores, subset.site, subset.fold
                    )
                    for subset in subsets
                ]
            )
        )
        estimate = _estimate_adjusted(target, adjustments, uncertainty)
    return AdjustedMetric(
        word=confound.display_name,
        people=len(first),
        unadjusted=unadjusted,
        label_p=min(
            bonferroni_factor * compute_association_p_value(outcomes, columns, first.group), 1
        ),
        score_p=min(
            bonferroni_factor
            * compute_association_p_value(
                scores, target.scorer.residualize(first, columns), first.group
            ),
            1,
        ),
        **{target.primary_metric: estimate},
    )


def _compute_critical_reliability(
    target: Target, adjustments: Sequence[ConfoundAdjustment], index: int, estimate: Estimate
) -> float:
    """Return the reliability at which the interval, moved with the estimate, reaches chance."""
    fractions = [
        compute_retained_fractions(
            adjustment.design,
            index,
            adjustment.scored.site,
            target.encode_linear(adjustment.scored.y),
            adjustment.scored.scores,
        )
        for adjustment in adjustments
    ]
    required_fraction = (estimate.estimate - estimate.low) / (
        estimate.estimate - target.chance_level
    )
    return find_critical_reliability(np.mean(fractions, axis=0), required_fraction)


def _run_joint_test(
    sample: SubjectMetadata,
    repeats: Sequence[ScoredSubjects],
    confounds: Sequence[Confound],
    uncertainty: IntervalEstimator,
    uses_brain: bool,
) -> tuple[list[Confound], Estimate, JointTest]:
    """Return the jointly adjusted confounds, the adjusted estimate, and the test's record."""
    target, rows = sample.target, repeats[0].rows
    selected = select_confounds(target, repeats[0], confounds)
    selected_keys = {confound.key for confound in selected}
    # The baseline's score is a function of the confounds, so it would select term after term.
    adjustments = _build_adjustments(target, repeats, selected, use_scores=uses_brain)
    is_supported = bool(adjustments) and all(
        adjustment.design.is_sufficient and adjustment.has_overlap for adjustment in adjustments
    )
    estimate = (
        _estimate_adjusted(target, adjustments, uncertainty) if is_supported else UNDEFINED_ESTIMATE
    )
    names = [confound.display_name for confound in selected]
    terms = (term for adjustment in adjustments for term in adjustment.design.format_terms(names))
    test = JointTest(
        status="tested",
        subject_count=len(adjustments[0].scored) if adjustments else 0,
        terms=list(dict.fromkeys(terms)),
        absent=[
            COVARIATES[name].display_name
            for name in CONFOUNDS
            if np.isnan(sample.covariates[name][rows].astype(float)).all()
        ],
        incomplete=[
            confound.display_name
            for confound in confounds
            if confound.key not in selected_keys and np.isnan(confound.values[rows]).any()
        ],
    )
    if all(confound.is_acquisition for confound in selected):
        test = replace(test, status="no-covariates")
    elif np.isnan(estimate.low):
        test = replace(test, status="insufficient-sample")
    elif estimate.low > target.chance_level:
        reliabilities = {
            confound.display_name: _compute_critical_reliability(
                target, adjustments, index, estimate
            )
            for index, confound in enumerate(selected)
            if not confound.is_acquisition
        }
        test = replace(test, critical_reliability=reliabilities)
    return selected, estimate, test


def audit_confounds(
    sample: SubjectMetadata,
    confounds: Sequence[Confound],
    repeats: Sequence[ScoredSubjects],
    within_site: Estimate,
    pooled: Estimate,
    uncertainty: IntervalEstimator,
    uses_brain: bool = True,
) -> Audit:
    """Audit one model's predictions, whose primary metric is `within_site` and `pooled`."""
    target, metric = sample.target, sample.target.primary_metric
    univariate = {
        confound.key: adjusted
        for confound in confounds
        if (adjusted := _audit_confound(target, repeats, confound, uncertainty))
    }
    selected, joint_estimate, joint_test = _run_joint_test(
        sample, repeats, confounds, uncertainty, uses_brain
    )
    confound_names = [confound.display_name for confound in selected]
    if np.ptp(repeats[0].site):
        confound_names.append(SITE)
    flags = {SITE: format_site_flag(target, repeats[0], within_site, pooled)}
    flags |= {key: format_confound_flag(target, adjusted) for key, adjusted in univariate.items()}
    if not any(flags[key] for key in univariate):
        flags["interaction"] = format_interaction_flag(
            target, joint_test, within_site, joint_estimate
        )
    estimates: dict[str, Any] = {f"within_site_{metric}": within_site}
    if confound_names:
        estimates[f"adjusted_{metric}"] = joint_estimate if selected else within_site
    return Audit(
        explained_by_site=_average_explained_variance(
            target, repeats, sample.site_indicators[:, 1:]
        ),
        explained_by_motion=_average_explained_variance(
            target, repeats, sample.covariates[MOTION][:, None]
        ),
        motion_matched=_compute_matched_metrics(sample, repeats, uncertainty),
        flags={key: message for key, message in flags.items() if message},
        confounds=confound_names,
        adjusted=univariate,
        joint_test=joint_test,
        **estimates,
    )
