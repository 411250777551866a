import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from neurosite.models.linear.penalized_regression import fit_linear_model_newton
from neurosite.models.linear.solvers import DualSolver
from neurosite.support.cholesky import compute_inverse_cholesky
from neurosite.support.newton import solve_newton
from neurosite.targets import BinaryTarget


def test_dual_solver_float32_precision():
    rng = np.random.default_rng(0)
    rows, targets = (
        rng.normal(size=(500, 900)) * np.arange(1, 901) ** -0.5,
        rng.normal(size=(500, 2)),
    )
    kernel, groups = rows @ rows.T / np.square(rows).sum(axis=1).mean(), np.arange(500) // 2
    single, double = (DualSolver(kernel.astype(t), 0.5, groups).fit(targets) for t in "fd")
    np.testing.assert_allclose(single.held_out_scores, double.held_out_scores, atol=2e-5)


def test_dual_solver_matches_numpy():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(301, 400)), rng.normal(size=(301, 2))
    kernel = rows @ rows.T / 400
    expected = 0.5 * np.linalg.solve(kernel + 0.5 * np.eye(301), targets)
    actual = DualSolver(kernel, 0.5, np.arange(301)).fit(targets).residuals
    np.testing.assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.parametrize("size", [1, 128, 129, 256, 257, 513, 600])
def test_inverse_cholesky_matches_numpy(size):
    rows = np.random.default_rng(size).normal(size=(size, size))
    matrix = rows @ rows.T / size
    expected = np.linalg.inv(np.linalg.cholesky(matrix + 0.5 * np.eye(size)))
    np.testing.assert_allclose(compute_inverse_cholesky(matrix, 0.5), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("penalty", [1e-3, 1, 100])
def test_newton_fit_matches_sklearn_with_outliers_and_separation(penalty, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((40, 5))
    y = (X[:, 0] + seed * rng.normal(size=40) > 1).astype(int)
    peer = LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-12, max_iter=999).fit(X, y)
    actual = np.append(*fit_linear_model_newton(X, y, BinaryTarget(), penalty))
    np.testing.assert_allclose(actual, np.append(peer.coef_, peer.intercept_), atol=1e-4)


def test_solve_newton_line_search_prevents_divergence():
    def compute_step(x):  # for sqrt(1 + x^2), on which a full step maps x to -x^3
        return -x * (1 + x**2), abs(x[0])

    initial = np.array([2.0])
    assert abs(solve_newton(compute_step, initial, 1e-8, max_steps=3)[0]) > 1e8
    minimum = solve_newton(compute_step, initial, 1e-8, compute_loss=lambda x: np.hypot(1, x[0]))
    assert minimum == pytest.approx([0], abs=1e-8)
