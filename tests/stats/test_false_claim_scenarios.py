"""A few cohorts of each false-claim scenario in `benchmarks/honesty.py`, which runs 200."""

import pytest
from honesty import CONFOUNDED, CONTRASTS, FLAGS, SCENARIOS, format_row, run_trial, summarize_trials

pytestmark = pytest.mark.slow
COHORT_COUNT = 4
MAX_RATE = 1 / COHORT_COUNT


def run_scenario(name, cohort_count=COHORT_COUNT):
    trials = [run_trial(SCENARIOS[name], seed) for seed in range(cohort_count)]
    assert format_row(name, trials).count("|") == 13
    return summarize_trials(trials)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFOUNDED)
def test_evaluate_with_confounded_cohort(name):
    rates = run_scenario(name)
    assert rates["adds"] <= MAX_RATE
    if name in FLAGS:
        assert rates[f"flag_{FLAGS[name]}"] >= 1 - MAX_RATE


@pytest.mark.slow
@pytest.mark.parametrize("name", ["noisy-age", "scanner-regions"])
def test_evaluate_with_other_false_claims(name):
    rates = run_scenario(name)
    assert rates["beats"] >= 1 - MAX_RATE
    assert rates["false_claim"] <= MAX_RATE


@pytest.mark.slow
def test_evaluate_with_less_global_signal():
    assert run_scenario("less-global-signal")["beats"] >= 1 - MAX_RATE


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTRASTS)
def test_contrast_without_effect(name):
    assert run_scenario(f"contrast-{name}", 4 * COHORT_COUNT)["false_claim"] <= MAX_RATE
