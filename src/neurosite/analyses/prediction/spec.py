"""The spec of applying a saved model to new scans."""

from collections.abc import Sequence
from dataclasses import dataclass

from neurosite.analyses.new_cohort.new_scans import DEFAULT_READ_OPTIONS, ScanSource
from neurosite.analyses.spec import AnalysisSpec
from neurosite.execution.adaptation import check_adaptation
from neurosite.io.options import ReadOptions
from neurosite.quality.filters import Filters
from neurosite.results.saved_model import SavedModel
from neurosite.support.files import PathLike
from neurosite.targets.binary import check_threshold


@dataclass(frozen=True, eq=False)
class PredictionSpec(AnalysisSpec):
    """The arguments of `predict`. `read_options` holds those that it shares with `load_cohort`."""

    model: SavedModel | PathLike
    data: ScanSource = ()
    read_options: ReadOptions = DEFAULT_READ_OPTIONS
    skip: Sequence[PathLike] = ()
    training_data: ScanSource | None = None
    adapt: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        self.build_filters()  # validates the limits before any file is read
        check_adaptation(self.adapt)
        check_threshold(self.threshold)

    def build_filters(self) -> Filters:
        """Return the inclusion criteria among `read_options`."""
        options = self.read_options
        return Filters(options.max_fd, options.min_volumes, options.max_missing, options.where)
