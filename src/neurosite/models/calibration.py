"""Setting `boundary_` and `calibration_` of a model during its fit."""

from collections.abc import Callable

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import Classifier, make_rng
from neurosite.splits.inner import CALIBRATION_FOLD_COUNT, compute_held_out_scores
from neurosite.support.arrays import Floats, Indices
from neurosite.targets.calibration import ScoreCalibration

# Maps training and test indices to the raw scores of the test rows.
FoldScorer = Callable[[Indices, Indices], Floats]


def set_calibration(model: Classifier, calibration: ScoreCalibration) -> None:
    model.boundary_, model.calibration_ = calibration.boundary, calibration.curve


def calibrate_on_scores(
    model: Classifier, held_out_scores: Floats, sample: SubjectMetadata
) -> None:
    """Calibrate `model` on the raw score that each training row had while held out."""
    set_calibration(model, sample.target.fit_calibration(held_out_scores, sample.y))


def calibrate_on_folds(
    model: Classifier,
    sample: SubjectMetadata,
    score_fold: FoldScorer,
    fold_count: int = CALIBRATION_FOLD_COUNT,
) -> None:
    """Calibrate `model` on the held-out scores of `fold_count` inner folds."""
    scores = compute_held_out_scores(sample, score_fold, fold_count, make_rng(model))
    calibrate_on_scores(model, scores, sample)


def calibrate_as_log_odds(
    model: Classifier,
    sample: SubjectMetadata,
    score_fold: FoldScorer,
    fold_count: int = CALIBRATION_FOLD_COUNT,
) -> None:
    """Treat raw scores as log-odds. A continuous target needs inner folds for its intervals."""
    if sample.target.is_categorical:
        set_calibration(model, sample.target.build_default_calibration(sample.y))
    else:
        calibrate_on_folds(model, sample, score_fold, fold_count)
