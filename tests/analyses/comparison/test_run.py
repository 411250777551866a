import numpy as np
import pandas as pd
import pytest
from helpers import assign_subject_columns, make_small_cohort, run_cli_subprocess

import neurosite as ns
from neurosite.stats.comparison import adjust_holm

FAST_OPTIONS = {"folds": 4, "unseen_sites": False}


@pytest.fixture(scope="module")
def cohort():
    cohort = ns.simulate(people=80, sites=2, regions=14, volumes=60, effect=0.6)
    return ns.screen(assign_subject_columns(cohort, family=[f"f{row // 2}" for row in range(80)]))


@pytest.fixture(scope="module")
def ridge_result(cohort, tmp_path_factory):
    return ns.evaluate(
        cohort, repeats=2, out=tmp_path_factory.mktemp("a") / "results", **FAST_OPTIONS
    )


@pytest.mark.slow
def test_compare_matches_joint_evaluation(cohort, ridge_result, tmp_path):
    ns.evaluate(cohort, "svm", repeats=2, out=tmp_path / "results", **FAST_OPTIONS)
    process = run_cli_subprocess(
        "compare", ridge_result.folder, tmp_path / "results", "--out", tmp_path / "c"
    )
    assert process.returncode == 0, process.stderr
    joint = ns.evaluate(cohort, ["log-ridge", "svm"], repeats=2, **FAST_OPTIONS).metrics[
        "log-ridge"
    ]
    table = pd.read_csv(tmp_path / "c/comparisons.csv").set_index("metric")
    assert table["run"].iloc[0] != table["minus_run"].iloc[0]
    for metric, row in table.iterrows():
        expected = [joint[metric]["estimate"], *joint.comparisons["svm"][metric].values()]
        np.testing.assert_allclose(
            row[["value", "difference", "low", "high", "p"]].tolist(), expected
        )
    assert "Holm" in (tmp_path / "c/report.html").read_text()


@pytest.mark.slow
def test_compare_corrects_for_all_pairs(cohort, ridge_result):
    others = {name: ns.evaluate(cohort, name, **FAST_OPTIONS) for name in ("svm", "confounds")}
    comparison = ns.compare({"ridge": ridge_result, **others})
    aucs = comparison.table.query("metric == 'auc'")
    assert (len(aucs), comparison.repeats) == (3, 1)
    assert aucs["p_holm"].min() == pytest.approx(min(3 * aucs["p"].min(), 1))


def test_adjust_holm_with_nan():
    corrected = adjust_holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(corrected, [0.04, 0.09, np.nan, 0.09, 0.025, 0.9])


@pytest.mark.slow
def test_compare_refuses_different_folds(cohort, ridge_result):
    with pytest.raises(ns.NeurositeError, match=r"different folds.*splits\.csv"):
        ns.compare([ridge_result, ns.evaluate(cohort, "svm", seed=1, **FAST_OPTIONS)])
    same_folds = ns.evaluate(cohort, "svm", seed=1, splits=ridge_result.folder / "splits.csv")
    assert len(ns.compare([ridge_result, same_folds]).table) == 2


@pytest.mark.slow
def test_compare_refuses_different_subjects_or_labels(cohort, ridge_result):
    with pytest.raises(ns.NeurositeError, match=f"different participants.*{cohort.subjects[0]}"):
        ns.compare([ridge_result, ns.evaluate(cohort.take(range(1, 80)), **FAST_OPTIONS)])
    with pytest.raises(ns.NeurositeError, match="another label"):
        ns.compare(
            [
                ridge_result,
                ns.evaluate(
                    assign_subject_columns(cohort, label=1 - cohort.labels), **FAST_OPTIONS
                ),
            ]
        )
    with pytest.raises(ns.NeurositeError, match="given twice"):
        ns.compare([ridge_result, ridge_result.folder])


@pytest.mark.slow
def test_compare_validation_results(cohort, ridge_result):
    models = {name: ns.train(make_small_cohort(sample=1), name) for name in ("log-ridge", "svm")}
    runs = {name: ns.validate(model, cohort) for name, model in models.items()}
    row = ns.compare(runs).table.iloc[0]
    aucs = [result.metrics[name].auc.estimate for name, result in runs.items()]
    assert row["difference"] == pytest.approx(aucs[0] - aucs[1])
    with pytest.raises(ns.NeurositeError, match="cannot be paired"):
        ns.compare([ridge_result, runs["svm"]])


@pytest.mark.slow
def test_compare_never_overwrites_run(cohort, ridge_result):
    with pytest.raises(ns.NeurositeError, match="holds the results of a run"):
        ns.compare(
            [ridge_result, ns.evaluate(cohort, "svm", **FAST_OPTIONS)],
            out=ridge_result.folder,
            overwrite=True,
        )
