"""The spec of a cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import pandas as pd
from numpy.typing import ArrayLike

from neurosite.analyses.spec import AnalysisSpec
from neurosite.cohort.cohort import Cohort
from neurosite.execution.adaptation import check_adaptation
from neurosite.io.networks import NetworkSources
from neurosite.models.model_resolution import ModelsLike
from neurosite.models.registry import DEFAULT_MODEL
from neurosite.models.wrappers.tuned import SettingsGrid
from neurosite.splits.folds import DEFAULT_FOLD_COUNT, WITHIN_SITE_FOLD_COUNT
from neurosite.splits.outer import KFOLD, WITHIN_SITE, Splitter
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike
from neurosite.targets.binary import check_prevalence, check_threshold

MAX_PERMUTATIONS = 100_000
DEFAULT_FOLD_COUNTS = {KFOLD: DEFAULT_FOLD_COUNT, WITHIN_SITE: WITHIN_SITE_FOLD_COUNT}


@dataclass(frozen=True, eq=False)
class EvaluationSpec(AnalysisSpec):
    """The arguments of `evaluate`, which documents all but the last two.

    Attributes
    ----------
    stability : bool
        Also fit two disjoint halves of the cohort, for the stability of importance.
    record_epoch_scores : bool
        Store a neural network's test scores after each epoch. Training never sees them.
    """

    cohort: Cohort | PathLike
    models: ModelsLike = DEFAULT_MODEL
    cv: "str | int | Splitter | None" = None
    folds: int | None = None
    repeats: int = 1
    seed: int = 0
    splits: PathLike | pd.DataFrame | None = None
    groups: str | ArrayLike | None = None
    settings: Mapping[str, object] | None = None
    tune: SettingsGrid | None = None
    harmonize: str | None = None
    adapt: str | None = None
    permutations: int = 0
    networks: NetworkSources = None
    prevalence: float | None = None
    threshold: float | None = None
    baseline: bool = True
    unseen_sites: bool = True
    stability: bool = True
    record_epoch_scores: bool = False

    def __post_init__(self) -> None:
        check_adaptation(self.adapt)
        if not 0 <= self.permutations <= MAX_PERMUTATIONS:
            raise NeurositeError(
                f"`permutations` must be 0 to {MAX_PERMUTATIONS}; got {self.permutations}."
            )
        if self.permutations and self.adapt:
            raise NeurositeError("`permutations` tests unadapted models; leave out `adapt`.")
        check_prevalence(self.prevalence)
        check_threshold(self.threshold)

        cv, folds = self.cv, self.folds
        if isinstance(cv, int | Integral) and folds in (None, cv):
            cv, folds = KFOLD, int(cv)
        if self.splits is None and (cv is None or isinstance(cv, str)):
            cv = cv or KFOLD
            folds = DEFAULT_FOLD_COUNTS.get(cv) if folds is None else folds
        object.__setattr__(self, "cv", cv)
        object.__setattr__(self, "folds", folds)
