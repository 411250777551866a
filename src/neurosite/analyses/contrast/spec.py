"""The spec of a contrast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosite.analyses.spec import AnalysisSpec
from neurosite.cohort.cohort import Cohort
from neurosite.features.connectomes import FISHER_Z, resolve_connectome_feature
from neurosite.io.networks import NetworkSources
from neurosite.results.contrast import ALPHA
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike

MIN_PERMUTATIONS = round(1 / ALPHA) - 1
MAX_PERMUTATIONS = 1_000_000
MIN_EDGE_THRESHOLD = 1.5  # below it, noise joins every region into one component


@dataclass(frozen=True, eq=False)
class ContrastSpec(AnalysisSpec):
    """The arguments of `contrast`."""

    cohort: Cohort | PathLike | Sequence[PathLike]
    networks: NetworkSources = None
    connectome: str = FISHER_Z
    permutations: int = 5000
    edge_threshold: float = 3.1
    seed: int = 0

    def __post_init__(self) -> None:
        resolve_connectome_feature(self.connectome)
        if not MIN_PERMUTATIONS <= self.permutations <= MAX_PERMUTATIONS:
            raise NeurositeError(
                f"`permutations` must be {MIN_PERMUTATIONS} to {MAX_PERMUTATIONS:,}; got "
                f"{self.permutations}."
            )
        if not MIN_EDGE_THRESHOLD <= self.edge_threshold < np.inf:
            raise NeurositeError(
                f"`edge_threshold` is a t of {MIN_EDGE_THRESHOLD} or more, not a p-value; got "
                f"{self.edge_threshold}."
            )
        if self.seed < 0:
            raise NeurositeError(f"`seed` must be 0 or more; got {self.seed}.")
