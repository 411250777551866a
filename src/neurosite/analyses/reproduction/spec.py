"""The spec of a reproduction of a study."""

from dataclasses import dataclass

from neurosite.analyses.reproduction import field, mixup, msainn
from neurosite.analyses.reproduction.study import StudyBuilder
from neurosite.analyses.spec import AnalysisSpec
from neurosite.cohort.cohort import Cohort
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike

STUDIES: dict[str, StudyBuilder] = {
    "msainn": msainn.build_study,
    "mixup": mixup.build_study,
    "field": field.build_study,
}


@dataclass(frozen=True, eq=False)
class ReproductionSpec(AnalysisSpec):
    """The arguments of `reproduce`."""

    study: str
    cohort: Cohort | PathLike
    quick: bool = False
    full_sweeps: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_study_name(self.study)


def check_study_name(study: str) -> None:
    if study not in STUDIES:
        raise NeurositeError(f"There is no study {study!r}. Choose from {format_list(STUDIES)}.")
