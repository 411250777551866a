"""A few cohorts of each scenario in `benchmarks/honesty.py`, which runs 200."""

import pytest
from honesty import SCENARIOS, run_trial, summarize_trials

COHORT_COUNT = 6
NULL_BOUNDS = {"auc": (0.4, 0.6), "beats": (0, 0.2), "adds": (0, 0.2), "map": (0, 0.2)}
EFFECT_BOUNDS = {"bias": (-0.05, 0.05), "adds": (0.6, 1), "covered": (0.8, 1)}
EXPECTED = {
    "twins": NULL_BOUNDS,
    "two-ids": NULL_BOUNDS,
    "uneven-leave-site-out": NULL_BOUNDS | {"flag_site": (0.8, 1)},
    "uneven-within-site": NULL_BOUNDS,
    "effect-80": EFFECT_BOUNDS,
    "rare-patients": {"sensitivity": (0.55, 0.8), "excess_probability": (-0.02, 0.02)},
    "noise-12-people": {"beats": (0, 0.2), "rejects": (0, 0.2)},
    "matched-noise": {"adds": (0, 0.2)},
    "age-only": {"flag_age": (0.8, 1), "adds": (0, 0.2)},
    "column-only": {"flag_medication": (0.8, 1), "adds": (0, 0.2)},
    "effect-and-motion": {"bias": (-0.05, 0.05)},
    "one-class-sites": NULL_BOUNDS | {"flag_site": (1, 1)},
    "one-site-batch": {"flag_one_site": (0.8, 1)},
    "no-batch": EFFECT_BOUNDS | {"any_flag": (0, 0.2)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_evaluate_defaults_with_uneven_cohort(name):
    rates = summarize_trials([run_trial(SCENARIOS[name], seed) for seed in range(COHORT_COUNT)])
    rates["bias"] = rates["auc"] - rates["truth"]
    for rate_name, (low, high) in EXPECTED[name].items():
        assert low <= rates[rate_name] <= high, rate_name
