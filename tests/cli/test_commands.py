import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort, run_cli_subprocess, write_cohort
from testing.writers import MATRIX_FORMATS, SERIES_FORMATS, make_study

import neurosite as ns


@pytest.fixture
def data(tmp_path):
    return write_cohort(make_small_cohort(), tmp_path / "data")


@pytest.mark.slow
def test_evaluate_and_report_write_documented_files(command, data):
    out = data / "results"  # inside the data, which discovery must skip the second time
    options = ["--folds", 3, "--permutations", 9, "--prevalence", 0.02, "--where", "age>14"]
    options += [
        "--model",
        "log-ridge",
        "--model",
        "mlp",
        "--set",
        "epochs=1",
        "--out",
        out,
        "--jobs",
        1,
    ]
    for _ in range(2):
        status, printed = command("evaluate", data, *options, "--no-report")
        assert status == 0
    assert all(
        word in printed for word in ("log-ridge", "mlp", "confounds", "Pooled AUC", "Site accuracy")
    )
    predictions, splits = pd.read_csv(out / "predictions.csv"), pd.read_csv(out / "splits.csv")
    assert (
        ",".join(predictions) == "model,repeat,fold,subject,site,label,probability,score,predicted"
    )
    assert ",".join(splits) == "repeat,fold,subject"
    run, metrics = (json.loads((out / name).read_text()) for name in ("run.json", "metrics.json"))
    assert len(splits) + len(run["exclusions"]) == 48 > len(splits)
    ridge = predictions.query("model == 'log-ridge'")
    accuracy = np.mean(ridge["predicted"] == ridge["label"])
    assert metrics["log-ridge"]["accuracy"]["estimate"] == pytest.approx(accuracy)
    assert 0.1 <= metrics["mlp"]["p_value"] <= 1
    assert not (out / "report.html").exists()
    assert command("report", out)[0] == 0
    assert "not a diagnostic device" in (out / "report.html").read_text()

    second_output_directory = data.parent / "again"
    assert (
        command(
            "evaluate",
            data,
            "--splits",
            out / "splits.csv",
            "--where",
            "age>14",
            "--out",
            second_output_directory,
            "--no-report",
        )[0]
        == 0
    )
    assert (second_output_directory / "splits.csv").read_bytes() == (
        out / "splits.csv"
    ).read_bytes()


@pytest.mark.slow
def test_check_and_models_output(command, data):
    (data / "sub-002.tsv").rename(data / "sub-999.tsv")
    (data / "sub-004.tsv").write_bytes((data / "sub-001.tsv").read_bytes())
    status, printed = command("check", data)
    assert status == 0
    for expected in (
        "47 participants at 3 sites",
        "sub-001 = sub-004",
        "Excluded: 2",
        "999",
        "sub-002",
        "motion",
    ):
        assert expected in printed
    assert all(f"{name}: " in command("models")[1] for name in ns.MODELS)
    assert "Weight of the adversary" in command("models", "msainn")[1]


@pytest.mark.slow
def test_check_truncates_ids_unless_all_ids(command, data):
    excluded_ids = pd.read_csv(data / "participants.tsv", sep="\t").query("age <= 20")[
        "participant_id"
    ]
    _, truncated = command("check", data, "--where", "age>20")
    _, complete = command("check", data, "--where", "age>20", "--all-ids")
    assert f"Excluded: {len(excluded_ids)}" in truncated
    assert "add --all-ids" in truncated
    assert excluded_ids.iloc[-1] not in truncated
    assert all(subject in complete for subject in excluded_ids)
    assert "add --all-ids" not in complete


def test_check_without_participant_table(command, data):
    (data / "participants.tsv").unlink()
    message, printed = command("check", data)
    assert "48 without a label" in printed
    assert "--participants" in message


def make_file_editor(name, transform):
    def corrupt(data):
        (data / name).write_text(transform((data / name).read_text()))

    return corrupt


def drop_last_column(text):
    return "\n".join(line.rpartition("\t")[0] for line in text.splitlines())


@pytest.mark.parametrize(
    ("corrupt", "options", "expected_words"),
    [
        (lambda data: data.rename(data.with_name("gone")), [], ["data"]),
        (make_file_editor("sub-030.tsv", lambda text: text[:-40]), [], ["sub-030.tsv"]),
        (
            make_file_editor("sub-030.tsv", lambda text: text.replace("\n", "\t1\n", 9)),
            [],
            ["sub-030.tsv"],
        ),
        (make_file_editor("sub-030.tsv", drop_last_column), [], ["sub-030.tsv", "13"]),
        (
            make_file_editor("participants.tsv", drop_last_column),
            [],
            ["participants.tsv", "--label-column"],
        ),
        (
            make_file_editor("participants.tsv", lambda text: text.replace("control", "autism")),
            [],
            ["autism"],
        ),
        (None, ["--where", "diagnosis=autism"], ["only 'autism'", "--where"]),
        (None, ["--model", "resnet"], ["resnet", "msainn"]),
        (None, ["--set", "penalty"], ["NAME=VALUE"]),
        (None, ["--cv", "loo"], ["leave-site-out"]),
        (None, ["--folds", "1"], ["--folds"]),
        (None, ["--jobs", "0"], ["--jobs"]),
        (None, ["--adapt", "controls"], ["leave-site-out"]),
        (None, ["--splits", "absent.csv"], ["absent.csv"]),
    ],
)
def test_evaluate_reports_invalid_input_before_training(
    command, data, corrupt, options, expected_words
):
    if corrupt:
        corrupt(data)
    message, _ = command("evaluate", data, "--out", data.parent / "out", *options)
    assert message.startswith("Error: ")
    assert "\n" not in message
    assert all(word in message for word in expected_words)
    assert not (data.parent / "out").exists()


@pytest.mark.slow
def test_train_and_predict_require_overwrite(command, data, tmp_path):
    model, table = tmp_path / "model", tmp_path / "table.csv"
    assert command("train", data, "--out", model)[0] == 0
    assert "--overwrite" in command("train", data, "--out", model)[0]
    assert command("predict", model, data, "--out", table)[0] == 0
    assert "--overwrite" in command("predict", model, data / "sub-001.tsv", "--out", table)[0]
    assert len(pd.read_csv(table)) == 48
    assert command("predict", model, data / "sub-001.tsv", "--out", table, "--overwrite")[0] == 0
    assert pd.read_csv(table)["subject"].tolist() == ["sub-001"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "write", (SERIES_FORMATS | MATRIX_FORMATS).values(), ids=SERIES_FORMATS | MATRIX_FORMATS
)
def test_predictions_match_across_formats(write, tmp_path):
    study = make_study(subject_count=16)
    cohorts = (
        ns.cohort_from_arrays(study.series, study.table),
        ns.load_cohort(write(tmp_path, study)),
    )
    expected, actual = (
        ns.evaluate(cohort, folds=2, baseline=False).predictions for cohort in cohorts
    )
    np.testing.assert_allclose(actual["probability"], expected["probability"], atol=1e-3)


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "neurosite", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.slow
def test_heavy_libraries_are_imported_lazily(data, tmp_path):
    assert not list_imported_modules("--help") & {"numpy", "pandas", "sklearn", "torch"}
    modules = list_imported_modules("evaluate", data, "--out", tmp_path / "out", "--no-report")
    assert modules & {"sklearn", "torch", "matplotlib", "nilearn"} == {"sklearn"}


@pytest.mark.slow
def test_demo_writes_report_marked_as_simulated(tmp_path):
    process = run_cli_subprocess("demo", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert "simulated" in process.stdout
    assert "simulated" in (tmp_path / "neurosite-demo/report.html").read_text()
    assert (
        ns.load_result(tmp_path / "neurosite-demo").summary()["auc"].drop("confounds") > 0.65
    ).all()
