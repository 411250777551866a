"""Every public method of a reloaded model gives what the saved one gave."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released import store

import neurosite as ns
from neurosite.features.store import FeatureStore
from neurosite.models.protocols.embedding import compute_embedding

SPECS = store.list_models()
QUICK_MODELS = [
    *("log-ridge-tables-binary", "log-ridge-tables-multiclass", "log-ridge-tables-continuous"),
    *("log-ridge-tables-combat", "log-ridge-measures-only", "log-ridge-incomplete-tables"),
]
SLOW_MODELS = [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("log-ridge-combat-tuned", "confounds", "tangent", "mida", "msainn", "msainn-log")
]


def call_methods(model, cohort):
    classifier, X = model.classifier, model.build_feature_matrix(cohort, FeatureStore(1, True))
    names = ["decision_function", "edge_importance"]
    names += ["predict", "predict_proba"] * bool(cohort.classes)
    outputs = {name: getattr(classifier, name)(X) for name in names}
    outputs["embedding"] = compute_embedding(classifier, X)
    if outputs["edge_importance"] is not None:
        outputs["region_importance"] = classifier.region_importance(outputs["edge_importance"])
    outputs["measure_importance"] = classifier.measure_importance()
    return {name: values for name, values in outputs.items() if values is not None}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*QUICK_MODELS, *SLOW_MODELS])
def test_reloaded_model_matches_saved_model(name, tmp_path):
    spec = SPECS[name]
    training, new = (store.build_cohort(spec.cohort, tmp_path, seed) for seed in (0, 1))
    saved = ns.train(training, spec.model, jobs=1, **spec.options)
    saved.save(tmp_path / "model")
    reloaded = ns.load_model(tmp_path / "model")
    expected, actual = (call_methods(model, new) for model in (saved, reloaded))
    assert actual.keys() == expected.keys()
    assert ("measure_importance" in actual) == spec.cohort.has_measures
    for method, values in expected.items():
        np.testing.assert_allclose(actual[method], values, atol=1e-6, err_msg=method)
    pd.testing.assert_frame_equal(reloaded.predict(new), saved.predict(new))


def test_released_model_has_no_measure_importance():
    path = Path(store.__file__).parent / "0.3.0/models/log-ridge-tables-binary.model"
    assert ns.load_model(path).classifier.measure_importance() is None
