"""Paired comparisons of two models' predictions for the same subjects."""

from collections.abc import Iterator

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.results.metrics import Difference
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.predictions import Predictions
from neurosite.support.arrays import Floats
from neurosite.targets import ScoredSubjects


def iter_paired_repeats(
    sample: SubjectMetadata, first: Predictions, second: Predictions
) -> Iterator[tuple[ScoredSubjects, ScoredSubjects]]:
    """Yield each repeat of `first` and `second`, restricted to their common subjects."""
    second_repeats = second.split_by_repeat(sample)
    for repeat, scored in first.split_by_repeat(sample).items():
        if (other := second_repeats.get(repeat)) and (
            is_shared := np.isin(scored.rows, other.rows)
        ).any():
            yield scored.select_rows(is_shared), other.select_rows(np.isin(other.rows, scored.rows))


def compare_predictions(
    sample: SubjectMetadata, first: Predictions, second: Predictions, uncertainty: IntervalEstimator
) -> dict[str, Difference]:
    """Return the metrics of `first` minus those of `second`, with paired tests."""
    metrics = sample.target.scorer.compute_metrics
    repeats = [(metrics(a), metrics(b), a) for a, b in iter_paired_repeats(sample, first, second)]
    return {
        name: uncertainty.estimate_difference(
            [(a[name] - b[name], scored) for a, b, scored in repeats], name
        )
        for name in sample.target.compared_metrics
    }


def adjust_holm(p: Floats) -> Floats:
    """Return Holm-adjusted p-values. NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)
