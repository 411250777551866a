"""Every command, with a continuous and a three-class target."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from helpers import TARGET_OPTIONS, make_outcome_cohort, make_outcome_data

import neurosite as ns

FLAGS = {
    "number": ["--target", "outcome"],
    "classes": ["--label-column", "outcome", "--classes", "low,mid,high"],
}
PROBABILITIES = ["probability_low", "probability_mid", "probability_high"]
COLUMNS = {"number": ["prediction", "low", "high"], "classes": [*PROBABILITIES, "predicted"]}


@pytest.fixture(scope="module", params=TARGET_OPTIONS)
def kind(request):
    return request.param


def write_dataset(directory, kind, **settings):
    scans, table = make_outcome_data(kind, **settings)
    header = "\t".join(f"area{region}" for region in range(scans.shape[2]))
    directory.mkdir()
    for subject, scan in zip(table["subject"], scans, strict=True):
        np.savetxt(directory / f"{subject}.tsv", scan, "%.5f", "\t", header=header, comments="")
    table.to_csv(directory / "participants.csv", index=False)
    return directory


@pytest.mark.slow
def test_commands_from_check_to_compare(kind, command, tmp_path):
    training_directory, test_directory = (
        write_dataset(tmp_path / "old", kind),
        write_dataset(tmp_path / "new", kind, seed=1),
    )
    flags, printed = [*FLAGS[kind], "--jobs", 1], []

    def run_command(*arguments):
        status, text = command(*arguments)
        assert status == 0
        printed.append(text)

    run_command("check", training_directory, *flags)
    run_command(
        "evaluate",
        training_directory,
        *flags,
        "--out",
        tmp_path / "a",
        "--permutations",
        19,
        "--repeats",
        2,
    )
    run_command(
        "evaluate",
        training_directory,
        *flags,
        "--out",
        tmp_path / "b",
        "--model",
        "svm",
        "--no-report",
    )
    run_command("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both")
    run_command("train", training_directory, *flags, "--out", model := tmp_path / "model")
    run_command("predict", model, test_directory, "--out", tmp_path / "new.csv")
    label = FLAGS[kind][:2] if kind == "classes" else []
    run_command("validate", model, test_directory, *label, "--out", tmp_path / "c")

    table = pd.read_csv(tmp_path / "a/predictions.csv")
    assert list(table)[5 : 6 + len(COLUMNS[kind])] == ["label", *COLUMNS[kind]]
    observed = pd.read_csv(training_directory / "participants.csv").set_index("subject")["outcome"]
    assert table["label"].tolist() == observed[table["subject"]].tolist()
    metrics = json.loads((tmp_path / "a/metrics.json").read_text())["log-ridge"]
    assert metrics["p_value"] == 0.05
    assert all(metrics["verdicts"].values())
    assert ("auc" in metrics, "r" in metrics) == (kind == "classes", kind == "number")

    predicted, validated = (pd.read_csv(tmp_path / f) for f in ("new.csv", "c/predictions.csv"))
    assert list(predicted) == ["subject", *COLUMNS[kind], "note"]
    pd.testing.assert_frame_equal(predicted[COLUMNS[kind]], validated[COLUMNS[kind]])
    compared = pd.read_csv(tmp_path / "both/comparisons.csv").iloc[0]
    other = ns.load_result(tmp_path / "b").metrics["svm"]
    assert compared["minus_value"] == pytest.approx(other.main.estimate)

    pages = [(tmp_path / name / "report.html").read_text() for name in ("a", "both", "c")]
    output_text = " ".join(
        [*printed, *(re.sub(r"<style.*?</style>|<[^>]*>", " ", p, flags=re.S) for p in pages)]
    )
    forbidden_pattern = (
        "AUC|[Aa]ccuracy was|classifier|log-odds" if kind == "number" else "[Ss]ensitivity|R²"
    )
    assert not re.findall(rf".{{30}}(?:{forbidden_pattern}|\bnan\b|None)", output_text)
    figures = {"number": {"predicted", "residuals"}, "classes": {"confusion"}}[kind]
    assert figures <= {path.stem for path in (tmp_path / "a/figures").iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("cv", ["leave-site-out", "within-site"])
def test_evaluate_resumes_with_each_cv(kind, cv, tmp_path):
    cohort, options = make_outcome_cohort(kind), {"cv": cv, "permutations": 3, "jobs": 1}
    first, resumed = (
        ns.evaluate(cohort, ["log-ridge", "svm"], out=tmp_path, **options) for _ in "12"
    )
    assert first.metrics["log-ridge"].main.estimate > cohort.target.chance_level + 0.2
    assert first.metrics == resumed.metrics == ns.load_result(tmp_path).metrics
    assert (
        first.summary().loc["svm", cohort.target.primary_metric]
        == first.metrics["svm"].main.estimate
    )


@pytest.mark.slow
def test_evaluate_with_dask_matches_local(kind):
    cohort, options = make_outcome_cohort(kind), {"folds": 3, "permutations": 3}
    with LocalCluster(
        n_workers=1, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        remote = ns.evaluate(cohort, scheduler=cluster.scheduler_address, **options)
    pd.testing.assert_frame_equal(
        remote.predictions, ns.evaluate(cohort, jobs=1, **options).predictions
    )


@pytest.mark.slow
def test_validate_with_mismatched_target():
    number, classes = (ns.train(make_outcome_cohort(kind), jobs=1) for kind in TARGET_OPTIONS)
    scans, table = make_outcome_data("classes", seed=1)
    reordered = ns.cohort_from_arrays(scans, table, label_column="outcome", classes="high,mid,low")
    with pytest.raises(ns.NeurositeError, match="another order"):
        ns.validate(classes, reordered)
    with pytest.raises(ns.NeurositeError, match="another kind of outcome"):
        ns.validate(number, reordered)
    result = ns.validate(number, ns.cohort_from_arrays(scans, table, target="age"), jobs=1)
    assert "is tested on age" in result.run.validation.cautions["Another outcome"]


@pytest.mark.slow
def test_evaluate_age_and_iq_on_abide(abide_views):
    age, iq = (
        ns.evaluate(ns.load_cohort(abide_views["cc200"], target=name), unseen_sites=False)
        for name in ("age", "fiq")
    )
    age, iq = age.metrics["log-ridge"], iq.metrics["log-ridge"]
    assert age.pooled_r2.estimate >= 0.6
    assert age.pooled_mae.estimate <= 3.5
    assert min(iq.r.estimate, iq.pooled_r.estimate) >= 0.27
    assert all(0.88 <= metrics.coverage.estimate <= 0.93 for metrics in (age, iq))
