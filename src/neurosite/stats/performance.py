"""Computation of the records of `metrics.json` from predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.results.metrics import (
    MIN_CLASS_COUNT,
    UNDEFINED_ESTIMATE,
    Estimate,
    FoldMetrics,
    GroupMetrics,
    Metrics,
    ModelMetrics,
    Verdicts,
)
from neurosite.stats.audit import audit_confounds
from neurosite.stats.confounds import Confound
from neurosite.stats.curves import (
    compute_calibration_curve,
    compute_confusion_matrix,
    compute_roc_curve,
)
from neurosite.stats.flags import format_outlier_site_flag
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.predictions import Predictions
from neurosite.support.arrays import Mask
from neurosite.support.resource_limits import limit_threads
from neurosite.targets import BinaryTarget, MulticlassTarget, ScoredSubjects, Target
from neurosite.targets.classification_metrics import compute_predictive_values
from neurosite.targets.multiclass import split_one_vs_rest

METRIC_NAMES = tuple(field.name for field in fields(Metrics))
WITHIN_SITE_METRICS = ("auc", "balanced_accuracy", "r", "r2", "mae")
CLASS_RATES = ("sensitivity", "specificity")
MAX_SUBGROUP_COUNT = 12  # per variable


def compute_point_metrics(sample: SubjectMetadata, predictions: Predictions) -> dict[str, float]:
    """Return the metrics of predictions of a single repeat, without intervals."""
    (scored,) = predictions.split_by_repeat(sample).values()
    return _compute_metric_values(sample.target, scored)


def _compute_metric_values(target: Target, scored: ScoredSubjects) -> dict[str, float]:
    metrics = target.scorer.compute_metrics(scored)
    return {name: metrics[name].value for name in METRIC_NAMES if name in metrics}


@dataclass(frozen=True)
class PerformanceEvaluator:
    """Computes the metrics of any model's predictions for one sample.

    For a fixed model on a new cohort, pass `IntervalEstimator(cross_validated=False)`.
    """

    sample: SubjectMetadata
    confounds: Sequence[Confound]
    uncertainty: IntervalEstimator
    prevalence: float | None = None
    uses_brain: bool = True  # False for the baseline model

    def compute_model_metrics(
        self, predictions: Predictions, unseen_sites: ModelMetrics | None = None
    ) -> ModelMetrics:
        """Return all metrics. `unseen_sites` has those of leave-site-out cross-validation."""
        sample, by_repeat = self.sample, predictions.split_by_repeat(self.sample)
        repeats = list(by_repeat.values())
        overall: dict[str, Any] = self._estimate_metrics(sample.target, repeats)
        site_metrics = self._compute_metrics_by_group(
            repeats, {site: sample.site == site for site in np.unique(sample.site).tolist()}
        )

        within_site, pooled = (
            overall[prefix + sample.target.primary_metric] for prefix in ("", "pooled_")
        )
        with limit_threads(1):  # the audit's products are too small to parallelise
            audit = audit_confounds(
                sample,
                self.confounds,
                repeats,
                within_site,
                pooled,
                self.uncertainty,
                self.uses_brain,
            )
        groups_per_subject = len(np.unique(repeats[0].group)) / len(repeats[0])
        held_out = unseen_sites.per_site if unseen_sites else {}
        scored_by_site = {
            name: repeats[0].select_rows(sample.site[repeats[0].rows] == name)
            for name in site_metrics
        }
        min_class_sizes = {
            name: site_scored.min_class_size if site_scored else 1
            for name, site_scored in scored_by_site.items()
        }
        if message := format_outlier_site_flag(
            sample.target, site_metrics, held_out, min_class_sizes, groups_per_subject
        ):
            audit = replace(audit, flags=audit.flags | {"one_site": message})
        is_tested = audit.joint_test is not None and audit.joint_test.status == "tested"
        beats_chance = self._is_above_chance(within_site)
        is_adjusted_significant = self._is_above_chance(audit.jointly) if is_tested else None
        return ModelMetrics(
            **overall,
            headline="within-site",
            verdicts=Verdicts(beats_chance, is_adjusted_significant and beats_chance),
            people=len(np.unique(predictions.rows)),
            repeats=len(repeats),
            intervals=self.uncertainty.description,
            **self._compute_target_fields(repeats),
            site_accuracy=None,
            per_site=site_metrics,
            subgroups={
                confound.key: self._compute_metrics_by_group(repeats, groups)
                for confound in self.confounds
                if not confound.is_acquisition
                and len(groups := build_subgroup_masks(confound)) <= MAX_SUBGROUP_COUNT
            },
            audit=audit,
            per_fold=[
                self._compute_fold_metrics(scored.select_rows(scored.fold == fold), repeat, fold)
                for repeat, scored in by_repeat.items()
                for fold in np.unique(scored.fold).tolist()
            ],
            unseen_sites=unseen_sites,
        )

    def _compute_fold_metrics(self, scored: ScoredSubjects, repeat: int, fold: int) -> FoldMetrics:
        target = self.sample.target
        metrics = FoldMetrics.from_json(
            _compute_metric_values(target, scored)
            | {"repeat": repeat, "fold": fold, "people": len(scored)}
        )
        if not self.uncertainty.new_sites:
            return metrics
        # A held-out site's fold gives that site's estimates.
        return metrics.withhold_small_classes(target.count_subjects(scored.y), np.nan)

    def _compute_target_fields(self, repeats: Sequence[ScoredSubjects]) -> dict[str, Any]:
        """Return the fields of `ModelMetrics` that depend on the kind of target."""
        match self.sample.target:
            case BinaryTarget():
                return {
                    "calibration": compute_calibration_curve(repeats),
                    "roc": compute_roc_curve(repeats),
                }
            case MulticlassTarget(classes=names):
                one_vs_rest = zip(names, *map(split_one_vs_rest, repeats), strict=True)
                per_class = {
                    name: self._compute_group_metrics(BinaryTarget((f"not {name}", name)), scored)
                    for name, *scored in one_vs_rest
                }
                return {
                    "per_class": per_class,
                    "confusion": compute_confusion_matrix(repeats, len(names)),
                }
        return {}

    def _is_above_chance(self, metric: Estimate | None) -> bool | None:
        if metric is None or np.isnan(metric.low):
            return None
        return bool(metric.low > self.sample.target.chance_level)

    def _estimate_metrics(
        self, target: Target, repeats: Sequence[ScoredSubjects]
    ) -> dict[str, Estimate]:
        statistics = [target.scorer.compute_metrics(scored) for scored in repeats]
        if self.prevalence:
            statistics = [
                metrics | compute_predictive_values(metrics, self.prevalence)
                for metrics in statistics
            ]
        return {
            name: self.uncertainty.estimate_metric(
                name,
                [
                    (by_name[name], subjects)
                    for by_name, subjects in zip(statistics, repeats, strict=True)
                ],
            )
            for name in statistics[0]
        }

    def _compute_metrics_by_group(
        self, repeats: Sequence[ScoredSubjects], groups: dict[str, Mask]
    ) -> dict[str, GroupMetrics]:
        group_metrics = {}
        for name, members in groups.items():
            if subsets := [
                subset for scored in repeats if (subset := scored.select_rows(members[scored.rows]))
            ]:
                group_metrics[name] = self._compute_group_metrics(self.sample.target, subsets)
        return group_metrics

    def _compute_group_metrics(
        self, target: Target, repeats: Sequence[ScoredSubjects]
    ) -> GroupMetrics:
        first_indices = np.unique(
            np.concatenate([scored.rows for scored in repeats]), return_index=True
        )[1]
        y = np.concatenate([scored.y for scored in repeats])[first_indices]
        is_comparable = np.concatenate([scored.is_comparable for scored in repeats])[first_indices]
        counts, estimates = target.count_subjects(y), self._estimate_metrics(target, repeats)
        # The within-site metrics rest only on the sites at which the outcome varies.
        comparable_counts = target.count_subjects(y[is_comparable])
        if min(filter(None, comparable_counts), default=0) < MIN_CLASS_COUNT:
            estimates |= {
                name: UNDEFINED_ESTIMATE for name in WITHIN_SITE_METRICS if name in estimates
            }
            estimates |= {
                name: estimates[f"pooled_{name}"] for name in CLASS_RATES if name in estimates
            }
        content: dict[str, Any] = {key: estimates[key] for key in METRIC_NAMES if key in estimates}
        if target.is_categorical:
            content["class_counts"] = dict(zip(target.classes, counts, strict=True))
        if target.is_binary:
            content["positives"] = counts[1]
        return GroupMetrics(len(y), **content).withhold_small_classes(counts, UNDEFINED_ESTIMATE)


def build_subgroup_masks(confound: Confound) -> dict[str, Mask]:
    """Return a mask for each level or tertile of `confound`, and one for missing values."""
    values = confound.values
    low, high = np.nanquantile(values, [1 / 3, 2 / 3])
    groups = {level: values == code for code, level in enumerate(confound.levels)}
    if not groups and len(distinct := np.unique(values[np.isfinite(values)])) <= 3:
        groups = {f"{value:g}": values == value for value in distinct}
    groups = groups or {
        f"up to {low:.3g}": values <= low,
        f"{low:.3g} to {high:.3g}": (low < values) & (values <= high),
        f"over {high:.3g}": values > high,
    }
    return groups | {"unknown": np.isnan(values) | groups.get("unknown", False)}
