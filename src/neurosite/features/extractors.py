"""Extractors, which turn one scan into a vector, and their registry."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, TypeVar

import numpy as np

from neurosite.features import connectivity
from neurosite.features.edges import count_edges, to_edges, to_matrices
from neurosite.features.scan_data import ScanData, to_clipped_edges
from neurosite.support.arrays import Floats

# Replaces the Ledoit-Wolf estimate for precomputed matrices, whose sampling variance is unknown.
PRECOMPUTED_SHRINKAGE = 0.1
MIN_SHRINKAGE = 1e-3


@dataclass(frozen=True)
class Extractor(ABC):
    """Computes a vector from one scan alone. `transform` is called from several threads.

    Parameters
    ----------
    parameter : float
        The extractor's numeric setting, if it has one.
    zero_fill : bool
        Whether a missing value is 0 in place of NaN, as model files before format 3 require.
    """

    name: ClassVar[str]
    needs_series: ClassVar[bool] = False
    parameter: float = 0
    zero_fill: bool = False

    @abstractmethod
    def get_feature_names(self, regions: Sequence[str]) -> list[str]:
        """Return the name of each value of `transform`, for a view with these `regions`."""

    @abstractmethod
    def transform(self, scan: ScanData) -> Floats:
        """Return the vector of `scan`, with NaN for a missing value."""

    def count_columns(self, region_count: int) -> int:
        """Return the length of the vector, for a view with `region_count` regions."""
        return len(self.get_feature_names([str(index) for index in range(region_count)]))


EXTRACTORS: dict[str, type[Extractor]] = {}
ExtractorClass = TypeVar("ExtractorClass", bound=type[Extractor])


def register_extractor(extractor_class: ExtractorClass) -> ExtractorClass:
    """Add `extractor_class` to `EXTRACTORS` under its `name`, and return it."""
    EXTRACTORS[extractor_class.name] = extractor_class
    return extractor_class


class EdgeExtractor(Extractor):
    """A value for each pair of regions, which is missing where their correlation is."""

    @abstractmethod
    def compute_edges(self, scan: ScanData) -> Floats:
        """Return the upper triangle, row by row."""

    def get_feature_names(self, regions: Sequence[str]) -> list[str]:
        return [f"{first}--{second}" for first, second in combinations(regions, 2)]

    def count_columns(self, region_count: int) -> int:
        return count_edges(region_count)

    def transform(self, scan: ScanData) -> Floats:
        edges = self.compute_edges(scan)
        if not self.zero_fill and (is_missing := np.isnan(scan.pearson_edges)).any():
            return np.where(is_missing, np.nan, edges)
        return edges


@register_extractor
class PearsonExtractor(EdgeExtractor):
    """Pearson correlations."""

    name = "pearson"

    def compute_edges(self, scan: ScanData) -> Floats:
        return scan.pearson_edges


@register_extractor
class SpearmanExtractor(EdgeExtractor):
    """Spearman correlations. A precomputed matrix is used unchanged."""

    name = "spearman"

    def compute_edges(self, scan: ScanData) -> Floats:
        if not scan.has_series:
            return scan.pearson_edges
        return to_clipped_edges(connectivity.compute_spearman(scan.contents.runs))


@register_extractor
class PartialCorrelationExtractor(EdgeExtractor):
    """Partial correlations, with shrinkage `parameter`."""

    name = "partial"

    def compute_edges(self, scan: ScanData) -> Floats:
        matrix = scan.build_complete_matrix(self.zero_fill)
        return to_edges(connectivity.compute_partial_correlation(matrix, self.parameter))


@register_extractor
class LogarithmExtractor(EdgeExtractor):
    """The matrix logarithm of the correlations, with shrinkage `parameter`."""

    name = "log"

    def compute_edges(self, scan: ScanData) -> Floats:
        matrix = scan.build_complete_matrix(self.zero_fill)
        is_gram = scan.is_loaded and len(scan.contents.runs) == 1
        return to_edges(
            connectivity.compute_matrix_logarithm(matrix, self.parameter, is_gram=is_gram)
        )


@register_extractor
class LedoitWolfExtractor(EdgeExtractor):
    """Pearson correlations with Ledoit-Wolf shrinkage."""

    name = "ledoit-wolf"

    def compute_edges(self, scan: ScanData) -> Floats:
        shrinkage = PRECOMPUTED_SHRINKAGE
        if scan.has_series:
            shrinkage = connectivity.estimate_ledoit_wolf_shrinkage(scan.contents.standardized_runs)
        return (1 - max(shrinkage, MIN_SHRINKAGE)) * scan.pearson_edges


@register_extractor
class ProfileExtractor(EdgeExtractor):
    """Correlations between the rows of the Pearson matrix, with Ledoit-Wolf shrinkage."""

    name = "profiles"

    def compute_edges(self, scan: ScanData) -> Floats:
        is_missing = np.isnan(to_matrices(scan.pearson_edges, np.nan)).all(axis=0)
        is_observed = self.zero_fill | ~is_missing
        matrix = scan.build_complete_matrix(self.zero_fill)
        profiles = [connectivity.standardize_run(matrix[is_observed | ~is_observed.any()])]
        shrinkage = max(connectivity.estimate_ledoit_wolf_shrinkage(profiles), MIN_SHRINKAGE)
        return (1 - shrinkage) * to_clipped_edges(connectivity.compute_pearson(profiles))


@register_extractor
class EigenpairExtractor(Extractor):
    """The leading `parameter` eigenvalues of the Pearson matrix, each before its eigenvector."""

    name = "eigenvectors"

    def get_feature_names(self, regions: Sequence[str]) -> list[str]:
        ranks = range(1, int(self.parameter) + 1)
        return [f"{rank} {label}" for rank in ranks for label in ("eigenvalue", *regions)]

    def transform(self, scan: ScanData) -> Floats:
        matrix = scan.build_complete_matrix(self.zero_fill)
        return connectivity.compute_leading_eigenpairs(matrix, int(self.parameter)).ravel()


@register_extractor
class VolumeExtractor(Extractor):
    """`parameter` evenly spaced volumes of the standardised time series."""

    name, needs_series = "volumes", True

    def get_feature_names(self, regions: Sequence[str]) -> list[str]:
        volumes = range(1, int(self.parameter) + 1)
        return [f"{volume} {region}" for volume in volumes for region in regions]

    def transform(self, scan: ScanData) -> Floats:
        series = np.vstack([run * len(run) ** 0.5 for run in scan.contents.standardized_runs])
        count = int(self.parameter)
        return series[np.arange(count) * len(series) // count].ravel()


@register_extractor
class CoverageExtractor(Extractor):
    """The counts of retained and of censored volumes, then 1 for each missing region."""

    name = "coverage"

    def get_feature_names(self, regions: Sequence[str]) -> list[str]:
        return ["retained volumes", "censored volumes", *regions]

    def transform(self, scan: ScanData) -> Floats:
        contents = scan.contents
        is_connected = np.abs(contents.pearson_matrix) > 0
        if not scan.has_series:
            np.fill_diagonal(is_connected, False)
        counts = [contents.volume_count, contents.censored_count]
        return np.append(counts, ~is_connected.any(axis=0))
