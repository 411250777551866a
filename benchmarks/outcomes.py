"""Interval coverage and error rates for a continuous and a three-class target.

    python benchmarks/outcomes.py [SCENARIO...] [--cohorts 200]

The scans come from the generator of `cohorts.py`. It prints one row per scenario.
"""

import argparse
import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from cohorts import COHORTS_PER_POPULATION, CohortDesign
from threadpoolctl import threadpool_limits

import neurosite as ns
from neurosite.splits.outer import make_splits

CLASS_FRACTIONS = np.array([[0.6, 0.3, 0.1], [0.2, 0.4, 0.4]])  # at alternate sites


@dataclass(frozen=True)
class OutcomeDesign(CohortDesign):
    """Site explains half of a continuous outcome's variance; `driver` a quarter of the rest."""

    is_multiclass: bool = False

    def simulate_cohort(self, seed, scan_seed=0):
        rng = np.random.default_rng([1, seed, scan_seed])
        table = replace(self, driver_difference=0.0)._simulate_table(rng)
        site, family = (table[name].factorize(sort=True)[0] for name in ("site", "family_id"))
        if self.is_multiclass:
            label = (
                rng.random(len(site))[family, None] > CLASS_FRACTIONS.cumsum(axis=1)[site % 2]
            ).sum(1)
        else:
            label = rng.normal(size=len(site))[family] + (-1) ** site
        if self.driver:
            label = label + (table[self.driver] - table[self.driver].mean()) / 4 / 3**0.5
        table = table.assign(label=label)
        series = self._simulate_series(table, seed // COHORTS_PER_POPULATION, rng)
        table = table.drop(columns=["batch"] + ["family_id"] * (not self.has_family_column))
        outcome = {"label_column": "label", "classes": [0, 1, 2]}
        return ns.cohort_from_arrays(
            list(series),
            table.assign(sex=np.where(table["sex"], "M", "F")),
            orientation="time-by-region",
            **(outcome if self.is_multiclass else {"target": "label"}),
        )


TWINS = {"family_size": 2, "kinship": 0.8, "subject_std": 0.6, "has_family_column": True}
SCENARIOS = {
    "number-noise": (OutcomeDesign(100), {}),
    "number-noise-40": (OutcomeDesign(40), {}),
    "number-noise-sites-out": (OutcomeDesign(100), {"cv": "leave-site-out"}),
    "number-twins": (OutcomeDesign(100, **TWINS), {}),
    "number-age-alone": (OutcomeDesign(200, driver="age"), {}),
    "number-effect": (OutcomeDesign(100, effect=0.15), {}),
    "classes-noise": (OutcomeDesign(120, is_multiclass=True), {}),
    "classes-effect": (OutcomeDesign(120, effect=0.25, is_multiclass=True), {}),
}


def compute_true_metric(design, cohort, population):
    """Return the primary metric of the first fold's model in `population`."""
    rows = make_splits(ns.screen(cohort)).folds[0].train
    model = ns.LogRidge() if design.is_multiclass else ns.Regressor(ns.LogRidge())
    training, X = cohort.take(rows), ns.feature_matrix(population, model, cache=False)
    model.fit(
        ns.feature_matrix(training, model, cache=False),
        training.labels,
        training.sites,
        training.phenotypes,
    )
    scores = model.decision_function(X) if design.is_multiclass else model.predict(X)
    return cohort.target.scorer.compute_primary_metric(population.labels, scores, population.sites)


def run_trials(design, options, cohort_count):
    for seed in range(cohort_count):
        if design.effect and seed % COHORTS_PER_POPULATION == 0:
            population = replace(design, subject_count=2000).simulate_cohort(seed, scan_seed=99)
        cohort = design.simulate_cohort(seed)
        fast_options = {"jobs": 1, "cache": False, "baseline": False, "unseen_sites": False}
        metrics = ns.evaluate(cohort, **fast_options | options).metrics["log-ridge"]
        true_value = (
            compute_true_metric(design, cohort, population)
            if design.effect
            else cohort.target.chance_level
        )
        yield {
            "estimate": metrics.main.estimate,
            "truth": np.nan if design.driver else true_value,
            "pooled": metrics.pooled.estimate,
            "covered": np.nan
            if design.driver
            else metrics.main.low <= true_value <= metrics.main.high,
            "beats chance": bool(metrics.verdicts.beats_chance),
            "adds": bool(metrics.verdicts.adds_to_confounds),
            "age flagged": "age" in metrics.audit.flags,
            "in 90% interval": metrics.coverage.estimate if metrics.coverage else np.nan,
        }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--cohorts", type=int, default=200)
    arguments = parser.parse_args()
    logging.getLogger("neurosite").setLevel(logging.ERROR)
    with threadpool_limits(1):
        for name in arguments.scenarios:
            means = (
                pd.DataFrame(run_trials(*SCENARIOS[name], arguments.cohorts)).astype(float).mean()
            )
            print(name, means.dropna().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
