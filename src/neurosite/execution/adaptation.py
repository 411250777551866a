"""Adaptation of a new site's scores to the mean held-out score of the training set.

It is one shift of the scores for the whole site, so it works for any model and keeps the
site's ranking.
"""

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import Classifier, clone_unfitted
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.protocols.folds import fit_subset
from neurosite.splits.inner import compute_held_out_scores
from neurosite.splits.outer import Split
from neurosite.support.arrays import Floats, Indices
from neurosite.support.errors import NeurositeError, format_list

ADAPTATION_DESCRIPTIONS = {
    "unlabelled": "uses unlabelled test scans",
    "controls": "uses known controls of the test site",
}
MIN_SCAN_COUNTS = {"unlabelled": 10, "controls": 5}
REFERENCE_FOLD_COUNT = 5


def check_adaptation(kind: str | None) -> None:
    if kind is not None and kind not in ADAPTATION_DESCRIPTIONS:
        raise NeurositeError(
            f"`adapt` must be one of {format_list(ADAPTATION_DESCRIPTIONS)}; got {kind!r}."
        )


def compute_reference_score(kind: str, scores: Floats, labels: np.ndarray) -> float:
    """Return the mean of held-out `scores`. In-sample scores would be too extreme."""
    return float(np.mean(scores[labels == 0] if kind == "controls" else scores))


def compute_site_shift(kind: str, reference: float, scores: Floats) -> float | None:
    """Return a site's additive shift from the `scores` of its scans or controls; None if too few.

    The difference is shrunk by its sampling variance, so that noise does not shift a small site.
    """
    if len(scores) < MIN_SCAN_COUNTS[kind]:
        return None
    variance = float(scores.var(ddof=1)) / len(scores)
    return shrink_difference(reference - float(scores.mean()), variance)


def shrink_difference(difference: float, variance: float) -> float:
    """Shrink `difference` toward 0, as far as its sampling `variance` could explain it."""
    return difference - variance / difference if difference**2 > variance else 0.0


def compute_leave_group_out_shifts(
    kind: str, reference: float, scores: Floats, sample: SubjectMetadata
) -> Floats:
    """Return each subject's additive shift, or NaN. It uses no label of the subject's group."""
    shifts = np.full(len(sample), np.nan)
    for site in np.unique(sample.site):
        rows = np.flatnonzero(sample.site == site)
        reference_rows = rows[sample.y[rows] == 0] if kind == "controls" else rows
        shifts[rows] = compute_site_shift(kind, reference, scores[reference_rows])
        for group in np.unique(sample.groups[reference_rows]) if kind == "controls" else ():
            other_scores = scores[reference_rows[sample.groups[reference_rows] != group]]
            shifts[rows[sample.groups[rows] == group]] = compute_site_shift(
                kind, reference, other_scores
            )
    return shifts


def adapt_test_fold(
    kind: str, model: Classifier, data: CohortFeatures, split: Split, scores: Floats
) -> tuple[Floats, list[str]]:
    """Return the adapted scores of a held-out site, and notes.

    With controls, each half of the site is adapted by the other half's, so that no subject's
    label affects their prediction.
    """
    rng = np.random.default_rng(model.random_state)
    train_metadata, test_metadata = (
        data.sample.select_rows(split.train),
        data.sample.select_rows(split.test),
    )

    def fit_and_score(train: Indices, test: Indices) -> Floats:
        fitted = fit_subset(clone_unfitted(model), data, split.train[train])
        return fitted.decision_function(data.build_matrix(model.get_inputs(), split.train[test]))

    held_out_scores = compute_held_out_scores(
        train_metadata, fit_and_score, REFERENCE_FOLD_COUNT, rng
    )
    reference = compute_reference_score(kind, held_out_scores, train_metadata.y)

    all_rows = np.ones(len(test_metadata), dtype=bool)
    parts = [(all_rows, all_rows)]
    if kind == "controls":
        groups = np.unique(test_metadata.groups)
        is_first_half = np.isin(test_metadata.groups, rng.permutation(groups)[: len(groups) // 2])
        parts = [
            (is_first_half, ~is_first_half & (test_metadata.y == 0)),
            (~is_first_half, is_first_half & (test_metadata.y == 0)),
        ]
    adapted, notes = scores.copy(), []
    for target_rows, reference_rows in parts:
        shift = compute_site_shift(kind, reference, scores[reference_rows])
        adapted[target_rows] += shift or 0
        if shift is None:
            notes = [f"{test_metadata.site[0]} has too few scans or controls to be fully adapted."]
    return adapted, notes
