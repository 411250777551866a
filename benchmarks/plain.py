"""Conventional implementations, which are the reference for every speed ratio.

python benchmarks/plain.py DIRECTORY runs nilearn's pipeline in a separate process.
"""

import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

FOLDS = 10


def score_tangent_fold(scans, labels, train, test):
    from nilearn.connectome import ConnectivityMeasure
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    embedding = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True)
    pipeline = make_pipeline(embedding, LogisticRegression())
    pipeline.fit([scans[row] for row in train], labels[train])
    return pipeline.decision_function([scans[row] for row in test])


def time_nilearn_pipeline(directory):
    """Return the seconds for ten folds, extrapolated from one on each core, and their AUC."""
    import joblib
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import scale

    from neurosite.io.reading import read_cohort
    from neurosite.splits.splitters import SiteStratifiedKFold

    cohort = read_cohort(directory)
    start = time.perf_counter()
    scans = [scale(np.loadtxt(scan.name, skiprows=1)) for scan in cohort.views[0].scans]
    read_time = time.perf_counter()
    labels, core_count = cohort.labels, min(joblib.cpu_count(), FOLDS)
    folds = list(SiteStratifiedKFold(FOLDS).split(None, labels, site=cohort.sites))[:core_count]
    scores = joblib.Parallel(core_count)(
        joblib.delayed(score_tangent_fold)(scans, labels, *f) for f in folds
    )
    seconds = read_time - start + (time.perf_counter() - read_time) * FOLDS / core_count
    return seconds, roc_auc_score(np.hstack([labels[test] for _, test in folds]), np.hstack(scores))


def make_adversarial_step(name, region_count, batch_size):
    import torch
    from torch import nn

    if name == "msainn":
        inputs, width = torch.rand(batch_size, 1, region_count, region_count), 96
        rows = [nn.Conv2d(1, 64, (1, region_count)), nn.InstanceNorm2d(64), nn.Tanh(), nn.Dropout()]
        columns = [nn.Conv2d(64, 128, (region_count, 1)), nn.Tanh(), nn.Dropout(), nn.Flatten()]
        encoder = nn.Sequential(*rows, *columns, nn.Linear(128, width), nn.Tanh())
    else:
        inputs, width = torch.rand(batch_size, region_count * (region_count - 1) // 2), 256
        first = [nn.Linear(inputs.shape[1], 512), nn.Tanh(), nn.Dropout()]
        encoder = nn.Sequential(*first, nn.Linear(512, width), nn.Tanh())
    parts = nn.ModuleList([encoder, nn.Linear(width, 2)])
    regressor, sites, labels = (
        nn.Linear(width, 153),
        torch.rand(batch_size, 153),
        torch.arange(batch_size) % 2,
    )
    optimizers = [
        torch.optim.Adam(m.parameters(), 1e-4, weight_decay=1e-4) for m in (regressor, parts)
    ]

    def run_step():
        code = encoder(inputs)
        objectives = (
            lambda: nn.MSELoss()(regressor(code.detach()), sites),
            lambda: (
                nn.CrossEntropyLoss()(parts[1](code), labels)
                + 0.006 / nn.MSELoss()(regressor(code), sites)
            ),
        )
        for optimizer, objective in zip(optimizers, objectives, strict=True):
            optimizer.zero_grad()
            objective().backward()
            optimizer.step()

    return run_step


def make_autoencoder_step(region_count, batch_size):
    import torch
    from torch import nn

    import neurosite as ns

    edge_count = region_count * (region_count - 1) // 4
    code, hidden = ns.make_model("sae").compute_hidden_widths(edge_count)
    head = [
        nn.Dropout(),
        nn.Linear(code, hidden),
        nn.BatchNorm1d(hidden),
        nn.ReLU(),
        nn.Linear(hidden, 2),
    ]
    parts = nn.ModuleList(
        [nn.Linear(edge_count, code), nn.Linear(code, edge_count), nn.Sequential(*head)]
    )
    optimizer = torch.optim.Adam(parts.parameters(), 1e-4, weight_decay=1e-4)
    inputs, labels = torch.rand(batch_size, edge_count), torch.arange(batch_size) % 2

    def run_step():
        optimizer.zero_grad()
        active = parts[0](inputs).relu()
        error = nn.HuberLoss()(parts[1](active), inputs) + 1e-3 * active.mean()
        (error + nn.CrossEntropyLoss()(parts[2](active), labels)).backward()
        optimizer.step()

    return run_step


def time_epoch(name, subject_count, region_count, batch_size):
    """Return the seconds for the steps of one epoch of ten sequential folds, on all cores."""
    run_step = (
        make_autoencoder_step(region_count, batch_size)
        if name == "sae"
        else make_adversarial_step(name, region_count, batch_size)
    )
    durations = []
    for step_index in count():
        start = time.perf_counter()
        run_step()
        durations.append(time.perf_counter() - start)
        if step_index >= 4 and sum(durations) > 2:
            break
    return (
        np.median(durations[1:]) * FOLDS * subject_count * (2 if name == "sae" else 1) / batch_size
    )


def time_permuted_ols(permutations, subject_count=1035, edge_count=19900):
    """Return the seconds of nilearn's test with 20 covariates, extrapolated from two runs."""
    import joblib
    from nilearn.mass_univariate import permuted_ols

    rng = np.random.default_rng(0)
    columns = np.arange(subject_count)[:, None] % 2.0, rng.normal(size=(subject_count, edge_count))
    nuisance, seconds = rng.normal(size=(subject_count, 20)), {}
    for permutation_count in (4, 20, 220):  # the first starts the workers
        start = time.perf_counter()
        permuted_ols(
            *columns, nuisance, n_perm=permutation_count, n_jobs=joblib.cpu_count(), verbose=0
        )
        seconds[permutation_count] = time.perf_counter() - start
    return seconds[20] + (seconds[220] - seconds[20]) * (permutations - 20) / 200


if __name__ == "__main__":
    print(*time_nilearn_pipeline(Path(sys.argv[1])))
