"""Calibration curves, ROC curves and confusion matrices, pooled over sites."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from neurosite.results.metrics import CalibrationCurve, RocCurve
from neurosite.targets import ScoredSubjects
from neurosite.targets.calibration import fit_logistic_curve

ROC_POINT_COUNT = 101
MAX_CALIBRATION_BINS = 10


def compute_calibration_curve(repeats: Sequence[ScoredSubjects]) -> CalibrationCurve:
    y = np.concatenate([scored.y for scored in repeats])
    probability = np.concatenate([scored.probability for scored in repeats])
    if np.isnan(probability).any():
        return CalibrationCurve(np.nan, np.nan, [], [])
    log_odds = logit(np.clip(probability, 1e-15, 1 - 1e-15))
    positives, negatives = log_odds[y == 1], log_odds[y == 0]
    slope = intercept = np.nan  # the fit diverges if the classes are separable
    if len(positives) * len(negatives) and (
        positives.min() < negatives.max() and negatives.min() < positives.max()
    ):
        slope, intercept = map(float, fit_logistic_curve(log_odds, y))
    bin_count = int(np.clip(len(repeats[0]) // 20, 2, MAX_CALIBRATION_BINS))
    bins = [rows for rows in np.array_split(np.argsort(log_odds), bin_count) if len(rows)]
    predicted = [probability[rows].mean() for rows in bins]
    return CalibrationCurve(slope, intercept, predicted, [y[rows].mean() for rows in bins])


def compute_roc_curve(repeats: Sequence[ScoredSubjects]) -> RocCurve:
    """Return the sensitivity at each false-positive rate, averaged over repeats."""
    rates, curves = np.linspace(0, 1, ROC_POINT_COUNT), []
    for scored in repeats:
        if np.ptp(scored.y):
            order = np.argsort(-scored.scores)
            is_threshold = np.append(np.diff(scored.scores[order]) != 0, True)
            true_positives, false_positives = (
                np.append(0, np.cumsum(scored.y[order] == y)[is_threshold]) for y in (1, 0)
            )
            curves.append(
                np.interp(
                    rates,
                    false_positives / false_positives[-1],
                    true_positives / true_positives[-1],
                )
            )
    sensitivity = np.mean(curves, axis=0).round(4) if curves else np.full(ROC_POINT_COUNT, np.nan)
    return RocCurve(rates.round(2).tolist(), sensitivity.tolist())


def compute_confusion_matrix(
    repeats: Sequence[ScoredSubjects], class_count: int
) -> list[list[float]]:
    """Return the counts by observed (row) and predicted class, averaged over repeats."""
    counts = [
        np.bincount(scored.y * class_count + scored.predicted, minlength=class_count**2)
        for scored in repeats
    ]
    return list(np.mean(counts, axis=0).reshape(class_count, class_count).tolist())
