"""Interval coverage and error rates of the default evaluation, on simulated cohorts.

    python benchmarks/honesty.py DIRECTORY [SCENARIO...] [--cohorts 200]

Each trial is stored in DIRECTORY, so an interrupted run resumes. It prints one row per scenario,
and with --verbose every other statistic and the CPU time of each cohort.
"""

import argparse
import gc
import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import biased_cohorts as biased
import numpy as np
import pandas as pd
from biased_cohorts import AlteredDesign, ConfoundedDesign
from cohorts import COHORTS_PER_POPULATION, CohortDesign
from threadpoolctl import threadpool_limits

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.store import FeatureStore
from neurosite.models.protocols.folds import fit_subset
from neurosite.stats.comparison import compare_predictions
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.predictions import Predictions
from neurosite.support.files import write_bytes

UNEVEN, VERY_UNEVEN = (0.7, 0.3, 0.7, 0.3), (0.8, 0.2, 0.8, 0.2)
FAST_OPTIONS = {"jobs": 1, "cache": False, "baseline": False, "unseen_sites": False}
LEAVE_SITE_OUT = {"cv": "leave-site-out"}
FAST_NETWORK_SETTINGS = {
    "epochs": 6,
    "batch_size": 40,
    "learning_rate": 0.003,
    "centre": True,
    "calibrate": False,
}
MODELS = {
    "log-ridge": {},
    "svm": {"models": "svm", "folds": 5},
    "mlp": {"models": "mlp", "folds": 3, "settings": FAST_NETWORK_SETTINGS},
}


@dataclass(frozen=True)
class Scenario:
    """`options` go to `evaluate`. `comparator` is an equally good model, or "rescan".

    `is_false_claim(design, result)` tells whether a claim other than the verdicts is false. With
    `is_contrast`, `contrast` is run instead, and any finding is a false claim.
    """

    design: CohortDesign
    options: dict = field(default_factory=dict)
    comparator: str | None = None
    is_false_claim: Callable | None = None
    is_contrast: bool = False


def understates_critical_reliability(design, result):
    """Return True if the model is said to add to the confounds even at age's true reliability."""
    metrics = result.metrics[result.lead]
    if not metrics.verdicts.adds_to_confounds:
        return False
    return not metrics.audit.joint_test.critical_reliability["age"] >= design.reliability


def ranks_scanner_region_first(design, result):
    importances = result.interpretation.models[result.lead].importance.values()
    return any(np.argmax(importance.mean) in biased.SCANNER_REGIONS for importance in importances)


TWINS = CohortDesign(100, family_size=2, kinship=0.8, subject_std=0.6, has_family_column=True)
TWO_IDS = CohortDesign(
    80, (0.5,), family_size=2, kinship=1, subject_std=0.8, region_count=30, volume_count=120
)
BATCH = CohortDesign(240, effect=0.25, driver="batch", driver_effect=0.9)
SCENARIOS = {
    "twins": Scenario(TWINS),
    "two-ids": Scenario(TWO_IDS),
    "uneven-kfold": Scenario(CohortDesign(120, UNEVEN)),
    "uneven-leave-site-out": Scenario(CohortDesign(120, UNEVEN), LEAVE_SITE_OUT | {"repeats": 5}),
    "uneven-within-site": Scenario(CohortDesign(120, UNEVEN[:2]), {"cv": "within-site"}),
    "effect-70": Scenario(CohortDesign(200, UNEVEN, 0.27), LEAVE_SITE_OUT),
    "effect-80": Scenario(CohortDesign(200, VERY_UNEVEN, 0.29), LEAVE_SITE_OUT),
    "rare-patients": Scenario(CohortDesign(200, (0.12,) * 4, 0.33)),
    "noise-5-repeats": Scenario(CohortDesign(60, (0.5, 0.5)), {"repeats": 5, "folds": 5}),
    "noise-12-people": Scenario(CohortDesign(12, (0.5,)), {"folds": 3}, "svm"),
    "matched-noise": Scenario(CohortDesign(60, (0.5,), is_matched=True)),
    "age-only": Scenario(CohortDesign(160, driver="age"), {"folds": 5}),
    "sex-only": Scenario(CohortDesign(160, driver="sex"), {"folds": 5}),
    "column-only": Scenario(CohortDesign(160, driver="medication"), {"folds": 5}),
    "effect-and-motion": Scenario(CohortDesign(effect=0.25, driver="mean_fd"), {"folds": 5}),
    "one-class-sites": Scenario(CohortDesign(120, (0.5, 0.5, 1, 0, 1, 0)), {"folds": 5}),
    "one-site-batch": Scenario(BATCH, {"folds": 5, "unseen_sites": True}),
    "no-batch": Scenario(CohortDesign(240, effect=0.25), {"folds": 5, "unseen_sites": True}),
    "network-noise": Scenario(
        CohortDesign(40, (0.5,)),
        MODELS["mlp"] | {"settings": FAST_NETWORK_SETTINGS | {"calibrate": True}},
    ),
}
FLAGS = {
    "age-only": "age",
    "sex-only": "sex",
    "column-only": "medication",
    "effect-and-motion": "motion",
    "one-class-sites": "site",
    "one-site-batch": "one_site",
}
for name, options in MODELS.items():
    for subject_count, effect in [(40, 0.4), (100, 0.33), (400, 0.25)]:
        comparator = "rescan" if name == "log-ridge" and subject_count < 400 else None
        SCENARIOS[f"{name}-{subject_count}"] = Scenario(
            CohortDesign(subject_count, effect=effect), options, comparator
        )

FIVE_FOLDS, RARE_PATIENTS = {"folds": 5}, (0.25,) * 3
MISSING_AGE = ConfoundedDesign(160, missing_fraction=0.3)
CURVED_AGE = ConfoundedDesign(76, cause="age-u")
MISSING_REGIONS = AlteredDesign(120, alter=biased.flatten_regions)
CONFOUNDED = {
    "age-u": CURVED_AGE,
    "age-u-40": ConfoundedDesign(40, (0.5, 0.5), cause="age-u"),
    "age-u-classes": ConfoundedDesign(114, cause="age-u", class_count=3),
    "age-u-number": ConfoundedDesign(76, cause="age-u", class_count=0),
    "age-step": ConfoundedDesign(160, cause="age-step"),
    "motion-u": ConfoundedDesign(160, cause="motion-u"),
    "age-by-sex": ConfoundedDesign(160, cause="age-by-sex"),
    "age-by-site": ConfoundedDesign(160, cause="age-by-site"),
    "sex-by-site": ConfoundedDesign(160, cause="sex-by-site"),
    "missing-age": MISSING_AGE,
    "missing-old-age": ConfoundedDesign(160, missing_fraction=0.3, is_missing_when_old=True),
    "missing-regions": MISSING_REGIONS,
    "shorter-scans": AlteredDesign(120, volume_count=100, alter=biased.shorten_scans),
}
SCENARIOS |= {name: Scenario(design, FIVE_FOLDS) for name, design in CONFOUNDED.items()}
SCENARIOS |= {
    "noisy-age": Scenario(
        ConfoundedDesign(200, reliability=0.6),
        FIVE_FOLDS,
        is_false_claim=understates_critical_reliability,
    ),
    "less-global-signal": Scenario(
        AlteredDesign(120, alter=biased.reduce_global_signal, is_real_effect=True), FIVE_FOLDS
    ),
    "scanner-regions": Scenario(
        AlteredDesign(200, (0.15, 0.85), alter=biased.add_regional_signals, is_real_effect=True),
        FIVE_FOLDS,
        is_false_claim=ranks_scanner_region_first,
    ),
}
CONTRASTS = {
    "age-u": CURVED_AGE,
    "missing-age": MISSING_AGE,
    "missing-regions": MISSING_REGIONS,
    "shorter-scans": AlteredDesign(
        120, RARE_PATIENTS, volume_count=100, alter=biased.shorten_scans
    ),
    "unequal-variance": AlteredDesign(120, RARE_PATIENTS, alter=biased.increase_variance),
}
SCENARIOS |= {f"contrast-{name}": Scenario(d, is_contrast=True) for name, d in CONTRASTS.items()}
FLAGS |= {
    "missing-regions": "coverage",
    "shorter-scans": "scan_length",
    "less-global-signal": "pipeline",
}


@lru_cache(maxsize=1)
def build_population_features(design, population_index, name):
    cohort = design.simulate_population(population_index)
    X = ns.feature_matrix(cohort, name, jobs=1, cache=False)
    return X, cohort.labels, np.unique(cohort.sites, return_inverse=True)[1]


def compute_true_auc(design, seed, name, fits):
    """Return the AUC in new subjects, averaged over sites and the folds' models."""
    X, y, sites = build_population_features(design, seed // COHORTS_PER_POPULATION, name)
    aucs = []
    for scores in (fit.decision_function(X) for fit in fits):
        for site in range(len(design.prevalences)):
            positive, negative = (scores[(sites == site) & (y == label)] for label in (1, 0))
            aucs.append(np.searchsorted(np.sort(negative), positive).mean() / len(negative))
    return np.mean(aucs)


def screen_cohort(cohort):
    return ns.screen(cohort, None, FeatureStore(1, False))


def get_predictions(result, name, cohort):
    table = result.predictions[result.predictions["model"] == name]
    table = table.assign(subject=pd.Index(cohort.subjects).get_indexer(table["subject"]))
    columns = ("repeat", "fold", "subject", "score", "probability", "predicted")
    return Predictions(*(table[column].to_numpy() for column in columns))


def run_contrast(design, seed):
    """Return whether `contrast` finds any edge at a family-wise error rate of 5%."""
    contrast = ns.contrast(
        design.simulate_cohort(seed), permutations=199, seed=seed, jobs=1, cache=False
    )
    return {"false_claim": float((contrast.edges["p_fwe"] <= 0.05).any())}


def run_trial(scenario, seed):
    """Return the statistics of one default evaluation, with the true value."""
    if scenario.is_contrast:
        return run_contrast(scenario.design, seed)
    design, options, fits = scenario.design, FAST_OPTIONS | scenario.options, []
    name, cohort = options.get("models", "log-ridge"), screen_cohort(design.simulate_cohort(seed))

    def record_fit(model, *arguments, **keywords):
        if model.name == name:
            fits.append(model)
        return fit_subset(model, *arguments, **keywords)

    with patch("neurosite.execution.tasks.fit_subset", record_fit):
        result = ns.evaluate(cohort, seed=seed, **options)
    metrics, truth = result.metrics[name], cohort.target.chance_level
    if design.has_effect:
        truth = compute_true_auc(design, seed, name, fits[: result.run.folds])
    flags = metrics.audit.flags
    statistics = {
        "truth": truth,
        "auc": metrics.main.estimate,
        "pooled": metrics.pooled.estimate,
        "covered": metrics.main.low <= truth <= metrics.main.high,
        "beats": bool(metrics.verdicts.beats_chance),
        "adds": bool(metrics.verdicts.adds_to_confounds),
        "untested": metrics.verdicts.adds_to_confounds is None,
        "map": bool(result.interpretation.models[name].importance),
        "any_flag": bool(flags),
        **{f"flag_{key}": 1 for key in flags},
    }
    if len(cohort.classes) == 2:
        predictions = get_predictions(result, name, cohort)
        statistics |= {
            "sensitivity": metrics.sensitivity.estimate,
            "specificity": metrics.specificity.estimate,
            "excess_probability": predictions.probability.mean() - cohort.labels.mean(),
            "extreme": np.mean(np.abs(predictions.probability - 0.5) > 0.3),
        }
    if scenario.is_false_claim:
        statistics["false_claim"] = scenario.is_false_claim(design, result)
    if scenario.comparator:
        comparator = name if scenario.comparator == "rescan" else scenario.comparator
        comparator_cohort = (
            design.simulate_cohort(seed, scan_seed=1) if scenario.comparator == "rescan" else cohort
        )
        other = ns.evaluate(comparator_cohort, comparator, splits=result.splits, **FAST_OPTIONS)
        test = compare_predictions(
            SubjectMetadata.from_cohort(cohort),
            predictions,
            get_predictions(other, comparator, cohort),
            IntervalEstimator(),
        )
        statistics["rejects"] = test["auc"].p < 0.05
    return {key: float(value) for key, value in statistics.items()}


def summarize_trials(trials):
    table = pd.DataFrame(trials)
    flags = [column for column in table if column.startswith("flag_")]
    return table.fillna(dict.fromkeys(flags, 0)).mean()


def format_row(name, trials):
    """Return a row of the table in docs/evaluation.md."""
    means, design = summarize_trials(trials), SCENARIOS[name].design
    flag = means.get(f"flag_{FLAGS[name]}", 0) if name in FLAGS else means.get("any_flag", np.nan)
    verdicts = means.reindex(["covered", "beats", "adds", "untested"])
    rates = [*verdicts, flag, *means.reindex(["rejects", "false_claim"])]
    cells = [f"`{name}`", design.subject_count, len(trials)]
    cells += [f"{means[key]:.3f}" if key in means else "" for key in ("truth", "auc")]
    cells += ["" if np.isnan(rate) else f"{100 * rate:.1f}" for rate in rates]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--verbose", action="store_true", help="also print every other figure")
    arguments = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    threadpool_limits(1)
    gc.freeze()
    arguments.directory.mkdir(exist_ok=True)
    for name in arguments.scenarios:
        path = arguments.directory / f"{name}.json"
        trials = json.loads(path.read_text()) if path.exists() else []
        for seed in range(len(trials), arguments.cohorts):
            start = time.process_time()
            trials.append(
                run_trial(SCENARIOS[name], seed) | {"seconds": time.process_time() - start}
            )
            write_bytes(path, json.dumps(trials).encode())
        print(format_row(name, trials), flush=True)
        if arguments.verbose:
            print(summarize_trials(trials).round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
