"""The spec of an external validation."""

from dataclasses import dataclass

from neurosite.analyses.prediction.spec import PredictionSpec
from neurosite.targets.binary import check_prevalence


@dataclass(frozen=True, eq=False)
class ValidationSpec(PredictionSpec):
    """The arguments of `validate`."""

    prevalence: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_prevalence(self.prevalence)
