"""The input of an extractor: one scan, with the intermediate results that extractors share."""

from typing import NamedTuple

import numpy as np

from neurosite.cohort.cohort import Scan, ScanRuns
from neurosite.features import connectivity
from neurosite.features.edges import to_edges, to_matrices
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError
from neurosite.support.files import compute_digest


class ScanContents(NamedTuple):
    """A scan's data. Precomputed matrices have no runs, and their counts are NaN."""

    pearson_matrix: Floats
    runs: list[Floats]  # each of shape (volumes, regions)
    standardized_runs: list[Floats]
    volume_count: float
    censored_count: float


class ScanData:
    """One scan, which is read at most once and only on demand.

    It avoids `cached_property`, which before Python 3.12 holds one lock for all instances.

    Parameters
    ----------
    scan : Scan
    kind : {"series", "matrix"}
    fingerprint : str, optional
        The hash from an earlier read, which the scan must still have.
    pearson_edges : array of shape (edges,), optional
        From an earlier read. A feature that needs nothing else does not read the scan again.
    """

    def __init__(
        self,
        scan: Scan,
        kind: str,
        fingerprint: str | None = None,
        pearson_edges: Floats | None = None,
    ) -> None:
        self._scan, self._kind, self._pearson_edges = scan, kind, pearson_edges
        self._contents: ScanContents | None = None
        self._is_fingerprint_current = fingerprint is None
        self.fingerprint = fingerprint or self._compute_fingerprint()
        self.has_series = kind == "series"

    @property
    def is_loaded(self) -> bool:
        return self._contents is not None

    @property
    def contents(self) -> ScanContents:
        if self._contents is None:
            if not self._is_fingerprint_current:
                self.check_unchanged()
            self._contents = _build_contents(self._scan.read(), has_series=self.has_series)
        return self._contents

    @property
    def pearson_edges(self) -> Floats:
        """Pearson correlations, with NaN for a missing edge."""
        if self._pearson_edges is None:
            self._pearson_edges = to_clipped_edges(self.contents.pearson_matrix)
        return self._pearson_edges

    def build_complete_matrix(self, zero_fill: bool = False) -> Floats:
        """Return the Pearson matrix, with missing edges estimated or, with `zero_fill`, 0."""
        matrix = to_matrices(self.pearson_edges)
        if not np.isnan(self.pearson_edges).any():
            return matrix
        return np.nan_to_num(matrix) if zero_fill else connectivity.complete_correlations(matrix)

    def check_has_series(self) -> None:
        """Raise NeurositeError if the scan is a precomputed matrix."""
        if not self.has_series:
            raise NeurositeError(
                f"{self._scan.name} is a ready matrix, and this model needs time series. "
                "Choose another model."
            )

    def check_unchanged(self) -> None:
        """Raise NeurositeError if the scan's hash differs from `fingerprint`."""
        if self._compute_fingerprint() != self.fingerprint:
            raise NeurositeError(
                f"{self._scan.name}, or a file that is read with it, was modified after the cohort "
                "was loaded. Load the cohort again, and leave its data unchanged during the "
                "analysis."
            )

    def _compute_fingerprint(self) -> str:
        return compute_digest(self._kind, self._scan.compute_fingerprint())


def _build_contents(runs: ScanRuns, *, has_series: bool) -> ScanContents:
    if not has_series:
        return ScanContents(connectivity.pool_runs(runs, [1] * len(runs)), [], [], np.nan, np.nan)
    usable_runs = [run for run in runs if len(run) >= connectivity.MIN_VOLUMES]
    usable_runs = usable_runs or [np.zeros((1, runs[0].shape[1]))]
    standardized_runs = [connectivity.standardize_run(run) for run in usable_runs]
    return ScanContents(
        connectivity.compute_pearson(standardized_runs),
        usable_runs,
        standardized_runs,
        sum(map(len, runs)),
        runs.censored_count,
    )


def to_clipped_edges(matrix: Floats) -> Floats:
    """Return the edges of a correlation `matrix` as float32, clipped to [-1, 1]."""
    edges = to_edges(matrix).astype(np.float32, copy=False)
    return np.clip(edges, -1, 1, out=edges)
