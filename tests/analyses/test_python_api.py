"""The Python interface follows scikit-learn's conventions."""

import ast
import inspect
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from helpers import assign_subject_columns, get_probabilities, make_small_cohort, write_cohort
from sklearn import model_selection as selection
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from testing.pages import Page
from torch import nn

import neurosite as ns
from neurosite.io.options import ReadOptions
from neurosite.support.resource_limits import resolve_core_count

TREE = DecisionTreeClassifier(random_state=0)
SOURCE = Path(ns.__file__).parent


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort()


@pytest.fixture(scope="module")
def trained(cohort):
    return ns.train(cohort)


def test_public_functions_have_explicit_keywords():
    for name in ns.__all__:
        if inspect.isfunction(function := getattr(ns, name)) and name != "make_model":
            kinds = {
                parameter.kind for parameter in inspect.signature(function).parameters.values()
            }
            assert inspect.Parameter.VAR_KEYWORD not in kinds, name
    assert all(getattr(ns, model.__name__) is model for model in ns.MODELS.values())
    read_option_names = {field.name for field in fields(ReadOptions)} - {
        "trained_matrix_values",
        "trained_measures",
        "is_pooled",
        "has_shared_codes",
    }
    assert read_option_names <= set(inspect.signature(ns.load_cohort).parameters)
    assert read_option_names - set(inspect.signature(ns.predict).parameters) == {"region_count"}
    assert read_option_names - set(inspect.signature(ns.validate).parameters) == {
        "region_count",
        "labels",
    }


def test_unknown_or_inapplicable_keywords_raise(cohort, trained):
    with pytest.raises(TypeError, match="adaptt"):
        trained.predict(cohort, adaptt="controls")
    with pytest.raises(ns.NeurositeError, match="`site_column` is for reading files"):
        trained.predict(cohort, site_column="scanner")
    with pytest.raises(ns.NeurositeError, match="no setting penalti"):
        ns.make_model("log-ridge", penalti=2)
    with pytest.raises(ns.NeurositeError, match="`groups` is for a custom splitter"):
        ns.evaluate(cohort, groups="site")
    is_low_motion = cohort.people["mean_fd"] < 0.1
    assert trained.predict(cohort, max_fd=0.1)["probability"].count() == is_low_motion.sum() < 48


@pytest.mark.slow
def test_library_strings_contain_no_flags():
    for path in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("cli/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(?<![\w-])--[a-z]", node.value), path


@pytest.mark.slow
def test_string_paths_dataframes_and_negative_jobs(cohort, tmp_path):
    directory = write_cohort(cohort, tmp_path / "data")
    table = pd.read_csv(directory / "participants.tsv", sep="\t")
    from_file = ns.evaluate(str(directory), cv=3, jobs=-1, out=str(tmp_path / "out"))
    (directory / "participants.tsv").unlink()
    loaded = ns.load_cohort(str(directory), participants=table, jobs=-1)
    assert ns.evaluate(loaded, folds=3).predictions.equals(from_file.predictions)
    ns.train(loaded, jobs=-1).save(str(tmp_path / "model"))
    assert len(ns.predict(str(tmp_path / "model"), str(directory), participants=table)) == 48
    assert resolve_core_count(-1) == resolve_core_count(None)
    assert resolve_core_count(-999) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("splitter", "kind", "repeats"),
    [
        (selection.StratifiedKFold(4, shuffle=True, random_state=1), "kfold", 1),
        (selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=1), "kfold", 2),
        (selection.ShuffleSplit(3, train_size=0.5, test_size=0.4, random_state=1), "kfold", 3),
        (selection.LeaveOneGroupOut(), "leave-site-out", 1),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_evaluate_with_splitter_matches_cross_val_score(cohort, splitter, kind, repeats):
    X, model = ns.feature_matrix(cohort, LogisticRegression()), LogisticRegression()
    expected = selection.cross_val_score(
        model, X, cohort.labels, groups=cohort.sites, cv=splitter, scoring="neg_brier_score"
    )
    result = ns.evaluate(cohort, model, cv=splitter, jobs=1)
    metrics = result.metrics["LogisticRegression"]
    np.testing.assert_allclose([-fold.brier for fold in metrics.per_fold], expected, atol=1e-4)
    assert (result.run.cv, metrics.repeats) == (kind, repeats)


@pytest.mark.slow
def test_evaluate_with_splitter_drops_related_training_rows(cohort):
    paired = assign_subject_columns(cohort, group=np.arange(48) % 24)
    splitters = {12: selection.KFold(4), 24: selection.GroupKFold(4)}
    for extra_count, splitter in splitters.items():
        folds = ns.evaluate(paired, cv=splitter).metrics["log-ridge"].per_fold
        assert {fold.training_size for fold in folds} == {12 + extra_count}
    by_site = ns.evaluate(paired, cv=selection.GroupKFold(3), groups="site")
    assert by_site.run.cv == "leave-site-out"


@pytest.mark.parametrize(
    ("splitter", "folds"),
    [(ns.SiteStratifiedKFold(4), 4), (ns.LeaveSiteOut(), 3), (ns.WithinSiteKFold(2), 6)],
)
def test_splitters_match_cross_val_predict(cohort, splitter, folds):
    with sklearn.config_context(enable_metadata_routing=True):
        expected = selection.cross_val_predict(
            ns.LogRidge(), ns.feature_matrix(cohort), cohort.labels, cv=splitter,
            params={"site": cohort.sites}, method="predict_proba",
        )  # fmt: skip
    result = ns.evaluate(cohort, cv=splitter)
    np.testing.assert_allclose(get_probabilities(result, "log-ridge"), expected[:, 1], atol=1e-4)
    assert result.run.folds == folds


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name", "useless", "useful"),
    [
        ("log-ridge", "shrinkage", 1 - 1e-9, 0.5),
        (TREE, "min_samples_leaf", 999, 3),
        (make_pipeline(StandardScaler(), TREE), "decisiontreeclassifier__min_samples_leaf", 999, 3),
    ],
)
def test_wrappers_accept_names_estimators_and_pipelines(model, name, useless, useful):
    cohort, grid = make_small_cohort(people=90, effect=2), {name: [useless, useful]}
    tuned = ns.Tuned(ns.Harmonized(model), grid, folds=3, random_state=0)
    X = ns.feature_matrix(cohort, tuned)
    assert tuned.fit(X, cohort.labels, cohort.sites).best_settings_ == {name: useful}
    result = ns.evaluate(cohort, {"custom": model}, tune=grid, harmonize="combat", cv=2, jobs=1)
    assert [fold.chosen for fold in result.metrics["custom"].per_fold] == [{name: useful}] * 2


@pytest.mark.slow
def test_settings_do_not_reach_custom_estimator(cohort):
    models = ["log-ridge", sklearn.linear_model.SGDClassifier()]
    run = ns.evaluate(cohort, models, settings={"penalty": 2, "alpha": 0.5}, cv=2, jobs=1).run
    assert run.models["log-ridge"].settings["penalty"] == 2
    assert run.models["SGDClassifier"].settings["classifier"] == "SGDClassifier(alpha=0.5)"


class MyNet(nn.Sequential):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layers", "has_representation"),
    [
        (lambda: [nn.Linear(91, 1), nn.Flatten(0)], False),
        (lambda: [nn.Flatten(), nn.Linear(196, 2)], False),
        (lambda: [nn.Conv2d(1, 4, (1, 14)), nn.Tanh()], True),
    ],
    ids=["edges to a logit", "matrices to two logits", "images to a representation"],
)
def test_evaluate_with_torch_module(layers, has_representation, tmp_path):
    torch.manual_seed(0)
    settings, cohort = {"epochs": 20, "learning_rate": 0.02}, make_small_cohort(people=90, effect=2)
    result = ns.evaluate(cohort, MyNet(*layers()), settings=settings, cv=3, jobs=1)
    assert result.metrics["MyNet"].auc.estimate > 0.75
    assert bool(result.metrics["MyNet"].site_accuracy) == has_representation
    text = Page(ns.write_report(result, tmp_path)).text
    assert "MyNet was a network supplied by the user (MyNet), on Pearson" in text
    assert "MS-AINN" not in text


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (MyNet(nn.Linear(5, 2)), r"MyNet fails on a batch of edges \(.*5x91"),
        (MyNet(nn.Flatten(), nn.LazyLinear(2)), "accepts both edges and matrices.*module_input"),
    ],
)
def test_evaluate_refuses_module_with_ambiguous_input(cohort, module, message):
    with pytest.raises(ns.NeurositeError, match=message):
        ns.evaluate(cohort, module, cv=2, jobs=1)


@pytest.mark.slow
def test_write_report_refuses_other_results(cohort, tmp_path):
    result, other = (ns.evaluate(cohort, cv=folds) for folds in (2, 3))
    with pytest.raises(ns.NeurositeError, match="Give `out` a directory"):
        ns.write_report(result)
    assert ns.write_report(result, str(tmp_path)) == ns.write_report(ns.load_result(tmp_path))
    with pytest.raises(ns.NeurositeError, match="other results"):
        ns.write_report(other, tmp_path)
    assert ns.load_result(tmp_path).metrics == result.metrics
    ns.write_report(other, tmp_path, overwrite=True)
    assert ns.load_result(tmp_path).run.folds == 3


def test_repr_html_escapes_names(cohort):
    renamed = assign_subject_columns(cohort, site=["<b>x</b>", "y"] * 24)
    pages = (
        renamed._repr_html_(),
        ns.evaluate(renamed, {"<b>x</b>": "log-ridge"}, cv=2)._repr_html_(),
    )
    for page in pages:
        assert "<table" in page
        assert "&lt;b&gt;x" in page
        assert "<b>" not in page
    assert renamed.summary().sum().to_dict() == {"control": 24, "patient": 24}


def test_records_support_attributes_and_indexing(cohort, trained):
    metrics = ns.evaluate(make_small_cohort(sites=4, confounding=1), cv=2).metrics["log-ridge"]
    assert metrics.pooled_auc.low == metrics["pooled_auc"]["low"]
    assert np.isnan(metrics.per_site["site-01"].auc.estimate)
    assert metrics["per_site"]["site-01"]["auc"]["estimate"] is None
    assert metrics.p_value is None
    assert "p_value" not in metrics
    assert trained.card["classes"] == list(trained.card.classes) == ["control", "patient"]
