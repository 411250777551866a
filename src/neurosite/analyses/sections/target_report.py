"""The report text and blocks that depend on the kind of target.

Subclasses import figures inside their methods, because commands print this text without loading
matplotlib.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from neurosite.quality.summary import CohortSummary
from neurosite.report.blocks import Block
from neurosite.report.formatting import format_inline_estimate, format_number, format_percent
from neurosite.report.tables import metric_table
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import ModelMetrics
from neurosite.results.result import Result
from neurosite.support.text_formatting import format_subject_count, join_words
from neurosite.targets import Target

if TYPE_CHECKING:
    from neurosite.report.figures.composite import Panel
    from neurosite.report.outputs import ReportFiles

WITHIN_SITE_NOTE = "These metrics were computed within sites."


class TargetReport:
    """The wording for one kind of target. The defaults suit any categorical target.

    Attributes
    ----------
    comparable_subjects : str
        The participants that a site needs for the primary metric to be defined.
    stratification : str
        The variable by which folds are stratified.
    adjustment_method : str
        A clause that states how confounds are adjusted for.
    small_sample_cause : str
        The reason why a joint adjustment is infeasible.
    minimum_size_unit : str
        What the minimum size of a site or subgroup counts.
    association_caption : str
        The caption of the table of associations with the outcome.
    below_chance_advice, shift_consequence, adaptation_advice : str
        Sentences for a validation that is below chance, or whose scores are shifted.
    has_class_specific_importance : bool
        Whether each edge's or measure's importance refers to a class of its own.
    prediction_column : str
        The column of a table of predictions that holds the predicted outcome.
    overview_metrics, training_metrics : tuple of str
        The additional columns of the summary table, and the metrics that `train` prints.
    """

    comparable_subjects: ClassVar[str] = "participants of different classes"
    stratification: ClassVar[str] = "class"
    adjustment_method: ClassVar[str] = (
        "the classes were balanced by overlap weights (Li et al. 2018) and the confounds were "
        "regressed out of the held-out scores"
    )
    small_sample_cause: ClassVar[str] = "the sample is too small or the classes overlap too little"
    minimum_size_unit: ClassVar[str] = "participants of each class"
    association_caption: ClassVar[str] = (
        "The proportion of the outcome's variance that each variable explains alone. It is not "
        "cross-validated, and is therefore optimistic for site. P-values are from chi-squared "
        "tests."
    )
    below_chance_advice: ClassVar[str] = "Check that the outcome is coded as in the training data."
    shift_consequence: ClassVar[str] = "bias the predictions without changing their ranking"
    adaptation_advice: ClassVar[str] = ""
    has_class_specific_importance: ClassVar[bool] = False
    prediction_column: ClassVar[str] = "predicted"
    overview_metrics: ClassVar[tuple[str, ...]] = ()
    training_metrics: ClassVar[tuple[str, ...]] = ("balanced_accuracy", "auc")

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def metric_name(self) -> str:
        """The primary metric's name, as used in a sentence."""
        return get_metric_kind(self.target.primary_metric).display_name

    @property
    def metric_phrase(self) -> str:
        """`metric_name` with any article that it takes in a sentence."""
        return f"the {self.metric_name}"

    @property
    def positive_direction(self) -> str:
        """The outcome that a positive importance indicates."""
        return "the class listed for that edge"

    def format_performance(self, result: Result, metrics: ModelMetrics) -> str:
        """Return the main result, as the continuation of a sentence about the model."""
        return f"achieved an {self.metric_name} of {format_inline_estimate(metrics.main)}."

    def format_unseen_site_performance(self, result: Result, metrics: ModelMetrics) -> str:
        """Return the sentences that give the leave-site-out `metrics`."""
        pooled = f", or {format_number(metrics.pooled_auc.estimate)} pooled over sites"
        return (
            f"The balanced accuracy was {format_percent(metrics.balanced_accuracy.estimate)} and "
            f"the AUC {format_inline_estimate(metrics.auc)}{pooled * result.is_within_sites}."
        )

    def format_decision_rule(self, result: Result) -> str:
        """Return the sentences that state how scores were converted to predictions."""
        return "Participants were assigned to the most probable class under equal priors."

    def format_predictions(self, predicted: pd.Series) -> str:
        """Return a sentence that summarises the `prediction_column` from `predict`."""
        classes = self.target.classes
        labels = self.target.format_labels(np.arange(len(classes)))
        counts = (
            f"{(predicted == label).sum():,} as {name}"
            for label, name in zip(labels, classes, strict=True)
        )
        return f"Classified {format_subject_count(predicted.count())}: {join_words(counts)}."

    def format_class_name(self, index: int) -> str:
        """Return the name of class `index`, with its role if it has one."""
        return self.target.classes[index]

    def build_main_panels(self, result: Result) -> list["Panel"]:
        """Return the panels of the main figure that show the first model's predictions."""
        return []

    def build_performance_blocks(
        self, result: Result, featured_models: Sequence[str], outputs: "ReportFiles"
    ) -> list[Block]:
        """Return the blocks that open the Performance section."""
        return [metric_table(result, self.target.summary_metrics, "Estimates with 95% CIs.")]

    def build_shift_columns(
        self, cohort: CohortSummary, predicted: dict[str, float]
    ) -> dict[str, list[str]]:
        """Return the observed and predicted outcome at each site of `predicted`, by heading."""
        site_counts = (cohort.sites[site].counts for site in predicted)
        name = join_words(cohort.classes[1:], "or")
        return {
            f"Observed {name}": [
                format_percent(1 - counts[0] / sum(counts)) for counts in site_counts
            ],
            f"Predicted {name}": [format_percent(fraction) for fraction in predicted.values()],
        }


def format_pooled_auc(metrics: ModelMetrics) -> str:
    """Return a sentence that gives the AUC over all participants."""
    return f"Pooled over sites, the AUC was {format_number(metrics.pooled_auc.estimate)}."
