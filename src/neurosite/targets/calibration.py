"""Calibration of held-out scores to log-odds, or to a predicted value and its interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, logit, ndtri, softmax, stdtrit

from neurosite.support.arrays import Floats
from neurosite.support.newton import solve_newton

INTERVAL_LEVEL = 0.9
MIN_SITE_COUNT = 3  # chosen by simulation: with two sites, coverage was as low as 82%
UNCALIBRATED_NOTE = (
    "Prediction intervals may cover less than 90% at a new site: they were not calibrated on "
    f"{MIN_SITE_COUNT} or more held-out sites."
)


class ScoreCalibration(NamedTuple):
    """The map `slope * (raw_score - boundary) + prior`, to log-odds or to a predicted value.

    `prior` is the prediction from the training outcomes alone. For a continuous target, `bounds`
    are the residual quantiles that delimit the prediction interval.
    """

    slope: Floats
    boundary: Floats
    prior: Floats
    bounds: tuple[Floats, ...] = ()

    @property
    def curve(self) -> Floats:
        """The stacked slope, prior and bounds, which apply to `raw_score - boundary`."""
        return np.array(np.broadcast_arrays(self.slope, self.prior, *self.bounds))


def _compute_positive_slope(slope: Floats, information: Floats) -> Floats:
    """Return the posterior mean of the slope under a flat prior on positive values.

    This keeps noise from reversing the ranking, and stabilises the slope in small cohorts.
    """
    standard_error = np.where(information > 1e-18, information, 1) ** -0.5
    return np.asarray(
        slope + standard_error * np.sqrt(2 / np.pi) / erfcx(-slope / standard_error / np.sqrt(2))
    )


def fit_logistic_curve(scores: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return the maximum-likelihood slope and intercept of each column of `scores`."""
    mean, std = scores.mean(axis=0), scores.std(axis=0)
    std = np.where(std > 1e-12, std, np.inf)
    x = (scores - mean) / std

    def compute_step(parameters: Floats) -> tuple[Floats, float]:
        fitted = expit(parameters[0] * x + parameters[1])
        residuals, weight = targets - fitted, fitted * (1 - fitted)
        weighted = weight * x
        xx, x1, ones = (weighted * x).sum(0) + 1e-9, weighted.sum(0), weight.sum(0) + 1e-9
        slope_gradient, intercept_gradient = (residuals * x).sum(0), residuals.sum(0)
        determinant = xx * ones - x1**2
        steps = np.array(
            [
                ones * slope_gradient - x1 * intercept_gradient,
                xx * intercept_gradient - x1 * slope_gradient,
            ]
        )
        steps /= determinant
        return steps, np.abs(steps).max()

    slope, intercept = solve_newton(compute_step, np.zeros((2, *mean.shape)), 1e-6)
    return slope / std, intercept - slope * mean / std


def fit_platt_scaling(scores: Floats, labels: np.ndarray) -> ScoreCalibration:
    """Fit an increasing logistic curve to each column of held-out `scores`.

    Platt's label smoothing keeps the slope finite if the classes are separable.
    """
    positives = labels.sum(axis=0)
    negatives = len(labels) - positives
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    slope, intercept = fit_logistic_curve(scores, targets)
    weights = expit(slope * scores + intercept) * expit(-slope * scores - intercept)
    pivot = np.average(scores, axis=0, weights=weights)
    slope = _compute_positive_slope(slope, (weights * np.square(scores - pivot)).sum(axis=0))

    prior = logit(positives / len(labels))

    def compute_step(boundary: Floats) -> tuple[Floats, float]:
        """Step toward the boundary at which the mean probability is the prevalence."""
        fitted = expit(slope * (scores - boundary) + prior)
        step = (fitted - labels).sum(axis=0) / ((fitted * (1 - fitted)).sum(axis=0) + 1e-9)
        return np.clip(step, -1, 1) / slope, np.abs(step).max()

    return ScoreCalibration(slope, solve_newton(compute_step, pivot, 1e-6), prior)


def fit_softmax_scaling(scores: Floats, one_hot: np.ndarray) -> ScoreCalibration:
    """Fit one slope, and a boundary per class, to scores of shape (subjects, classes, ...).

    With a common slope, the highest score remains the most probable class under equal priors.
    """
    counts, class_count = one_hot.sum(axis=0), one_hot.shape[1]
    class_sizes = (one_hot * counts).sum(axis=1, keepdims=True)
    targets = (one_hot * class_sizes + 1) / (class_sizes + class_count)
    mean = scores.mean(axis=0)
    x, prior = scores - mean, np.log(counts / len(one_hot))

    offsets, information = prior, np.zeros(mean.shape[1:])

    def compute_step(slope: Floats) -> tuple[Floats, float]:
        """Step on the profile likelihood of the slope, with the offsets maximised out."""
        nonlocal offsets, information
        offsets, fitted = _solve_softmax_offsets(slope * x, offsets, targets.sum(axis=0))
        relative = x - (fitted * x).sum(axis=1, keepdims=True)
        offset_information = np.square((fitted * relative).sum(axis=0)) / fitted.sum(axis=0)
        information = (fitted * relative**2).sum(axis=(0, 1)) - offset_information.sum(axis=0)
        gradient = ((targets - fitted) * x).sum(axis=(0, 1))
        step = gradient / (information + 1e-18)
        return step, np.abs(step * gradient).max()

    slope = solve_newton(compute_step, np.zeros(mean.shape[1:]), 1e-10)
    slope = _compute_positive_slope(slope, information)
    offsets = _solve_softmax_offsets(slope * x, offsets, counts)[0]
    return ScoreCalibration(slope, mean - (offsets - prior) / slope, prior)


def _solve_softmax_offsets(
    logits: Floats, initial: Floats, totals: Floats
) -> tuple[Floats, Floats]:
    """Return the class offsets whose probabilities sum to `totals`, and those probabilities."""
    class_count, fitted = logits.shape[1], logits

    def compute_step(offsets: Floats) -> tuple[Floats, float]:
        nonlocal fitted
        fitted = softmax(logits + offsets, axis=1)
        curvature = (fitted * (1 - fitted) + 1e-12).sum(axis=0)
        step = (totals - fitted.sum(axis=0)) / curvature * (class_count - 1) / class_count
        return np.clip(step, -1, 1), np.abs(step).max()

    return solve_newton(compute_step, initial, 1e-6), fitted


def fit_linear_scaling(scores: Floats, y: Floats) -> ScoreCalibration:
    """Fit an increasing line, with residual quantiles, to each column of held-out `scores`.

    The quantiles are at rank p (n + 1), as in conformal prediction.
    """
    boundary, prior = scores.mean(axis=0), y.mean(axis=0)
    x, y = scores - boundary, y - prior
    sum_of_squares = np.square(x).sum(axis=0)
    slope = (x * y).sum(axis=0) / np.where(sum_of_squares > 1e-18, sum_of_squares, np.inf)
    residual_variance = np.square(y - slope * x).sum(axis=0) / max(len(y) - 2, 1)
    slope = _compute_positive_slope(
        slope, sum_of_squares / np.maximum(residual_variance, 1e-12 * y.var(axis=0) + 1e-300)
    )
    tails = (1 - INTERVAL_LEVEL) / 2, (1 + INTERVAL_LEVEL) / 2
    bounds = np.quantile(y - slope * x, tails, axis=0, method="weibull")
    return ScoreCalibration(slope, boundary, prior, tuple(bounds))


def compute_new_site_margin(residuals: Floats, sites: np.ndarray) -> float:
    """Return the half-width of a prediction interval, from residuals at held-out sites.

    It is a quantile of the absolute residuals, in which every site has the same weight. A few sites
    estimate the variance of the site offsets poorly, so the quantile is multiplied by t / z, with
    Satterthwaite's degrees of freedom for the sum of the between-site and within-site variances.
    """
    _, site_index, site_sizes = np.unique(sites, return_inverse=True, return_counts=True)
    site_count, weights = len(site_sizes), 1 / site_sizes[site_index]
    offsets = np.bincount(site_index, residuals) / site_sizes
    between_variance = np.mean(offsets**2)
    within_variance = np.average((residuals - offsets[site_index]) ** 2, weights=weights)
    if between_variance + within_variance == 0:
        return 0.0
    within_degrees_of_freedom = max(len(residuals) - site_count, 1)
    degrees_of_freedom = (between_variance + within_variance) ** 2 / (
        between_variance**2 / (site_count - 1) + within_variance**2 / within_degrees_of_freedom
    )
    quantile = np.quantile(
        np.abs(residuals), INTERVAL_LEVEL, method="inverted_cdf", weights=weights
    )
    tail = (1 + INTERVAL_LEVEL) / 2
    return float(quantile * stdtrit(degrees_of_freedom, tail) / ndtri(tail))


def is_calibrated_for_new_sites(margin: float | None, site_count: int) -> bool:
    """Return whether a `margin` from `site_count` training sites gives 90% coverage."""
    return margin is not None and site_count >= MIN_SITE_COUNT
