"""Penalised linear models for any target."""

import numpy as np
from scipy.special import expit

from neurosite.support.arrays import Floats
from neurosite.support.imports import IMPORT_LOCK
from neurosite.support.newton import solve_newton
from neurosite.targets import Target


def fit_linear_model(
    X: Floats, y: np.ndarray, target: Target, penalty: float, **solver_options: object
) -> tuple[Floats, Floats]:
    """Return the coefficients and intercepts of a logistic or, if continuous, ridge regression."""
    with IMPORT_LOCK:
        from sklearn.linear_model import LogisticRegression, Ridge

    estimator = (
        LogisticRegression(C=1 / penalty, **solver_options)
        if target.is_categorical
        else Ridge(penalty)
    )
    estimator.fit(X, target.standardize(y))
    shape = target.score_shape
    return np.reshape(estimator.coef_, (*shape, -1)), np.reshape(estimator.intercept_, shape)


def fit_linear_model_newton(
    X: Floats, y: np.ndarray, target: Target, penalty: float
) -> tuple[Floats, Floats]:
    """Compute `fit_linear_model` for a few columns by Newton's method.

    For two classes this is several times as fast as scikit-learn's, and avoids its import.
    """
    if not target.is_binary:
        return fit_linear_model(X, y, target, penalty, solver="newton-cholesky")
    design = np.column_stack([X, np.ones(len(X))])
    penalties = np.append(np.full(X.shape[1], penalty), 0)

    def compute_loss(weights: Floats) -> float:
        log_odds = design @ weights
        return float((np.logaddexp(0, log_odds) - y * log_odds).sum() + penalties @ weights**2 / 2)

    def compute_step(weights: Floats) -> tuple[Floats, float]:
        fitted = expit(design @ weights)
        gradient = (y - fitted) @ design - penalties * weights
        hessian = design.T * (fitted * (1 - fitted)) @ design + np.diag(penalties + 1e-9)
        step = np.linalg.solve(hessian, gradient)
        return step, float(step @ gradient)

    # The line search is needed because an outlier can make a full step overshoot.
    weights = solve_newton(compute_step, np.zeros(design.shape[1]), 1e-9, compute_loss=compute_loss)
    return weights[:-1], np.asarray(weights[-1])
