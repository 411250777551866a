"""The behaviour that all models share."""

import numpy as np
import pytest
import sklearn
import torch
from helpers import (
    NEURAL_MODELS,
    get_fit_params,
    get_probabilities,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neurosite as ns
from neurosite.models.base import EpochCallback
from neurosite.models.protocols.embedding import compute_embedding
from neurosite.splits.outer import make_splits

BRAIN_MODELS = [name for name in ns.MODELS if name != "confounds"]


@pytest.fixture(scope="module")
def planted_cohorts():
    settings = {"people": 120, "regions": 24, "effect": 1.2, "motion_confounding": 2.0}
    return ns.simulate(**settings), ns.simulate(**settings, sample=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ns.MODELS)
def test_model_learns_planted_effect(planted_cohorts, name):
    training, test = planted_cohorts
    epoch_limit = {"epochs": 25} if ns.make_model(name).get_settings().get("epochs", 0) > 25 else {}
    model = ns.make_model(name, random_state=0, **epoch_limit)
    model.fit(ns.feature_matrix(training, model), training.labels, **get_fit_params(training))
    assert (
        roc_auc_score(test.labels, model.predict_proba(ns.feature_matrix(test, model))[:, 1]) > 0.75
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", BRAIN_MODELS)
def test_model_with_two_views_and_one_small_site(name):
    cohort = make_small_cohort(people=26, sites=1, regions=13)
    scans = read_time_series(cohort)
    two_views = replace_time_series(cohort, scans, [scan[:, :3] for scan in scans])
    model = make_fast_model(name, **{"epochs": 2} if name in NEURAL_MODELS else {})
    result = ns.evaluate(two_views, model, cv="within-site", baseline=False, jobs=1)
    assert get_probabilities(result, name).between(0, 1).sum() == 26
    X = ns.feature_matrix(two_views, model.set_params(regions=(13, 3)))
    assert len(model.fit(X, cohort.labels).region_importance(model.edge_importance(X))) == 16


@pytest.mark.slow
@pytest.mark.parametrize("subject_count", [48, 120])  # fewer and more than the 91 edges
@pytest.mark.parametrize("name", ["log-ridge", "confounds", "tangent"])
def test_evaluate_matches_cross_validate(name, subject_count):
    cohort, model = make_small_cohort(people=subject_count), ns.make_model(name)
    X, folds = ns.feature_matrix(cohort, model), make_splits(cohort, folds=3).folds
    with sklearn.config_context(enable_metadata_routing=True):
        fitted = cross_validate(
            model, X, cohort.labels, cv=[(split.train, split.test) for split in folds],
            params=get_fit_params(cohort), return_estimator=True, error_score="raise",
        )["estimator"]  # fmt: skip
    probabilities = get_probabilities(ns.evaluate(cohort, name, folds=3), name).to_numpy()
    for fit, split in zip(fitted, folds, strict=True):
        np.testing.assert_allclose(
            probabilities[split.test], fit.predict_proba(X[split.test])[:, 1], atol=1e-4
        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_msainn_log_auc_near_log_ridge_on_small_cohort(seed):
    cohort = ns.simulate(people=80, effect=0.4, seed=seed)
    result = ns.evaluate(cohort, ["log-ridge", "msainn-log"], folds=4, baseline=False, jobs=1)
    auc = result.summary()["auc"]
    assert auc["msainn-log"] > auc["log-ridge"] - 0.06


@pytest.mark.slow
def test_external_estimators_share_folds_and_receive_site():
    cohort = make_small_cohort()
    models = {
        "built-in": "log-ridge",
        "searched": GridSearchCV(ns.make_model("log-ridge"), {"penalty": ["auto"]}, cv=2),
        "piped": make_pipeline("passthrough", ns.make_model("log-ridge")),
        "siteless": ns.make_model("log-ridge", remove_site=False),
        "foreign": make_pipeline(StandardScaler(), LogisticRegression()),
    }
    result = ns.evaluate(cohort, models, folds=3, jobs=1)
    probabilities = get_probabilities(result, "built-in")
    np.testing.assert_allclose(get_probabilities(result, "searched"), probabilities, atol=1e-5)
    np.testing.assert_allclose(get_probabilities(result, "piped"), probabilities, atol=1e-5)
    assert not np.allclose(get_probabilities(result, "siteless"), probabilities, atol=1e-3)
    assert result.metrics["foreign"]["auc"]["estimate"] > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(("encoder_input", "width"), [("matrices", 14 * 14), ("edges", 91)])
def test_msainn_trains_copy_of_custom_encoder(encoder_input, width):
    torch.manual_seed(0)
    encoder = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(width, 7), torch.nn.BatchNorm1d(7)
    )
    initial_weights, cohort = encoder[1].weight.detach().clone(), make_small_cohort()
    model = make_fast_model("msainn", encoder=encoder, encoder_input=encoder_input)
    X = ns.feature_matrix(cohort, model)
    model.fit(X, cohort.labels, **get_fit_params(cohort))
    assert compute_embedding(model, X).shape == (48, 7)
    assert len(model.curves_["site regression"]) == 5
    assert torch.equal(encoder[1].weight, initial_weights)
    assert not np.allclose(model.weights_["body.0.1.weight"], initial_weights)
    assert ns.evaluate(cohort, model, folds=2, jobs=1).metrics["msainn"]["site_accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NEURAL_MODELS if name != "msainn-log"])
def test_epoch_callback_matches_fitted_scores(name):
    cohort, model = (
        make_small_cohort(regions=20),
        make_fast_model(name, epochs=2, patience=None, averaging=0, random_state=0),
    )
    X = ns.feature_matrix(cohort, model)
    expected = model.fit(X[:40], cohort.labels[:40]).decision_function(X[40:])
    model.fit(X[:40], cohort.labels[:40], watcher=(callback := EpochCallback(X[40:])))
    np.testing.assert_array_equal(model.decision_function(X[40:]), expected)
    assert len(callback.scores) == 2
    np.testing.assert_allclose(callback.scores[-1] - model.boundary_, expected, atol=1e-4)


@pytest.mark.slow
def test_tuned_selects_best_settings_across_connectomes():
    grid = {"learning_rate": [1e-9, 1e-3], "connectome": ["pearson", "log"]}
    cohort = make_small_cohort(people=90)
    tuned = ns.Tuned(make_fast_model("mlp"), grid, folds=3, random_state=0)
    X = ns.feature_matrix(cohort, tuned)
    tuned.fit(X, cohort.labels, **get_fit_params(cohort))
    assert tuned.best_settings_["learning_rate"] == 1e-3
    best = make_fast_model("mlp", random_state=0, **tuned.best_settings_)
    X_best = ns.feature_matrix(cohort, best)
    best.fit(X_best, cohort.labels, **get_fit_params(cohort))
    np.testing.assert_allclose(
        tuned.decision_function(X), best.decision_function(X_best), atol=1e-5
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "resnet"}, "no model 'resnet'.*log-ridge.*tangent"),
        ({"settings": {"epochs": 3}}, "no setting epochs for log-ridge.*penalty"),
        (
            {"settings": {"penalty": -1}},
            "penalty of log-ridge must be a number above 0, or auto; got -1",
        ),
        ({"models": "sae", "tune": {"epochs": [1, 0.5]}}, "epochs of sae must be a whole"),
        (
            {"models": "diagnet", "settings": {"learning_rate": 1e6}},
            "diagnet diverged.*learning_rate",
        ),
    ],
)
def test_evaluate_invalid_model_or_setting_errors(arguments, message):
    with pytest.raises(ns.NeurositeError, match=message):
        ns.evaluate(make_small_cohort(), folds=2, jobs=1, **arguments)
