import numpy as np
import pytest
from helpers import make_small_cohort

import neurosite as ns
from neurosite.analyses.evaluation.auxiliary_splits import make_half_splits


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-ridge", "tangent", "cnn1d", "mlp", "sae", "random-forest"])
def test_importance_recovers_planted_regions(name):
    simulation = ns.Simulation(people=160, regions=24, effect=1.2)
    settings = {"epochs": 30} if name in ("cnn1d", "mlp") else {}
    result = ns.evaluate(
        simulation.cohort(), name, folds=2, settings=settings, baseline=False, jobs=1
    )
    top_regions = result.importance(name)["region"][:4].astype(int) - 1
    assert len(set(top_regions) & set(simulation.planted)) >= 3


@pytest.mark.slow
def test_importance_is_omitted_on_noise(tmp_path):
    result = ns.evaluate(make_small_cohort(people=90, effect=0), folds=3, out=tmp_path)
    assert result.metrics["log-ridge"].verdicts.beats_chance is False
    with pytest.raises(ns.NeurositeError, match="beats chance"):
        result.importance("log-ridge")
    assert "Omitted: region importance" in ns.write_report(result).read_text()
    assert not list(tmp_path.glob("*/*log-ridge_simulated*"))


@pytest.mark.slow
def test_stability_uses_disjoint_halves():
    cohort = make_small_cohort(people=200, effect=1.5)
    first, second = (half.train for half in make_half_splits(cohort, seed=0))
    assert sorted([*first, *second]) == list(range(200))
    X, patterns = ns.feature_matrix(cohort), []
    for rows in (first, second):
        fit_params = {"site": cohort.sites[rows], "phenotypes": cohort.phenotypes.iloc[rows]}
        model = ns.LogRidge().fit(X[rows], cohort.labels[rows], **fit_params)
        patterns.append(model.edge_importance(X[rows], cohort.sites[rows]))
    importance = (
        ns.evaluate(cohort, folds=3).interpretation.models["log-ridge"].importance["simulated"]
    )
    assert importance.stability == pytest.approx(np.corrcoef(patterns)[0, 1], abs=1e-3)
