"""Cohort builders and other functions shared by the tests."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

import neurosite as ns
from neurosite.cohort.cohort import MissingScan
from neurosite.models.neural.base import NetworkClassifier
from neurosite.targets import ScoredSubjects

NEURAL_MODELS = [name for name, model in ns.MODELS.items() if issubclass(model, NetworkClassifier)]
FOREST_MODELS = ("random-forest", "extra-trees")
SERIALIZABLE_MODELS = [name for name, model in ns.MODELS.items() if not model.stores_training_data]
CLI_COMMAND = [sys.executable, "-m", "neurosite"]


def make_small_cohort(**overrides):
    settings = {"people": 48, "sites": 3, "regions": 14, "volumes": 60, "effect": 1.0}
    return ns.screen(ns.simulate(**settings | overrides))


def make_fast_model(name, **settings):
    """Return a model with all of its default steps, and few epochs or trees."""
    fast_settings = (
        {"epochs": 5} if name in NEURAL_MODELS else {"trees": 10} if name in FOREST_MODELS else {}
    )
    return ns.make_model(name, **fast_settings | settings)


def get_fit_params(cohort, rows=slice(None)):
    return {"site": cohort.sites[rows], "phenotypes": cohort.phenotypes.iloc[rows]}


def read_time_series(cohort, view=0):
    return [scan.read()[0] for scan in cohort.views[view].scans]


def replace_time_series(cohort, *views, **options):
    """Return the same subjects with new scans, from one list for each view."""
    table = cohort.people[["subject", "site", "label", "age", "sex", "fiq", "mean_fd"]]
    table = table.assign(sex=table["sex"].map({1: "M", 0: "F"}))
    scans = {f"view{index}": view for index, view in enumerate(views)}
    return ns.cohort_from_arrays(scans, table, label_column="label", **options)


TARGET_OPTIONS = {
    "number": {"target": "outcome"},
    "classes": {"label_column": "outcome", "classes": "low,mid,high"},
}


def make_outcome_data(kind, people=60, effect=0.6, seed=0, sites=3, regions=10):
    """Return scans, and a table whose `outcome` couples four regions and varies by site."""
    rng, site = np.random.default_rng(seed), np.arange(people) % sites
    level = rng.normal(size=people)
    outcome = (500 + 40 * (level + site)).round(1)
    if kind == "classes":
        level = np.arange(people) // sites % 3 - 1
        outcome = np.array(["low", "mid", "high"])[level + 1]
    loadings = np.zeros((people, 1, regions))
    loadings[:, 0, :4] = np.exp(effect * level[:, None])
    loadings[:, 0, 6:] = 0.5 * site[:, None]
    scans = rng.normal(size=(people, 60, regions)) + rng.normal(size=(people, 60, 1)) * loadings
    table = pd.DataFrame({"subject": [f"sub-{seed}{n:04d}" for n in range(people)]}).assign(
        site=np.char.add("site", site.astype(str)),
        outcome=outcome,
        age=rng.uniform(8, 40, people).round(1),
        mean_fd=rng.uniform(0.05, 0.3, people).round(3),
    )
    return scans, table


def make_outcome_cohort(kind, **settings):
    return ns.screen(
        ns.cohort_from_arrays(*make_outcome_data(kind, **settings), **TARGET_OPTIONS[kind])
    )


def assign_subject_columns(cohort, **columns):
    return replace(cohort, people=cohort.people.assign(**columns))


def add_anatomy_table(cohort, effect=1.0, columns=20, site_effect=0.0, missing=0.0, seed=0):
    """Add a table "anatomy", whose first four measures are higher in the positive class."""
    rng, site = np.random.default_rng(seed), np.unique(cohort.sites, return_inverse=True)[1]
    values = rng.normal(size=(len(cohort), columns))
    values += site_effect * rng.normal(size=(site.max() + 1, columns))[site]
    values[:, :4] += effect * cohort.labels[:, None]
    values[rng.random(values.shape) < missing] = np.nan
    return replace(cohort, tables={"anatomy": pd.DataFrame(values).add_prefix("m")})


def remove_scans(cohort, is_missing):
    """Remove the first view's scans of the subjects selected by `is_missing`."""
    first_view, *other_views = cohort.views
    scans = tuple(
        MissingScan() if is_absent else scan
        for is_absent, scan in zip(is_missing, first_view.scans, strict=True)
    )
    return replace(cohort, views=(replace(first_view, scans=scans), *other_views))


def write_cohort(cohort, directory, view=0, table=True):
    directory.mkdir(parents=True, exist_ok=True)
    header = "\t".join(f"area{region}" for region in cohort.views[view].regions)
    names = [f"sub-{index + 1:03d}" for index in range(len(cohort))]
    for name, series in zip(names, read_time_series(cohort, view), strict=True):
        np.savetxt(directory / f"{name}.tsv", series, "%.6f", "\t", header=header, comments="")
    if table:
        participants = cohort.people[["site", "age", "mean_fd"]].assign(
            participant_id=names, diagnosis=np.where(cohort.labels, "autism", "control")
        )
        participants.to_csv(directory / "participants.tsv", sep="\t", index=False)
    return directory


def make_scored_subjects(y, scores, site=None, fold=None, group=None):
    """Build synthetic predictions, in the form that a target's metrics accept."""
    rows, zeros = np.arange(len(y)), np.zeros(len(y), dtype=int)
    site = zeros if site is None else np.unique(site, return_inverse=True)[1]
    groupings = site, rows if group is None else group, zeros if fold is None else fold
    return ScoredSubjects(rows, y, *groupings, scores, expit(scores), (scores >= 0).astype(int))


def get_probabilities(result, model):
    rows = result.predictions[result.predictions["model"] == model]
    return rows.set_index(["repeat", "subject"])["probability"].sort_index()


def run_cli_subprocess(*arguments, **options):
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
