import numpy as np
import pytest
from helpers import assign_subject_columns, get_probabilities, read_time_series, replace_time_series

import neurosite as ns

WORLD = ns.Simulation(people=240, regions=24, effect=0.9)


@pytest.fixture(scope="module")
def trained():
    return ns.train(WORLD.cohort())


def shift_scan(scan, seed):
    """Another pipeline leaves a signal in just the regions that the model relies on."""
    scan = scan.copy()
    scan[:, WORLD.planted] += 1.3 * np.random.default_rng(seed).normal(size=(len(scan), 1))
    return scan


@pytest.fixture(scope="module")
def batches():
    same = assign_subject_columns(
        ns.Simulation(**vars(ns.Simulation(240, regions=24, effect=0.9, sample=1))).cohort(),
        site="new",
    )
    return same, replace_time_series(
        same, [shift_scan(scan, n) for n, scan in enumerate(read_time_series(same))]
    )


@pytest.mark.slow
def test_predict_detects_and_adapts_shift(trained, batches, caplog):
    same, other = batches
    assert not ns.predict(trained, same)["note"].str.contains("shift").any()
    assert "Shift" not in caplog.text
    unadapted = ns.predict(trained, other)
    assert unadapted["predicted"].mean() > 0.75
    assert unadapted["note"].str.contains("shift").all()
    assert "Shift at new" in caplog.text
    for kind in ("unlabelled", "controls"):
        adapted = ns.predict(trained, other, adapt=kind)
        assert (
            np.mean(adapted["predicted"] == other.labels)
            > np.mean(unadapted["predicted"] == other.labels) + 0.1
        )
        assert adapted["probability"].rank().equals(unadapted["probability"].rank())


def test_adaptation_to_controls_keeps_prevalence(trained, batches, caplog):
    same = batches[0]
    clinic = same.take(
        np.sort([*np.flatnonzero(same.labels == 1), *np.flatnonzero(same.labels == 0)[:14]])
    )
    assert ns.predict(trained, clinic, adapt="controls")["predicted"].mean() > 0.75
    assert ns.predict(trained, clinic, adapt="unlabelled")["predicted"].mean() < 0.7
    assert "use `adapt='controls'`" in caplog.text
    with pytest.raises(ns.NeurositeError, match="needs 10 such scans"):
        ns.predict(trained, clinic.take([0, 1]), adapt="unlabelled")


@pytest.fixture(scope="module")
def shifted_site_cohort():
    cohort = WORLD.cohort()
    scans = zip(read_time_series(cohort), cohort.sites, strict=True)
    return replace_time_series(
        cohort, [shift_scan(s, n) if site == "site-02" else s for n, (s, site) in enumerate(scans)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["unlabelled", "controls"])
def test_leave_site_out_reports_adaptation(shifted_site_cohort, kind):
    result = ns.evaluate(shifted_site_cohort, cv="leave-site-out", adapt=kind)
    adapted, unadapted = (result.metrics[name] for name in ("log-ridge", "log-ridge (unadapted)"))
    assert kind in adapted["adaptation"]
    shifted_site_accuracies = [
        metrics["per_site"]["site-02"]["accuracy"]["estimate"] for metrics in (adapted, unadapted)
    ]
    assert shifted_site_accuracies[0] > shifted_site_accuracies[1] + 0.1
    without = ns.evaluate(shifted_site_cohort, cv="leave-site-out")
    assert get_probabilities(result, "log-ridge (unadapted)").equals(
        get_probabilities(without, "log-ridge")
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["unlabelled", "controls"])
def test_adapted_fold_prediction_ignores_subject_label(shifted_site_cohort, kind):
    labels = shifted_site_cohort.labels.copy()
    labels[5] = 1 - labels[5]
    subject_scores = [
        get_probabilities(ns.evaluate(cohort, cv="leave-site-out", adapt=kind), "log-ridge").iloc[5]
        for cohort in (
            shifted_site_cohort,
            assign_subject_columns(shifted_site_cohort, label=labels),
        )
    ]
    assert subject_scores[0] == subject_scores[1]
