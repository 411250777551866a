import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import get_fit_params, make_small_cohort, read_time_series, replace_time_series
from neuroCombat import neuroCombat
from nilearn.connectome import ConnectivityMeasure
from scipy import linalg
from scipy.special import expit
from scipy.stats import chi2_contingency
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import neurosite as ns
from neurosite.features.edges import count_edges, to_edges, to_matrices
from neurosite.models.linear.deconfounding import FULL_REMOVAL_EFFECT_SIZE, SITE_CONSTRAINT_SLACK
from neurosite.models.linear.pipeline_directions import compute_pipeline_directions
from neurosite.models.wrappers.combat import fit_combat
from neurosite.targets.calibration import fit_logistic_curve, fit_platt_scaling


def compute_naive_directions(edges):
    M = to_matrices(edges.astype(float), 0).mean(axis=0)
    one, s = np.ones(len(M)), M.sum(0)
    return to_edges(np.array([np.outer(one, one), np.add.outer(s, s), M, M @ M]))


@pytest.mark.parametrize("region_count", [20, 70])
def test_pipeline_directions_orthonormal_span(region_count):
    X = ns.feature_matrix(make_small_cohort(regions=region_count))
    directions, changes = (
        compute_pipeline_directions(X.mean(0), region_count),
        compute_naive_directions(X),
    )
    changes /= np.linalg.norm(changes, axis=1, keepdims=True)
    np.testing.assert_allclose(directions.T @ directions, np.eye(4), atol=1e-5)
    np.testing.assert_allclose(changes @ directions @ directions.T, changes, atol=1e-5)


def transform_edges_naively(views, view_weights, train):
    """Centre each view, project out the pipeline directions, and scale."""
    prepared = []
    for view, view_weight in zip(views, view_weights, strict=True):
        training_rows, view = view[train], view - view[train].mean(axis=0)
        if view.shape[1] >= count_edges(16):
            view = view @ linalg.null_space(compute_naive_directions(training_rows))
        prepared.append(view * np.sqrt(view_weight / (view[train] ** 2).sum(axis=1).mean()))
    return np.hstack(prepared)


def fit_naive_log_ridge(X, y, sites, groups, motion):
    """Return edge weights and held-out scores, with a refit for each left-out group."""
    S = pd.get_dummies(sites).to_numpy(float)
    contrasts = (S - S.mean(axis=0))[:, 1:]

    def fit_weights(targets, rows=slice(None)):
        return Ridge(3.54).fit(X[rows], targets[rows]).coef_.T

    def compute_held_out_scores(targets_without):
        scores = np.empty(len(y))
        for is_training in groups != np.unique(groups)[:, None]:
            scores[~is_training] = (X[~is_training] - X[is_training].mean(axis=0)) @ fit_weights(
                targets_without(is_training), is_training
            )
        return scores

    def center_by_site(values):
        return values - S @ linalg.lstsq(S, values)[0]

    def compute_slope(values, predictor):
        return values @ predictor / (predictor @ predictor)

    response = X @ fit_weights(contrasts) + SITE_CONSTRAINT_SLACK * contrasts
    to_site_means = contrasts @ linalg.inv(contrasts.T @ response)

    def constrain_site_means(values, is_training=None):
        if is_training is not None:  # held-out rows get the mean of their site's training rows
            values = np.where(
                is_training, values, S @ linalg.lstsq(S[is_training], values[is_training])[0]
            )
        return values - values.mean() - to_site_means @ (response.T @ values)

    motion_slope = compute_slope(center_by_site(motion), center_by_site(y))
    residual_motion = center_by_site(motion - motion_slope * y)
    score_slope, predictable_fraction = (
        compute_slope(
            compute_held_out_scores(lambda is_training, v=v: constrain_site_means(v, is_training)),
            residual_motion,
        )
        for v in (y, residual_motion)
    )
    assert predictable_fraction > 0.02
    amount = min(abs(motion_slope) / residual_motion.std() / FULL_REMOVAL_EFFECT_SIZE, 1)
    targets = y - amount * score_slope / predictable_fraction * residual_motion
    scores = compute_held_out_scores(lambda is_training: constrain_site_means(targets, is_training))

    association = max(1 - 2 * chi2_contingency(pd.crosstab(sites, y)).pvalue, 0)
    site_slope = compute_slope(
        (1 - association) * X @ fit_weights(constrain_site_means(targets)) + association * scores,
        center_by_site(y),
    )
    site_targets = site_slope * to_site_means @ (contrasts.T @ y)
    scores += compute_held_out_scores(lambda is_training: site_targets)
    return fit_weights(constrain_site_means(targets) + site_targets), scores


def fit_naive_pipeline_view(coordinates, scores, y, nuisance):
    """Return the weight of `scores` and the coefficients of `coordinates`."""

    def fit_non_negative_slope(design):
        """Return the slope of `scores`, at least 0, and the fit of the rest."""
        slope = max(sm.OLS(y, np.column_stack([scores, design])).fit().params[0], 0)
        return slope, sm.OLS(y - slope * scores, design).fit()

    (marginal_slope, reduced_fit), (joint_slope, full_fit) = map(
        fit_non_negative_slope, (nuisance, np.hstack([coordinates, nuisance]))
    )
    explained = sm.OLS(y, nuisance).fit().ssr - full_fit.ssr
    min_gain = max((4 + 3 * 8**0.5) * full_fit.ssr / (full_fit.df_resid - 1), 0.25 * explained)
    fraction = max(1 - min_gain / (reduced_fit.ssr - full_fit.ssr), 0)
    slope, coefficients = (
        max(marginal_slope + fraction * (joint_slope - marginal_slope), 1e-3),
        fraction * full_fit.params[:4],
    )
    stds = [
        sm.OLS(values, nuisance[:, 1:]).fit().resid.std()
        for values in (scores, slope * scores + coordinates @ coefficients)
    ]
    return slope * stds[0] / stds[1], coefficients * stds[0] / stds[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject_count", "confounding", "family_size"),
    [(50, 0.1, 1), (50, 0.3, 3), (170, 0.7, 7)],  # the last has the primal solver
)
def test_log_ridge_matches_naive_implementation(subject_count, confounding, family_size):
    cohort = make_small_cohort(
        people=subject_count,
        regions=16,
        confounding=confounding,
        motion_effect=1,
        motion_confounding=0.4,
    )
    scans = read_time_series(cohort)
    cohort = replace_time_series(cohort, scans, [scan[:, :4] for scan in scans])
    model = ns.make_model("log-ridge", regions=(16, 4))
    X, y, train = ns.feature_matrix(cohort, model), cohort.labels, np.arange(10, subject_count)
    groups = np.random.default_rng(0).permutation(len(train)) // family_size
    model.fit(X[train], y[train], groups=groups, **get_fit_params(cohort, train))

    edges = transform_edges_naively(np.hsplit(X.astype(float), [120]), [0.8, 0.2], train)
    motion = cohort.people["mean_fd"].to_numpy()[train]
    sites = cohort.sites[train]
    weights, held_out = fit_naive_log_ridge(edges[train], y[train], sites, groups, motion)
    coordinates = (X - X[train].mean(axis=0))[:, :120] @ compute_naive_directions(X[train, :120]).T
    nuisance = np.column_stack([motion, pd.get_dummies(sites)])
    slope, coefficients = fit_naive_pipeline_view(coordinates[train], held_out, y[train], nuisance)
    curve = fit_platt_scaling(slope * held_out + coordinates[train] @ coefficients, y[train])
    scores = slope * edges @ weights + coordinates @ coefficients - curve.boundary
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-4)
    probability = expit(curve.slope * scores + curve.prior)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], probability, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "uncorrected"),
    [("log-ridge", {"remove_site": False}), ("msainn-log", {"offset_removal": 0})],
)
def test_site_correction_lowers_pooled_auc_under_confounding(name, uncorrected, seed):
    cohort = ns.simulate(people=300, regions=60, effect=0, confounding=0.6, seed=seed)
    models = {"default": name, "uncorrected": ns.make_model(name, **uncorrected)}
    auc = ns.evaluate(cohort, models, folds=3, baseline=False, jobs=1).summary()["pooled_auc"]
    assert auc["default"] < 0.65
    assert auc["uncorrected"] > 0.72


def test_log_ridge_keeps_site_that_determines_label():
    cohort = make_small_cohort(sites=4, confounding=1)
    model, uncorrected = ns.make_model("log-ridge"), ns.make_model("log-ridge", remove_site=False)
    X = ns.feature_matrix(cohort, model)
    for estimator in (model, uncorrected):
        estimator.fit(X, cohort.labels, site=cohort.sites)
    np.testing.assert_allclose(model.coef_, uncorrected.coef_)
    assert "not projected out" in model.notes_[0]


@pytest.mark.slow
def test_remove_motion_decorrelates_held_out_scores():
    cohort = ns.simulate(people=300, motion_effect=0.5, motion_confounding=1.0)
    models = {str(amount): ns.make_model("log-ridge", remove_motion=amount) for amount in (0, 1)}
    summary = ns.evaluate(cohort, models, folds=5).summary()
    assert summary["explained_by_motion"]["1"] < summary["explained_by_motion"]["0"] / 4
    assert summary["auc"]["1"] > 0.7


def test_logistic_curve_matches_sklearn_and_platt_slope_is_positive():
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.2
    scores = 30 + 5 * (labels + rng.normal(size=200))
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(
        scores[:, None], labels
    )
    expected = peer.coef_[0, 0], peer.intercept_[0]
    assert fit_logistic_curve(scores, labels) == pytest.approx(expected, rel=1e-5)
    for degenerate_scores in (labels * 1.0, -scores, np.zeros(200)):
        slope, boundary, prior, _ = fit_platt_scaling(degenerate_scores, labels)
        assert 0 < slope < np.inf
        assert expit(slope * (degenerate_scores - boundary) + prior).mean() == pytest.approx(
            labels.mean()
        )


@pytest.mark.filterwarnings("ignore")
def test_tangent_matches_nilearn():
    cohort = make_small_cohort(people=30)
    scans = [scale(scan) for scan in read_time_series(cohort)]
    measure = ConnectivityMeasure(kind="tangent", standardize=False).fit(scans[:24])
    expected = to_edges(measure.transform(scans))
    peer = LogisticRegression(tol=1e-8).fit(expected[:24], cohort.labels[:24])
    for refinements, tolerance in [(12, 1e-4), (0, 0.05)]:
        model = ns.make_model("tangent", refinements=refinements)
        X = ns.feature_matrix(cohort, model)
        model.fit(X[:24], cohort.labels[:24])
        np.testing.assert_allclose(model.project_to_tangent_space(X), expected, atol=tolerance)
        np.testing.assert_allclose(
            model.decision_function(X) + model.boundary_,
            peer.decision_function(expected),
            atol=10 * tolerance,
        )


@pytest.mark.slow
def test_forest_and_svm_match_sklearn():
    cohort = make_small_cohort()
    X, y = ns.feature_matrix(cohort, ns.make_model("svm")), cohort.labels
    forest = ns.make_model("random-forest", random_state=3).fit(X[:36], y[:36])
    peer = RandomForestClassifier(random_state=3).fit(X[:36], y[:36])
    np.testing.assert_allclose(forest.predict_proba(X[36:]), peer.predict_proba(X[36:]))
    scores = ns.make_model("svm").fit(X[:36], y[:36]).decision_function(X)
    assert (
        np.corrcoef(scores, SVC(kernel="linear").fit(X[:36], y[:36]).decision_function(X))[0, 1]
        > 0.9999
    )


def make_site_data():
    rng, sites = np.random.default_rng(0), np.repeat([0.0, 1, 2], [8, 20, 13])
    site_indices = sites.astype(int)
    return rng.normal(
        rng.normal(size=(3, 50))[site_indices], rng.uniform(0.5, 2, (3, 50))[site_indices]
    ), sites


@pytest.mark.filterwarnings("ignore")
def test_combat_matches_neurocombat():
    edges, sites = make_site_data()
    expected = neuroCombat(edges.T, pd.DataFrame({"site": sites}), "site")["data"].T
    np.testing.assert_allclose(
        fit_combat(edges, sites).harmonize_edges(edges, sites), expected, atol=1e-3
    )


def test_combat_skips_constant_edges_singleton_sites_and_new_sites():
    edges, sites = make_site_data()
    edges[:, 0], edges[sites == 1, 1], sites[0] = 0.5, 0, 7
    effects = fit_combat(edges, sites)
    harmonised = effects.harmonize_edges(edges, sites)
    assert np.isfinite(harmonised).all()
    np.testing.assert_array_equal(harmonised[:, 0], edges[:, 0])
    np.testing.assert_array_equal(harmonised[0], edges[0])
    np.testing.assert_array_equal(effects.harmonize_edges(edges, sites + 50), edges)
