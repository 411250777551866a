"""Files stored by earlier releases still load, render their report and predict.

`released/store.py` wrote the directories of `released/`, each with its own release.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released import store
from released.store import build_cohort_of_0_2_0
from testing.pages import Page

import neurosite as ns
from neurosite.support.records import to_json_value
from neurosite.support.references import find_cited_references

RELEASED = Path(__file__).parents[1] / "released"
RUN_DIRECTORIES = sorted(path.parent for path in RELEASED.glob("*/*/run.json"))
MODELS = sorted(RELEASED.glob("0.2.0/*.model"))
MODELS_WITH_SPECS = sorted(RELEASED.glob("*/models/*.model"))
CONTRASTS = sorted(path.parent for path in RELEASED.glob("*/*/contrast.json"))
COMPARISONS = sorted(RELEASED.glob("*/comparison"))
EXPORTS = sorted(RELEASED.glob("*/exports/*"))
MODEL_SPECS = store.list_models()


def format_test_id(path):
    return path.relative_to(RELEASED).as_posix()


@pytest.mark.parametrize("path", MODELS, ids=format_test_id)
def test_predict_with_resaved_format_1_model(path, tmp_path):
    expected = pd.read_csv(path.with_name("predicted.csv"))[path.stem]
    ns.load_model(path).save(tmp_path / "again")
    for file in (path, tmp_path / "again"):
        np.testing.assert_allclose(
            ns.predict(file, build_cohort_of_0_2_0(seed=1))["probability"], expected, atol=1e-5
        )


def assert_predictions_unchanged(model, path, form, directory):
    """Compare the predictions of `model` with those stored beside the model file `path`."""
    expected = pd.read_csv(path.with_suffix(".csv")).query("form == @form").drop(columns="form")
    new_cohort = store.build_cohort(MODEL_SPECS[path.stem].cohort, directory, 1, form)
    actual = ns.predict(model, new_cohort, jobs=1)[expected.columns]
    pd.testing.assert_frame_equal(
        actual, expected.reset_index(drop=True), check_dtype=False, rtol=1e-5, atol=1e-5, obj=form
    )


@pytest.mark.slow
@pytest.mark.parametrize("path", MODELS_WITH_SPECS, ids=format_test_id)
def test_predict_with_released_model(path, tmp_path):
    model = ns.load_model(path)
    model.save(tmp_path / "resaved")
    for form in MODEL_SPECS[path.stem].scan_forms[1:]:
        assert_predictions_unchanged(model, path, form, tmp_path)
    assert_predictions_unchanged(tmp_path / "resaved", path, "complete", tmp_path)


@pytest.mark.parametrize(
    "name", ["log-ridge", "sae", "log-ridge-nan-edge", "log-ridge-flat-regions"]
)
def test_resaved_model_keeps_handling_of_missing_edges(name, tmp_path):
    path = RELEASED / f"0.3.0/models/{name}.model"
    ns.load_model(path).save(tmp_path / "resaved")
    for form in ("flat_regions", "matrices_nan_edge"):
        assert_predictions_unchanged(tmp_path / "resaved", path, form, tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        *("log-ridge", "log-ridge-nan-edge", "log-ridge-flat-regions"),
        *("log-ridge-measures-only", "log-ridge-incomplete-tables"),
    ],
)
def test_released_model_recognises_training_subjects(name, tmp_path):
    spec = MODEL_SPECS[name]
    training_cohort = store.build_cohort(spec.cohort, tmp_path, 0, spec.training_form)
    notes = ns.predict(RELEASED / f"0.3.0/models/{name}.model", training_cohort, jobs=1)["note"]
    assert notes.str.contains("trained on this").sum() == store.SUBJECT_COUNT


def test_predict_with_model_of_0_1_0():
    scans = np.random.RandomState(0).randint(100, size=(24, 30, 6)).astype(float)
    scans[:, :, 0] += np.repeat([0, 1, 0, 1], [9, 3, 3, 9])[:, None] * scans[:, :, 1]
    actual = ns.predict(RELEASED / "0.1.0/ridge.model", ns.cohort_from_arrays(scans))
    expected = pd.read_csv(RELEASED / "0.1.0/predicted.csv")
    np.testing.assert_allclose(actual["probability"], expected["probability"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "confounds", "sae-combat-tuned"])
def test_validate_format_1_model(name, tmp_path):
    path, expected = RELEASED / f"0.2.0/{name}.model", pd.read_csv(RELEASED / "0.2.0/predicted.csv")
    result = ns.validate(path, build_cohort_of_0_2_0(seed=1), out=tmp_path)
    np.testing.assert_allclose(result.predictions["probability"], expected[name], atol=1e-5)
    assert "Overlap with training data not checked" in ns.write_report(result).read_text()
    with pytest.raises(ns.NeurositeError, match="trained on all"):
        ns.validate(path, build_cohort_of_0_2_0())


def test_compare_format_1_result(tmp_path):
    old = ns.load_result(RELEASED / "0.2.0/run")
    table = ns.compare({"a": old, "b": old}, model=old.lead).table
    assert table["difference"].tolist() == [0, 0]
    # Format 1 stored the pooled AUC, 0.974. `compare` computes it within sites, which gives 0.977.
    assert table["value"][0] == pytest.approx(old.metrics[old.lead].auc.estimate, abs=0.005)


def assert_contains(actual, expected):
    """Assert that `actual` contains every key and value of `expected`, recursively."""
    if isinstance(expected, dict):
        for key in expected:
            assert_contains(actual[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


@pytest.mark.slow
@pytest.mark.parametrize("directory", RUN_DIRECTORIES, ids=format_test_id)
def test_load_and_report_released_result(directory, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "copy")
    result = ns.load_result(copy)
    for name in ("run", "metrics", "interpretation"):
        assert_contains(
            to_json_value(getattr(result, name)), json.loads((copy / f"{name}.json").read_text())
        )
    text = Page(ns.write_report(copy)).text
    assert f"neurosite {result.run.version}" in text
    assert f"neurosite {result.run.version}" in (copy / "methods.md").read_text(encoding="utf-8")
    assert (copy / "figures/main.pdf").is_file()
    metrics = result.metrics[result.lead]
    assert f"{(metrics.auc if 'auc' in metrics else metrics.r).estimate:.3f}" in text
    assert_table_unchanged(result.predictions, directory / "predictions.csv")
    assert_files_unchanged(copy, directory)


def assert_table_unchanged(actual, path):
    """Compare the numeric columns of the CSV file `path` with those of `actual`."""
    expected = pd.read_csv(path).dropna(axis=1, how="all").select_dtypes("number")
    np.testing.assert_allclose(actual[expected.columns].astype(float), expected)


def assert_files_unchanged(copy, original):
    for file in original.glob("*.*"):
        assert file.read_bytes() == (copy / file.name).read_bytes()


@pytest.mark.parametrize("directory", CONTRASTS, ids=format_test_id)
def test_load_and_report_released_contrast(directory, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "copy")
    contrast = ns.load_contrast(copy)
    assert_contains(
        to_json_value(contrast.design), json.loads((copy / "contrast.json").read_text())
    )
    for name in ("edges", "regions", "networks", "components"):
        assert_table_unchanged(getattr(contrast, name), directory / f"{name}.csv")
    assert contrast.title in Page(ns.write_report(copy)).text
    assert_files_unchanged(copy, directory)


@pytest.mark.slow
@pytest.mark.parametrize("directory", COMPARISONS, ids=format_test_id)
def test_compare_released_runs(directory, tmp_path):
    runs = [directory.with_name(name) for name in ("run", "svm")]
    comparison = ns.compare(runs, out=tmp_path / "comparison")
    assert_table_unchanged(comparison.table, directory / "comparisons.csv")
    assert "svm" in Page(ns.write_report(comparison)).text


@pytest.mark.parametrize("path", EXPORTS, ids=format_test_id)
def test_load_released_export(path):
    """Edges are compared with the .npz export of the same name, which NumPy reads."""
    has_two_views = path.stem.startswith("two-views")
    options = {"variable": "large"} if has_two_views else {}
    options |= {"target": "severity"} if path.stem.endswith("continuous") else {}
    loaded = ns.load_cohort(path, jobs=1, **options)
    with np.load(path.with_suffix(".npz")) as arrays:
        expected, subjects, sites = arrays["edges"][:, :45], arrays["subject"], arrays["site"]
        labels = arrays["label"]
    np.testing.assert_array_equal(loaded.subjects, subjects)
    np.testing.assert_array_equal(loaded.sites, sites)
    np.testing.assert_array_equal(loaded.labels, labels)
    connectome = "fisher-z" if path.stem == "fisher-z" else "pearson"
    actual = ns.connectomes(loaded, connectome=connectome, jobs=1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_migrate_run_rebuilds_descriptions():
    first, second = (ns.load_result(RELEASED / v / "run").run.models for v in ("0.1.0", "0.2.0"))
    assert len(first["log-ridge"].description.steps) == 1  # the projection, and no correction
    assert len(second["log-ridge"].description.steps) == 2
    assert [name for name in second if second[name].description.has_adversary] == ["msainn"]
    assert second["tuned"].description.format_sentence("It") == (
        "It was a linear support vector machine, on Pearson correlations, with ComBat "
        "harmonisation (Johnson et al. 2007) and penalty chosen on inner folds."
    )


@pytest.mark.parametrize("file", ["predictions.csv", "splits.csv"])
@pytest.mark.parametrize("removed_byte_count", [3, 200])
def test_load_result_rejects_truncated_table(file, removed_byte_count, tmp_path):
    path = shutil.copytree(RELEASED / "0.2.0/run", tmp_path / "copy") / file
    path.write_bytes(path.read_bytes()[:-removed_byte_count])
    with pytest.raises(ns.NeurositeError, match=f"{file}.*whole rows"):
        ns.load_result(path.parent)


def test_evaluate_preserves_released_directory(tmp_path):
    copy = shutil.copytree(RELEASED / "0.2.0/run", tmp_path / "copy")
    with pytest.raises(ns.NeurositeError, match="another version of neurosite"):
        ns.evaluate(build_cohort_of_0_2_0(), folds=2, out=copy)
    assert len(ns.load_result(copy).metrics) == 5


def test_migrations_add_class_counts_and_prediction_columns():
    result = ns.load_result(RELEASED / "0.2.0/run")
    for site in result.metrics[result.lead].per_site.values():
        assert list(site.class_counts.values()) == [site.people - site.positives, site.positives]
    table = result.predictions
    np.testing.assert_allclose(1 / (1 + np.exp(-table["score"])), table["probability"])
    np.testing.assert_array_equal(table["predicted"], table["score"] >= 0)


def test_report_text_of_format_1_survives_saving_again(tmp_path):
    ns.load_result(RELEASED / "0.2.0/run").save(tmp_path)
    run = ns.load_result(tmp_path).run
    assert "pooled over sites" in run.get_report_text("statistical_methods")
    assert run.get_report_text("missing_edge_treatment") == "were set to 0"
    assert list(run.report_cautions) == ["Results of an earlier version"]
    card = ns.load_model(RELEASED / "0.2.0/log-ridge.model").card
    assert card.get_report_text("training_metrics_scope") == ", pooled over sites"


def test_load_model_corrects_citation_of_mida():
    description = ns.load_model(RELEASED / "0.3.0/models/mida.model").card.description
    (reference,) = find_cited_references(description.kind)
    assert reference.startswith("Kunda et al. 2023")
