"""Defaults on cohorts with relatives, low prevalence, imbalanced sites or another pipeline."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assign_subject_columns,
    get_fit_params,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
)
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.fingerprints import compute_data_fingerprint
from neurosite.features.store import FeatureStore
from neurosite.quality.summary import summarize_cohort

FAST_OPTIONS = {"baseline": False, "unseen_sites": False, "jobs": 1}


def make_split_half_cohort(subject_count=40, region_count=60, **columns):
    """Return a cohort in which the halves of each scan have two IDs and one random label."""
    cohort = ns.simulate(
        people=subject_count, regions=region_count, volumes=300, effect=0, site_effect=0.05
    )
    scans = [half for scan in read_time_series(cohort) for half in np.split(scan, 2)]
    table = {
        "subject": [f"s{n:03d}" for n in range(2 * subject_count)],
        "label": cohort.labels.repeat(2),
    }
    return ns.screen(ns.cohort_from_arrays(scans, pd.DataFrame(table | columns)))


def test_near_duplicates_share_a_group():
    cohort = make_split_half_cohort()
    assert cohort.people["group"].tolist() == (np.arange(80) // 2 * 2).tolist()
    summary = summarize_cohort(cohort)
    assert (summary.repeated_scans, len(summary.look_alikes)) == ([], 40)
    assert ns.evaluate(cohort, **FAST_OPTIONS).metrics["log-ridge"].auc.estimate < 0.7


def test_relatives_share_a_fold_and_are_not_duplicates():
    cohort = make_split_half_cohort(family_id=[f"f{row // 4}" for row in range(80)])
    summary = summarize_cohort(cohort)
    assert (summary.repeated_scans, summary.look_alikes) == ([], ())
    assert summary.family_sizes == (4,) * 20
    folds = ns.evaluate(cohort, **FAST_OPTIONS).predictions.set_index("subject")["fold"][
        cohort.subjects
    ]
    assert (folds.to_numpy().reshape(20, 4).std(axis=1) == 0).all()


def test_groups_prevent_overconfident_calibration():
    cohort = make_split_half_cohort()
    X, y, groups = ns.feature_matrix(cohort), cohort.labels, cohort.people["group"]
    ungrouped, grouped = (ns.LogRidge().fit(X, y, groups=g).calibration_[0] for g in (None, groups))
    assert grouped < ungrouped / 3


@pytest.mark.slow
@pytest.mark.parametrize("cv", ["kfold", "leave-site-out", "within-site"])
def test_pooled_auc_is_chance_with_imbalanced_sites(cv):
    cohorts = (
        make_small_cohort(people=200, sites=4, effect=0, confounding=0.6, seed=s) for s in range(6)
    )
    aucs = [
        ns.evaluate(c, cv=cv, **FAST_OPTIONS).metrics["log-ridge"].pooled_auc.estimate
        for c in cohorts
    ]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.07)


@pytest.mark.slow
def test_auto_motion_removal_scales_with_confounding():
    removed_fractions = {}
    for gap in (0, 1.5):
        cohort = ns.simulate(people=300, effect=0.2, motion_effect=0.5, motion_confounding=gap)
        models = {"auto": "log-ridge", "off": ns.LogRidge(remove_motion=0)}
        X, y = ns.feature_matrix(cohort), cohort.labels
        variants = (ns.LogRidge(remove_motion=amount) for amount in (0, "auto", 1))
        weights = [model.fit(X, y, **get_fit_params(cohort)).coef_ for model in variants]
        removed_fractions[gap] = np.linalg.norm(weights[1] - weights[0]) / np.linalg.norm(
            weights[2] - weights[0]
        )
    assert removed_fractions[0] < 0.3
    assert removed_fractions[1.5] == pytest.approx(1)
    explained = ns.evaluate(cohort, models, **FAST_OPTIONS).summary()["explained_by_motion"]
    assert explained["auto"] < 0.03 < explained["off"] / 5


@pytest.fixture(scope="module")
def low_prevalence_cohort():
    cohort = ns.simulate(people=700, effect=0.25)
    return ns.screen(cohort.take((cohort.labels == 0) | (np.arange(700) % 7 == 0)))


@pytest.mark.slow
def test_calibration_and_threshold_with_low_prevalence(low_prevalence_cohort):
    table = ns.evaluate(low_prevalence_cohort, **FAST_OPTIONS).predictions
    assert table["probability"].mean() == pytest.approx(
        low_prevalence_cohort.labels.mean(), abs=0.01
    )
    assert (table["predicted"] == (table["score"] > 0)).all()
    controls, patients = table.groupby("label")["predicted"].mean()
    assert min(1 - controls, patients) > 0.6
    strict = ns.evaluate(low_prevalence_cohort, threshold=0.5, **FAST_OPTIONS).predictions
    assert strict["probability"].equals(table["probability"])
    assert (strict["predicted"] == (strict["probability"] >= 0.5)).all()


@pytest.mark.slow
def test_saved_threshold_and_predict_override(low_prevalence_cohort, tmp_path):
    new = ns.simulate(people=100, effect=0.25, sample=1)
    ns.train(low_prevalence_cohort, threshold=0.5).save(tmp_path / "strict")
    for table, threshold in [
        (ns.train(low_prevalence_cohort).predict(new), low_prevalence_cohort.labels.mean()),
        (ns.predict(tmp_path / "strict", new), 0.5),
        (ns.predict(tmp_path / "strict", new, threshold=0.05), 0.05),
    ]:
        assert table["predicted"].tolist() == (table["probability"] >= threshold).tolist()
    for workflow in (ns.evaluate, ns.train, lambda c, **k: ns.predict(tmp_path / "strict", c, **k)):
        with pytest.raises(ns.NeurositeError, match="between 0 and 1; got 50"):
            workflow(new, threshold=50)


@pytest.mark.slow
def test_network_probabilities_require_calibration():
    cohort = make_small_cohort(people=120, effect=0)
    models = {
        str(setting): make_fast_model("mlp", epochs=15, learning_rate=3e-3, calibrate=setting)
        for setting in ("auto", False)
    }
    table = ns.evaluate(cohort, models, folds=2, **FAST_OPTIONS).predictions.set_index("model")
    assert table["probability"]["auto"].between(0.2, 0.8).mean() > 0.9
    assert table["probability"]["False"].isna().all()
    assert table["score"]["False"].abs().median() > np.log(4)
    with pytest.raises(ns.NeurositeError, match="gives none"):
        ns.evaluate(cohort, models["False"], folds=2, threshold=0.5, **FAST_OPTIONS)


@pytest.mark.slow
def test_named_confounds_affect_baseline_fingerprint_and_saved_model(tmp_path):
    cohort, rng = make_small_cohort(people=120, sites=1), np.random.default_rng(0)
    table = cohort.people[["subject", "label", "age"]].assign(
        dose=cohort.labels + rng.normal(size=120),
        drug=np.where(rng.random(120) < 0.2 + 0.6 * cohort.labels, "lithium", "placebo"),
    )
    table.loc[:5, ["dose", "drug"]] = np.nan, ""
    without_confounds, with_confounds = (
        ns.screen(ns.cohort_from_arrays(read_time_series(cohort), table, confound=columns))
        for columns in ([], ["dose", "drug"])
    )
    assert set(SubjectMetadata.from_cohort(with_confounds).covariates) - set(
        SubjectMetadata.from_cohort(without_confounds).covariates
    ) == {"dose", "drug"}
    other = assign_subject_columns(
        with_confounds, drug=with_confounds.people["drug"][::-1].to_numpy()
    )
    assert (
        len(
            {
                compute_data_fingerprint(c, FeatureStore())
                for c in (without_confounds, with_confounds, other)
            }
        )
        == 3
    )
    before, after = (
        ns.evaluate(variant, folds=3, jobs=1) for variant in (without_confounds, with_confounds)
    )
    assert before.run.models["confounds"].description.kind == "a logistic regression on age"
    assert after.run.models["confounds"].description.kind.endswith("on age, dose and drug")
    assert after.metrics["confounds"].auc.estimate > 0.8 > before.metrics["confounds"].auc.high

    (trained := ns.train(with_confounds, "confounds")).save(tmp_path / "model")
    assert ns.predict(tmp_path / "model", with_confounds).equals(trained.predict(with_confounds))
    with pytest.raises(ns.NeurositeError, match="needs dose"):
        trained.predict(without_confounds)


@pytest.mark.slow
def test_combat_preserves_auc_and_calibration():
    cohort = ns.simulate(people=300, sites=6, regions=40, effect=0.2, confounding=0.1)
    models = {"plain": "log-ridge", "combat": ns.Harmonized("log-ridge")}
    summary = ns.evaluate(cohort, models, folds=5, **FAST_OPTIONS).summary()
    assert summary["pooled_auc"]["combat"] > summary["pooled_auc"]["plain"] - 0.015
    slopes = summary["calibration_slope"]
    assert slopes["combat"] == pytest.approx(slopes["plain"], abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "msainn-log"])
def test_positive_rate_is_stable_across_pipelines(name):
    cohort, new = (
        ns.simulate(people=n, regions=40, effect=0.3, sample=n // 600) for n in (200, 600)
    )
    rng, scans = np.random.default_rng(0), read_time_series(new)
    versions = [
        scans,
        [s + 1.5 * rng.normal(size=(len(s), 1)) for s in scans],
        [s[:40] for s in scans],
    ]
    X = [ns.feature_matrix(replace_time_series(new, version)) for version in versions]
    shifts = {}
    for setting in (True, False):
        model = ns.make_model(name, remove_pipeline=setting, random_state=0)
        model.fit(ns.feature_matrix(cohort), cohort.labels, **get_fit_params(cohort))
        same, *changed = (model.predict(variant).mean() for variant in X)
        shifts[setting] = np.abs(np.subtract(changed, same)).max()
    assert shifts[True] < 0.07 < shifts[False]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["kfold", "leave-site-out", "within-site"])
def test_evaluate_rejects_splits_of_another_kind(kind):
    cohort = make_small_cohort()
    splits = ns.evaluate(cohort, cv=kind, **FAST_OPTIONS).splits
    assert ns.evaluate(cohort, cv=kind, splits=splits, **FAST_OPTIONS).run.cv == kind
    for requested in {"kfold", "leave-site-out", "within-site"} - {kind}:
        with pytest.raises(ns.NeurositeError, match=f"folds of the kind {kind}"):
            ns.evaluate(cohort, cv=requested, splits=splits, **FAST_OPTIONS)


def simulate_network_effect(effect, **options):
    """The class changes one network's strength, which lies partly along the pipeline directions."""
    return ns.simulate(regions=64, effect=effect, **{"people": 150} | options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "msainn-log"])
@pytest.mark.parametrize("seed", range(2))
def test_projection_retains_effect_on_network_strength(name, seed):
    cohort, new = (simulate_network_effect(0.35, seed=seed, sample=sample) for sample in (0, 1))
    X, model = ns.feature_matrix(cohort), ns.make_model(name, random_state=0)
    default, unprojected = (
        model.with_settings(remove_pipeline=setting).fit(X, cohort.labels, cohort.sites)
        for setting in (True, False)
    )
    aucs = [
        roc_auc_score(new.labels, m.decision_function(ns.feature_matrix(new)))
        for m in (default, unprojected)
    ]
    assert aucs[0] > aucs[1] - 0.04 > 0.7
