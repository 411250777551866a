"""Networks on a GPU against plain PyTorch on the same GPU, for a simulated cohort of ABIDE's size.

Usage: python benchmarks/gpu_speed.py
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import plain
import torch
from run import BATCH_SIZES

import neurosite as ns
from neurosite.execution.tasks import limit_model_threads
from neurosite.models.base import EpochCallback, clone_unfitted

SUBJECT_COUNT, TRAINING_COUNT, REGION_COUNT, SITE_COUNT = 1035, 931, 200, 17
WARMUP_EPOCHS = 4  # the last batch of an epoch has its own graph, captured in the third
WINDOW_SECONDS = 3.0


class WindowElapsed(Exception):
    """Ends a fit after the measurement."""


class EpochTimer(EpochCallback):
    """Records when each epoch ends, until all `timers` have trained together for the window."""

    def __init__(self, timers):
        self.timers, self.end_times = timers, []

    def record_scores(self, prepare, score):
        self.end_times.append(time.perf_counter())
        if self.end_times[-1] > get_window_start(self.timers) + WINDOW_SECONDS:
            raise WindowElapsed


def get_window_start(timers):
    if any(len(timer.end_times) < WARMUP_EPOCHS for timer in timers):
        return np.inf
    return max(timer.end_times[WARMUP_EPOCHS - 1] for timer in timers)


def measure_epoch(name, cohort):
    """Return the seconds for an epoch of each of ten folds, which run in threads as in `evaluate`.

    This includes shuffling, batching, augmentation and reading the losses back.
    """
    model = ns.make_model(name, epochs=10**4, batch_size=BATCH_SIZES[name], device="cuda")
    X, timers = ns.feature_matrix(cohort, model), []
    timers += [EpochTimer(timers) for _ in range(plain.FOLDS)]

    def fit_fold(fold):
        rows = np.random.default_rng(fold).permutation(SUBJECT_COUNT)[:TRAINING_COUNT]
        metadata = cohort.sites[rows], cohort.phenotypes.iloc[rows]
        with suppress(WindowElapsed):
            fold_model = clone_unfitted(model).set_params(random_state=fold)
            fold_model.fit(X[rows], cohort.labels[rows], *metadata, watcher=timers[fold])

    with limit_model_threads(model, 1), ThreadPoolExecutor(plain.FOLDS) as pool:
        list(pool.map(fit_fold, range(plain.FOLDS)))
    window = get_window_start(timers) + np.array([0, WINDOW_SECONDS])
    epoch_counts = [
        np.diff(np.interp(window, timer.end_times, range(len(timer.end_times)))) for timer in timers
    ]
    return WINDOW_SECONDS / np.mean(epoch_counts)


def measure_plain_epoch(name, device):
    """Return the seconds for an epoch of each of ten folds, one after another. Steps only."""
    batch_size = BATCH_SIZES[name]
    with torch.device(device):
        if name == "sae":
            step = plain.make_autoencoder_step(REGION_COUNT, batch_size)
        else:
            step = plain.make_adversarial_step(name, REGION_COUNT, batch_size)
    step_count, durations = 50 if device == "cuda" else 5, []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(step_count):
            step()
        torch.cuda.synchronize()
        durations.append((time.perf_counter() - start) / step_count)
    row_count = TRAINING_COUNT * (2 if name == "sae" else 1)
    return np.median(durations[1:]) * plain.FOLDS * row_count / batch_size


def main():
    if not torch.cuda.is_available():
        print("PyTorch finds no GPU, so there is nothing to measure.", file=sys.stderr)
        return
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    cohort = ns.simulate(people=SUBJECT_COUNT, regions=REGION_COUNT, sites=SITE_COUNT)
    for name in BATCH_SIZES:
        seconds = measure_epoch(name, cohort)
        print(f"An epoch of ten {name} folds: {seconds:.3f} s", flush=True)
        for device, label in {"cuda": "the GPU", "cpu": f"{torch.get_num_threads()} cores"}.items():
            reference = measure_plain_epoch(name, device)
            print(f"  plain PyTorch on {label}: {reference:.2f} s, ratio {reference / seconds:.1f}")
    start = time.perf_counter()
    ns.evaluate(cohort, "msainn", device="cuda", cache=False)
    print(f"evaluate with msainn: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
