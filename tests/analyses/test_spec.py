"""Specs convert to and from plain data, and run through the registry."""

import inspect
import json
from dataclasses import MISSING, fields, replace

import pandas as pd
import pytest
from helpers import make_small_cohort, write_cohort
from sklearn.svm import SVC

import neurosite as ns
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.analyses.registry import ANALYSES
from neurosite.analyses.spec import UNSERIALIZABLE_KEY, RunContext
from neurosite.analyses.validation.spec import ValidationSpec

OPTIONS = {
    "evaluate": {"cohort": "data", "models": ["svm", "cpm"], "tune": {"penalty": [1, 2]}},
    "validate": {"model": "a.model", "data": "data", "prevalence": 0.1},
    "contrast": {"cohort": ["first", "second"], "permutations": 99},
    "compare": {"results": {"a": "first", "b": "second"}},
    "train": {"cohort": "data", "settings": {"penalty": 2}},
    "predict": {"model": "a.model", "read_options": {"max_fd": 0.2}},
    "export": {"cohort": "data", "harmonize": "combat"},
    "reproduce": {"study": "mixup", "cohort": "data", "quick": True},
}


def round_trip(spec):
    return type(spec).from_dict(json.loads(json.dumps(spec.to_dict())))


@pytest.mark.parametrize("name", OPTIONS)
def test_spec_round_trip(name):
    spec = ANALYSES[name].spec_type.from_dict(OPTIONS[name])
    content = spec.to_dict()
    assert round_trip(spec).to_dict() == content
    for key in OPTIONS[name].keys() - {"read_options"}:
        assert content[key] == OPTIONS[name][key]


@pytest.mark.parametrize("name", OPTIONS)
def test_spec_defaults_match_public_function(name):
    parameters = inspect.signature(getattr(ns, name)).parameters
    for field in fields(ANALYSES[name].spec_type):
        if field.name in parameters and field.default is not MISSING:
            assert field.default == parameters[field.name].default, field.name


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("kfold", 10)),
        ({"cv": 4}, ("kfold", 4)),
        ({"cv": "within-site"}, ("within-site", 5)),
        ({"cv": "leave-site-out"}, ("leave-site-out", None)),
        ({"splits": "splits.csv"}, (None, None)),
    ],
)
def test_evaluation_spec_resolves_folds(options, expected):
    content = EvaluationSpec("data", **options).to_dict()
    assert (content.get("cv"), content.get("folds")) == expected


def test_from_dict_keeps_other_read_defaults():
    spec = ValidationSpec.from_dict({"model": "a.model", "read_options": {"max_fd": 0.2}})
    assert spec.read_options == replace(ValidationSpec("a.model").read_options, max_fd=0.2)


def test_spec_round_trip_with_every_registered_model():
    models = {name: ns.make_model(name) for name in ns.MODELS}
    models["custom"] = ns.make_model("msainn", autoencoder_width=None, alpha=0.5)
    restored = round_trip(EvaluationSpec("data", models)).models
    for name, model in models.items():
        assert (type(restored[name]), restored[name].get_params()) == (
            type(model),
            model.get_params(),
        )


def test_custom_estimator_is_marked_unserializable():
    spec = EvaluationSpec("data", ["log-ridge", SVC()])
    name, marker = spec.to_dict()["models"]
    assert (name, list(marker)) == ("log-ridge", [UNSERIALIZABLE_KEY])
    with pytest.raises(ns.NeurositeError, match=r"models held a sklearn.*SVC.*not serialisable"):
        round_trip(spec)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"cohort": "data", "fold": 5}, "no option fold. Choose from .*folds"),
        ({}, "requires the option cohort"),
        ({"cohort": "data", "permutations": -1}, "`permutations` must be"),
    ],
)
def test_from_dict_with_invalid_options(content, message):
    with pytest.raises(ns.NeurositeError, match=message):
        EvaluationSpec.from_dict(content)


@pytest.mark.slow
def test_restored_spec_gives_predictions_of_evaluate(tmp_path):
    data = write_cohort(make_small_cohort(regions=6), tmp_path / "data")
    options = {"models": {"ridge": ns.LogRidge(penalty=2)}, "cv": 3, "seed": 4}
    spec = round_trip(EvaluationSpec(data, **options))
    actual = ANALYSES["evaluate"].run(spec, RunContext(jobs=1))
    expected = ns.evaluate(data, **options, jobs=1)
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions)


def test_write_report_with_unregistered_result():
    with pytest.raises(ns.NeurositeError, match=r"Cannot report a DataFrame.*evaluate"):
        ns.write_report(pd.DataFrame())
