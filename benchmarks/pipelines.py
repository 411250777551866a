"""Measure how a change of preprocessing pipeline shifts a trained model's predictions.

    python benchmarks/pipelines.py SCAN_DIRECTORY [MODEL]

Each change is simulated on the real time series. In four repeats of five folds, a model is trained
on one version of the scans and tested on both, in each direction. The columns, in points, compare
testing on the other version with testing on the model's own. They are means over the repeats, but
for the worst one. The default is compared with `remove_pipeline=false`.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import neurosite as ns

REPEATS = 4


def regress_global_signal(series, rng, sizes=None):
    signal = np.average(series, axis=1, weights=sizes)
    return series - np.outer(signal, signal @ series / (signal @ signal))


def add_global_signal(series, rng):
    """Add a signal whose strength varies by subject, with regional loadings common to all."""
    loadings = np.random.default_rng(0).uniform(0.3, 1.1, series.shape[1])
    signal = apply_low_pass(rng.standard_normal((len(series), 1)), rng)
    return series + signal / signal.std() * series.std(axis=0) * loadings * rng.lognormal(0, 0.3)


def regress_voxel_mean(series, rng):
    """Regress out a mean over voxels, which weights regions by their sizes."""
    sizes = np.random.default_rng(1).lognormal(0, 0.6, series.shape[1])
    return regress_global_signal(series, rng, sizes)


def apply_band_pass(series, low, high):
    """Filter between `low` and `high` cycles per volume: 0.15 is 0.075 Hz at a TR of 2 s."""
    spectrum, frequencies = np.fft.rfft(series, axis=0), np.fft.rfftfreq(len(series))
    spectrum[(frequencies < low) | (frequencies > high)] = 0
    return np.fft.irfft(spectrum, len(series), axis=0)


def apply_low_pass(series, rng):
    return apply_band_pass(series, 0, 0.15)


CHANGES = {
    "global signal regressed": regress_global_signal,
    "global signal added": add_global_signal,
    "low-pass filter": apply_low_pass,
    "filter and regression": lambda series, rng: regress_global_signal(
        apply_low_pass(series, rng), rng
    ),
    "half the length": lambda series, rng: series[: len(series) // 2],
    "regression by region size": regress_voxel_mean,
    "band-pass filter": lambda series, rng: apply_band_pass(series, 0.02, 0.2),
    "every second volume": lambda series, rng: series[::2],
    "a fifth censored": lambda series, rng: series[rng.random(len(series)) > 0.2],
}


def compute_features(cohort, change):
    rng, runs = np.random.default_rng(0), (scan.read()[0] for scan in cohort.views[0].scans)
    # A flat region stays missing.
    series = [change(run - run.mean(axis=0), rng) * (np.ptp(run, axis=0) > 0) for run in runs]
    return ns.feature_matrix(ns.cohort_from_arrays(series), cache=False)


def measure_transfer(cohort, model, X_train, X_shifted, seed):
    """Return the changes, in points, when a model of `X_train` is tested on `X_shifted`."""
    y, groups, scores = cohort.labels, cohort.people["group"].to_numpy(), np.empty((2, len(cohort)))
    for train, test in ns.SiteStratifiedKFold(5, seed).split(X_train, y, groups, cohort.sites):
        metadata = cohort.sites[train], cohort.phenotypes.iloc[train], groups[train]
        model.fit(X_train[train], y[train], *metadata)
        scores[:, test] = [model.decision_function(X[test]) for X in (X_train, X_shifted)]
    before, after = (
        np.array(
            [np.mean(values > 0), balanced_accuracy_score(y, values > 0), roc_auc_score(y, values)]
        )
        for values in scores
    )
    return pd.Series(100 * (after - before), ["predicted positive", "balanced accuracy", "AUC"])


def main(directory, name="log-ridge"):
    cohort, rows = ns.load_cohort(directory), {}
    original = ns.feature_matrix(cohort)
    for label, change in CHANGES.items():
        changed = compute_features(cohort, change)
        for direction, pair in {"to": (original, changed), "from": (changed, original)}.items():
            default, unprojected = (
                pd.DataFrame(
                    [measure_transfer(cohort, model, *pair, seed) for seed in range(REPEATS)]
                )
                for model in (
                    ns.make_model(name, remove_pipeline=remove_pipeline, random_state=0)
                    for remove_pipeline in (True, False)
                )
            )
            rows[label, direction] = default.mean().to_dict() | {
                "positive, worst repeat": default["predicted positive"].abs().max(),
                "positive, unprojected": unprojected["predicted positive"].mean(),
            }
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
