"""The spec of training one model on a whole cohort."""

from collections.abc import Mapping
from dataclasses import dataclass

from neurosite.analyses.spec import AnalysisSpec
from neurosite.cohort.cohort import Cohort
from neurosite.models.model_resolution import ModelsLike
from neurosite.models.registry import DEFAULT_MODEL
from neurosite.models.wrappers.tuned import SettingsGrid
from neurosite.support.files import PathLike
from neurosite.targets.binary import check_threshold


@dataclass(frozen=True, eq=False)
class TrainingSpec(AnalysisSpec):
    """The arguments of `train`."""

    cohort: Cohort | PathLike
    model: ModelsLike = DEFAULT_MODEL
    settings: Mapping[str, object] | None = None
    tune: SettingsGrid | None = None
    harmonize: str | None = None
    threshold: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
