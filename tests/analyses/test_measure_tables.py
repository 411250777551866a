"""Measures, predictors and missing scans, through every command."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import add_anatomy_table, make_small_cohort, write_cohort

import neurosite as ns


def write_dataset(directory, sample):
    cohort = add_anatomy_table(make_small_cohort(people=80, sample=sample, effect=0.7), seed=sample)
    write_cohort(cohort, directory / "scans")
    ids = [f"sub-{index + 1:03d}" for index in range(len(cohort))]
    table = cohort.tables["anatomy"].assign(subject=ids)
    table[1:].to_csv(directory / "anatomy.csv", index=False)
    participants = pd.read_csv(directory / "scans/participants.tsv", sep="\t")
    participants["hand"] = np.where(cohort.labels ^ (np.arange(80) % 6 == 0), "L", "R")
    participants.to_csv(directory / "participants.tsv", sep="\t", index=False)
    (directory / "scans/participants.tsv").unlink()
    (directory / "scans/sub-002.tsv").unlink()
    return directory


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("training"), 0)


@pytest.fixture(scope="module")
def external_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("external"), 1)


def build_arguments(directory, kind):
    scans = [] if kind == "alone" else [directory / "scans"]
    flags = ["--keep-incomplete"] * (kind == "incomplete")
    return [*scans, "--features", directory / "anatomy.csv", *flags, "--jobs", 1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["beside", "alone", "incomplete"])
def test_commands_with_measures_and_predictors(
    training_directory, external_directory, tmp_path, command, kind
):
    def run_command(*tokens):
        status, output = command(*tokens)
        assert not status
        return " ".join(output.split())

    arguments = [
        *build_arguments(training_directory, kind),
        "--predictor",
        "age",
        "--predictor",
        "hand",
    ]
    output = run_command("check", *arguments)
    assert "anatomy (20 measures). Predictors: age, hand" in output
    output = run_command(
        "evaluate", *arguments, "--folds", 4, "--permutations", 5, "--out", tmp_path / "run"
    )
    assert "With age and hand, the AUC was" in output
    assert "Views and measures" in (tmp_path / "run/report.html").read_text()
    assert len(pd.read_csv(tmp_path / "run/tables/measures_log-ridge_anatomy.csv")) == 20

    run_command("train", *arguments, "--out", model := tmp_path / "a.model")
    run_command(
        "predict", model, *build_arguments(external_directory, kind), "--out", tmp_path / "new.csv"
    )
    table = pd.read_csv(tmp_path / "new.csv", index_col="subject")
    assert table["probability"].count() == (80 if kind == "incomplete" else 79)
    assert ("no measures" if kind == "alone" else "without anatomy") in table["note"]["sub-001"]

    output = run_command(
        "validate", model, *build_arguments(external_directory, kind), "--out", tmp_path / "test"
    )
    assert "not attributable to brain data alone" in " ".join(output.split())
    metrics = ns.load_result(tmp_path / "test").metrics["log-ridge + phenotypes"]
    assert metrics.auc.estimate > 0.8
    assert metrics.verdicts.adds_to_confounds is None


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"harmonize": "combat", "tune": {"penalty": [1, 3]}}])
def test_saved_model_with_measures_is_batch_independent(
    training_directory, external_directory, tmp_path, options
):
    def load_dataset(directory):
        return ns.load_cohort(
            directory / "scans", features=directory / "anatomy.csv", predictor="hand"
        )

    trained, cohort = (
        ns.train(load_dataset(training_directory), jobs=1, **options),
        load_dataset(external_directory),
    )
    trained.save(tmp_path / "a.model")
    loaded, expected = ns.load_model(tmp_path / "a.model"), trained.predict(cohort)["probability"]
    shuffled = replace(cohort, tables={"renamed": cohort.tables["anatomy"].iloc[:, ::-1]})
    np.testing.assert_allclose(loaded.predict(shuffled)["probability"], expected)
    single = loaded.predict(
        external_directory / "scans/sub-003.tsv", features=external_directory / "anatomy.csv"
    )
    assert single["probability"].tolist() == pytest.approx([expected[1]])


@pytest.mark.slow
def test_predict_names_missing_measures(training_directory, external_directory):
    trained = ns.train(
        ns.load_cohort(training_directory / "scans", features=training_directory / "anatomy.csv"),
        jobs=1,
    )
    with pytest.raises(ns.NeurositeError, match="Give `features` for anatomy"):
        trained.predict(external_directory / "scans")
    with pytest.raises(ns.NeurositeError, match=r"lacks measures .*: m3"):
        trained.predict(
            external_directory / "scans",
            features=pd.read_csv(external_directory / "anatomy.csv").drop(columns="m3"),
        )


def test_validate_detects_training_rows_of_measures(training_directory):
    trained = ns.train(ns.load_cohort(features=training_directory / "anatomy.csv"), jobs=1)
    with pytest.raises(ns.NeurositeError, match="trained on all 79"):
        trained.validate(features=training_directory / "anatomy.csv")


@pytest.mark.slow
def test_keep_incomplete_with_missing_scan(tmp_path):
    cohort = make_small_cohort(people=60)
    views = [write_cohort(cohort, tmp_path / "a"), write_cohort(cohort, tmp_path / "b")]
    (tmp_path / "b/sub-001.tsv").unlink()
    assert len(ns.load_cohort(views)) == 59
    trained = ns.train(incomplete := ns.load_cohort(views, keep_incomplete=True), jobs=1)
    assert trained.predict(incomplete)["note"][0].endswith("scored without b")
    with pytest.raises(ns.NeurositeError, match="Leave out `keep_incomplete`"):
        ns.train(ns.load_cohort(views), jobs=1).predict(incomplete)


@pytest.mark.slow
def test_resume_refuses_different_measures(tmp_path):
    cohort = make_small_cohort()
    ns.evaluate(add_anatomy_table(cohort), cv=3, out=tmp_path, jobs=1)
    with pytest.raises(ns.NeurositeError, match="`overwrite"):
        ns.evaluate(add_anatomy_table(cohort, seed=1), cv=3, out=tmp_path, jobs=1)
