import json

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assign_subject_columns,
    make_small_cohort,
    read_time_series,
    replace_time_series,
    run_cli_subprocess,
    write_cohort,
)
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.analyses.new_cohort.target_checks import check_binary_classes
from neurosite.analyses.sections.answers import build_main_answers


@pytest.fixture(scope="module")
def training():
    return make_small_cohort(people=90, regions=24, effect=0.5)


@pytest.fixture(scope="module")
def new():
    return make_small_cohort(people=90, regions=24, effect=0.5, sample=1)


@pytest.fixture(scope="module")
def model(training):
    return ns.train(
        replace_time_series(training, read_time_series(training), class_names="control,autism")
    )


def format_answers(result):
    return " ".join(answer for _, answer in build_main_answers(result))


@pytest.mark.slow
def test_validate_command_matches_predict(model, new, tmp_path):
    model.save(tmp_path / "m")
    data, out = write_cohort(new, tmp_path / "a/data"), tmp_path / "out"
    for _ in range(2):  # the same call needs no --overwrite
        process = run_cli_subprocess(
            "validate", tmp_path / "m", data, "--out", out, "--adapt", "controls"
        )
        assert process.returncode == 0, process.stderr
    stored, expected = pd.read_csv(out / "predictions.csv"), ns.predict(model, data)
    unadapted = stored[stored["model"] == "log-ridge"]
    assert set(stored["model"]) == {"log-ridge", "log-ridge (adapted)"}
    assert not stored[["repeat", "fold"]].to_numpy().any()
    for column in ("probability", "predicted"):
        np.testing.assert_allclose(unadapted[column], expected[column].astype(float), atol=1e-6)
    metrics = json.loads((out / "metrics.json").read_text())["log-ridge"]
    auc = roc_auc_score(unadapted["label"], unadapted["score"])
    assert metrics["pooled_auc"]["estimate"] == pytest.approx(auc)
    page = (out / "report.html").read_text()
    assert f"{model.card.cross_validated.auc:.3f} in cross-validation" in page
    assert not any(phrase in page for phrase in ("held-out fold", "were doubled", "leave-site-out"))
    with pytest.raises(ns.NeurositeError, match="other results"):
        ns.validate(model, data, threshold=0.9, out=out)


@pytest.mark.slow
def test_validate_interval_matches_delong(model):
    cohort = ns.simulate(people=600, sites=3, regions=24, volumes=60, effect=0.5, sample=2)
    result = ns.validate(model, cohort)
    y, scores = result.predictions["label"].to_numpy(), result.predictions["score"].to_numpy()
    placements = [
        (rankdata(scores)[y == label] - rankdata(scores[y == label])) / (y != label).sum()
        for label in (0, 1)
    ]
    standard_error = np.sqrt(sum(values.var(ddof=1) / len(values) for values in placements))
    auc = result.metrics["log-ridge"].pooled_auc
    assert auc.high - auc.low == pytest.approx(2 * 1.96 * standard_error, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("label", "rate"), [(0, "specificity"), (1, "sensitivity")])
def test_validate_with_one_class(model, new, tmp_path, label, rate):
    data = write_cohort(new.take(new.labels == label), tmp_path / "a/data")
    result = ns.validate(model, data, out=tmp_path / "out")
    metrics = result.metrics["log-ridge"]
    assert getattr(metrics, rate).estimate == (result.predictions["predicted"] == label).mean()
    assert getattr(metrics, rate).low < getattr(metrics, rate).high
    assert np.isnan(metrics.auc.estimate)
    assert metrics.verdicts.beats_chance is None
    assert "there is no AUC" in ns.write_report(result).read_text()


def test_validate_excludes_training_scans(model, training, new):
    cohort = replace_time_series(new, read_time_series(training)[:10] + read_time_series(new)[10:])
    notes = ns.predict(model, cohort)["note"]
    assert notes.str.contains("trained on").tolist() == [True] * 10 + [False] * 80
    result = ns.validate(model, cohort)
    assert result.predictions["subject"].tolist() == new.subjects[10:].tolist()
    assert [exclusion.subject for exclusion in result.run.exclusions] == new.subjects[:10].tolist()
    assert "Yes: 10 participants" in format_answers(result)
    with pytest.raises(ns.NeurositeError, match="trained on all 90"):
        ns.validate(model, training)


def test_predict_recognises_rounded_training_matrix(model, training):
    matrices = [np.corrcoef(series.T).round(3) for series in read_time_series(training)]
    assert (
        ns.predict(model, replace_time_series(training, matrices))["note"]
        .str.contains("trained on")
        .all()
    )


@pytest.mark.slow
def test_training_data_matches_subjects_across_pipelines():
    training, new = (make_small_cohort(people=60, regions=40, sample=sample) for sample in (0, 1))
    model = ns.train(training)
    scans = read_time_series(training)[:5] + read_time_series(new)[5:]
    cohort = replace_time_series(
        new, [scan[5:] + 0.5 * scan[5:].mean(1, keepdims=True) for scan in scans]
    )
    assert not ns.validate(model, cohort).run.exclusions
    run = ns.validate(model, cohort, training_data=training).run
    assert [exclusion.subject for exclusion in run.exclusions] == cohort.subjects[:5].tolist()
    assert list(run.validation.training_ids.values()) == training.subjects[:5].tolist()
    assert training.subjects[0] in ns.predict(model, cohort, training_data=training)["note"][0]


@pytest.mark.slow
def test_adapted_prediction_ignores_subject_label(model, new):
    def compute_adapted_scores(cohort):
        table = ns.validate(model, cohort, adapt="controls").predictions
        return table["score"][table["model"] == "log-ridge (adapted)"].to_numpy()

    shifted = replace_time_series(
        new, [scan + np.roll(scan, 1, axis=1) for scan in read_time_series(new)]
    )
    before = compute_adapted_scores(shifted)
    for row in (np.argmax(new.labels), np.argmin(new.labels)):
        after = compute_adapted_scores(
            assign_subject_columns(shifted, label=new.labels ^ (np.arange(len(new)) == row))
        )
        assert after[row] == pytest.approx(before[row], abs=1e-6)
        assert not np.allclose(after, before)


@pytest.mark.slow
def test_validate_adjusts_shift_for_prevalence():
    model, cohort = ns.train(make_small_cohort(people=150)), make_small_cohort(people=150, sample=1)
    patients = cohort.take(cohort.labels == 1)
    assert ns.predict(model, patients)["note"].str.contains("shift").any()
    shifts = ns.validate(model, patients).run.validation.shifts
    assert not any(site.is_shifted for site in shifts.values())


def test_reversed_classes_raise_where_labels_are_used(model, new, tmp_path):
    data = write_cohort(new, tmp_path / "a/data")
    with pytest.raises(ns.NeurositeError, match="reversed"):
        ns.validate(model, data, positive="control")
    with pytest.raises(ns.NeurositeError, match="reversed"):
        ns.predict(model, data, positive="control", adapt="controls")
    assert len(ns.predict(model, data, positive="control")) == len(new)


@pytest.mark.parametrize(
    ("provided", "trained", "expected"),
    [
        ("TD,ASD", "control,autism", "same"),
        ("HC,patient", "control,autism", "same"),
        ("Control,not Control", "control,autism", "same"),
        ("group=1,group=2", "group=1,group=2", "same"),
        ("Control,ADHD", "control,autism", "caution"),
        ("dx=1,dx=2", "control,autism", "caution"),
        ("MCI,AD", "control,AD", "caution"),
        ("ASD,TD", "control,autism", "reversed"),
        ("ADHD,Control", "control,autism", "reversed"),
        ("control,autism", "autism,control", "reversed"),
        ("group=2,group=1", "group=1,group=2", "reversed"),
        ("左,右", "右,左", "reversed"),
    ],
)
def test_check_binary_classes_by_name(provided, trained, expected):
    try:
        actual = (
            "caution" if check_binary_classes(provided.split(","), trained.split(",")) else "same"
        )
    except ns.NeurositeError:
        actual = "reversed"
    assert actual == expected


def test_validate_without_labels(model, new, tmp_path):
    with pytest.raises(ns.NeurositeError, match="No participant has a label"):
        ns.validate(model, write_cohort(new, tmp_path / "a/data", table=False))
