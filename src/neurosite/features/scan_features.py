"""The per-scan features that a model can request."""

from dataclasses import dataclass, field

import numpy as np

from neurosite.features.extractors import EXTRACTORS, EdgeExtractor, Extractor
from neurosite.features.scan_data import ScanData
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list

CONNECTOME_DESCRIPTIONS = {
    "pearson": "Pearson correlations",
    "spearman": "Spearman correlations",
    "partial": "partial correlations",
    "log": "the matrix logarithm of the shrunk correlation matrix",
}


@dataclass(frozen=True)
class Feature:
    """A request for the registered extractor named `kind`, with its parameters."""

    kind: str
    parameter: float = 0
    zero_fill: bool = False
    # Resolved on construction, so that it is pickled for workers, whose registry may lack it.
    extractor: Extractor = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.kind not in EXTRACTORS:
            raise NeurositeError(
                f"A feature's kind must be one of {format_list(EXTRACTORS, len(EXTRACTORS))}; "
                f"got {self.kind!r}."
            )
        object.__setattr__(self, "extractor", EXTRACTORS[self.kind](self.parameter, self.zero_fill))

    @classmethod
    def from_connectome(cls, kind: str, shrinkage: float = 0.5) -> "Feature":
        return cls(kind, shrinkage if kind in ("log", "partial") else 0)

    @property
    def is_edges(self) -> bool:
        return isinstance(self.extractor, EdgeExtractor)

    @property
    def is_cacheable(self) -> bool:
        """Whether the extractor is built in. The disk cache cannot detect changes to other code."""
        return type(self.extractor).__module__.startswith("neurosite.features.")

    @property
    def key(self) -> str:
        return f"{self.kind}-{float(self.parameter)!r}" + "-zero-fill" * self.zero_fill

    def count_columns(self, region_count: int) -> int:
        return self.extractor.count_columns(region_count)

    def compute(self, scan: ScanData) -> Floats:
        """Return the float32 values of this feature for `scan`."""
        if self.extractor.needs_series:
            scan.check_has_series()
        values = self.extractor.transform(scan).astype(np.float32, copy=False)
        return np.nan_to_num(values) if self.zero_fill else values


PEARSON = Feature("pearson")
LOG = Feature.from_connectome("log")
COVERAGE = Feature("coverage")
