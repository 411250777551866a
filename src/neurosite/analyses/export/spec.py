"""The spec of an export of connectomes."""

from collections.abc import Sequence
from dataclasses import dataclass

from neurosite.analyses.spec import AnalysisSpec
from neurosite.cohort.cohort import Cohort
from neurosite.features.connectomes import resolve_connectome_feature
from neurosite.io.size_limits import check_choice
from neurosite.support.files import PathLike


@dataclass(frozen=True, eq=False)
class ExportSpec(AnalysisSpec):
    """The arguments of `export`."""

    cohort: Cohort | PathLike | Sequence[PathLike]
    connectome: str = "pearson"
    harmonize: str | None = None

    def __post_init__(self) -> None:
        resolve_connectome_feature(self.connectome)
        check_choice("harmonize", self.harmonize, ["combat"])
