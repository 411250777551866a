"""How often `validate`'s intervals cover a fixed model's true performance, beside DeLong's.

One model is trained on simulated scans and scores a large population from the same sites, which
gives the truth. Cohorts of each size and mix are then drawn from that population.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import rankdata

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.predictions import Predictions
from neurosite.targets import BinaryTarget

METRICS = ("auc", "pooled_auc", "balanced_accuracy", "sensitivity", "specificity")
# Subject count, prevalence and site count.
COHORT_SIZES = [(40, 0.5, 1), (100, 0.5, 4), (100, 0.2, 1), (200, 0.2, 4), (1000, 0.5, 4)]


def compute_delong_interval(y: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    ranks, variance = rankdata(scores), 0.0
    for label in (0, 1):
        is_member = y == label
        placements = (ranks[is_member] - rankdata(scores[is_member])) / (~is_member).sum()
        variance += placements.var(ddof=1) / is_member.sum()
    return placements.mean() - 1.96 * variance**0.5, placements.mean() + 1.96 * variance**0.5


def estimate_metrics(table: pd.DataFrame) -> dict:
    """Return the estimates that `validate` computes, without its audit and subgroups."""
    sample = SubjectMetadata.from_arrays(BinaryTarget(), table["label"].to_numpy(), table["site"])
    zeros = np.zeros(len(table), dtype=int)
    columns = (table[name].to_numpy() for name in ("score", "probability", "predicted"))
    scored = Predictions(zeros, zeros, np.arange(len(table)), *columns).split_by_repeat(sample)[0]
    metrics, estimator = (
        sample.target.scorer.compute_metrics(scored),
        IntervalEstimator(cross_validated=False),
    )
    return {name: estimator.estimate_proportion([(metrics[name], scored)]) for name in METRICS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=2000)
    cohort_count, rng = parser.parse_args().cohorts, np.random.default_rng(0)
    simulation_options = {"sites": 4, "regions": 12, "volumes": 60}
    model, batches = ns.train(ns.simulate(people=200, **simulation_options), cache=False), []
    for sample in range(1, 11):
        batch = ns.simulate(people=2000, sample=sample, **simulation_options)
        batches.append(ns.validate(model, batch, cache=False).predictions)
    population = pd.concat(batches, ignore_index=True)

    rows = []
    for subject_count, prevalence, site_count in COHORT_SIZES:
        pool = population[population["site"].isin(population["site"].unique()[:site_count])]
        truth, covered, differences = estimate_metrics(pool), [], []
        weights = np.where(pool["label"], prevalence, 1 - prevalence)
        for _ in range(cohort_count):
            resampled = pool.iloc[rng.choice(len(pool), subject_count, p=weights / weights.sum())]
            metrics = estimate_metrics(resampled)
            covered.append(
                [
                    metrics[name].low <= truth[name].estimate <= metrics[name].high
                    for name in METRICS
                ]
            )
            bounds = metrics["pooled_auc"].low, metrics["pooled_auc"].high
            differences.append(
                np.subtract(
                    bounds,
                    compute_delong_interval(
                        resampled["label"].to_numpy(), resampled["score"].to_numpy()
                    ),
                )
            )
        coverage = 100 * np.mean(covered, axis=0)
        rows.append(
            [
                subject_count,
                prevalence,
                site_count,
                truth["auc"].estimate,
                *coverage,
                np.abs(differences).max(),
            ]
        )
    columns = ["participants", "prevalence", "sites", "true AUC", *METRICS, "largest gap to DeLong"]
    print(pd.DataFrame(rows, columns=columns).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
