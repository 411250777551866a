"""Prediction intervals for subjects of a site that was not in the training set.

A model's own intervals come from subjects whose site was in training, so they omit the offset that
a new site adds to every residual. Here, copies of the model are tested on whole held-out sites.
"""

import numpy as np

from neurosite.models.base import Classifier, clone_unfitted, predict_from_scores
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.protocols.folds import fit_subset
from neurosite.models.wrappers.tuned import Tuned
from neurosite.splits.folds import find_training_rows
from neurosite.support.arrays import Floats, Indices
from neurosite.targets.calibration import compute_new_site_margin

SITE_FOLD_COUNT = 4
MIN_TRAINING_SIZE = 10


def assign_site_folds(sites: np.ndarray) -> Indices:
    """Return a fold index for each subject, equal within a site. Folds have similar sizes."""
    _, site_index, site_sizes = np.unique(sites, return_inverse=True, return_counts=True)
    site_folds, fold_sizes = np.empty(len(site_sizes), np.intp), np.zeros(SITE_FOLD_COUNT)
    for site in np.argsort(-site_sizes, kind="stable"):
        site_folds[site] = fold_sizes.argmin()
        fold_sizes[site_folds[site]] += site_sizes[site]
    return site_folds[site_index]


def fit_new_site_margin(
    fitted: Classifier, data: CohortFeatures, rows: Indices, slope: float | None = None
) -> float | None:
    """Return the half-width of the 90% prediction interval at a new site.

    Parameters
    ----------
    fitted : Classifier
        A model of a continuous target. A tuned model is refitted with the settings that it chose.
    data : CohortFeatures
    rows : array of int
        The rows on which `fitted` was trained. No other row is read.
    slope : float, optional
        Converts scores to the target's units, for a model without a calibration of its own.

    Returns
    -------
    float or None
        None if fewer than two sites could be held out.
    """
    model = fitted.model_ if isinstance(fitted, Tuned) else fitted
    sample = data.sample.select_rows(rows)
    folds, residuals = assign_site_folds(sample.site), np.full(len(rows), np.nan)
    splits = [
        (train, test)
        for test in (np.flatnonzero(folds == fold) for fold in np.unique(folds))
        if len(train := find_training_rows(test, sample.groups)) >= MIN_TRAINING_SIZE
        and not sample.target.find_degeneracy(sample.y[train])
    ]
    if sum(len(set(sample.site[test])) for _, test in splits) < 2:
        return None
    for train, test in splits:
        fold_model = fit_subset(clone_unfitted(model), data, rows[train])
        scores = fold_model.decision_function(data.build_matrix(model.get_inputs(), rows[test]))
        predictions: Floats = predict_from_scores(fold_model, scores)[1]
        if slope is not None:
            predictions = slope * scores + sample.y[train].mean()
        residuals[test] = sample.y[test] - predictions
    is_tested = np.isfinite(residuals)
    return compute_new_site_margin(residuals[is_tested], sample.site[is_tested])
