"""Measure the effect of MS-AINN's adversary on AUC and on site accuracy.

    python benchmarks/adversary.py [SCAN_DIRECTORY...]

Each CNN is trained with and without it: on two folds of each directory, and on three folds of each
of five simulated cohorts of 300 with a weak effect and mild confounding. Figures are fold means.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import neurosite as ns
from neurosite.execution.tasks import predict_sites
from neurosite.models.base import EpochCallback
from neurosite.models.protocols.embedding import compute_embedding

EARLY_EPOCH = 3
ADVERSARIAL_BY_BASELINE = {"cnn1d": "msainn", "cnn2d": "msainn-cnn2d"}


def evaluate_folds(cohort, name, folds, epochs):
    """Yield each fold's AUC after `EARLY_EPOCH`, its final AUC, and its site accuracy."""
    model = ns.make_model(name, epochs=epochs, calibrate=False, random_state=0)
    X, y, site = ns.feature_matrix(cohort, model), cohort.labels, cohort.sites
    for train, test in ns.SiteStratifiedKFold(folds).split(X, y, cohort.people["group"], site):
        callback = EpochCallback(X[test])
        model.fit(X[train], y[train], site[train], cohort.phenotypes.iloc[train], watcher=callback)
        predicted_sites = predict_sites(
            compute_embedding(model, X[train]), site[train], compute_embedding(model, X[test])
        )
        aucs = (roc_auc_score(y[test], callback.scores[epoch]) for epoch in (EARLY_EPOCH - 1, -1))
        yield *aucs, np.mean(predicted_sites == site[test])


def main(*directories):
    options = {"people": 300, "sites": 5, "effect": 0.25, "confounding": 0.2}
    trials = {"simulated": ([ns.screen(ns.simulate(**options, seed=s)) for s in range(5)], 3, 20)}
    trials |= {
        Path(directory).name: ([ns.load_cohort(directory)], 2, 30) for directory in directories
    }
    print(f"cohort, model: AUC after {EARLY_EPOCH} epochs, final AUC, site accuracy")
    for title, (cohorts, folds, epochs) in trials.items():
        for name in (name for pair in ADVERSARIAL_BY_BASELINE.items() for name in pair):
            rows = [
                row for cohort in cohorts for row in evaluate_folds(cohort, name, folds, epochs)
            ]
            print(f"{title}, {name}:", *np.mean(rows, axis=0).round(3), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
