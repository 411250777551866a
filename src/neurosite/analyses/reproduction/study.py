"""The data of a study: its evaluation specs, and the tables and claims that read their results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.cohort.cohort import Cohort
from neurosite.models.base import Classifier
from neurosite.models.linear.confounds import Confounds
from neurosite.splits.outer import KFOLD


def make_experiment_spec(
    cohort: Cohort, models: Mapping[str, Classifier], cv: str = KFOLD, view_index: int = 0
) -> EvaluationSpec:
    """Return the spec that runs `models` and the confounds model on one view of `cohort`."""
    return EvaluationSpec(
        replace(cohort, views=(cohort.views[view_index],), tables={}, predictors=()),
        {**models, Confounds.name: Confounds()},
        cv=cv,
        unseen_sites=False,
        stability=False,
        record_epoch_scores=True,
    )


@dataclass(frozen=True)
class StudyRow:
    """One system of a table. Published figures are percentages, or minutes, by metric."""

    label: str
    experiment: str
    model: str
    published: Mapping[str, float] = field(default_factory=dict)
    site: str | None = None
    note: str = ""


@dataclass(frozen=True)
class SweepPanel:
    """One curve of `metric` against a hyperparameter.

    `systems` maps each value of the hyperparameter to the label of a row of the table; string
    values are spaced evenly. `baseline` is the label of the row that is drawn as a horizontal line.
    """

    title: str
    axis_label: str
    metric: str
    systems: Mapping[str, str] | Mapping[float, str]
    baseline: str


@dataclass(frozen=True)
class StudyTable:
    name: str
    title: str
    metrics: tuple[str, ...]
    rows: list[StudyRow]
    is_plotted: bool = False
    reference_model: str | None = None  # if set, the rows are ranked and tested against it
    sweep_panels: tuple[SweepPanel, ...] = ()


@dataclass(frozen=True)
class Claim:
    """The hypothesis that `model` outperforms `reference_model`, for a paired test."""

    question: str
    experiment: str
    model: str
    reference_model: str
    metric: str = "accuracy"


@dataclass(frozen=True)
class Study:
    title: str
    experiments: dict[str, EvaluationSpec]  # by the name of their subdirectory
    tables: list[StudyTable]
    claims: list[Claim]
    connectomes_title: str  # for the description of the cohort, which both papers have
    plotted_models: tuple[str, ...] = ()  # models of the main experiment for brain maps and t-SNE
    maps_anticorrelation: bool = False  # draw the positive class's most anticorrelated regions


@dataclass(frozen=True)
class ComputeBudget:
    """The computing budget of a study. `full_sweeps` selects the full grids and epochs."""

    full_sweeps: bool = False
    has_gpu: bool = False


StudyBuilder = Callable[[Cohort, ComputeBudget], Study]
MAIN_EXPERIMENT, UNSEEN_SITES_EXPERIMENT = "main", "unseen-sites"
