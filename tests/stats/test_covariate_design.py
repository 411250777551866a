import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

from neurosite.stats import covariate_design
from neurosite.stats.covariate_design import build_covariate_design, select_covariates

NAMES, IS_CATEGORICAL = ["age", "sex"], [False, True]


def generate_covariates(row_count, seed=0):
    rng = np.random.default_rng(seed)
    age, sex = rng.uniform(-20, 20, row_count), rng.integers(2, size=row_count)
    return rng, np.column_stack([age, sex]), np.arange(row_count) % 4


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda age, sex, site: age**2, "age (spline)"),
        (lambda age, sex, site: age * sex, "age × sex"),
        (lambda age, sex, site: age * (site - 1.5), "age × site"),
        (lambda age, sex, site: sex * (site % 2), "sex × site"),
        (lambda age, sex, site: age**2 * sex, "age (spline) × sex"),
    ],
)
@pytest.mark.parametrize("is_in_response", [False, True])
def test_build_covariate_design_selects_true_term(function, expected, is_in_response):
    rng, covariates, site = generate_covariates(200)
    truth = stats.zscore(function(*covariates.T, site))
    variables = [truth + 0.5 * rng.normal(size=200), rng.normal(size=200)]
    outcome, response = variables[:: -1 if is_in_response else 1]
    design = build_covariate_design(covariates, IS_CATEGORICAL, site, outcome, response)
    assert design.is_sufficient
    assert expected in design.format_terms(NAMES)
    matrix = np.hstack([design.columns, np.eye(4)[site]])
    assert np.var(truth - matrix @ np.linalg.lstsq(matrix, truth)[0]) < 0.03
    gram = design.columns.T @ design.columns / 200
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-6)


def test_build_covariate_design_seldom_selects_terms_on_noise():
    ranks = []
    for seed in range(40):
        rng, covariates, site = generate_covariates(80, seed)
        design = build_covariate_design(covariates, IS_CATEGORICAL, site, *rng.normal(size=(2, 80)))
        ranks.append(design.columns.shape[1])
    assert np.mean(np.array(ranks) == min(ranks)) > 0.75


def test_build_covariate_design_with_too_few_rows():
    rng, covariates, site = generate_covariates(12)
    design = build_covariate_design(covariates, IS_CATEGORICAL, site, rng.normal(size=12))
    assert not design.is_sufficient


def test_build_covariate_design_rejects_missing_values():
    rng, covariates, site = generate_covariates(40)
    covariates[3, 0] = np.nan
    with pytest.raises(ValueError, match="complete cases"):
        build_covariate_design(covariates, IS_CATEGORICAL, site, rng.normal(size=40))


def test_build_covariate_design_without_variation_within_sites():
    rng, _, site = generate_covariates(40)
    for covariates in (np.empty((40, 0)), 0.1 * site[:, None]):
        is_categorical = [False] * covariates.shape[1]
        design = build_covariate_design(covariates, is_categorical, site, rng.normal(size=40))
        assert design.columns.shape == (40, 0)


def test_spline_bases_span_scipy_natural_spline():
    values = np.sort(np.random.default_rng(0).gamma(2, size=200))
    knots = np.quantile(values, np.linspace(0.05, 0.95, 5))
    rows = (knots[0] <= values) & (values <= knots[-1])
    expected = CubicSpline(knots, [0, 2, -1, 3, 1], bc_type="natural")(values[rows])
    bases = covariate_design._build_bases(values, is_categorical=False)[:3]
    matrix = np.hstack([np.ones((200, 1)), *bases])[rows]
    np.testing.assert_allclose(matrix @ np.linalg.lstsq(matrix, expected)[0], expected, atol=1e-8)


def test_select_covariates_omits_sparse_constant_and_single_class_columns():
    rng, covariates, site = generate_covariates(200)
    index = np.arange(200)
    outcome = index // 4 % 2
    columns = {
        "complete": covariates[:, 0],
        "absent at one site": np.where(site == 0, np.nan, covariates[:, 0]),
        "sparse and predictive": np.where(index < 40, 3 * outcome + rng.normal(size=200), np.nan),
        "six values": np.where(index % 4 + index // 24, np.nan, outcome + 1e-3 * index),
        "sparse": np.where(index < 16, covariates[:, 0], np.nan),
        "constant within sites": 100.0 + site,
        "one class only": np.where(outcome == 1, covariates[:, 0], np.nan),
        "absent": np.full(200, np.nan),
    }
    is_selected = select_covariates(
        np.column_stack([*columns.values()]), [False] * 8, site, outcome
    )
    assert is_selected.tolist() == [True] * 3 + [False] * 5
