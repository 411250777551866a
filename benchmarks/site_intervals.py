"""Coverage of 90% prediction intervals at sites that were not in training.

    python benchmarks/site_intervals.py [--cohorts 40] [--sites 3 12]

It prints a row for each number of training sites and kind of site offset.
"""

import argparse
import logging

import numpy as np
import pandas as pd

import neurosite as ns

REGION_COUNT, VOLUME_COUNT, TRAINING_SIZE = 10, 80, 120
NEW_SITE_COUNT, NEW_SITE_SIZE = 20, 3
# Standard deviations between sites, in units of the target's within a site: (scans, target).
SITE_OFFSETS = {"none": (0.0, 0.0), "scans and target": (1.0, 1.0)}


def simulate_cohort(rng, site_count, subject_count, offsets, prefix="site"):
    """Return a cohort whose target, apart from its site's offset, couples the first regions."""
    site = np.arange(subject_count) % site_count
    scan_offsets, target_offsets = rng.normal(size=(2, site_count)) * np.c_[list(offsets)]
    level = rng.normal(size=subject_count)
    loadings = np.zeros((subject_count, 1, REGION_COUNT))
    loadings[:, 0, :4] = np.exp(0.3 * (level + scan_offsets[site]))[:, None]
    loadings[:, 0, 4:] = 0.5 * offsets[0] * rng.normal(size=(site_count, REGION_COUNT - 4))[site]
    shape = subject_count, VOLUME_COUNT
    scans = rng.normal(size=(*shape, REGION_COUNT)) + rng.normal(size=(*shape, 1)) * loadings
    table = {"site": np.char.add(prefix, site.astype(str)), "outcome": level + target_offsets[site]}
    return ns.cohort_from_arrays(scans, pd.DataFrame(table), target="outcome")


def measure_coverage(seed, site_count, offsets, model="log-ridge"):
    """Return the coverage at new sites of a model's intervals for new and for training sites."""
    rng, options = np.random.default_rng(seed), {"jobs": 1, "cache": False}
    trained = ns.train(simulate_cohort(rng, site_count, TRAINING_SIZE, offsets), model, **options)
    cohort = simulate_cohort(rng, NEW_SITE_COUNT, NEW_SITE_COUNT * NEW_SITE_SIZE, offsets, "new")
    table = trained.predict(cohort, **options).assign(outcome=cohort.labels)
    residuals, (lower_residual, upper_residual) = (
        table["outcome"] - table["prediction"],
        trained.card.curve[2:],
    )
    return {
        "new-site interval": table["outcome"].between(table["low"], table["high"]).mean(),
        "training-site interval": residuals.between(lower_residual, upper_residual).mean(),
        "width ratio": (table["high"] - table["low"]).mean() / (upper_residual - lower_residual),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cohorts", type=int, default=40)
    parser.add_argument("--sites", type=int, nargs="+", default=[3, 12])
    arguments = parser.parse_args()
    seeds = range(arguments.cohorts)
    logging.getLogger("neurosite").setLevel(logging.ERROR)
    for site_count in arguments.sites:
        for name, offsets in SITE_OFFSETS.items():
            rows = pd.DataFrame(measure_coverage(seed, site_count, offsets) for seed in seeds)
            print(site_count, name, rows.mean().round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
