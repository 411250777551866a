"""The records of `metrics.json`. An undefined number is NaN here, and null in the file."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field, fields, replace
from math import nan
from typing import Any, Generic, Literal, Self, TypeVar

from neurosite.support.records import Real, Record

Value = TypeVar("Value")
NOT_APPLICABLE: Any = None  # the value of a metric that the target does not define
MIN_CLASS_COUNT = 5  # participants of a class, below which a site or subgroup gets no estimate


class Estimate(Record):
    """A point estimate and its 95% confidence interval."""

    estimate: Real
    low: Real
    high: Real


UNDEFINED_ESTIMATE = Estimate(nan, nan, nan)


class Difference(Estimate):
    """One model's metric minus another's, with the two-sided p-value of a paired test."""

    p: Real


class SiteAccuracy(Estimate):
    """The accuracy of decoding site from a representation; `chance` is the majority rate."""

    chance: Real


class PrimaryMetric(Generic[Value], Record):
    """The primary metric: `auc` for classification, and `r` for regression."""

    _: KW_ONLY
    auc: Value = NOT_APPLICABLE
    r: Value = NOT_APPLICABLE

    @property
    def main(self) -> Value:
        return self.r if self.auc is None else self.auc


class Metrics(PrimaryMetric[Value]):
    """Performance metrics. One that the target does not define is None, and is not stored.

    The AUC, balanced accuracy, sensitivity, specificity, r, R² and MAE are computed within sites;
    the others are pooled. `bias` is the mean of predicted minus observed, `coverage` the fraction
    inside their 90% prediction intervals, and `pooled_r2` is relative to the training mean.
    """

    _: KW_ONLY
    accuracy: Value = NOT_APPLICABLE
    balanced_accuracy: Value = NOT_APPLICABLE
    sensitivity: Value = NOT_APPLICABLE
    specificity: Value = NOT_APPLICABLE
    precision: Value = NOT_APPLICABLE
    recall: Value = NOT_APPLICABLE
    f1: Value = NOT_APPLICABLE
    macro_precision: Value = NOT_APPLICABLE
    macro_f1: Value = NOT_APPLICABLE
    brier: Value = NOT_APPLICABLE
    r2: Value = NOT_APPLICABLE
    mae: Value = NOT_APPLICABLE
    bias: Value = NOT_APPLICABLE
    coverage: Value = NOT_APPLICABLE
    interval_width: Value = NOT_APPLICABLE
    pooled_r: Value = NOT_APPLICABLE
    pooled_r2: Value = NOT_APPLICABLE
    pooled_mae: Value = NOT_APPLICABLE

    def withhold_small_classes(self, counts: Sequence[int], undefined: Value) -> Self:
        """Set to `undefined` each metric that needs a class with under `MIN_CLASS_COUNT` members.

        `counts` has the size of each class, or the sample size if the target is continuous.
        """
        smallest = min((count for count in counts if count), default=0)
        sizes = dict.fromkeys((metric.name for metric in fields(Metrics)), smallest)
        if len(counts) == 2:
            negatives, positives = counts
            sizes = dict.fromkeys(sizes, min(counts)) | {"accuracy": smallest, "brier": smallest}
            sizes |= {"sensitivity": positives, "recall": positives, "specificity": negatives}
        withheld: dict[str, Any] = {
            name: undefined
            for name, size in sizes.items()
            if size < MIN_CLASS_COUNT and getattr(self, name) is not None
        }
        return replace(self, **withheld)


class GroupMetrics(Metrics[Estimate]):
    """The metrics of a site or subgroup. `class_counts` is keyed by class name."""

    people: int
    positives: int = NOT_APPLICABLE
    class_counts: dict[str, int] = NOT_APPLICABLE


class FoldMetrics(Metrics[Real]):
    """The metrics and fit diagnostics of one test fold."""

    repeat: int
    fold: int
    people: int
    training_size: int = 0
    site_accuracy: Real = float("nan")
    chosen: dict[str, object] | None = None
    view_weights: dict[str, Real] | None = None
    autoencoder_explained_variance: Real | None = None


class CalibrationCurve(Record):
    """A reliability curve. Slope 1 and intercept 0 are ideal; a lower slope is overconfidence."""

    slope: Real
    intercept: Real
    predicted: list[Real]
    observed: list[Real]


class RocCurve(Record):
    false_positive_rate: list[Real]
    sensitivity: list[Real]


class ExplainedVariance(Record):
    """The fraction of score variance that a variable explains, given the outcome."""

    share: Real
    chance: Real


class MatchedMetrics(Record):
    people: int
    auc: Estimate
    accuracy: Estimate


class AdjustedMetric(PrimaryMetric[Estimate]):
    """The primary metric with and without adjustment for one confound, in complete cases.

    `label_p` tests the confound's association with the outcome within sites, and `score_p` its
    association with the score within sites and classes.
    """

    word: str
    people: int
    unadjusted: Real
    label_p: Real
    score_p: Real


class JointTest(Record):
    """How `adds_to_confounds` was tested.

    Attributes
    ----------
    status : {"tested", "no-covariates", "insufficient-sample"}
        Site and the acquisition variables do not count as covariates.
    subject_count : int
        The complete cases, at sites where the outcome varies.
    terms : list of str
        The splines and interactions that were selected.
    absent : list of str
        Those of age, sex, IQ and motion that are missing for all participants.
    incomplete : list of str
        The variables that were recorded for too few participants to be adjusted for.
    critical_reliability : dict
        If the adjusted interval lies above chance: by variable, the reliability at or below which
        it would not. NaN if no reliability that the data allow would change that.
    """

    status: Literal["tested", "no-covariates", "insufficient-sample"]
    subject_count: int
    terms: list[str]
    absent: list[str]
    incomplete: list[str]
    critical_reliability: dict[str, Real] = field(default_factory=dict)


class Audit(Record):
    """How much of a model's performance the confounds could explain.

    Attributes
    ----------
    flags : dict
        A message for each variable that may explain much of it, and for `one_site` and
        `interaction`.
    confounds : list of str
        The variables of the joint adjustment, by display name.
    adjusted : dict
        By variable, the metric adjusted for that variable alone.
    adjusted_auc, adjusted_r : Estimate, optional
        The metric adjusted for all of `confounds` jointly.
    joint_test : JointTest, optional
        Results of 0.3.0 and earlier have none.
    """

    explained_by_site: ExplainedVariance
    explained_by_motion: ExplainedVariance
    motion_matched: MatchedMetrics | None
    flags: dict[str, str]
    confounds: list[str] = field(default_factory=list)
    adjusted: dict[str, AdjustedMetric] = field(default_factory=dict)
    within_site_auc: Estimate = NOT_APPLICABLE
    within_site_r: Estimate = NOT_APPLICABLE
    adjusted_auc: Estimate | None = None
    adjusted_r: Estimate | None = None
    joint_test: JointTest | None = None

    @property
    def jointly(self) -> Estimate | None:
        return self.adjusted_auc or self.adjusted_r


class Verdicts(Record):
    """Significance tests of a model. False means not significant, and None not tested.

    A model beats chance if the interval of its AUC lies above 0.5, or that of its r above 0. It
    adds to the confounds if the interval of the audit's `adjusted_auc` or `adjusted_r` does too.
    """

    beats_chance: bool | None
    adds_to_confounds: bool | None


class PermutationTest(Record):
    count: int
    observed_auc: Real = NOT_APPLICABLE
    null_auc: list[Real] = NOT_APPLICABLE
    observed_r: Real = NOT_APPLICABLE
    null_r: list[Real] = NOT_APPLICABLE

    @property
    def observed(self) -> Real:
        return self.observed_r if self.observed_auc is None else self.observed_auc

    @property
    def null(self) -> list[Real]:
        return self.null_auc or self.null_r


class ModelMetrics(Metrics[Estimate]):
    """One model's held-out performance. Each metric, such as `auc`, is an `Estimate`.

    Attributes
    ----------
    pooled_auc, pooled_balanced_accuracy, pooled_sensitivity, pooled_specificity : Estimate
        Pooled over sites, as most publications report them.
    headline : {"within-site", "pooled"}
        How the primary metrics were computed. Only results of 0.2.0 and earlier are pooled.
    intervals : str
        The interpretation of the confidence intervals.
    per_class : dict
        For a multiclass target, the one-vs-rest metrics of each class.
    confusion : list of lists
        For a multiclass target, counts by observed and predicted class, averaged over repeats.
    subgroups : dict
        By variable, then by group.
    comparisons : dict
        By the other model, then by metric.
    adaptation : str, optional
        Which data of the test sites were used to adapt the scores.
    unseen_sites : ModelMetrics, optional
        The metrics of leave-site-out cross-validation.
    """

    _: KW_ONLY
    pooled_auc: Estimate = NOT_APPLICABLE
    pooled_balanced_accuracy: Estimate = NOT_APPLICABLE
    pooled_sensitivity: Estimate = NOT_APPLICABLE
    pooled_specificity: Estimate = NOT_APPLICABLE
    headline: Literal["within-site", "pooled"]
    verdicts: Verdicts
    people: int
    repeats: int
    intervals: str
    calibration: CalibrationCurve = NOT_APPLICABLE
    roc: RocCurve = NOT_APPLICABLE
    per_class: dict[str, GroupMetrics] = NOT_APPLICABLE
    confusion: list[list[Real]] = NOT_APPLICABLE
    site_accuracy: SiteAccuracy | None
    per_site: dict[str, GroupMetrics]
    subgroups: dict[str, dict[str, GroupMetrics]]
    audit: Audit
    per_fold: list[FoldMetrics]
    comparisons: dict[str, dict[str, Difference]] = field(default_factory=dict)
    ppv: Estimate | None = None
    npv: Estimate | None = None
    adaptation: str | None = None
    p_value: Real | None = None
    permutation: PermutationTest | None = None
    unseen_sites: "ModelMetrics | None" = None

    @property
    def pooled(self) -> Estimate:
        """The primary metric, pooled over sites."""
        return self.pooled_auc or self.pooled_r
