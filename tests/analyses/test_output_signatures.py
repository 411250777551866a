"""`overwrite` replaces a single-file output, and no other file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TARGET_OPTIONS, make_outcome_data, make_small_cohort

import neurosite as ns
from neurosite.support.output_signatures import has_output_signature

RELEASED = Path(__file__).parents[1] / "released"
TABLE = pd.DataFrame({"subject": ["a"], "probability": [0.5], "predicted": [1], "rater": ["b"]})
USER_WRITERS = {
    ".json": lambda path: path.write_text("{}"),
    ".csv": lambda path: TABLE.to_csv(path, index=False),
    ".parquet": TABLE.to_parquet,
    ".npz": lambda path: np.savez(path, edges=np.eye(2)),
    ".mat": lambda path: path.write_bytes(b"MATLAB 5.0 MAT-file"),
}


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort(regions=6)


@pytest.fixture(scope="module")
def model(cohort):
    return ns.train(cohort, jobs=1)


@pytest.mark.parametrize("suffix", USER_WRITERS)
def test_overwrite_refuses_user_file(cohort, model, suffix, tmp_path):
    USER_WRITERS[suffix](path := tmp_path / f"participants{suffix}")
    expected = path.read_bytes()
    with pytest.raises(ns.NeurositeError, match="never replaced"):
        model.save(path, overwrite=True)
    with pytest.raises(ns.NeurositeError, match="never replaced"):
        ns.predict(model, cohort, out=path, overwrite=True)
    with pytest.raises(
        ns.NeurositeError, match="one of" if suffix == ".json" else "never replaced"
    ):
        ns.export(cohort, path, overwrite=True)
    assert path.read_bytes() == expected


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz", ".mat"])
def test_overwrite_replaces_export(cohort, suffix, tmp_path):
    first = ns.export(cohort, path := tmp_path / f"edges{suffix}").read_bytes()
    assert ns.export(cohort, path, connectome="log", overwrite=True).read_bytes() != first


@pytest.mark.parametrize("kind", ["binary", *TARGET_OPTIONS])
def test_models_and_predictions_have_signature(cohort, model, kind, tmp_path):
    if kind in TARGET_OPTIONS:
        cohort = ns.cohort_from_arrays(*make_outcome_data(kind), **TARGET_OPTIONS[kind])
        model = ns.train(cohort, jobs=1)
    model.save(tmp_path / "model")
    ns.predict(model, cohort, out=tmp_path / "predictions.csv")
    assert [has_output_signature(path) for path in tmp_path.iterdir()] == [True, True]


def test_released_models_have_signature():
    assert {has_output_signature(path) for path in RELEASED.glob("*/*.model")} == {True}
