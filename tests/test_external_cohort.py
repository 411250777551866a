"""The figures that the docs report on ABIDE II."""

import os
from pathlib import Path

import pandas as pd
import pytest

import neurosite as ns

pytestmark = pytest.mark.slow


@pytest.mark.slow
def test_default_model_on_abide2(abide_views):
    samples = Path(os.environ.get("NEUROSITE_SAMPLES", ""))
    atlas = samples / "gordon/gordon333MNI.nii.gz"
    if not (os.environ.get("NEUROSITE_ABIDE2") and atlas.exists()):
        pytest.skip("NEUROSITE_ABIDE2 and NEUROSITE_SAMPLES do not name ABIDE II and its atlas")
    duplicates = pd.read_csv(samples / "tables/abide2_duplicates.csv", dtype=str)["abide2_id"]
    result = ns.train(abide_views["cc200"]).validate(
        os.environ["NEUROSITE_ABIDE2"], atlas=atlas, where=f"subject!={','.join(duplicates)}"
    )
    mapping, predictions = result.run.cohort.views[0].mapping, result.predictions
    assert (len(predictions), len(mapping.uncovered), len(mapping.unresolved)) == (560, 0, 15)
    assert result.metrics["log-ridge"].auc.estimate >= 0.73
    control_rate = predictions.loc[predictions["label"] == 0, "predicted"].mean()
    assert control_rate == pytest.approx(0.27, abs=0.05)
